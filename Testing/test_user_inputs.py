"""Files as people really have them, each through Python, the command line and the Slicer logic."""

import math
import tempfile
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from dicom_files import write_slices
from drawn_heart import MYOCARDIUM, drawn_heart
from fractmorph import InputError, io
from fractmorph.spatial import DisplacementField, Grid, LabelMap, Landmarks, Segment, Segmentation, Transform, Volume
from fractmorph.spatial.grid import LPS_TO_RAS, affine_matrix, apply_matrix
from interfaces import CommandLine, NotLoadedError, Python, SlicerLogic, by_itk
from phantoms import (
    CENTRE,
    SHIFT_MM,
    about_centre,
    bend,
    labelled_points,
    phantom,
    phantom_grid,
    restored,
    rotation,
    shifted,
)

FIXED, FIXED_LABELS = phantom()
MOVING, MOVING_LABELS = shifted()
GRID, POINTS = FIXED.grid, labelled_points(FIXED_LABELS)[::20]
THICK = phantom_grid((8, 14, 14), (10, 1, 1))


@pytest.fixture(scope="module")
def slicer_logic(tmp_path_factory):
    pytest.importorskip("slicer")
    temporary = tmp_path_factory.mktemp("temporary") / "Pintér 患者" / "a b"
    temporary.mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRACTMORPH_SLICER_PACKAGES", str(temporary / "packages"))
        patch.setenv("TMPDIR", str(temporary))
        patch.setattr(tempfile, "tempdir", str(temporary))
        yield (interface := SlicerLogic())
        interface.logic.stopWorker()


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "Pintér 患者" / "a b").mkdir(parents=True)
    return path


@pytest.fixture(params=["Python", "command line", "Slicer"])
def interface(request, folder):
    if request.param == "Slicer":
        yield (slicer := request.getfixturevalue("slicer_logic"))
        slicer.slicer.mrmlScene.Clear()
    else:
        yield Python() if request.param == "Python" else CommandLine(folder)


@pytest.fixture
def save(folder):
    """Writes content under a name. A function is given the path, and writes the file itself."""

    def saved(content, name):
        if callable(content):
            content(folder / name)
        elif isinstance(content, Segmentation):
            io.write_segmentation(content, folder / name)
        elif isinstance(content, Transform):
            io.write_transform(content, folder / name)
        else:
            io.write_image(content, folder / name)
        return folder / name

    return saved


def error_mm(result, points=POINTS, shift=SHIFT_MM):
    return np.linalg.norm(result.map_points(points) - points - shift, axis=1).mean()


def same_voxels(a, b):
    """Slicer reverses the slices of a left-handed volume as it loads it."""
    return a.in_standard_order().grid.matches(b.in_standard_order().grid)


def values(array):
    return Volume(array.astype(np.float32), GRID)


def ras(grid):
    return (LPS_TO_RAS @ grid.index_to_world)[:, [2, 1, 0, 3]]


def nifti(array, sform, qform=None):
    image = nibabel.Nifti1Image(array, sform)
    image.set_qform(sform if qform is None else qform, 1)
    image.set_sform(sform, 1)
    return image.to_filename


def sheared(degrees):
    """The moving phantom on a grid whose rows lean."""
    lean = np.eye(3) + np.tan(np.radians(degrees)) * np.outer((1, 0, 0), (0, 1, 0))
    return shifted(phantom_grid(turn=lean))[0]


def with_gaps():
    array = np.where(np.random.default_rng(0).random(GRID.shape) < 0.05, np.nan, MOVING.array)
    array[9, 9, 9] = np.inf
    return values(array)


def with_hot_voxels():
    array = MOVING.array.copy()
    array.flat[np.random.default_rng(0).integers(array.size, size=20)] = 100 * array.max()
    return values(array)


def padded_ct(volume, padding):
    outside = np.linalg.norm((GRID.points() - CENTRE)[..., :2] / (33, 19), axis=-1) > 1
    return Volume(np.where(outside, padding, 2 * volume.array - 1000).astype(np.int16), GRID)


