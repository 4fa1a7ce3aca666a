"""NumPy arrays and torch tensors going in, and images coming out as arrays."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch

import fractmorph
from fractmorph import InputError, io
from fractmorph.groups.members import read_atlases, with_arrays_placed
from fractmorph.io.arrays import place_frames
from fractmorph.registration.inputs import Inputs
from fractmorph.spatial import Stack, Transform
from fractmorph.spatial.grid import affine_matrix
from phantoms import CENTRE, SHIFT_MM, oblique_grid, phantom, phantom_grid, shifted

SPACING = (5, 3, 3.6)
GRID = phantom_grid((16, 14, 20), SPACING)
(FIXED, FIXED_LABELS), (MOVING, MOVING_LABELS) = (map(np.asarray, pair) for pair in (phantom(GRID), shifted(GRID)))
ONE_VOXEL_IN_X = Transform.linear(affine_matrix(np.eye(3), (SPACING[2], 0, 0)))


def test_an_array_and_a_tensor_are_registered_in_millimetres():
    batch = torch.tensor(MOVING)[None, None].requires_grad_()
    result = fractmorph.register(
        FIXED,
        batch,
        spacing_mm=SPACING,
        transform="rigid",
        fixed_mask=FIXED > -1,
        fixed_labels=FIXED_LABELS,
        moving_labels=torch.tensor(MOVING_LABELS).long(),
    )
    middle = CENTRE - GRID.index_to_world[:3, 3]
    assert result.fixed_to_moving.map_points(middle) - middle == pytest.approx(SHIFT_MM, abs=0.6)
    assert np.abs(np.asarray(result.warped) - FIXED).mean() < 0.4 * np.abs(MOVING - FIXED).mean()
    assert np.asarray(result.warped_labels).shape == FIXED.shape
    assert result.scores.mean("dice_after") > result.scores.mean("dice_before") + 0.2


@pytest.mark.parametrize(("array", "spacing"), [(FIXED, SPACING), (FIXED[8], SPACING[1:]), (FIXED[8:9], SPACING)])
def test_an_array_lies_where_simpleitk_puts_it_and_comes_back_as_it_was(array, spacing):
    expected = sitk.GetImageFromArray(array)
    expected.SetSpacing(spacing[::-1])
    image = io.from_array(array, spacing)
    assert image.grid.matches(io.read_grid(expected))
    assert np.array_equal(image, array)


@pytest.mark.parametrize(
    "values",
    [
        FIXED_LABELS.astype(">i2"),
        FIXED_LABELS.astype(np.float16),
        np.asfortranarray(FIXED_LABELS),
        torch.tensor(FIXED_LABELS).bfloat16(),
    ],
    ids=["big-endian", "half", "fortran", "bfloat16"],
)
def test_labels_in_any_kind_of_array_are_carried_as_labels(values):
    carried = fractmorph.apply(ONE_VOXEL_IN_X, values, reference=FIXED, spacing_mm=SPACING)
    assert len(carried.segments) == 3
    assert np.array_equal(np.asarray(carried)[..., :-1], FIXED_LABELS[..., 1:])


def test_rows_of_three_are_still_points():
    assert np.allclose(fractmorph.apply(ONE_VOXEL_IN_X, np.zeros((2, 3)), to="moving"), [(SPACING[2], 0, 0)] * 2)


def test_masked_values_are_no_data_and_later_changes_do_not_reach_the_image():
    array = np.ma.masked_equal(FIXED_LABELS.copy(), 1)
    image = io.from_array(array, 1)
    array[:] = 7
    assert np.array_equal(image, np.where(FIXED_LABELS == 1, np.nan, FIXED_LABELS), equal_nan=True)


def test_scores_and_the_jacobian_take_arrays():
    moved = np.roll(FIXED_LABELS, 1, 2)
    scores = fractmorph.evaluate(FIXED_LABELS, moved, ONE_VOXEL_IN_X, spacing_mm=SPACING)
    assert scores.mean("dice_before") < scores.mean("dice_after") == 1
    assert scores.segments[0].after.fixed_ml == pytest.approx((FIXED_LABELS == 1).sum() * np.prod(SPACING) / 1000)
    doubling = Transform.linear(np.diag([2.0, 1, 1, 1]))
    assert np.allclose(fractmorph.jacobian(doubling, FIXED, spacing_mm=SPACING), 2, atol=1e-4)


def test_a_series_has_its_frames_first_going_in_and_coming_out():
    series = np.stack([FIXED, MOVING])
    for given in (series, torch.tensor(series)[None], list(series)):
        stack = Stack(tuple(io.read_cine(place_frames(given, SPACING))))
        assert np.array_equal(stack, series)
        assert np.array_equal(stack, sitk.GetArrayFromImage(stack.to_sitk()))
        assert stack.grid.spacing_mm == pytest.approx(SPACING)


def test_an_atlas_of_arrays_has_its_labels_on_its_image():
    (atlas,) = with_arrays_placed(read_atlases([(FIXED, FIXED_LABELS)]), SPACING)
    assert atlas.labels.grid.matches(atlas.image.grid)
    assert atlas.image.grid.spacing_mm == pytest.approx(SPACING)


def test_a_mask_array_lands_on_a_files_voxels_whichever_library_read_it(tmp_path):
    scan, labels = phantom(oblique_grid())
    io.write_image(scan, path := tmp_path / "scan.nii")
    for image, mask in ((path, labels.array), (path, labels.array.T), (nibabel.load(path), labels.array.T)):
        read = Inputs.read(image, path, fixed_mask=mask).fixed_mask
        assert read.grid.matches(scan.grid)
        assert np.array_equal(read, labels.array > 0)


def test_a_mask_array_for_a_cubic_file_must_say_its_order(tmp_path):
    scan, labels = phantom(oblique_grid((13, 13, 13)))
    io.write_image(scan, path := tmp_path / "scan.nii")
    with pytest.raises(InputError, match=r"does not tell whether.*from_array"):
        Inputs.read(path, path, fixed_mask=labels.array)
    read = Inputs.read(path, path, fixed_mask=io.from_array(labels.array, like=path)).fixed_mask
    assert np.array_equal(read, labels.array > 0)


@pytest.mark.parametrize(
    ("fixed", "moving", "keywords", "message"),
    [
        (FIXED, MOVING, {}, r"the fixed image is one\. Give spacing_mm=\(z, y, x\)"),
        ("a.nii", "b.nii", {"spacing_mm": SPACING}, "only for images that are arrays"),
        ("a.nii", MOVING, {"spacing_mm": SPACING}, "the moving image cannot be placed relative to the fixed image"),
        (phantom(GRID)[0], MOVING, {"spacing_mm": SPACING}, "cannot be placed relative"),
        (FIXED, MOVING, {"spacing_mm": SPACING, "fixed_mask": "mask.nii"}, "the fixed mask cannot be placed"),
        (FIXED, MOVING, {"spacing_mm": SPACING, "fixed_mask": FIXED.T}, r"\(20, 14, 16\).*has \(16, 14, 20\)"),
        (FIXED, MOVING, {"spacing_mm": (1, 1)}, "where 2 axes are expected"),
        (np.stack([FIXED] * 2), MOVING, {"spacing_mm": 1}, "where 3 axes are expected"),
        (FIXED, MOVING, {"spacing_mm": (1, 0, 1)}, "must be positive numbers"),
        (FIXED, MOVING, {"spacing_mm": "1x1x1"}, "must be positive numbers"),
        (FIXED + 0j, MOVING, {"spacing_mm": 1}, "complex"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(fixed, moving, keywords, message):
    with pytest.raises(InputError, match=message):
        fractmorph.register(fixed, moving, **keywords)


def test_frames_with_different_types_of_value_are_written_as_one_series(tmp_path):
    frames = io.read_cine(place_frames([FIXED_LABELS, MOVING], SPACING))
    io.write_image(Stack(tuple(frames)), tmp_path / "series.nii")
    assert np.array_equal(io.read_cine(tmp_path / "series.nii"), [FIXED_LABELS, MOVING])
