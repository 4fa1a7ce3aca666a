"""The plan and its overrules; and the verdict, the map and the warnings of results that are wrong."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fractmorph
from cylinder import beating_cylinder
from fractmorph import InputError, Result, Settings, io
from fractmorph.cli import main
from fractmorph.registration import deforming
from fractmorph.registration.deformable.discrete import discrete_search
from fractmorph.registration.directions import equalised
from fractmorph.registration.evidence import MISALIGNED, VERIFIED, Assessment
from fractmorph.registration.overlay import EdgePair
from fractmorph.registration.plan import make_plan
from fractmorph.registration.scan import prepare
from fractmorph.report import write_pair_report
from fractmorph.spatial import DisplacementField, Grid, Transform, Volume, folds
from fractmorph.spatial.grid import affine_matrix, apply_matrix
from fractmorph.spatial.raster import Raster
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
BENT = phantom(to_anatomy=bend)[0]
POINTS = labelled_points(LABELS)
AS_GIVEN = {"align": False, "refine": False}
LARGE = phantom_grid((100, 100, 100), (2, 2, 2))
STILL = Assessment(3.0, 0.1, 0.9, 0.9, 0.9, 1.0, 0.8, 0.9, 0.1, 0.3, 0.05)
BREATHING = replace(
    STILL, rigid_agreement=0.4, affine_agreement=0.45, deformed_agreement=0.55, typical_offset_voxels=1.5
)
HOT_SPOT = Assessment(3.0, 2.0, 0.3, 0.3, 0.31, 0.95, 0.03, 0.35, 2.0, 3.0, 0.5)


@pytest.mark.parametrize(
    ("assessment", "overrule", "expected"),
    [
        (STILL, {}, ("still", "rigid", "ncc", False)),
        (STILL, {"subjects": "different"}, ("small", "rigid", "ncc", False)),
        (replace(STILL, largest_gain=0.8), {}, ("local", "start", "ncc", False)),
        (BREATHING, {}, ("large", "rigid", "ncc", True)),
        (BREATHING, {"subjects": "different"}, ("unlike", "affine", "ncc", True)),
        (replace(BREATHING, deformed_agreement=0.45, sure_share=0.1), {}, ("unlike", "affine", "ncc", True)),
        (
            replace(BREATHING, deformed_agreement=0.45, sure_share=0.1),
            {"subjects": "same"},
            ("large", "rigid", "ncc", True),
        ),
        (BREATHING, {"contrast": "different"}, ("large", "rigid", "ncc-squared", True)),
        (replace(BREATHING, polarity=0.5), {}, ("large", "rigid", "ncc-squared", True)),
        (replace(BREATHING, polarity=0.5), {"contrast": "same"}, ("large", "rigid", "ncc", True)),
        (HOT_SPOT, {}, ("unmatched", "rigid", None, False)),
        (HOT_SPOT, {"subjects": "different"}, ("unlike", "affine", "ncc-squared", True)),
    ],
)
def test_the_plan_follows_from_the_assessment_unless_it_is_overruled(assessment, overrule, expected):
    plan = make_plan(assessment, Settings(**overrule), LARGE, LARGE)
    assert (plan.motion, plan.linear, plan.refinement and plan.refinement.measure, bool(plan.search)) == expected


def test_starting_from_the_headers_leaves_out_the_search():
    pose = about_centre(rotation(180, (0, 0, 1)))
    turned = Volume(FIXED.array, Grid(FIXED.grid.shape, pose @ FIXED.grid.index_to_world))
    found, kept = (fractmorph.register(FIXED, turned, transform="rigid", start=start) for start in ("auto", "headers"))
    assert error_mm(found.fixed_to_moving, POINTS, apply_matrix(pose, POINTS)).mean() < 0.2
    assert np.trace(kept.fixed_to_moving.matrix[:3, :3]) > 2
    assert (found.verdict.split(":")[0], kept.verdict.split(":")[0]) == ("Verified", "Doubtful")


def test_settings_that_had_no_effect_are_named():
    rigid = fractmorph.register(BENT, FIXED, transform="rigid", measure="mind", smoothness=2)
    assert (rigid.measure, rigid.plan.ignored_settings) == ("ngf", ("smoothness", "measure"))
    assert rigid.notes == ["These settings had no effect on this result: smoothness, measure."]
    assert fractmorph.register(BENT, FIXED, smoothness=2).plan.ignored_settings == ()


def test_the_discrete_search_finds_two_halves_that_slide():
    def slide(points):
        return np.where(points[..., :1] > CENTRE[0], (0, 0, 7), (0, 0, -7))

    fixed, moving = (
        equalised(prepare(v)) for v in (FIXED, phantom(to_anatomy=lambda points: points - slide(points))[0])
    )
    field = discrete_search(EdgePair(fixed, moving, np.eye(4), 30_000, 0).overlay(np.eye(4)), 6)
    clear = POINTS[np.abs(POINTS[:, 0] - CENTRE[0]) > 8]
    in_mm = DisplacementField(field.values.movedim(0, -1).numpy() @ field.grid.voxel_vectors.T, field.grid)
    assert np.median(error_mm(Transform((in_mm,)), clear, clear + slide(clear))) < 1.5


def test_a_deformation_that_does_harm_is_dropped_with_a_note(monkeypatch):
    def tangle(problem, how, progress, start):
        nodes = problem.fixed.grid.coarsened(8)
        return Raster(0.4 * torch.randn(3, *nodes.shape, generator=torch.Generator().manual_seed(0)), nodes)

    monkeypatch.setattr(deforming, "refine", tangle)
    result = fractmorph.register(BENT, FIXED)
    assert result.fixed_to_moving.matrix is not None
    assert "deformation was dropped" in result.notes[0]


def test_a_field_that_had_to_shrink_is_warned_of(monkeypatch):
    monkeypatch.setattr(folds, "_ROUNDS", 0)
    monkeypatch.setattr(folds, "SMALLEST_DETERMINANT", 0.9)
    assert "all of it was cut to" in fractmorph.register(BENT, FIXED).warnings[0]


@pytest.fixture(scope="module")
def half_bent():
    """The phantom with itself, through a transform that is wrong above its middle."""
    above = np.tanh((FIXED.grid.points()[..., 2:] - CENTRE[2]) / 3) / 2 + 0.5
    wrong = Transform((DisplacementField(above * (3.5, 0, 0), FIXED.grid),))
    return fractmorph.register(
        FIXED, FIXED, initial_transform=wrong, fixed_labels=LABELS, moving_labels=LABELS, **AS_GIVEN
    )


def test_the_map_shows_where_a_result_is_wrong(half_bent):
    labels, heights = half_bent.verified.array, half_bent.verified.grid.points()[..., 2] - CENTRE[2]
    assert np.mean(labels[(heights < -10) & (labels > 0)] == VERIFIED) > 0.95
    assert np.mean(labels[(heights > 10) & (labels > 0)] == VERIFIED) < 0.5
    assert heights[labels == MISALIGNED].min() > -5
    assert half_bent.verdict.startswith("Doubtful")
    assert "The Dice fell from 1.00" in half_bent.warnings[-1]


def test_the_findings_are_saved_reported_and_loaded(half_bent, tmp_path):
    half_bent.save(tmp_path, write_report=write_pair_report)
    loaded, report = Result.load(tmp_path), (tmp_path / "report.html").read_text(encoding="utf-8")
    for name in ("assessment", "plan", "verification", "verdict", "warnings", "image_warnings"):
        assert getattr(loaded, name) == getattr(half_bent, name)
    np.testing.assert_array_equal(loaded.verified.array, half_bent.verified.array)
    assert all(
        text in report for text in (half_bent.verdict, *half_bent.warnings, "Where the result could be verified")
    )


def test_the_terminal_shows_the_verdict_and_that_the_landmark_error_rose(tmp_path, capsys):
    io.write_image(FIXED, tmp_path / "f.nii")
    io.write_image(shifted()[0], tmp_path / "m.nii")
    np.savetxt(tmp_path / "p.csv", POINTS[::400], delimiter=",", header="l,p,s", comments="")
    points = [f"--{side}-landmarks={tmp_path / 'p.csv'}" for side in ("fixed", "moving")]
    assert (
        main(["register", str(tmp_path / "f.nii"), str(tmp_path / "m.nii"), "-o", str(tmp_path / "out"), *points]) == 0
    )
    printed = capsys.readouterr()
    assert f"Warning: The landmark error rose from 0.0 to {np.linalg.norm(SHIFT_MM):.0f}." in printed.err
    assert "Doubtful: the landmark error rose" in printed.out


@pytest.mark.parametrize(
    ("moving", "options", "words"),
    [
        (FIXED, {"initial_transform": Transform.linear(affine_matrix(np.eye(3), (0, 0, 65)))} | AS_GIVEN, "overlap"),
        (FIXED, {"initial_transform": Transform.linear(affine_matrix(np.eye(3), 900))}, "overlap by only 0%"),
        (FIXED, {"initial_transform": Transform.linear(about_centre(rotation(70)))} | AS_GIVEN, "Check"),
        (Volume(np.random.default_rng(0).random(FIXED.grid.shape), FIXED.grid), {}, "no better than unrelated"),
        (Volume(FIXED.array, Grid.centred(FIXED.grid.shape, 10 * FIXED.grid.voxel_vectors, CENTRE)), {}, "voxel sizes"),
    ],
)
def test_failures_come_with_a_warning(moving, options, words):
    assert words in fractmorph.register(FIXED, moving, **options).warnings[0]


def test_a_small_part_that_has_moved_is_followed_and_the_rest_stays():
    def bump(points):
        return points + np.exp(-np.square(points - CENTRE).sum(-1, keepdims=True) / 128) * (4, 0, 3)

    found = fractmorph.register(phantom(to_anatomy=bump)[0], FIXED).fixed_to_moving
    near = CENTRE + 3 * np.r_[np.eye(3), -np.eye(3)]
    assert error_mm(found, near, bump(near)).mean() < 1.5
    assert np.median(error_mm(found, POINTS, bump(POINTS))) < 0.3


@pytest.mark.parametrize("radius_mm", [22, 24, 30])
def test_a_round_shape_is_not_turned(radius_mm):
    grid = phantom_grid((40, 40, 40), (2, 2, 2))
    distances = np.linalg.norm(grid.points() - CENTRE, axis=-1)
    found = fractmorph.register(*(Volume(np.tanh(r - distances), grid) for r in (20, radius_mm))).fixed_to_moving
    directions = found.map_points(CENTRE + 18 * np.eye(3)) - CENTRE
    assert (directions.diagonal() / np.linalg.norm(directions, axis=1)).min() > np.cos(np.radians(20))


@pytest.mark.parametrize("factor", [0.1, 2, 10])
def test_an_initial_transform_may_rescale(factor):
    scaling = about_centre(factor * np.eye(3))
    moving = Volume(FIXED.array, Grid(FIXED.grid.shape, scaling @ FIXED.grid.index_to_world))
    result = fractmorph.register(FIXED, moving, initial_transform=Transform.linear(scaling), transform="affine")
    assert error_mm(result.fixed_to_moving, POINTS, apply_matrix(scaling, POINTS)).max() < 0.1 * factor
    assert result.warnings == []


def test_an_initial_field_that_ends_with_the_fixed_grid_leaves_no_fold():
    start = Transform((DisplacementField(np.broadcast_to(0.5 * SHIFT_MM, (*FIXED.grid.shape, 3)), FIXED.grid),))
    result = fractmorph.register(FIXED, shifted()[0], initial_transform=start)
    assert error_mm(result.fixed_to_moving, POINTS, POINTS + SHIFT_MM).mean() < 0.5
    assert result.warnings == []


def test_voxels_a_thousand_times_too_large_are_refused():
    huge = Volume(FIXED.array, Grid.centred(FIXED.grid.shape, 1000 * FIXED.grid.voxel_vectors, CENTRE))
    for pair in ((FIXED, huge), (huge, FIXED)):
        with pytest.raises(InputError, match="not in millimetres"):
            fractmorph.register(*pair)


def test_a_frame_that_does_not_register_is_named_beside_the_ejection_fraction():
    frames, labels = beating_cylinder()
    frames = frames[::3]
    assert fractmorph.track(frames, labels=labels).warnings == []
    frames[2] = Volume(np.random.default_rng(0).random(frames[2].grid.shape), frames[2].grid)
    (warning,) = fractmorph.track(frames, labels=labels).warnings
    assert "after tracking: 2. Do not rely on the volumes, the ejection fraction" in warning