def on_turned_grid(turn):
    return phantom(phantom_grid(turn=turn))[0], shifted(phantom_grid(turn=turn))[0]


def cut_short(share):
    def write(path):
        io.write_image(MOVING, path)
        path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])

    return write


GAPS = f"{np.count_nonzero(~np.isfinite(with_gaps().array)):,} voxels"
COLOURED = GRID.sitk_image((MOVING.array[..., None] * (0.2, 0.1, 0.15)).clip(0, 255).astype(np.uint8))
PERMUTED = Grid.centred((40, 44, 26), 2 * np.eye(3)[:, [0, 2, 1]], CENTRE)

# The fixed and the moving image, the moving file's name, and what the notes say.
SHIFT_PAIRS = {
    "oblique": (*on_turned_grid(rotation(30)), "M.NII.GZ", ""),
    "left-handed": (*on_turned_grid(rotation(30) * [1, -1, 1]), "m.nrrd", ""),
    "different grids": (FIXED, shifted(PERMUTED)[0], "m.mha", ""),
    "qform and sform": (
        FIXED,
        nifti(MOVING.array.T, ras(GRID), ras(GRID) + 30 * np.eye(4, k=3)),
        "m.nii",
        "disagree. The sform was used",
    ),
    "trace of shear": (FIXED, nifti(MOVING.array.T, ras(sheared(0.06).grid)), "m.nii", "shear. The qform was used"),
    "one frame": (FIXED, nifti(MOVING.array.T[..., None], ras(GRID)), "m.nii", ""),
    "colour": (FIXED, COLOURED, "m.nii.gz", "converted to grey"),
    "NaN in NIfTI": (FIXED, with_gaps(), "m.nii.gz", GAPS),
    "NaN in NRRD": (FIXED, with_gaps(), "m.nrrd", GAPS),
    "hot voxels": (FIXED, with_hot_voxels(), "m.nii", ""),
    "padded CT": (padded_ct(FIXED, -2048), padded_ct(MOVING, -3024), "m.nii", ""),
    "DICOM": (FIXED, lambda path: write_slices(MOVING, path), "series", ""),
}


@pytest.mark.parametrize("kind", SHIFT_PAIRS)
def test_the_shift_is_found_and_the_output_lies_on_the_fixed_grid(interface, save, kind):
    fixed, moving, name, note = SHIFT_PAIRS[kind]
    result = interface.register(save(fixed, "fixed.nii.gz"), save(moving, name))
    assert error_mm(result) < 0.5
    assert same_voxels(result.warped, fixed)
    assert note in result.notes if note else not result.notes


NOISE = np.random.default_rng(0).standard_normal(GRID.shape)

