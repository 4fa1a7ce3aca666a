"""Images, labels and points as people really have them."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from dicom_files import write_slices
from fractmorph import InputError, io
from fractmorph.io.images import read_voxels
from fractmorph.spatial import LPS_TO_RAS, Transform, Volume
from phantoms import oblique_grid, phantom

SCAN, LABELS = phantom(oblique_grid())
RAS_AFFINE = (LPS_TO_RAS @ SCAN.grid.index_to_world)[:, [2, 1, 0, 3]]


def test_nibabel_images_and_mgz_files_lie_where_itk_puts_them(tmp_path):
    io.write_image(SCAN, tmp_path / "a.nii")
    nibabel.save(nibabel.MGHImage(SCAN.array.T, RAS_AFFINE), tmp_path / "a.mgz")
    for source in (nibabel.load(tmp_path / "a.nii"), tmp_path / "a.mgz", SCAN.to_sitk()):
        read = io.read_volume(source)
        assert read.grid.matches(SCAN.grid)
        np.testing.assert_array_equal(read.array, SCAN.array)


def test_an_sform_without_spacing_gets_the_headers_voxel_sizes(data):
    path = data / "formats" / "sform_without_spacing.nii"
    read = io.read_volume(path)
    np.testing.assert_allclose(read.grid.spacing_mm, (10, 1.5625, 1.5625))
    assert "1.562 × 1.562 × 10 mm were used" in read.notes[0]
    assert io.read_volume(nibabel.load(path)).grid.matches(read.grid)


def sheared(tmp_path, amount):
    nibabel.save(
        nibabel.Nifti1Image(SCAN.array.T, RAS_AFFINE @ (np.eye(4) + amount * np.eye(4, k=1) * [0, 1, 0, 0])),
        tmp_path / "s.nii",
    )
    return tmp_path / "s.nii"


def test_a_trace_of_shear_is_accepted_with_a_note(tmp_path):
    read = io.read_volume(sheared(tmp_path, 1e-3))
    np.testing.assert_allclose(read.grid.corners(), SCAN.grid.corners(), atol=0.1)
    assert "shear" in read.notes[0]


def test_real_shear_is_refused_by_name(tmp_path):
    path = sheared(tmp_path, 0.27)
    for source in (path, nibabel.load(path)):
        with pytest.raises(InputError, match="sheared"):
            io.read_volume(source)


def test_a_fourth_axis_is_dropped_or_pointed_to_tracking(tmp_path):
    for frames in (1, 20):
        nibabel.save(
            nibabel.Nifti1Image(np.repeat(SCAN.array.T[..., None], frames, 3), RAS_AFFINE), tmp_path / f"{frames}.nii"
        )
    np.testing.assert_array_equal(io.read_volume(tmp_path / "1.nii").array, SCAN.array)
    with pytest.raises(InputError, match=r"20 time frames.*fractmorph track"):
        io.read_volume(tmp_path / "20.nii")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_truncated_file_is_refused_by_name(tmp_path, name, kept):
    path = tmp_path / name
    io.write_image(SCAN, path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is .*damaged"):
        io.read_volume(path)


def test_a_changed_byte_in_a_compressed_nifti_file_is_noticed(tmp_path):
    io.write_image(SCAN, path := tmp_path / "a.nii.gz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"a\.nii\.gz is damaged"):
        io.read_volume(path)


@pytest.mark.parametrize(("name", "kept"), [("t.tfm", 0.5), ("t.tfm", 0.7), ("t.h5", 0.5)])
def test_a_truncated_transform_is_refused_in_one_sentence(tmp_path, capfd, name, kept):
    io.write_transform(Transform.linear(SCAN.grid.index_to_world), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is damaged or cut short"):
        io.read_transform(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["scaled", "big-endian", "metres", "frames", "pair.img"])
def test_every_kind_of_nifti_file_has_the_voxels_that_itk_reads(tmp_path, kind):
    array = np.stack([SCAN.array.T, -SCAN.array.T], -1) if kind == "frames" else SCAN.array.T
    image = nibabel.Nifti1Image(array, RAS_AFFINE, nibabel.Nifti1Header(endianness=">" if "big" in kind else "<"))
    image.set_data_dtype(np.int16 if kind == "scaled" else np.float32)
    image.header.set_xyzt_units("meter" if kind == "metres" else "mm")
    nibabel.save(image, path := tmp_path / (kind if "." in kind else "a.nii"))
    ours, itks = (read_voxels(source, "") for source in (path, sitk.ReadImage(str(path))))
    assert (ours.array.dtype, ours.grid.matches(itks.grid), ours.notes) == (itks.array.dtype, True, [])
    np.testing.assert_allclose(ours.array, itks.array, atol=1e-3)


def test_a_2d_nifti_file_keeps_its_place_in_space(tmp_path):
    nibabel.save(nibabel.Nifti1Image(SCAN.array[0].T, RAS_AFFINE), tmp_path / "a.nii")
    assert io.read_volume(tmp_path / "a.nii").grid.matches(SCAN.grid.region(0, (1, *SCAN.grid.shape[1:])))


def test_things_that_are_not_images_are_refused(tmp_path):
    for name in ("notes.docx", "heart.seg.vtm"):
        (tmp_path / name).write_text("hello")
    faults = {
        "does not exist": tmp_path / "no.nii",
        "not an image": tmp_path / "notes.docx",
        "holds surfaces": tmp_path / "heart.seg.vtm",
        "no DICOM": tmp_path,
        "not as ndarray": SCAN.array,
    }
    for message, source in faults.items():
        with pytest.raises(InputError, match=message):
            io.read_volume(source)


def test_a_dicom_series_is_read_from_its_folder_or_from_one_file(tmp_path):
    write_slices(SCAN, tmp_path)
    expected = Volume(SCAN.array.astype(np.int16), SCAN.grid).in_standard_order()
    for source in (tmp_path, next(tmp_path.iterdir())):
        read = io.read_volume(source).in_standard_order()
        assert read.grid.matches(expected.grid)
        np.testing.assert_array_equal(read.array, expected.array)


def test_a_damaged_last_slice_is_not_left_out_in_silence(tmp_path):
    write_slices(SCAN, tmp_path, skip=[12])
    (tmp_path / "last.dcm").touch()
    assert "Only 12 of the 13 DICOM files" in io.read_volume(tmp_path).notes[0]


def test_a_real_dicom_series(data):
    assert io.read_volume(data / "formats" / "CTHeadAxialDicom").grid.shape == (93, 64, 64)


def test_labels_may_be_floats_but_not_fractions():
    assert [s.value for s in io.read_segmentation(LABELS.grid.sitk_image(LABELS.array * np.float32(7))).segments] == [
        7,
        14,
        21,
    ]
    with pytest.raises(InputError, match="whole numbers"):
        io.read_segmentation(SCAN.to_sitk())


def test_overlapping_segments_keep_their_names_colours_and_overlap(data, tmp_path):
    original = io.read_segmentation(data / "formats" / "seg" / "SegmentationOverlapping.seg.nrrd")
    io.write_segmentation(original, tmp_path / "copy.seg.nrrd")
    copy = io.read_segmentation(tmp_path / "copy.seg.nrrd")
    assert copy.segments[0].name == "ribs"
    assert [(s, s.properties["Color"]) for s in copy.segments] == [
        (s, s.properties["Color"]) for s in original.segments
    ]
    assert all(np.array_equal(copy.mask(s), original.mask(s)) for s in copy.segments)
    assert sum(copy.mask(s).astype(int) for s in copy.segments).max() == 2
    with pytest.raises(InputError, match="overlap"):
        io.write_segmentation(original, tmp_path / "copy.nii.gz")


def test_a_segmentation_that_slicer_cropped_gets_its_reference_grid_back(tmp_path):
    cropped = LABELS.to_sitk()[2:15, 3:14, 1:12]
    extent = "".join(f"0;{n - 1};" for n in LABELS.to_sitk().GetSize())
    cropped.SetMetaData("Segmentation_ReferenceImageExtentOffset", "2 3 1")
    cropped.SetMetaData("Segmentation_ConversionParameters", f"Reference image geometry|{'1;' * 16}{extent}|About&")
    sitk.WriteImage(cropped, str(tmp_path / "a.seg.nrrd"))
    assert io.read_segmentation(tmp_path / "a.seg.nrrd").grid.matches(LABELS.grid)


def test_a_slicer_roi_is_a_mask(tmp_path):
    roi = {
        "type": "ROI",
        "coordinateSystem": "RAS",
        "center": [1, 2, 3],
        "size": [10, 20, 30],
        "orientation": [0, -1, 0, 1, 0, 0, 0, 0, 1],
    }
    (tmp_path / "box.mrk.json").write_text(json.dumps({"markups": [roi]}))
    corners = io.read_mask(tmp_path / "box.mrk.json").grid.corners()
    np.testing.assert_allclose([corners.min(0), corners.max(0)], [(-11, -7, -12), (9, 3, 18)])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "label,l,p,s\napex,1.5,-2,3\n"),
        ("a.csv", "\ufeffMy points\r\n\r\nLabel;R;A;S\r\napex;-1,5;2;3\r\n;;;\r\n"),
        ("a.fcsv", "# CoordinateSystem = 0\nid,-1.5,2,3,0,0,0,1,1,1,0,apex,,\n"),
        ("a.fcsv", "# CoordinateSystem = LPS\nid,1.5,-2,3,0,0,0,1,1,1,0,apex,,\n"),
        ("a.fcsv", "# CoordinateSystem = LPS\r\nid,1.5,-2,3,0,0,0,1,1,1,0,apex,,\r\n  \r\n"),
        ("a.csv", "Point,l,p,s\napex,1.5,-2,3\nTotal,1.5,-2,3\nMean:,1.5,-2,3\n"),
        ("a.csv", "Point,l,p,s,quality\napex,1.5,-2,3,average\nTotal,,,3,\n"),
        ("a.txt", "point\n1\n1.5 -2 3\n"),
    ],
)
def test_landmarks_in_every_format_are_lps(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert io.read_landmarks(tmp_path / name).points.tolist() == [[1.5, -2, 3]]


def test_landmarks_in_voxels_need_their_image(tmp_path):
    (tmp_path / "a.txt").write_text("index\n1\n3 2 1\n")
    np.testing.assert_allclose(
        io.read_landmarks(tmp_path / "a.txt", grid=SCAN.grid).points,
        [SCAN.to_sitk().TransformIndexToPhysicalPoint((3, 2, 1))],
    )
    with pytest.raises(InputError, match="need their image"):
        io.read_landmarks(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z\n1,2,3\n", "LPS or RAS"),
        ("l,p,s\n1,2,3\n1,,3\n", "Line 3"),
        ("l,p,s\n", "at least one"),
        ("l,p,s\n1,nan,3\n", "Line 2"),
    ],
)
def test_unclear_landmarks_are_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        io.read_landmarks(tmp_path / "a.csv")


@pytest.mark.parametrize("codes", [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_a_nibabel_image_with_conflicting_headers_lies_where_its_file_does(tmp_path, codes):
    image = nibabel.Nifti1Image(SCAN.array.T, None)
    image.set_qform(RAS_AFFINE, codes[0])
    image.set_sform(RAS_AFFINE + 20 * np.eye(4, k=3), codes[1])
    nibabel.save(image, tmp_path / "a.nii")
    loaded = io.read_volume(nibabel.load(tmp_path / "a.nii"))
    assert loaded.grid.matches(io.read_volume(tmp_path / "a.nii").grid)
    assert "disagree" in loaded.notes[0]
