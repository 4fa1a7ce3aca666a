"""DICOM series, doses and studies' folders come back with their true places and values."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy.ndimage import map_coordinates

import fractmorph
from dicom_files import write_slices
from dicom_objects import item, pixels, plane, ring, save, write_ct, write_dose, write_enhanced, write_structure_set
from fractmorph import InputError, io, limits
from fractmorph.io.images import read_voxels
from fractmorph.io.itk import check_limits
from fractmorph.spatial import Transform, Volume
from fractmorph.spatial.grid import apply_matrix
from phantoms import CENTRE, oblique_grid, phantom_grid

GRID = oblique_grid((9, 11, 13))


def ramp(points):
    """Linear interpolation reproduces this exactly, so a voxel's value tells where it came from."""
    return 900 + (points - CENTRE) @ (7.0, -11.0, 17.0)


SCAN = Volume(ramp(GRID.points()), GRID)


def assert_is_ramp(volume, atol=0.51):
    np.testing.assert_allclose(volume.array, ramp(volume.grid.points()), atol=atol)


def test_vendors_series_match_their_references(data):
    references = sorted((data / "dicom" / "vendors").rglob("001_ground_truth.nii.gz"))
    assert len(references) >= 13
    for reference in references:
        ours, theirs = (read_voxels(path, "") for path in (reference.parent / "001", reference))
        assert (ours.array.shape[3], ours.notes) == (theirs.array.shape[3], [])
        for layer in range(ours.array.shape[3]):
            a, b = (Volume(side.array[..., layer], side.grid).in_standard_order() for side in (ours, theirs))
            assert a.grid.matches(b.grid), reference
            np.testing.assert_allclose(a.array, b.array, atol=1e-3, err_msg=str(reference))


def test_an_enhanced_fmri_file_is_a_series(data):
    folder = data / "dicom" / "vendors" / "philips_enhanced" / "fmri" / "001"
    assert [frame.grid.shape for frame in io.read_cine(folder)] == [(8, 64, 64)] * 4
    with pytest.raises(InputError, match="4 time frames"):
        io.read_volume(next(folder.iterdir()))


def test_an_enhanced_file_without_geometry_is_not_given_any(data):
    with pytest.raises(InputError, match="does not state the size of its pixels"):
        io.read_volume(data / "dicom" / "enhanced" / "emri_small.dcm")


@pytest.mark.parametrize("slices", [[4, 0, 8, 2, 7, 1, 3, 6, 5], [8, 0, 1, 2, 5, 6]], ids=["shuffled", "missing"])
def test_enhanced_frames_have_their_own_places_and_slopes(tmp_path, slices):
    read = io.read_volume(write_enhanced(tmp_path / "a.dcm", GRID, [(k, SCAN.array[k], 5, 1) for k in slices]))
    assert read.grid.matches(GRID)
    assert_is_ramp(read, 0.06)
    assert ["missing slices" in note for note in read.notes] == [True] * (len(slices) < 9)


@pytest.mark.parametrize("varies", ["echo", "time"])
def test_shuffled_echoes_or_time_points_are_a_series(tmp_path, varies):
    frames = [
        (k, SCAN.array[k] + 100 * n, *((5.0 * n, 1) if varies == "echo" else (5.0, n)))
        for k in range(9)
        for n in (1, 2)
    ]
    np.random.default_rng(0).shuffle(order := np.arange(len(frames)))
    path = write_enhanced(tmp_path / "a.dcm", GRID, [frames[n] for n in order])
    for n, frame in enumerate(io.read_cine(path), 1):
        assert frame.grid.matches(GRID)
        np.testing.assert_allclose(frame.array, SCAN.array + 100 * n, atol=0.06)
    with pytest.raises(InputError, match="2 time frames"):
        io.read_volume(path)


def test_a_file_chooses_its_echo_and_echoes_are_not_mixed_into_a_cine(tmp_path):
    for echo, time in np.ndindex(2, 3):
        volume = Volume(SCAN.array + 1000 * echo + 100 * time, GRID)
        write_ct(volume, tmp_path / "new", slices=[0, 1], EchoTime=4 + echo, TriggerTime=40 * time)
        for file in (tmp_path / "new").iterdir():
            file.rename(tmp_path / f"{file.name}.{echo}.{time}")
    chosen = io.read_volume(tmp_path / "IM1_0_0.1.2")
    np.testing.assert_allclose(chosen.array, SCAN.array[:2] + 1200, atol=0.51)
    assert "Of the 6 time points or echoes" in chosen.notes[0]
    with pytest.raises(InputError, match="several echoes"):
        io.read_cine(tmp_path)
    added = [(frame.array - SCAN.array[:2]).mean() for frame in io.read_cine(tmp_path / "IM1_0_0.1.2")]
    assert added == pytest.approx([1000, 1100, 1200], abs=0.5)


