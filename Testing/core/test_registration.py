"""The whole pipeline on phantoms whose motion is known."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

import fractmorph
from fractmorph import Cancelled, InputError
from fractmorph.registration.deformable import schedule
from fractmorph.spatial import DisplacementField, Grid, LabelMap, Transform, Volume
from fractmorph.spatial.grid import apply_matrix
from phantoms import (
    CENTRE,
    SHIFT_MM,
    about_centre,
    bend,
    error_mm,
    labelled_points,
    phantom,
    phantom_grid,
    rotation,
    shifted,
)

FIXED, LABELS = phantom()
SHIFTED = shifted()[0]
BENT, BENT_LABELS = phantom(to_anatomy=bend)
POINTS, BENT_POINTS = labelled_points(LABELS), labelled_points(BENT_LABELS)


def shift_error(fixed, moving, shift=SHIFT_MM, **options):
    result = fractmorph.register(fixed, moving, **options)
    return error_mm(result.fixed_to_moving, POINTS, POINTS + shift).mean()


def bend_error(result):
    """Of a registration of the plain phantom to the bent one."""
    return error_mm(result.fixed_to_moving, BENT_POINTS, bend(BENT_POINTS)).mean()


def with_values(volume, array):
    return Volume(array.astype(np.float32), volume.grid)


def other_contrast(volume):
    return with_values(volume, np.interp(volume.array, (0, 250, 450, 700, 1000), (0, 800, 500, 150, 400)))


@pytest.mark.parametrize("preset", ["fast", "balanced", "best"])
def test_a_deformation_is_found_without_folds(preset):
    result = fractmorph.register(BENT, FIXED, preset=preset, fixed_labels=BENT_LABELS, moving_labels=LABELS)
    assert bend_error(result) < 0.6
    assert result.scores.mean("dice_after") > 0.9 > result.scores.mean("dice_before")
    assert result.scores.jacobian.minimum > 0
    assert (result.measure, result.warnings) == ("ncc", [])
    there = result.fixed_to_moving.map_points(BENT_POINTS)
    in_voxels = (result.moving_to_fixed.map_points(there) - BENT_POINTS) @ BENT.grid.world_to_index[:3, :3].T
    assert np.linalg.norm(in_voxels, axis=1).max() < 0.1


@pytest.mark.parametrize("axis", [(1, 2, 3), (1, 0, 0), (0, 1, 0), (0, 0, -1), (-1, 1, 0)])
def test_a_turn_of_30_degrees_far_away_is_found(axis):
    pose = about_centre(rotation(30, axis), (300, -40, 20))
    moving = Volume(FIXED.array, Grid(FIXED.grid.shape, pose @ FIXED.grid.index_to_world))
    assert error_mm(fractmorph.register(FIXED, moving).fixed_to_moving, POINTS, apply_matrix(pose, POINTS)).mean() < 1


@pytest.mark.parametrize("cut_side", ["fixed", "moving"])
def test_half_the_anatomy_may_be_missing(cut_side):
    away = np.array([300.0, 0, 0])
    half, whole = phantom_grid((16, 40, 48), centre=CENTRE + np.array((0, 0, 20))), FIXED.grid
    fixed_grid, moving_grid = (half, whole) if cut_side == "fixed" else (whole, half)
    moving = shifted(
        Grid.centred(moving_grid.shape, moving_grid.voxel_vectors, moving_grid.centre + away), away + SHIFT_MM
    )[0]
    result = fractmorph.register(phantom(fixed_grid)[0], moving)
    shared = POINTS[POINTS[:, 2] > CENTRE[2] + 3]
    assert error_mm(result.fixed_to_moving, shared, shared + away + SHIFT_MM).mean() < 1


@pytest.mark.parametrize(
    ("shape", "spacing"), [((7, 53, 37), (9, 0.9, 2)), ((2, 40, 48), (10, 1, 1.5)), ((1, 40, 48), (1, 1, 1.5))]
)
def test_thin_stacks_and_single_slices(shape, spacing):
    grid, shift = phantom_grid(shape, spacing), np.array([-4.0, 3, 0])
    fixed, labels = phantom(grid)
    points = labelled_points(labels)
    result = fractmorph.register(fixed, shifted(grid, shift)[0])
    assert error_mm(result.fixed_to_moving, points, points + shift).mean() < 0.5
    assert result.warped.array.shape == shape
    assert error_mm(result.moving_to_fixed, points + shift, points).mean() < 0.5


def test_another_contrast_is_recognised_and_registered():
    result = fractmorph.register(BENT, other_contrast(FIXED))
    assert result.measure != "ncc"
    assert bend_error(result) < 1


@pytest.mark.parametrize("measure", ["ncc", "mse", "mind", "mi"])
def test_every_measure_can_be_forced_and_leaves_an_image_at_rest_against_itself(measure):
    result = fractmorph.register(BENT, FIXED, measure=measure)
    assert result.measure == measure
    assert bend_error(result) < 1
    assert error_mm(fractmorph.register(FIXED, FIXED, measure=measure).fixed_to_moving, POINTS, POINTS).max() < 0.05


def test_large_images_are_solved_on_a_coarser_grid_with_a_note(monkeypatch):
    monkeypatch.setitem(schedule._PRESETS, "balanced", replace(schedule._PRESETS["balanced"], most_voxels=15_000))
    result = fractmorph.register(BENT, FIXED)
    assert "large, so the deformation was solved on 2." in result.notes[0]
    assert bend_error(result) < 1
    assert result.warped.grid.matches(BENT.grid)


def test_more_smoothness_gives_a_smoother_field():
    spreads = [fractmorph.register(BENT, FIXED, smoothness=s).scores.jacobian.sd_log for s in (0.5, 1, 4)]
    assert spreads == sorted(spreads, reverse=True)


@pytest.mark.parametrize(("kind", "linear"), [("rigid", rotation(12)), ("affine", rotation(12) * (1.1, 0.92, 1.05))])
def test_linear_results_are_exact_matrices_of_their_kind(kind, linear):
    pose = about_centre(linear, SHIFT_MM)
    found = fractmorph.register(FIXED, phantom(to_anatomy=np.linalg.inv(pose))[0], transform=kind).fixed_to_moving
    assert error_mm(found, POINTS, apply_matrix(pose, POINTS)).mean() < 0.2
    assert np.allclose(np.linalg.svd(found.matrix[:3, :3])[1], 1) == (kind == "rigid")


def test_stages_can_be_left_out():
    assert fractmorph.register(BENT, FIXED, refine=False).fixed_to_moving.matrix is not None
    np.testing.assert_array_equal(
        fractmorph.register(FIXED, SHIFTED, align=False, refine=False).fixed_to_moving.matrix, np.eye(4)
    )


@pytest.mark.parametrize("side", ["fixed", "moving"])
def test_a_mask_on_another_grid_chooses_which_motion_counts(side):
    def torn(points):
        return points - np.where(points[..., 2:] > CENTRE[2], (3, 0, 0), (-3, 0, 0))

    for sign in (1, -1):
        grid = phantom_grid((7, 10, 20), (4, 4, 4), centre=CENTRE + np.array((0, 0, sign * 20)))
        mask = {f"{side}_mask": LabelMap(np.ones(grid.shape, np.uint8), grid)}
        assert shift_error(FIXED, phantom(to_anatomy=torn)[0], (3 * sign, 0, 0), transform="rigid", **mask) < 0.5


def test_a_mask_that_lies_elsewhere_is_refused():
    grid = FIXED.grid.region((20, 0, 0), (1, 40, 48))
    with pytest.raises(InputError, match="lies on its image"):
        fractmorph.register(
            FIXED, SHIFTED, fixed_mask=LabelMap(np.ones(grid.shape, np.uint8), grid.region(500, grid.shape))
        )


def test_an_initial_transform_is_the_start():
    pose = about_centre(rotation(150), 40)
    moving = Volume(SHIFTED.array, Grid(FIXED.grid.shape, pose @ FIXED.grid.index_to_world))
    result = fractmorph.register(FIXED, moving, initial_transform=Transform.linear(pose).to_sitk())
    assert error_mm(result.fixed_to_moving, POINTS, apply_matrix(pose, POINTS + SHIFT_MM)).mean() < 0.5


def test_a_deforming_initial_transform_is_part_of_the_result():
    points = FIXED.grid.points()
    rough = Transform((DisplacementField(0.6 * (bend(points) - points), FIXED.grid),))
    holed = with_values(FIXED, np.where(FIXED.array == FIXED.array.max(), np.nan, FIXED.array))
    result = fractmorph.register(BENT, holed, initial_transform=rough)
    assert bend_error(result) < 0.6
    assert result.notes == ["1 voxels of the image are NaN or infinite, and count as no data."]
    with pytest.raises(InputError, match="cannot be rigid"):
        fractmorph.register(BENT, FIXED, initial_transform=rough, transform="rigid")


def test_labels_and_landmarks_are_only_scored_unless_asked_to_steer():
    """They are set 3 mm from where the images match, so any influence shows."""
    offset, starts = np.array([3.0, 0, 0]), POINTS[::400]
    given = {
        "fixed_labels": LABELS,
        "moving_labels": shifted(shift=offset)[1],
        "fixed_landmarks": starts,
        "moving_landmarks": starts + offset,
    }
    scored = fractmorph.register(FIXED, FIXED, **given)
    assert error_mm(scored.fixed_to_moving, POINTS, POINTS).max() < 0.05
    assert scored.scores.summary()["labels_independent"]

    by_labels = fractmorph.register(FIXED, FIXED, **given, steer_with_labels=True).scores
    assert by_labels.mean("dice_after") > by_labels.mean("dice_before") + 0.1
    assert all("not independent" in row["note"] for row in by_labels.rows())

    by_points = fractmorph.register(FIXED, FIXED, **given, steer_with_landmarks=True).scores
    assert max(by_points.landmarks.after_mm) < 1
    assert (by_points.summary()["landmarks_independent"], by_points.summary()["labels_independent"]) == (False, True)


def test_landmarks_steer_the_alignment_from_any_pose():
    pose, starts = about_centre(rotation(170), 60), POINTS[::500]
    moving = Volume(FIXED.array, Grid(FIXED.grid.shape, pose @ FIXED.grid.index_to_world))
    landmarks = {"fixed_landmarks": starts, "moving_landmarks": apply_matrix(pose, starts)}
    result = fractmorph.register(FIXED, moving, transform="rigid", steer_with_landmarks=True, **landmarks)
    assert error_mm(result.fixed_to_moving, POINTS, apply_matrix(pose, POINTS)).max() < 0.2


def test_progress_rises_to_one_and_cancel_stops_the_work():
    seen = []
    fractmorph.register(BENT, FIXED, progress=lambda stage, fraction: seen.append((stage, fraction)))
    fractions = [round(fraction, 9) for _, fraction in seen]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert {"Aligning", "Refining"} <= {stage for stage, _ in seen}
    seen.clear()
    with pytest.raises(Cancelled):
        fractmorph.register(BENT, FIXED, progress=lambda *report: seen.append(report), cancel=lambda: len(seen) > 9)
    assert len(seen) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "quick"}, "fast, balanced, best"),
        ({"smooth": 2}, "no setting called smooth"),
        ({"transform": "rigid", "initial_transform": Transform.linear(np.diag([2, 2, 2, 1]))}, "cannot be rigid"),
        ({"smoothness": 0}, "from 0.5 to 4"),
        ({"refine": "no"}, "True or False"),
        ({"model": "kidney"}, "neither a model file nor a shipped model"),
        ({"model": "cardiac", "transform": "rigid"}, "predicts a deformation"),
        ({"steer_with_labels": True}, "needs the fixed and the moving labels"),
        ({"fixed_labels": LABELS}, "only one of the two"),
    ],
)
def test_bad_settings_are_refused_with_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        fractmorph.register(FIXED, FIXED, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
def test_cuda_agrees_with_the_cpu():
    on_cpu, on_gpu = (fractmorph.register(BENT, FIXED, device=device) for device in ("cpu", "auto"))
    assert on_gpu.device == "cuda"
    assert error_mm(on_gpu.fixed_to_moving, POINTS, on_cpu.fixed_to_moving.map_points(POINTS)).mean() < 0.05


@pytest.mark.parametrize("filled_side", ["fixed", "moving"])
@pytest.mark.parametrize("degrees", [0, 30])
def test_the_filling_that_resampling_leaves_is_not_anatomy(filled_side, degrees):
    grid = FIXED.grid
    texture = Volume(850 + 25 * np.sin(grid.points() @ np.random.default_rng(0).normal(0, 0.2, (3, 12))).sum(-1), grid)
    pose = about_centre(rotation(degrees), SHIFT_MM)
    resampled = Transform.linear(pose).warp(texture, grid)
    pair, truth = (
        ((resampled, texture), pose) if filled_side == "fixed" else ((texture, resampled), np.linalg.inv(pose))
    )
    assert error_mm(fractmorph.register(*pair).fixed_to_moving, POINTS, apply_matrix(truth, POINTS)).mean() < 0.5


def test_a_small_mask_does_not_send_the_search_elsewhere():
    box = FIXED.grid.region((18, 19, 13), (6, 6, 6))
    result = fractmorph.register(FIXED, SHIFTED, fixed_mask=LabelMap(np.ones(box.shape, np.uint8), box))
    assert error_mm(result.fixed_to_moving, box.points(), box.points() + SHIFT_MM).mean() < 1


@pytest.mark.parametrize(("dimension", "kind"), [(3, "spline"), (2, "spline"), (2, "field")])
def test_a_result_neither_folds_nor_tears_where_it_leads_beyond_its_initial_deformation(dimension, kind):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(24, 40, 44)[-dimension:]), 2)
    fixed, moving = (sitk.GetImageFromArray(ndimage.shift(texture, shift, mode="reflect")) for shift in (0, 1))
    initial = sitk.BSplineTransformInitializer(fixed, [2] * dimension)
    initial.SetParameters([-2.0] * initial.GetNumberOfParameters())
    if kind == "field":
        field = sitk.TransformToDisplacementField(initial, sitk.sitkVectorFloat64, fixed.GetSize())
        initial = sitk.DisplacementFieldTransform(field)
    result = fractmorph.register(fixed, moving, initial_transform=initial)
    points = result.inputs.fixed.grid.points()
    motion = (result.fixed_to_moving.map_points(points) - points)[..., :dimension]
    assert np.median(motion) == pytest.approx(1, abs=0.2)
    assert np.abs(np.diff(motion, axis=2)).max() < 1.5
    assert result.scores.jacobian.folds_pct == 0
