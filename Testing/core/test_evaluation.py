"""Scores against closed forms, SimpleITK and Plastimatch."""

import csv
import math
import re
import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from fractmorph import InputError, evaluate, io
from fractmorph.spatial import DisplacementField, LabelMap, Landmarks, Segment, Segmentation, Transform
from fractmorph.spatial.grid import affine_matrix
from phantoms import SHIFT_MM, about_centre, oblique_grid, phantom, phantom_grid, rotation, shifted

THICK = phantom_grid((8, 14, 14), (10, 1, 1))


def box(first_slice, value=1):
    array = np.zeros(THICK.shape, np.uint8)
    array[first_slice : first_slice + 4, 2:12, 2:12] = value
    return LabelMap(array, THICK)


def test_two_boxes_one_slice_apart():
    scores = evaluate(box(1), box(2), Transform.linear(affine_matrix(np.eye(3), (0, 0, 10))))
    (segment,) = scores.segments
    assert (segment.before.dice, segment.before.hd95_mm) == (0.75, pytest.approx(10))
    assert (segment.after.dice, segment.after.hd95_mm, segment.after.mean_distance_mm) == (1, 0, 0)
    assert segment.after.fixed_ml == segment.moving_ml == pytest.approx(4)
    assert "the larger of the two directed" in scores.remarks()[0]


def test_scores_warn_of_a_transform_that_makes_them_worse():
    backwards = Transform.linear(affine_matrix(np.eye(3), (0, 0, -10)))
    scores = evaluate(box(1), box(2), backwards, fixed_landmarks=[(0, 0, 0)], moving_landmarks=[(0, 0, 10)])
    assert scores.warnings == ["The Dice fell from 0.75 to 0.50.", "The landmark error rose from 10.0 to 20.0 mm."]
    assert "Warning: The Dice fell" in repr(scores)
    assert not evaluate(box(1), box(2), backwards.inverse()).warnings


def test_dice_equals_simpleitk_for_each_label_and_for_all_merged():
    fixed, moving = phantom()[1], shifted()[1]
    scores, overlap = evaluate(fixed, moving), sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(fixed.to_sitk(), moving.to_sitk())
    expected = [overlap.GetDiceCoefficient(label) for label in (1, 2, 3)]
    assert [segment.after.dice for segment in scores.segments] == pytest.approx(expected)
    assert scores.mean("dice_after") == pytest.approx(np.mean(expected))
    overlap.Execute(fixed.to_sitk() > 0, moving.to_sitk() > 0)
    assert scores.merged_dice[1] == pytest.approx(overlap.GetDiceCoefficient())


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="Plastimatch is not installed")
@pytest.mark.parametrize("spacing", [(1.5, 1.5, 1.5), (4.0, 1.0, 1.5)])
def test_slicerrt_hd95_and_mean_distance_equal_plastimatch(tmp_path, spacing):
    grid = phantom_grid((40, 40, 48), spacing)
    paths = [tmp_path / "a.mha", tmp_path / "b.mha"]
    for path, pose in zip(paths, (None, about_centre(rotation(25) * 1.25, 3)), strict=True):
        io.write_image(LabelMap((phantom(grid, pose)[1].array > 0).astype(np.uint8), grid), path)
    printed = subprocess.run(
        ["plastimatch", "dice", "--all", *paths], capture_output=True, text=True, check=True
    ).stdout
    hd95, mean = (
        float(re.search(rf"{title} Hausdorff distance \(boundary\) = (\S+)", printed)[1])
        for title in (r"Percent \(0.95\)", "Avg average")
    )
    ours = evaluate(*paths, hd95="slicerrt").segments[0].after
    assert (ours.hd95_mm, ours.mean_distance_mm) == (pytest.approx(hd95, abs=1e-4), pytest.approx(mean, abs=0.01))
    assert evaluate(*paths).segments[0].after.hd95_mm > hd95 + 0.1


