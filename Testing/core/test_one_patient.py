"""One patient's scans, on a real head and breast: what is not motion, thin slabs, turns and other modalities."""

import numpy as np
import pytest

import fractmorph
from fractmorph import io
from fractmorph.spatial import Grid, Volume, jacobian_determinant
from fractmorph.spatial.grid import affine_matrix, apply_matrix
from fractmorph.spatial.raster import Raster
from phantoms import error_mm, rotation


@pytest.fixture(scope="module")
def head(data):
    coarse = Raster.of(io.read_volume(data / "head" / "t1.nii.gz").in_standard_order()).coarsened(2.5)
    return Volume(coarse.values[0].numpy(), coarse.grid)


def tissue(volume):
    return volume.grid.points()[volume.array > 0.2 * np.percentile(volume.array, 99)][::50]


def moved(volume, turn, shift):
    """With its header turned about its centre and shifted; and that pose."""
    centre = volume.grid.centre
    pose = affine_matrix(turn, centre - turn @ centre + shift)
    return Volume(volume.array, Grid(volume.grid.shape, pose @ volume.grid.index_to_world)), pose


def volume_ratio(result, region):
    return jacobian_determinant(result.fixed_to_moving, result.inputs.fixed.grid).array[region].mean()


@pytest.mark.parametrize("ratio", [5, 10])
def test_shading_is_not_motion(head, ratio):
    gain = ratio ** ((head.grid.points() - head.grid.centre)[..., 1] / 180)
    result = fractmorph.register(head, Volume(head.array * gain, head.grid))
    assert error_mm(result.fixed_to_moving, tissue(head), tissue(head)).mean() < 0.5
    assert result.warnings == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_new_lesion_is_not_motion(head, order):
    points = head.grid.points()
    ball = np.linalg.norm(points - tissue(head).mean(0) - (20, 0, 20), axis=-1) < 17.5
    result = fractmorph.register(*(head, Volume(np.where(ball, 3, 1) * head.array, head.grid))[::order])
    assert error_mm(result.fixed_to_moving, points[ball], points[ball]).max() < 1
    assert volume_ratio(result, ball) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("frame", [1, 2])
def test_uptake_is_not_motion(data, frame):
    frames = io.read_cine(data / "uptake" / "breast_4d.nii.gz")
    region = io.read_mask(data / "uptake" / "enhancing.nii.gz").array > 0
    result, points = fractmorph.register(frames[0], frames[frame]), frames[0].grid.points()[region]
    assert error_mm(result.fixed_to_moving, points, points).mean() < 1
    assert volume_ratio(result, region) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("slices", "away_mm"), [(6, 0), (6, 15), (8, 15)])
def test_a_thin_slab_finds_its_place(head, slices, away_mm):
    first = len(head.array) * 6 // 10
    grid = head.grid.region((first, 0, 0), (slices, *head.grid.shape[1:]))
    slab = Volume(head.array[first : first + slices], grid)
    moving, pose = moved(slab, np.eye(3), away_mm * grid.directions[:, 0])
    result = fractmorph.register(head, moving)
    assert error_mm(result.fixed_to_moving, tissue(slab), apply_matrix(pose, tissue(slab))).mean() < 1
    assert result.warnings == []


@pytest.mark.parametrize(("degrees", "axis"), [(90, (1, 0, 0)), (180, (0, 0, 1)), (180, (0, 1, 0)), (115, (1, 2, 3))])
def test_any_turn_is_found(head, degrees, axis):
    moving, pose = moved(head, rotation(degrees, axis), 10)
    found = fractmorph.register(head, moving).fixed_to_moving
    assert error_mm(found, tissue(head), apply_matrix(pose, tissue(head))).mean() < 1


@pytest.mark.parametrize(
    ("table", "row", "most_mm", "motion"),
    [("ct_pet", 2, 5, "unmatched"), ("follow_up", 2, 0.8, "small"), ("liver", 1, 2.6, "large")],
)
def test_the_plan_suits_the_pair(data, table, row, most_mm, motion):
    case = io.read_cases(data / f"{table}.csv")[row]
    result = fractmorph.register(**case.paths)
    assert np.mean(result.scores.landmarks.after_mm) < most_mm
    assert (result.plan.motion, result.image_warnings, result.scores.jacobian.folds_pct) == (motion, [], 0)


def test_moving_the_header_of_an_mr_does_not_move_its_place_on_the_ct(data):
    case = io.read_cases(data / "ct_mr.csv")[0]
    mr, points = io.read_volume(case.moving), io.read_landmarks(case.fixed_landmarks).points
    elsewhere, pose = moved(mr, rotation(10), (15, -20, 0))
    first, second = (fractmorph.register(case.fixed, moving).fixed_to_moving for moving in (mr, elsewhere))
    assert error_mm(second, points, apply_matrix(pose, first.map_points(points))).mean() < 1


def test_a_heart_with_a_head_is_doubtful(data, head):
    assert fractmorph.register(head, data / "cardiac" / "010_ed.nii.gz").verdict.startswith("Doubtful")
