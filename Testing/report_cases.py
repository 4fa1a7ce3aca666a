"""Results and outcomes whose answers are known, for the tests of reports."""

from dataclasses import replace

import numpy as np

from fractmorph import Settings
from fractmorph.cohort import Outcome
from fractmorph.evaluation import Agreement, Scores, SegmentScores
from fractmorph.registration.inputs import Inputs
from fractmorph.registration.record import Record
from fractmorph.registration.result import Result
from fractmorph.spatial import Transform
from phantoms import SHIFT_MM, about_centre, phantom


def result_of(transform, fixed, moving, **optional):
    """As if a registration had found this transform."""
    inputs = Inputs.read(fixed, moving, **optional)
    return Result(transform, inputs, Settings(), "ncc", "cpu", (0.3, 0.9), [], [], {"align": 1.0})


def shifted_result(grid=None, moving_grid=None, labels=True, **optional):
    """The phantom, a shifted copy, and the right transform."""
    matrix = about_centre(np.eye(3), SHIFT_MM)
    (fixed, fixed_labels), (moving, moving_labels) = phantom(grid), phantom(moving_grid, np.linalg.inv(matrix))
    if labels:
        optional |= {"fixed_labels": fixed_labels, "moving_labels": moving_labels}
    return result_of(Transform.linear(matrix), fixed, moving, **optional)


def with_names(result, names):
    """The same result, with these names for its three structures."""
    named = {}
    for side in ("fixed_labels", "moving_labels"):
        labels = getattr(result.inputs, side)
        segments = tuple(replace(segment, name=name) for segment, name in zip(labels.segments, names, strict=True))
        named[side] = replace(labels, segments=segments)
    return replace(result, inputs=replace(result.inputs, **named))


def structure(name, dice, warped_ml=10, dice_before=0.2):
    """Its fixed volume is 10 ml."""
    return SegmentScores(name, Agreement(dice_before, 9, 4, 10, 10), Agreement(dice, 3, 1, 10, warped_ml), 10)


def outcome(name, similarity=0.8, warnings=(), **scores):
    """The keywords are the fields of `Scores`."""
    scored = Scores(**scores)
    record = Record(similarity=(0.3, similarity), scores=scored, warnings=[*warnings, *scored.warnings])
    return Outcome(name, name, record)
