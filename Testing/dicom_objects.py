"""Writes enhanced images, doses, structure sets and segmentations with pydicom, from the standard's definitions."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

STUDY, FRAME_OF_REFERENCE = "1.2.826.0.1.3680043.2.1125.7", "1.2.826.0.1.3680043.2.1125.8"


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def series_uid(number):
    return f"{STUDY}.{number}"


def save(path, storage, modality, series, syntax=uid.ExplicitVRLittleEndian, **attributes):
    dataset = item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=storage,
        SOPInstanceUID=uid.generate_uid(),
        Modality=modality,
        PatientName="Doe^Jane",
        StudyInstanceUID=STUDY,
        SeriesInstanceUID=series_uid(series),
        SeriesNumber=series,
        FrameOfReferenceUID=FRAME_OF_REFERENCE,
    )
    dataset.update(attributes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def pixels(array):
    """The attributes of whole numbers (rows, columns) or (frames, rows, columns). Booleans become bits."""
    bits = 1 if array.dtype == bool else 8 * array.itemsize
    data = np.packbits(array, bitorder="little") if array.dtype == bool else array
    return {
        **({"NumberOfFrames": len(array)} if array.ndim == 3 else {}),
        "Rows": array.shape[-2],
        "Columns": array.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(array.dtype.kind == "i"),
        "PixelData": data.tobytes(),
    }


def plane(grid, k=0):
    """The attributes that place a slice of a grid."""
    return {
        "ImagePositionPatient": decimals(grid.index_to_world[:3] @ (k, 0, 0, 1)),
        "ImageOrientationPatient": decimals([grid.directions[:, 2], grid.directions[:, 1]]),
        "PixelSpacing": decimals(grid.spacing_mm[1:]),
    }


def write_ct(volume, folder, series=1, slices=None, **attributes):
    """A file for each of the slices, whose names have no suffix and do not sort as they lie."""
    for k in range(volume.grid.shape[0]) if slices is None else slices:
        path = folder / f"IM{series}_{7 * k % 10}_{k}"
        stored = pixels(np.rint(volume.array[k] + 1024).astype(np.int16))
        scaling = {"RescaleSlope": 1, "RescaleIntercept": -1024}
        save(path, uid.CTImageStorage, "CT", series, **stored | plane(volume.grid, k) | scaling | attributes)
    return folder


def _groups(grid, levels, further):
    """The functional groups of frames that lie at some levels of a grid."""
    first = plane(grid)
    measures = item(PixelSpacing=first["PixelSpacing"], SpacingBetweenSlices=decimals(grid.spacing_mm[0])[0])
    orientation = item(ImageOrientationPatient=first["ImageOrientationPatient"])
    places = [item(ImagePositionPatient=plane(grid, k)["ImagePositionPatient"]) for k in levels]
    return {
        "SharedFunctionalGroupsSequence": [
            item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])
        ],
        "PerFrameFunctionalGroupsSequence": [
            item(PlanePositionSequence=[place], **groups) for place, groups in zip(places, further, strict=True)
        ],
    }


def write_enhanced(path, grid, frames):
    """Each frame is its slice's index, its values, its echo time and its time point. Each gets a slope of its own."""
    stored, further = [], []
    for number, (_, values, echo_ms, time) in enumerate(frames):
        slope, intercept = 0.05 + 0.01 * (number % 5), -10.0 * (1 + number % 3)
        stored.append(np.rint((values - intercept) / slope).astype(np.uint16))
        scaling = item(RescaleSlope=f"{slope:.2f}", RescaleIntercept=intercept)
        further.append(
            {
                "PixelValueTransformationSequence": [scaling],
                "MREchoSequence": [item(EffectiveEchoTime=echo_ms)],
                "FrameContentSequence": [item(TemporalPositionIndex=time)],
            }
        )
    groups = _groups(grid, [frame[0] for frame in frames], further)
    return save(path, uid.EnhancedMRImageStorage, "MR", 5, **pixels(np.stack(stored)), **groups)


def write_dose(path, grid, gray, offsets_mm=None, **attributes):
    offsets_mm = np.arange(len(gray)) * grid.spacing_mm[0] if offsets_mm is None else offsets_mm
    dose = {
        "DoseUnits": "GY",
        "DoseType": "PHYSICAL",
        "DoseSummationType": "PLAN",
        "DoseGridScaling": "1e-6",
        "GridFrameOffsetVector": decimals(offsets_mm),
        "FrameIncrementPointer": 0x3004000C,
    }
    stored = pixels(np.rint(gray * 1e6).astype(np.uint32))
    return save(path, uid.RTDoseStorage, "RTDOSE", 90, **stored | plane(grid) | dose | attributes)


def ring(grid, k, centre, radius, corners=40):
    """A circle on a slice, in world mm. Its centre and radius are in rows and columns."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    rows, columns = centre[0] + radius * np.sin(angles), centre[1] + radius * np.cos(angles)
    return np.column_stack([np.full(corners, k), rows, columns, np.ones(corners)]) @ grid.index_to_world[:3].T


def write_structure_set(path, structures, of_series=1, kind="CLOSED_PLANAR"):
    """`structures` has a list of contours for each name. They are numbered from 11, and coloured orange."""
    numbered = list(enumerate(structures.items(), 11))
    series = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series_uid(of_series))])

    def contour(points):
        shape = kind if len(points) > 1 else "POINT"
        return item(ContourGeometricType=shape, NumberOfContourPoints=len(points), ContourData=decimals(points))

    return save(
        *(path, uid.RTStructureSetStorage, "RTSTRUCT", 91, uid.ImplicitVRLittleEndian),
        StructureSetLabel=path.stem,
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=FRAME_OF_REFERENCE, RTReferencedStudySequence=[series])
        ],
        StructureSetROISequence=[
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=FRAME_OF_REFERENCE)
            for number, (name, _) in numbered
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ROIDisplayColor=[255, 51, 0], ContourSequence=list(map(contour, contours)))
            for number, (_, contours) in reversed(numbered)
        ],
    )


def write_seg(path, grid, masks, kind="BINARY", of_series=1):
    """`masks` has an array for each name. Empty frames are left out, as most programs do."""
    if kind == "LABELMAP":
        arrays = {0: sum(number * mask for number, mask in enumerate(masks.values(), 1)).astype(np.uint8)}
    else:
        arrays = dict(enumerate(masks.values(), 1))
    frames = [(number, k) for number, array in arrays.items() for k in range(len(array))[::-1] if array[k].any()]
    further = [{"SegmentIdentificationSequence": [item(ReferencedSegmentNumber=n)]} if n else {} for n, _ in frames]
    names = [(0, "Background")] * (kind == "LABELMAP") + list(enumerate(masks, 1))
    return save(
        *(path, uid.SegmentationStorage, "SEG", 92),
        **pixels(np.stack([arrays[number][k] for number, k in frames])),
        **_groups(grid, [k for _, k in frames], further),
        **({"MaximumFractionalValue": 200} if kind == "FRACTIONAL" else {}),
        SegmentationType=kind,
        SegmentSequence=[item(SegmentNumber=number, SegmentLabel=name) for number, name in names],
        ReferencedSeriesSequence=[item(SeriesInstanceUID=series_uid(of_series))],
    )