def test_surface_distances_equal_those_of_a_distance_transform():
    grid = oblique_grid((9, 11, 13))
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, *grid.shape)), (0, 1, 1, 1))
    masks = noise > 0
    surfaces = [mask & ~ndimage.binary_erosion(mask) for mask in masks]
    directed = [ndimage.distance_transform_edt(~b, grid.spacing_mm)[a] for a, b in (surfaces, surfaces[::-1])]
    scores = evaluate(*(LabelMap(mask.astype(np.uint8), grid) for mask in masks)).segments[0].after
    assert scores.hd95_mm == pytest.approx(max(np.percentile(distances, 95) for distances in directed))
    assert scores.mean_distance_mm == pytest.approx(np.mean([distances.mean() for distances in directed]))


def test_a_label_that_one_side_lacks_is_a_miss_and_stays_in_the_mean():
    both = box(0)
    both.array[6, 0, 0] = 2
    scores = evaluate(both, box(0))
    assert [(s.name, s.after.dice, s.after.missed) for s in scores.segments] == [("1", 1, False), ("2", 0, True)]
    assert scores.mean("dice_after") == 0.5
    assert scores.mean("hd95_after_mm") == pytest.approx(np.linalg.norm(THICK.extent_mm) / 2)
    assert scores.summary()["missed"] == 1


def test_segments_pair_by_name_then_by_value_and_the_rest_are_listed():
    fixed = Segmentation(
        (box(0), box(3, 5)),
        (Segment(1, 0, "Liver"), Segment(5, 1, "lung"), Segment(8, 0, "none"), Segment(9, 0, "extra")),
    )
    moving = Segmentation((box(0, 2), box(3, 5)), (Segment(5, 1), Segment(2, 0, "liver "), Segment(3, 0, "none")))
    scores = evaluate(fixed, moving)
    assert [(s.name, s.after.dice) for s in scores.segments[:2]] == [("Liver", 1), ("lung", 1)]
    assert math.isnan(scores.segments[2].after.dice)
    assert scores.mean("dice_after") == 1
    assert scores.unpaired == ["extra (fixed)"]


def test_a_name_that_looks_like_a_formula_stays_text(tmp_path):
    labels = Segmentation((box(0),), (Segment(1, 0, "=1+1"),))
    evaluate(labels, labels).write_metrics(tmp_path / "m.csv")
    rows = list(csv.DictReader((tmp_path / "m.csv").read_text().splitlines()))
    assert [row["segment"] for row in rows] == ["'=1+1", "Mean", "All merged"]
    assert (rows[0]["dice_after"], rows[0]["hd95_definition"], rows[2]["hd95_after_mm"]) == ("1.0", "larger", "")


def test_folds_are_counted():
    grid = oblique_grid((10, 4, 4))
    along = np.minimum(np.arange(10.0), 3)[:, None, None, None] * -1.5 * grid.voxel_vectors[:, 0]
    scores = evaluate(
        transform=Transform((DisplacementField(np.broadcast_to(along, (*grid.shape, 3)), grid),)), fixed=grid
    )
    assert (scores.jacobian.folds_pct, scores.jacobian.minimum) == pytest.approx((30, -0.5), abs=1e-4)


def test_landmarks_pair_by_label():
    points = np.array([[0.0, 0, 0], [10, 20, 30]])
    errors = evaluate(
        transform=Transform.linear(affine_matrix(np.eye(3), SHIFT_MM)),
        fixed_landmarks=Landmarks(points, ("a", "b")),
        moving_landmarks=Landmarks(points[::-1] + SHIFT_MM, ("b", "a")),
    ).landmarks
    assert errors.before_mm == pytest.approx([np.linalg.norm(SHIFT_MM)] * 2)
    assert errors.after_mm == pytest.approx([0, 0])


def test_half_a_pair_and_labels_that_miss_their_image_are_refused():
    with pytest.raises(InputError, match="belong together"):
        evaluate(box(0), box(0), fixed=THICK.region(500, THICK.shape))
    with pytest.raises(InputError, match="only one of the two"):
        evaluate(box(0))
    with pytest.raises(InputError, match="same landmarks"):
        evaluate(fixed_landmarks=np.zeros((2, 3)), moving_landmarks=np.zeros((3, 3)))