@pytest.mark.parametrize(
    ("levels", "shear", "note"),
    [
        (range(9), (0, 0.37, 0), r"gantry tilt of 8\.8°"),
        (range(9), (0, -0.6, 0.45), "gantry tilt"),
        ([0, 1, 2, 2.27, 4, 5.73], (0, 0, 0), "uneven gaps"),
        ([0, 1, 2, 2.27, 4, 5.73], (0, 0.37, 0), "gantry tilt.*uneven gaps"),
    ],
)
def test_tilt_and_uneven_gaps_are_resampled_truly(tmp_path, levels, shear, note):
    for k, level in enumerate(levels):
        grid = GRID.region(np.add(shear, (1, 0, 0)) * level, (1, *GRID.shape[1:]))
        write_ct(Volume(ramp(grid.points()), grid), tmp_path / str(k))
    read = io.read_volume(tmp_path)
    assert re.search(note, read.notes[0])
    np.testing.assert_allclose(read.grid.directions, GRID.directions, atol=1e-5)
    index = apply_matrix(GRID.world_to_index, read.grid.points())
    assert (index[..., 0].min(), index[..., 0].max()) == pytest.approx((0, levels[-1]), abs=1e-3)
    within_slices = index[..., 1:] - index[..., :1] * shear[1:]
    covered = ((within_slices > 1) & (within_slices < np.array(GRID.shape[1:]) - 2)).all(-1)
    assert covered.mean() > 0.2
    np.testing.assert_allclose(read.array[covered], ramp(read.grid.points())[covered], atol=0.8)


def test_each_slice_of_a_real_tilted_ct_is_where_its_header_puts_it(data):
    read = io.read_volume(folder := data / "dicom" / "tilted_ct")
    assert re.search(r"gantry tilt of 18\.5°.*uneven gaps \(1\.08 to 7 mm\)", read.notes[0])
    for file in sorted(folder.glob("*.dcm"))[::3]:
        dataset = pydicom.dcmread(file)
        rows, columns = np.mgrid[100:400:3, 100:400:3].reshape(2, -1, 1)
        along, down = np.reshape(dataset.ImageOrientationPatient, (2, 3)) * dataset.PixelSpacing[0]
        index = apply_matrix(read.grid.world_to_index, dataset.ImagePositionPatient + columns * along + rows * down)
        found = map_coordinates(read.array, index.T, order=1, mode="nearest")
        assert np.corrcoef(found, dataset.pixel_array[rows, columns].ravel())[0, 1] > 0.99


@pytest.mark.parametrize("form", ["no preamble", "deflated", "big-endian", "RLE", "12 signed bits", "copied"])
def test_every_way_to_store_slices_gives_the_same_values(tmp_path, form):
    for k in range(3):
        slope, stored = 1 + k, np.rint((SCAN.array[k] - 1000) / (1 + k)).astype(np.int16)
        scaling = {"RescaleSlope": slope, "RescaleIntercept": 1000, "PhotometricInterpretation": "MONOCHROME1"}
        attributes = pixels(stored) | plane(GRID, k) | scaling
        if form == "12 signed bits":
            attributes |= {"BitsStored": 12, "HighBit": 11, "PixelData": (stored & 0x0FFF | 0x4000).tobytes()}
        elif form == "big-endian":
            attributes["PixelData"] = stored.byteswap().tobytes()
        syntax = {"deflated": uid.DeflatedExplicitVRLittleEndian, "big-endian": uid.ExplicitVRBigEndian}.get(form)
        path = save(tmp_path / f"{k}", uid.MRImageStorage, "MR", 1, syntax or uid.ImplicitVRLittleEndian, **attributes)
        dataset = pydicom.dcmread(path)
        if form == "no preamble":
            del dataset.file_meta
            dataset.preamble = None
            dataset.save_as(path, implicit_vr=True)
        elif form == "RLE":
            dataset.compress(uid.RLELossless)
            pydicom.dcmwrite(path, dataset, enforce_file_format=True)
        elif form == "copied":
            shutil.copy(path, tmp_path / f"{k} (copy)")
    read = io.read_volume(tmp_path)
    assert (read.grid.matches(GRID.region(0, (3, 11, 13))), read.notes) == (True, ())
    assert_is_ramp(read, 1.51)


