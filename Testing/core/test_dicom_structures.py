"""RT Structure Sets and DICOM Segmentations come back as named segments."""

import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from matplotlib.path import Path as Polygon

from dicom_objects import ring, write_ct, write_seg, write_structure_set
from fractmorph import InputError, apply, evaluate, io, limits
from fractmorph.io.dicom.polygons import filled
from fractmorph.registration.inputs import Inputs
from fractmorph.spatial import Transform, Volume
from phantoms import oblique_grid, phantom_grid, restored

GRID = oblique_grid((12, 37, 41))
BLANK = Volume(np.zeros(GRID.shape), GRID)
MIDDLE = (18.2, 20.3)


@pytest.fixture
def tmp_path(tmp_path):
    """Deep enough that no other test's images lie next to it."""
    (folder := tmp_path / "own").mkdir()
    return folder


def disc(slices, centre, radius):
    k, rows, columns = np.indices(GRID.shape)
    return np.isin(k, slices) & (np.hypot(rows - centre[0], columns - centre[1]) < radius)


def rings(slices, centre, radius, grid=GRID):
    return [ring(grid, k, centre, radius, 100) for k in slices]


def masks_of(segmentation, grid=GRID):
    on_grid = Transform().warp_segmentation(segmentation, grid)
    return {segment.name: on_grid.mask(segment) for segment in on_grid.segments}


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


@pytest.mark.parametrize("alone", [False, True], ids=["beside its images", "alone"])
@pytest.mark.parametrize(
    ("file", "reference", "name"),
    [
        *[(f"sarcoma/{m}/mask/RS.dcm", f"sarcoma/{m}/mask.nii.gz", f"GTV_Mass_{m}") for m in ("CT", "MR_T1", "PET")],
        ("seg/liver.dcm", "seg/liver_seg.nrrd", "Liver"),
    ],
)
def test_real_files_match_the_masks_beside_them(data, tmp_path, file, reference, name, alone):
    path, truth = data / "dicom" / file, io.read_mask(data / "dicom" / reference)
    read = io.read_segmentation(shutil.copyfile(path, tmp_path / "copy") if alone else path)
    assert dice(masks_of(read, truth.grid)[name], truth.array > 0) > (0.99 if alone else 0.9999)
    if name == "Liver":
        # Slicer's own colour for a liver, from which the file was made.
        colour = np.array(read.segments[0].properties["Color"].split(), float)
        assert colour * 255 == pytest.approx([221, 130, 101], abs=5)


def test_polygons_are_filled_as_matplotlib_fills_them():
    rng, centres = np.random.default_rng(0), np.argwhere(np.ones((23, 19)))
    for _ in range(30):
        polygon = rng.uniform(-6, 28, (rng.integers(3, 12), 2))
        np.testing.assert_array_equal(filled(polygon, (23, 19)).ravel(), Polygon(polygon).contains_points(centres))


@pytest.mark.parametrize("images", ["same folder", "next folder", "subfolder", "given", "nowhere"])
def test_contours_keep_names_overlaps_holes_and_gaps(tmp_path, images):
    structures = {
        "Körper": rings(range(1, 11), MIDDLE, 16),
        "Wall": rings([3, 4, 5], MIDDLE, 3) + rings([3, 4, 5], MIDDLE, 12) + rings([3, 4, 5], MIDDLE, 8),
        "=Nodes": rings([1, 2, 7], (9.1, 9.2), 5) + rings([1, 2, 7], (9.1, 14.2), 4) + rings([7], (9.1, 9.2), 5),
        "Unused": [],
        "Isocentre": [ring(GRID, 4, MIDDLE, 0, 1)],
    }
    expected = {
        "Körper": disc(range(1, 11), MIDDLE, 16),
        "Wall": disc([3, 4, 5], MIDDLE, 12) ^ disc([3, 4, 5], MIDDLE, 8) ^ disc([3, 4, 5], MIDDLE, 3),
        "=Nodes": disc([1, 2, 7], (9.1, 9.2), 5) | disc([1, 2, 7], (9.1, 14.2), 4),
    }
    path = write_structure_set(tmp_path / "rt" / "RS.dcm", structures)
    if folder := {"same folder": "rt", "next folder": "ct", "subfolder": "rt/ct"}.get(images):
        write_ct(BLANK, tmp_path / folder)
    read = io.read_segmentation(path, image_grid=GRID if images == "given" else None)
    found, notes = masks_of(read), " ".join(read.layers[0].notes)
    assert [(s.name, s.value) for s in read.segments] == [("Körper", 11), ("Wall", 12), ("=Nodes", 13), ("Unused", 14)]
    assert read.segments[0].properties["Color"] == "1 0.2 0"
    assert not found["Unused"].any()
    assert all(dice(found[name], mask) > 0.985 for name, mask in expected.items())
    assert "left out: Isocentre" in notes
    assert read.grid.matches(GRID) == (images != "nowhere") == ("not all beside it" not in notes)


