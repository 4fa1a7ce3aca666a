"""What the reports show, against transforms and scores whose answers are known."""

import base64
import re
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from matplotlib.colors import LinearSegmentedColormap
from PIL import Image

from fractmorph import InputError, Settings, io
from fractmorph.cli import main
from fractmorph.cohort import Outcome, most_doubtful_first
from fractmorph.evaluation import Agreement, JacobianScores, LandmarkScores, Scores, SegmentScores
from fractmorph.registration.findings import score_warnings
from fractmorph.registration.inputs import Inputs
from fractmorph.registration.record import Record, read_record
from fractmorph.registration.result import Result
from fractmorph.report import drawing, write_pair_report
from fractmorph.report.panels import JACOBIAN_COLOURS, draw_panels
from fractmorph.report.planes import choose_planes
from fractmorph.spatial import Grid, Transform
from phantoms import CENTRE, SHIFT_MM, about_centre, oblique_grid, phantom, phantom_grid, rotation, shifted


def known_result(matrix=None, grid=None, moving_grid=None, labels=True):
    """The phantom, a copy moved by a matrix, and that matrix as if a registration had found it."""
    matrix = about_centre(np.eye(3), SHIFT_MM) if matrix is None else matrix
    (fixed, fixed_labels), (moving, moving_labels) = phantom(grid), phantom(moving_grid, np.linalg.inv(matrix))
    inputs = Inputs.read(
        fixed, moving, **{"fixed_labels": fixed_labels, "moving_labels": moving_labels} if labels else {}
    )
    return Result(Transform.linear(matrix), inputs, Settings(), "ncc", "cpu", (0.3, 0.9), [], [], {"align": 1.0})


def pixels(uri):
    return Image.open(BytesIO(base64.b64decode(uri.split(",")[1])))


def points(path):
    return np.array(re.findall(r"[-\d.e]+", path), float).reshape(-1, 2)


def outcome(name, similarity=0.8, warnings=(), **numbers):
    scores = Scores()
    if numbers:
        dice = (Agreement(numbers[f"dice_{when}"], 1, 1, 1, 1) for when in ("before", "after"))
        errors = ((numbers[f"landmark_median_{when}_mm"],) for when in ("before", "after"))
        jacobian = JacobianScores(numbers["folds_pct"], 0.5, 2, numbers["jacobian_sd_log"])
        scores = Scores([SegmentScores("1", *dice, 1)], landmarks=LandmarkScores(("A",), *errors), jacobian=jacobian)
    return Outcome(
        name, name, Record(similarity=(0.3, similarity), scores=scores, warnings=[*warnings, *score_warnings(scores)])
    )


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize("signs", [[1, 1, 1], [-1, 1, -1], [1, -1, 1]])
def test_planes_are_shown_as_radiologists_see_them_whatever_the_voxel_order(order, signs):
    steps = phantom_grid(turn=rotation(10)).steps[:, order] * signs
    grid = Grid.centred(np.array([9, 11, 13])[order], steps, CENTRE)
    left, back, up = np.eye(3)
    expected = {"Axial": (left, back, "AR"), "Coronal": (left, -up, "SR"), "Sagittal": (back, -up, "SA")}
    planes = choose_planes(grid, None)
    assert [plane.name for plane in planes] == list(expected)
    for plane, (rightwards, down, sides) in zip(planes, expected.values(), strict=True):
        moves = plane.on_page(CENTRE + np.array([rightwards, down])) - plane.on_page(CENTRE)
        np.testing.assert_allclose(moves, np.eye(2), atol=0.2)
        np.testing.assert_allclose(plane.in_world(np.array(plane.size_mm) / 2), CENTRE, atol=1e-6)
        assert plane.top + plane.left == sides


def test_an_outline_follows_the_edges_of_its_pixels_and_keeps_a_single_one():
    mask = np.zeros((20, 30), bool)
    mask[4:14, 0:12] = True
    line = points(drawing.outline(mask, np.array([10.0, 1.0])))
    np.testing.assert_allclose([line.min(0), line.max(0)], [[0, 40], [12, 140]], atol=0.05)
    speck = points(drawing.outline(np.pad([[True]], 3), np.ones(2)))
    np.testing.assert_allclose((speck.min(0) + speck.max(0)) / 2, 3.5, atol=0.01)


def test_the_right_transform_shows_no_difference_and_matching_contours():
    result = known_result(grid=phantom_grid(turn=rotation(30)), moving_grid=phantom_grid((50, 50, 50), (2, 1.2, 2)))
    for row in draw_panels(result)["rows"]:
        shades = [np.array(pixels(row["pictures"][f"compared_{when}"]), float) for when in ("before", "after")]
        before, after = (np.abs(values[values < 255] - 127).mean() for values in shades)
        assert after < 5 < 15 < before
        fixed, before, after = (points("".join(row["outlines"][key])) for key in ("fixed", "before", "after"))
        gaps = [np.linalg.norm(fixed[:, None] - other, axis=2).min(1).mean() for other in (before, after)]
        assert gaps[1] < 0.7 < 1.5 < gaps[0]