# The moving image, its file's name, what the refusal says, and whether Slicer's own reader takes the file.
REFUSED = {
    "shear": (nifti(sheared(15).array.T, ras(sheared(15).grid)), "m.nii", r"sheared by 15\.0°", True),
    "frames": (GRID.sitk_image(np.stack([MOVING.array] * 20, -1)), "m.nrrd", "20 time frames.*Save one.*track", True),
    "zero": (values(0 * NOISE), "m.nii", "all but constant", True),
    "constant": (values(0 * NOISE + 5), "m.nii", "all but constant", True),
    "faint noise": (values(1000 + 0.001 * NOISE), "m.nii", "all but constant", True),
    "only NaN": (values(np.nan * NOISE), "m.nrrd", "all but constant", True),
    "truncated": (cut_short(0.6), "m.nii.gz", "cut short", True),
    "empty": (cut_short(0), "m.nii.gz", "damaged", False),
    "wrong format": (lambda path: path.write_text("id,fixed,moving"), "m.nrrd", "not an image", False),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_cannot_be_registered_is_refused_by_name(interface, save, folder, kind):
    moving, name, reason, loads = REFUSED[kind]
    fixed, moving = save(FIXED, "fixed.nii"), save(moving, name)
    if isinstance(interface, SlicerLogic) and not loads:
        with pytest.raises(NotLoadedError):
            interface.register(fixed, moving)
        return
    with pytest.raises(InputError, match=reason) as refusal:
        interface.register(fixed, moving)
    assert name in str(refusal.value)
    assert set(folder.iterdir()) == {fixed, moving}


def test_shear_that_slicer_keeps_is_honoured_there_and_refused_elsewhere(interface, save):
    files = save(FIXED, "fixed.nii"), save(sheared(15), "m.nrrd")
    if isinstance(interface, SlicerLogic):
        result = interface.register(*files)
        assert (error_mm(result) < 0.5, result.notes) == (True, "")
    else:
        with pytest.raises(InputError, match=r"m\.nrrd are sheared"):
            interface.register(*files)


def test_gantry_tilt_is_honoured(interface, save):
    grid = Grid(GRID.shape, GRID.index_to_world + np.outer((0, 0.2, 0, 0), (1, 0, 0, 0)))
    series = save(lambda path: write_slices(replace(shifted(grid)[0], grid=GRID), path, tilt_mm=0.2), "series")
    result = interface.register(save(FIXED, "fixed.nii"), series)
    assert error_mm(result) < 0.5
    # Slicer keeps the tilt in the volume's axes, so nothing is resampled there.
    assert ("gantry tilt of 4.6°" in result.notes) != isinstance(interface, SlicerLogic)


def test_a_real_sform_without_spacing_lies_where_slicer_puts_it(interface, data):
    path = data / "formats" / "sform_without_spacing.nii"
    result = interface.register(path, path, transform="rigid")
    assert result.warped.grid.matches(Grid((10, 256, 216), affine_matrix(np.diag([1.5625, 1.5625, 10])[:, ::-1])))
    assert "1.562 × 1.562 × 10 mm were used" in result.notes


def test_a_repeat_is_identical_voxel_order_does_not_matter_and_an_image_rests_against_itself(interface, save):
    bent = phantom(to_anatomy=bend)[0]
    pair = save(bent, "a.nrrd"), save(FIXED, "b.nrrd")
    first, second = (interface.register(*pair).map_points(POINTS) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    other = interface.register(
        save(restored(bent, (2, 0, 1), [0]), "c.nrrd"), save(restored(FIXED, flips=[1]), "d.mha")
    )
    np.testing.assert_allclose(other.map_points(POINTS), first, atol=1e-3)
    np.testing.assert_allclose(interface.register(pair[1], pair[1]).map_points(POINTS), POINTS, atol=0.05)


def test_half_a_scan_that_is_turned_and_far_away_is_found(interface, save):
    pose, half = about_centre(rotation(30), (300, 0, 0)), GRID.region((16, 0, 0), (16, 40, 48))
    moving = Volume(FIXED.array[16:], Grid(half.shape, pose @ half.index_to_world))
    shared = POINTS[POINTS[:, 2] > CENTRE[2] + 3]
    result = interface.register(save(FIXED, "f.nii"), save(moving, "m.nii"))
    assert error_mm(result, shared, apply_matrix(pose, shared) - shared) < 1


@pytest.mark.parametrize(("shape", "spacing"), [((7, 53, 37), (9, 2.5, 4)), ((6, 256, 216), (10, 1, 1))])
def test_a_model_is_accepted_and_does_its_work_at_any_size(interface, save, shape, spacing):
    grid = phantom_grid(shape, spacing)
    (fixed, labels), (moving, moving_labels) = drawn_heart(grid), drawn_heart(grid, systole=True)
    options = {"model": "cardiac", "moving_labels": save(moving_labels, "l.nii")}
    result = interface.register(save(fixed, "f.nii"), save(moving, "m.nii"), **options)
    carried, drawn = result.warped_labels.layers[0].array == MYOCARDIUM, labels.array == MYOCARDIUM
    assert 2 * (carried & drawn).sum() / (carried.sum() + drawn.sum()) > 0.9
    assert result.warped.array.shape == shape


def test_a_mask_may_be_one_slice_on_its_own_grid_but_not_empty(interface, save):
    pair, grid = (save(FIXED, "f.nii"), save(MOVING, "m.nii")), phantom_grid((1, 20, 36), (2.5, 2, 2))
    mask = LabelMap(np.ones(grid.shape, np.uint8), grid)
    result = interface.register(*pair, fixed_mask=save(mask, "slice.nii"))
    assert error_mm(result, labelled_points(phantom(grid)[1])) < 1
    with pytest.raises(InputError, match=r"nothing in .*blank\.nii"):
        interface.register(*pair, moving_mask=save(replace(mask, array=0 * mask.array), "blank.nii"))


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_moving_labels_alone_are_carried_with_their_values_and_type(interface, save, dtype):
    numbers = np.array([0, 1, 7, 614454277], dtype)
    labels = save(LabelMap(numbers[MOVING_LABELS.array], GRID), "labels.nii.gz")
    result = interface.register(save(FIXED, "f.nii"), save(MOVING, "m.nii"), moving_labels=labels, transform="rigid")
    (carried,) = result.warped_labels.layers
    assert (carried.array.dtype, np.unique(carried.array).tolist()) == (dtype, numbers.tolist())
    assert np.mean(carried.array != numbers[FIXED_LABELS.array]) < 0.015


def test_labels_of_another_scan_are_refused_before_any_work(interface, save):
    elsewhere = save(replace(MOVING_LABELS, grid=GRID.region(100, GRID.shape)), "other.nii")
    with pytest.raises(InputError, match=r"No label of .*other\.nii.* lies on .*m\.nii"):
        interface.register(save(FIXED, "f.nii"), save(MOVING, "m.nii"), moving_labels=elsewhere)


def boxes(first_slice, names, widths=(10, 5)):
    """Overlapping segments, four slices high; a width of 0 makes an empty one."""
    layers = [LabelMap(np.zeros(THICK.shape, np.uint8), THICK) for _ in names]
    for layer, width in zip(layers, widths, strict=True):
        layer.array[first_slice : first_slice + 4, 2:12, 2 : 2 + width] = 1
    segments = (Segment(1, n, name, {"Color": f"0.25 0.5 {n / 4}"}) for n, name in enumerate(names))
    return Segmentation(tuple(layers), tuple(segments))


ONE_SLICE_UP = Transform.linear(affine_matrix(np.eye(3), (0, 0, 10)))


def test_overlapping_segments_are_scored_and_carried_with_their_names_and_colours(interface, save):
    names = ("<b>", "../x é")
    fixed, moving = (save(boxes(first, names), f"{first}.seg.nrrd") for first in (1, 2))
    transform = save(ONE_SLICE_UP, "up.h5")
    assert interface.evaluate(fixed, moving, transform) == dict.fromkeys(names, pytest.approx((0.75, 1, 10, 0)))
    carried = interface.apply(transform, moving, save(Volume(np.zeros(THICK.shape), THICK), "f.nii"))
    carried, expected = Transform().warp_segmentation(carried, THICK), boxes(1, names)
    for found, wanted in zip(carried.segments, expected.segments, strict=True):
        assert (found.name, found.properties["Color"]) == (wanted.name, wanted.properties["Color"])
        np.testing.assert_array_equal(carried.mask(found), expected.mask(wanted))


def test_a_truncated_label_map_is_not_scored(interface, save):
    whole, cut = save(FIXED_LABELS, "whole.nii"), save(FIXED_LABELS, "cut.nii")
    cut.write_bytes(cut.read_bytes()[:30_000])
    with pytest.raises(InputError, match=r"cut\.nii is damaged"):
        interface.evaluate(whole, cut)


def test_a_missed_segment_scores_0_and_one_that_neither_has_is_not_applicable(interface, save):
    names = ("found", "missed", "neither")
    scores = interface.evaluate(
        save(boxes(1, names, (10, 5, 0)), "f.seg.nrrd"), save(boxes(1, names, (10, 0, 0)), "m.seg.nrrd")
    )
    assert [scores[name][1] for name in names] == pytest.approx([1, 0, math.nan], nan_ok=True)


def test_a_dose_on_its_own_coarser_grid_keeps_its_values(interface, save):
    coarse, slope = phantom_grid((30, 30, 30), (4, 4, 4)), np.array([0.01, -0.02, 0.03])
    dose = save(Volume((coarse.points() @ slope + 60).astype(np.float32), coarse), "dose.nrrd")
    carried = interface.apply(
        save(Transform.linear(about_centre(np.eye(3), SHIFT_MM)), "t.h5"), dose, save(FIXED, "f.nii")
    )
    assert carried.array.dtype == np.float32
    np.testing.assert_allclose(carried.array, (GRID.points() + SHIFT_MM) @ slope + 60, atol=1e-4)


@pytest.fixture(scope="module")
def saved_result(tmp_path_factory):
    """The folder of a real result on a small fixed volume, with the flat fields that `apply` makes of it."""
    command = CommandLine(folder := tmp_path_factory.mktemp("result"))
    io.write_image(phantom(phantom_grid((16, 24, 28), turn=rotation(20)))[0], folder / "fixed.nii")
    io.write_image(phantom(to_anatomy=bend)[0], folder / "moving.nii")
    command.register(folder / "fixed.nii", folder / "moving.nii")
    for name in ("flat.nrrd", "flat.nii.gz"):
        command.run("apply", folder / "out/transform.h5", reference=folder / "fixed.nii", output=folder / name)
    return folder


@pytest.mark.parametrize("name", ["out/transform.h5", "flat.nrrd", "flat.nii.gz"])
def test_an_export_means_to_every_interface_what_it_means_to_simpleitk(interface, saved_result, folder, name):
    path, fixed, moving = (saved_result / file for file in (name, "fixed.nii", "moving.nii"))
    itk = (
        sitk.ReadTransform(str(path))
        if path.suffix == ".h5"
        else sitk.DisplacementFieldTransform(sitk.ReadImage(str(path), sitk.sitkVectorFloat64))
    )
    step = io.read_transform(path).steps[0]
    nodes = (step.grid if isinstance(step, DisplacementField) else step.knots).points().reshape(-1, 3)[::97]
    io.write_landmarks(Landmarks(nodes, ("p",) * len(nodes)), folder / "nodes.mrk.json")
    mapped = interface.apply(path, folder / "nodes.mrk.json", to="moving").points
    np.testing.assert_allclose(mapped, by_itk(itk)(nodes), atol=1e-3)
    resampled = sitk.Resample(sitk.ReadImage(str(moving)), sitk.ReadImage(str(fixed)), itk)
    warped = io.read_volume(saved_result / "out" / "warped.nii.gz").array
    np.testing.assert_allclose(sitk.GetArrayFromImage(resampled), warped, atol=0.05)


def test_points_beyond_a_small_fixed_volume_go_there_and_back(interface, saved_result, folder):
    transform = saved_result / "out" / "transform.h5"
    points = CENTRE + np.random.default_rng(0).uniform(-1, 1, (100, 3)) * np.linspace(5, 150, 100)[:, None]
    ends = [points]
    for to in ("moving", "fixed"):
        io.write_landmarks(Landmarks(ends[-1], ("p",) * len(points)), folder / f"{to}.mrk.json")
        ends.append(interface.apply(transform, folder / f"{to}.mrk.json", to=to).points)
    np.testing.assert_allclose(ends[1], by_itk(sitk.ReadTransform(str(transform)))(points), atol=0.5)
    assert np.linalg.norm(ends[2] - points, axis=1).max() < 0.1