def test_a_part_of_the_images_does_not_crop_the_contours(tmp_path):
    write_structure_set(write_ct(BLANK, tmp_path, slices=range(5)) / "RS.dcm", {"A": rings(range(2, 9), MIDDLE, 9)})
    assert dice(masks_of(io.read_segmentation(tmp_path))["A"], disc(range(2, 9), MIDDLE, 9)) > 0.99


def test_exclusive_contours_cancel_where_they_overlap(tmp_path):
    contours = rings([2], (15.1, 15.2), 8) + rings([2], (15.1, 22.2), 8)
    path = write_structure_set(tmp_path / "RS.dcm", {"A": contours}, kind="CLOSEDPLANAR_XOR")
    found = masks_of(io.read_segmentation(path, image_grid=GRID))["A"]
    assert dice(found, disc([2], (15.1, 15.2), 8) ^ disc([2], (15.1, 22.2), 8)) > 0.99


@pytest.mark.parametrize("with_images", [True, False])
def test_contours_on_uneven_slices_leave_no_stripes(tmp_path, with_images):
    if with_images:
        write_ct(BLANK, tmp_path, slices=[0, 1, 2, 3, 4, 7, 10])
    path = write_structure_set(tmp_path / "RS.dcm", {"A": rings([2, 3, 4, 7, 10], MIDDLE, 9)})
    assert masks_of(io.read_segmentation(path))["A"][:11, 18, 20].tolist() == [False] * 2 + [True] * 9