def test_the_grid_and_the_jacobian_show_a_known_growth_however_far_it_has_moved():
    figures = draw_panels(known_result(about_centre(1.1 * rotation(25), 300), labels=False))
    expected = LinearSegmentedColormap.from_list("", JACOBIAN_COLOURS)(0.5 + np.log2(1.331) / 2, bytes=True)[:3]
    assert figures["jacobian_bar"][1] == ["0.5", "1", "2"]
    for row in figures["rows"]:
        colours = np.array(pixels(row["pictures"]["jacobian"]).convert("RGB"), float)
        assert np.abs(colours - expected).max() < 6
        first, second = (points(line) for line in row["grid"].split("M")[1:3])
        np.testing.assert_allclose(second - first, [[1.1 * figures["cell_mm"], 0]] * len(first), atol=0.03)
        np.testing.assert_allclose(points(row["grid"]).mean(0), np.array(row["plane"].size_mm) / 2, atol=1.5)


def test_other_contrasts_get_a_checkerboard_and_one_slice_one_plane(tmp_path):
    result = replace(known_result(grid=phantom_grid((1, 40, 48))), measure="mind")
    write_pair_report(result, tmp_path / "pair.html")
    page = (tmp_path / "pair.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 7
    assert "Checkerboard, after" in page
    assert "Difference, after" not in page


def test_images_that_miss_each_other_still_get_a_report(tmp_path):
    result = replace(known_result(grid=oblique_grid()), fixed_to_moving=Transform.linear(about_centre(np.eye(3), 900)))
    write_pair_report(result, tmp_path / "pair.html")
    assert "Structures that only one side has: 3 of 3" in (tmp_path / "pair.html").read_text(encoding="utf-8")


def test_a_folders_report_is_always_that_of_its_result(tmp_path):
    for name, (image, _) in {"f": phantom(oblique_grid()), "m": shifted(oblique_grid())}.items():
        io.write_image(image, tmp_path / "Jane Doe" / f"{name}.nii")
    output = tmp_path / "out"
    command = ["register", *(str(tmp_path / "Jane Doe" / f"{n}.nii") for n in "fm"), "-o", str(output), "--no-refine"]
    assert main(command) == 0
    page = (output / "report.html").read_text(encoding="utf-8")
    assert "m.nii to f.nii" in page
    assert "Jane Doe" not in page

    def full_disk(result, path):
        raise OSError("No space left on device")

    earlier = read_record(output)
    with pytest.raises(OSError, match="No space"):
        known_result().save(output, write_report=full_disk)
    assert read_record(output) == earlier

    assert main([*command, "--no-report"]) == 0
    assert not (output / "report.html").exists()
    (output / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not an earlier result"):
        known_result().save(output, write_report=write_pair_report)


def test_without_labels_the_least_alike_and_the_warned_come_first():
    ordinary = [outcome(f"fine {n}", 0.80 + n / 100) for n in range(6)]
    odd = [Outcome("later"), outcome("warned", 0.9, ["Check it."]), outcome("unlike", 0.4), Outcome("bad", error="No.")]
    doubts = most_doubtful_first(ordinary[::-1] + odd)
    assert [doubt.outcome.id for doubt in doubts] == ["bad", "unlike", "warned", *(o.id for o in ordinary), "later"]
    assert [doubt.outcome.id for doubt in doubts if doubt.reasons] == ["unlike", "warned"]


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        ({"dice_before": 0.2, "dice_after": 0.4}, "Low Dice"),
        ({"dice_before": 0.95, "dice_after": 0.9}, "Dice fell from 0.95 to 0.90"),
        ({"landmark_median_before_mm": 9, "landmark_median_after_mm": 6}, "Large landmark error"),
        ({"landmark_median_before_mm": 0.2, "landmark_median_after_mm": 1}, "landmark error rose"),
        ({"jacobian_sd_log": 1.2}, "Uneven volume change"),
        ({"folds_pct": 0.01}, "folds in 0.01%"),
    ],
)
def test_each_sign_of_failure_gives_its_reason(scores, reason):
    usual = {"dice_before": 0.5, "dice_after": 0.9, "jacobian_sd_log": 0.3, "folds_pct": 0.0}
    usual |= {"landmark_median_before_mm": 5, "landmark_median_after_mm": 1}
    first, second, *_ = most_doubtful_first([*(outcome(n, **usual) for n in "abcde"), outcome("x", **usual | scores)])
    assert (first.outcome.id, len(first.reasons), second.reasons) == ("x", 1, [])
    assert reason in first.reasons[0]