def test_a_spect_volume_is_stacked_as_the_sign_of_its_spacing_says(tmp_path):
    top = plane(GRID, 8)
    place = {"PixelSpacing": top.pop("PixelSpacing"), "DetectorInformationSequence": [item(**top)]}
    stack = {"SliceVector": list(range(1, 10)), "SpacingBetweenSlices": -3.1}
    stored = pixels(np.rint(SCAN.array[::-1]).astype(np.uint16))
    read = io.read_volume(save(tmp_path / "a", uid.NuclearMedicineImageStorage, "NM", 1, **stored, **place, **stack))
    assert read.grid.matches(GRID)
    assert_is_ramp(read)


def test_a_colour_image_becomes_grey(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (11, 13, 3), np.uint8)
    rgb = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    stored = pixels(colours[..., 0]) | rgb | {"PixelData": colours.tobytes()}
    save(tmp_path / "another of its series", uid.SecondaryCaptureImageStorage, "OT", 1, **stored)
    read = io.read_volume(save(tmp_path / "a", uid.SecondaryCaptureImageStorage, "OT", 1, **stored))
    np.testing.assert_allclose(read.array[0], colours.mean(-1), rtol=1e-6)
    assert re.search("no position.*no pixel size.*converted to grey", " ".join(read.notes))


def cut_short(folder):
    file = write_ct(Volume(np.zeros((2, 50, 50)), phantom_grid((2, 50, 50))), folder) / "IM1_0_0"
    file.write_bytes(file.read_bytes()[:-100])