def test_contours_across_the_given_grids_slices_are_still_filled(tmp_path):
    path = write_structure_set(tmp_path / "RS.dcm", {"A": rings(range(2, 9), MIDDLE, 9)})
    read = io.read_segmentation(path, image_grid=restored(BLANK, (2, 0, 1)).grid)
    assert dice(masks_of(read)["A"], disc(range(2, 9), MIDDLE, 9)) > 0.99


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="Plastimatch is not installed")
def test_contours_are_filled_as_plastimatch_fills_them(tmp_path):
    grid = phantom_grid(GRID.shape)
    structures = {"Wall": rings([3, 4, 5], MIDDLE, 12, grid) + rings([4], MIDDLE, 7, grid)}
    structures["Node"] = rings([4, 5, 9], (8.3, 13.1), 4.4, grid)
    write_structure_set(write_ct(Volume(BLANK.array, grid), tmp_path / "study") / "RS.dcm", structures)
    command = ["plastimatch", "convert", "--input", "study", "--xor-contours", "--output-prefix", "masks"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for name, mask in masks_of(io.read_segmentation(tmp_path / "study"), grid).items():
        theirs = io.read_mask(tmp_path / "masks" / f"{name}.mha")
        np.testing.assert_array_equal(mask, Transform().warp(theirs, grid).array)


@pytest.mark.parametrize(
    ("reason", "structures"),
    [
        ("no closed contours", {"Isocentre": [ring(GRID, 4, MIDDLE, 0, 1)]}),
        ("thickness of the contours", {"A": rings([3], MIDDLE, 5)}),
        ("parallel planes", {"A": rings([3, 4], MIDDLE, 9), "B": rings([3, 4], MIDDLE, 9, phantom_grid())}),
    ],
)
def test_contours_that_give_no_volume_are_refused(tmp_path, reason, structures):
    with pytest.raises(InputError, match=reason):
        io.read_segmentation(write_structure_set(tmp_path / "RS.dcm", structures))


@pytest.mark.parametrize("undefined_lengths", [False, True])
def test_a_structure_set_that_is_cut_short_anywhere_is_refused(tmp_path, undefined_lengths):
    path = write_structure_set(tmp_path / "RS.dcm", {"Ä": rings([3, 4], MIDDLE, 9), "B": rings([3, 4], MIDDLE, 5)})
    dataset = pydicom.dcmread(path)
    for element in dataset.iterall():
        element.is_undefined_length = undefined_lengths and element.VR == "SQ"
    dataset.save_as(path)
    assert [segment.name for segment in io.read_segmentation(path, image_grid=GRID).segments] == ["Ä", "B"]
    whole = path.read_bytes()
    for size in range(200, len(whole) - 60, 241):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            io.read_segmentation(path, image_grid=GRID)


def test_structures_that_overlap_in_too_many_layers_are_refused(tmp_path, monkeypatch):
    path = write_structure_set(tmp_path / "RS.dcm", {name: rings([3, 4], MIDDLE, 9) for name in "ABC"})
    monkeypatch.setattr(limits, "MAX_VOXELS", 2 * GRID.voxel_count)
    with pytest.raises(InputError, match="over 2 layers"):
        io.read_segmentation(path, image_grid=GRID)


def test_two_structure_sets_in_a_folder_are_listed(tmp_path):
    for name in ("Draft", "Approved"):
        write_structure_set(tmp_path / f"{name}.dcm", {"A": rings([3, 4], MIDDLE, 9)})
    with pytest.raises(InputError, match=r"Approved\.dcm \(RTSTRUCT series 91 'Approved'\); Draft\.dcm"):
        io.read_segmentation(write_ct(BLANK, tmp_path))


@pytest.mark.parametrize("with_images", [True, False])
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_seg_of_each_kind_keeps_its_names_and_the_frames_that_it_leaves_out(tmp_path, kind, with_images):
    truth = {"Leber": disc([1, 3, 9], MIDDLE, 9), "Läsion": disc([3, 7], (5, 6) if kind == "LABELMAP" else MIDDLE, 4)}
    stored = truth
    if kind == "FRACTIONAL":
        stored = {name: (110 * mask + 90 * np.roll(mask, 2, 2)).astype(np.uint8) for name, mask in truth.items()}
    if with_images:
        write_ct(BLANK, tmp_path)
    read = io.read_segmentation(write_seg(tmp_path / "seg.dcm", GRID, stored, kind))
    assert read.grid.matches(GRID) == with_images
    np.testing.assert_equal(masks_of(read), truth)


@pytest.mark.parametrize("step", [1, 0.5], ids=["cropped", "finer"])
def test_a_seg_on_another_grid_than_its_images_keeps_every_voxel(tmp_path, step):
    grid = GRID.region((2, 5, 7), (4, 9, 11), step)
    mask = np.random.default_rng(0).random(grid.shape) < 0.5
    write_seg(write_ct(BLANK, tmp_path) / "seg.dcm", grid, {"A": mask})
    np.testing.assert_array_equal(masks_of(io.read_segmentation(tmp_path), grid)["A"], mask)


@pytest.mark.parametrize("kind", ["structure set", "segmentation"])
def test_structures_of_another_study_are_refused(tmp_path, kind):
    own = write_ct(BLANK, tmp_path / "own")
    other = write_ct(BLANK, tmp_path / "other", series=2, FrameOfReferenceUID="1.2.3")
    if kind == "structure set":
        write_structure_set(own / "labels.dcm", {"GTV": rings([3, 4], MIDDLE, 8)})
    else:
        write_seg(own / "labels.dcm", GRID, {"GTV": disc([3, 4], MIDDLE, 8)})
    assert Inputs.read(other, own, moving_labels=own).moving_labels.segments[0].name == "GTV"
    for given in ({"moving_labels": own}, {"moving_mask": own}):
        with pytest.raises(InputError, match="another DICOM frame of reference"):
            Inputs.read(own, other, **given)
    with pytest.raises(InputError, match="another DICOM frame of reference"):
        evaluate(own, own, fixed=own, moving=other)
    io.write_segmentation(io.read_segmentation(own), tmp_path / "RS.seg.nrrd")
    assert evaluate(own, tmp_path / "RS.seg.nrrd", fixed=own, moving=other).mean("dice_after") == 1


def test_a_structure_set_that_ends_between_two_structures_is_refused(tmp_path):
    path = write_structure_set(tmp_path / "RS.dcm", {"A": rings([3, 4], MIDDLE, 8), "B": rings([3], MIDDLE, 4)})
    whole = path.read_bytes()
    # A structure's contours begin with 8 bytes for their item, and then the tag of their colour.
    path.write_bytes(whole[: whole.rindex(b"\x06\x30\x2a\x00") - 8])
    with pytest.raises(InputError, match="cut short"):
        io.read_segmentation(path, image_grid=GRID)


def test_scores_come_with_the_notes_on_reading_and_use_both_images(tmp_path):
    path = write_structure_set(tmp_path / "RS.dcm", {"GTV": rings([3, 4, 5], MIDDLE, 8)})
    assert "are not all beside it" in evaluate(path, path).remarks()[-1]
    scores = evaluate(path, path, fixed=GRID, moving=GRID)
    assert scores.notes == []
    assert scores.mean("dice_after") == 1


def test_a_structure_that_is_lost_on_the_reference_is_named(tmp_path):
    write_ct(BLANK, tmp_path)
    structures = {"GTV": rings([3, 4], MIDDLE, 8), "Lens": rings([9], MIDDLE, 2), "Undrawn": []}
    path = write_structure_set(tmp_path / "RS.dcm", structures)
    (note,) = apply(Transform(), path, reference=GRID.region(0, (6, 37, 41))).notes
    assert note.endswith("are now empty: Lens.")
    assert not apply(Transform(), path, reference=GRID).notes