REFUSED = {
    "IM1_0_0 is damaged": cut_short,
    "Siemens mosaic": lambda folder: write_ct(SCAN, folder, ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"]),
    "lack their positions": lambda folder: write_ct(SCAN, folder, ImagePositionPatient=None),
    "size of its pixels": lambda folder: write_ct(SCAN, folder, PixelSpacing=None),
    "65535 × 65535 × 9": lambda folder: write_ct(SCAN, folder, Rows=65535, Columns=65535),
    "the limit is 200,000": lambda folder: write_ct(SCAN, folder, slices=[0], NumberOfFrames=10**6),
    "missing slices over 87 mm": lambda folder: write_enhanced(
        folder / "a", GRID, [(k, SCAN.array[0], 5, 1) for k in (0, 1, 2, 30, 31)]
    ),
    "no DoseGridScaling": lambda folder: write_dose(folder / "a", GRID, SCAN.array / 100, DoseGridScaling=None),
    "no DICOM images": lambda folder: save(folder / "plan", uid.RTPlanStorage, "RTPLAN", 1),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_read_truly_is_refused_by_name(tmp_path, reason):
    REFUSED[reason](tmp_path)
    with pytest.raises(InputError, match=reason) as refusal:
        io.read_volume(tmp_path)
    assert str(tmp_path) in str(refusal.value)


def test_a_folder_of_too_many_files_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DICOM_IMAGES", 8)
    with pytest.raises(InputError, match="over 8 files"):
        io.read_volume(write_ct(SCAN, tmp_path))


@pytest.mark.parametrize(
    "offsets_mm", [[0, 3, 6, 9], [0, -3, -6, -9], [0, 2, 5, 10, 12.5, 40]], ids=["even", "falling", "uneven"]
)
@pytest.mark.parametrize("absolute", [False, True])
def test_a_dose_is_in_gray_and_in_its_place(tmp_path, offsets_mm, absolute):
    grid = phantom_grid((1, 11, 13)) if absolute else GRID.region(0, (1, 11, 13))
    points = grid.points() + np.reshape(offsets_mm, (-1, 1, 1, 1)) * grid.directions[:, 0]
    gray = ramp(points) / 100
    gray[2, 4, 5] = 60
    stated = np.add(offsets_mm, grid.index_to_world[2, 3] * absolute)
    dose = io.read_volume(write_dose(tmp_path / "RD.dcm", grid, gray, stated))
    index = apply_matrix(dose.grid.world_to_index, points)
    np.testing.assert_allclose(index, np.rint(index), atol=1e-3)
    np.testing.assert_allclose(dose.array[tuple(np.rint(index).astype(int).T)].T, gray, atol=1e-5)
    assert dose.array.max() == 60


def test_a_feet_first_dose_whose_offsets_are_z_is_not_mirrored(tmp_path):
    grid = phantom_grid((4, 11, 13), turn=np.diag([-1, 1, -1]))
    heights_mm = grid.points()[:, 0, 0, 2]
    dose = io.read_volume(write_dose(tmp_path / "RD.dcm", grid, ramp(grid.points()) / 100, heights_mm))
    np.testing.assert_allclose(dose.array, ramp(dose.grid.points()) / 100, atol=1e-4)


@pytest.mark.parametrize(
    ("keyword", "values", "others", "seconds"),
    [
        ("TriggerTime", [0, 40, 80], {}, 0.04),
        ("FrameReferenceTime", [5000, 15000, 25000], {}, 10),
        ("AcquisitionTime", ["235958.5", "000001", "000003.5"], {}, 2.5),
        ("InstanceNumber", [1, 2, 3], {"ScanningSequence": ["EP", "GR"], "RepetitionTime": 3000}, 3),
        ("InstanceNumber", [1, 2, 3], {"ScanningSequence": "GR", "RepetitionTime": 5}, 1),
    ],
)
def test_a_carried_series_keeps_the_time_between_its_frames(tmp_path, keyword, values, others, seconds):
    for number, value in enumerate(values):
        write_ct(SCAN, tmp_path / str(number), slices=[0, 1], AcquisitionNumber=number, **{keyword: value}, **others)
    assert fractmorph.apply(Transform(), tmp_path).frame_interval == pytest.approx(seconds)


def test_a_real_fmri_series_keeps_its_repetition_time(data):
    series = data / "dicom" / "vendors" / "philips_enhanced" / "fmri" / "001"
    assert fractmorph.apply(Transform(), series).frame_interval == 3


@pytest.mark.parametrize(("rows", "message"), [(11, "too small for its 150,000 frames"), (600, "13 × 600 × 150000")])
def test_a_file_that_claims_too_many_frames_is_refused_before_they_are_placed(tmp_path, monkeypatch, rows, message):
    path = write_dose(tmp_path / "RD.dcm", GRID, SCAN.array / 99, NumberOfFrames=150_000, Rows=rows)
    monkeypatch.setattr("fractmorph.io.dicom.stacks.SliceStack.of", lambda *_: pytest.fail("The frames were placed."))
    with pytest.raises(InputError, match=message):
        io.read_volume(path)


def test_a_dose_with_a_file_for_each_plane_is_joined_and_each_beam_stays_apart(tmp_path):
    for beam in (1, 2):
        plan = item(ReferencedFractionGroupSequence=[item(ReferencedBeamSequence=[item(ReferencedBeamNumber=beam)])])
        for k in range(4):
            layer = GRID.region((k, 0, 0), (1, 11, 13))
            gray = beam * ramp(layer.points()) / 100
            write_dose(tmp_path / f"RD{beam}_{k}.dcm", layer, gray, ReferencedRTPlanSequence=[plan])
    dose = io.read_volume(tmp_path / "RD2_1.dcm")
    assert dose.grid.shape == (4, 11, 13)
    np.testing.assert_allclose(dose.array, ramp(dose.grid.points()) / 50, atol=1e-4)
    with pytest.raises(InputError, match="holds 2 DICOM series"):
        io.read_volume(tmp_path)


def test_a_relative_dose_says_so(tmp_path):
    assert (
        "not in Gy" in io.read_volume(write_dose(tmp_path / "a", GRID, SCAN.array / 99, DoseUnits="RELATIVE")).notes[0]
    )


def test_a_dose_of_few_whole_values_is_still_interpolated(tmp_path):
    gray = np.zeros(GRID.shape)
    gray[:, :, 6:] = 60
    between = GRID.region((0, 0, 0.5), GRID.shape)
    carried = fractmorph.apply(Transform(), write_dose(tmp_path / "RD.dcm", GRID, gray), reference=between)
    assert carried.array[4, 5, 4:7] == pytest.approx([0, 30, 60], abs=1e-3)


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="Plastimatch is not installed")
def test_a_dose_is_read_as_plastimatch_reads_it(tmp_path):
    grid = phantom_grid((9, 11, 13))
    write_dose(tmp_path / "study" / "RD.dcm", grid, ramp(grid.points()) / 20)
    command = ["plastimatch", "convert", "--input", "study", "--output-dose-img", "dose.nrrd"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    ours, theirs = io.read_volume(tmp_path / "study"), io.read_volume(tmp_path / "dose.nrrd")
    assert ours.grid.matches(theirs.grid)
    np.testing.assert_allclose(ours.array, theirs.array, atol=1e-4)


@pytest.mark.parametrize("layout", ["flat", "subfolders"])
def test_a_studys_folder_stands_for_its_one_scan_and_several_are_listed(tmp_path, layout):
    def place(name):
        return tmp_path if layout == "flat" else tmp_path / "patient" / name

    write_ct(SCAN, place("ct"), 2, SeriesDescription="Planning")
    write_dose(place("dose") / "RD.dcm", GRID, SCAN.array / 100)
    write_structure_set(place("contours") / "RS.dcm", {"PTV": [ring(GRID, 3, (5, 6), 3)]}, of_series=2)
    save(place("plan") / "RP.dcm", uid.RTPlanStorage, "RTPLAN", 93)
    (tmp_path / "notes.txt").write_text("Replanned.")
    (tmp_path / "._RD.dcm").write_text("What macOS leaves on a memory stick.")
    assert_is_ramp(scan := io.read_volume(tmp_path))
    assert (scan.grid.matches(GRID), scan.notes) == (True, ())
    assert [segment.name for segment in io.read_segmentation(tmp_path).segments] == ["PTV"]

    write_ct(SCAN, place("scout"), 1, slices=[0, 1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    assert "was taken: CT series 2 'Planning', 9 images" in io.read_volume(tmp_path).notes[0]

    write_ct(Volume(SCAN.array + 500, GRID), place("contrast"), 3, SeriesDescription="Artérielle")
    with pytest.raises(InputError, match="holds 2 DICOM series") as refusal:
        io.read_volume(tmp_path)
    listed = re.findall(r"(\S+) \(CT series \d '(\w+)', 9 images\)", str(refusal.value))
    added = {title: (io.read_volume(tmp_path / file).array - SCAN.array).mean() for file, title in listed}
    assert added == pytest.approx({"Planning": 0, "Artérielle": 500}, abs=0.5)


def test_a_studys_scan_is_not_taken_for_its_labels(tmp_path):
    with pytest.raises(InputError, match="no readable structure set"):
        io.read_segmentation(write_ct(Volume(ramp((grid := oblique_grid()).points()), grid), tmp_path / "scan"))
    labels = io.read_segmentation(write_ct(Volume(SCAN.array // 300, GRID), tmp_path / "labels"))
    np.testing.assert_array_equal(labels.layers[0].array, SCAN.array // 300)


def test_a_series_for_each_phase_is_a_cine_but_a_repeated_cine_is_not_interleaved(tmp_path):
    for series, folder in enumerate("cab", 1):
        write_ct(Volume(SCAN.array + 100 * series, GRID), tmp_path / "phases" / folder, series, slices=[0, 1])
    frames = io.read_cine(tmp_path / "phases")
    assert [(frame.array - SCAN.array[:2]).mean() for frame in frames] == pytest.approx([100, 200, 300], abs=0.5)
    assert "3 series" in frames[0].notes[0]
    for series, time in np.ndindex(2, 2):
        write_ct(SCAN, tmp_path / "repeated" / f"{series}{time}", series + 1, slices=[0], TriggerTime=40 * time)
    with pytest.raises(InputError, match=r"several scans of the same slices.*series 1.*series 2"):
        io.read_cine(tmp_path / "repeated")


def test_nothing_is_printed_when_a_folder_is_checked_and_read_for_tracking(tmp_path, capfd):
    for frame in range(2):
        write_slices(SCAN, tmp_path, frame=frame)
    check_limits(tmp_path)
    assert len(io.read_cine(tmp_path)) == 2
    assert tuple(capfd.readouterr()) == ("", "")


def test_pydicom_is_loaded_only_for_dicom(tmp_path):
    io.write_image(SCAN, tmp_path / "a.nrrd")
    code = "import sys; from fractmorph import io; io.read_volume('a.nrrd'); assert 'pydicom' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
