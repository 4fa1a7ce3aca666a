"""The report on one registration."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from ..cohort.ranking import POOR_DICE
from ..evaluation.pairing import SegmentPair, pair_segments
from ..files import PathLike
from ..registration.evidence import MAP_LEGEND
from ..registration.plan import MOTIONS
from ..registration.result import Result
from .changes import DICE, HD95, LANDMARK_ERROR, SIMILARITY
from .deformation import draw_deformation
from .page import write_page
from .pair_pictures import draw_stacks, draw_stills, focus_of, have_same_contrast
from .pair_rows import Row, landmark_rows, listed, structure_rows
from .pictures import MOST_PIXELS, ColourScale, segment_colour, within_size_limit
from .slices import Focus, ShownStack, choose_regions

_DIFFERENCE_SCALE = ColourScale(("#30084e", "#9890be", "#f7f7f7", "#ee9d3c", "#803c08"), ("−50%", "0", "+50%"))
_MOST_DRAWN_LETTERS = 30


def write_pair_report(result: Result, path: PathLike, *, title: str | None = None, cohort_link: str = "") -> None:
    """Write one HTML file: the verdict, slices to step through, the scores, the deformation, and the notes.

    Inputs appear by name, with a folder only if the two have the same name. `cohort_link` is the address of the report
    on the pair's batch. For a report in a result's own folder, pass this function to `Result.save`, which replaces or
    removes the report with the result.
    """
    given, record, scores = result.inputs, result.record, result.scores
    names = _distinct_names(given.fixed.name, given.moving.name)
    pairs = _segment_pairs(result)
    structures, totals = structure_rows(scores)
    landmarks = landmark_rows(scores)
    listed_landmarks = listed(landmarks)
    summary, focus = record.summary(), focus_of(result)
    first_stacks = next(iter(choose_regions(given.fixed.grid, focus, MOST_PIXELS).values()))
    pictures = _pictures(result, focus, first_stacks, pairs, listed_landmarks)
    write_page(
        "pair",
        path,
        title=title or (f"{names[1]} to {names[0]}" if names[0] != names[1] else "Moving image to fixed image"),
        cohort_link=cohort_link,
        record=record,
        scores=scores,
        summary=summary,
        similarity=SIMILARITY.change(summary),
        dice=DICE.change(summary),
        hd95=HD95.change(summary),
        landmark_error=LANDMARK_ERROR.change(summary),
        structures=structures,
        listed_structures=listed(structures),
        totals=totals,
        poor_dice=POOR_DICE,
        landmarks=landmarks,
        listed_landmarks=listed_landmarks,
        segment_legend=[(pair.title, colour) for pair, colour in zip(pairs, pictures["colours"], strict=True)],
        pictures=pictures,
        stills=draw_stills(result, first_stacks),
        notes=_notes_without_folders(result),
        images=zip(("Fixed", "Moving"), names, (given.fixed.grid, given.moving.grid), strict=True),
        other_inputs={key: source.name for key, source in given.paths.items() if key not in ("fixed", "moving")},
        motion=record.plan and MOTIONS[record.plan.motion],
    )


def _pictures(
    result: Result,
    focus: Focus,
    first_stacks: list[ShownStack],
    pairs: Sequence[SegmentPair],
    landmarks: Sequence[Row],
) -> dict[str, Any]:
    """All that the page's script draws from."""
    points = _landmark_points(result, [row.place for row in landmarks])
    shared: dict[str, Any] = {
        "colours": [segment_colour(pair.fixed or pair.moving, number) for number, pair in enumerate(pairs)],
        "landmarks": [{"name": row.name[:_MOST_DRAWN_LETTERS], "isWorse": row.is_worse} for row in landmarks],
        "mapLegend": MAP_LEGEND if result.verified else {},
        "scales": {"difference": _DIFFERENCE_SCALE},
        "sameContrast": have_same_contrast(result),
        "deformation": None,
    }
    if result.fixed_to_moving.matrix is None:
        deformation = draw_deformation(result.fixed_to_moving, result.inputs.moving, first_stacks)
        shared["deformation"] = {"stacks": deformation.stacks, "cellMm": deformation.cell_mm}
        shared["scales"]["jacobian"] = deformation.scale

    def draw(most_pixels: int) -> dict[str, Any]:
        regions = choose_regions(result.inputs.fixed.grid, focus, most_pixels)
        drawn = [
            {"title": title, "stacks": draw_stacks(result, stacks, pairs, points)} for title, stacks in regions.items()
        ]
        return shared | {"regions": drawn}

    return within_size_limit(draw)


def _segment_pairs(result: Result) -> list[SegmentPair]:
    """In the order of the scores. Moving labels that came alone have no scores, but are drawn too."""
    fixed, moving = result.inputs.fixed_labels, result.inputs.moving_labels
    if fixed and moving:
        return pair_segments(fixed, moving)[0]
    return [SegmentPair(segment.title, None, segment) for segment in moving.segments] if moving else []


def _landmark_points(result: Result, places: list[int]) -> dict[str, np.ndarray]:
    """Where each landmark lies on the fixed image, and on the moving one before and after registration."""
    fixed, moving = result.inputs.fixed_landmarks, result.inputs.moving_landmarks
    if not (fixed and moving and places):
        return {}
    before = moving.points[places]
    return {"fixed": fixed.points[places], "before": before, "after": result.moving_to_fixed.map_points(before)}


def _distinct_names(fixed: str, moving: str) -> tuple[str, str]:
    """The last part of each path. If these are equal, each follows the nearest folder that tells the two apart."""
    names = Path(fixed).name, Path(moving).name
    if names[0] == names[1]:
        for folders in zip_longest(Path(fixed).parts[-2::-1], Path(moving).parts[-2::-1], fillvalue=""):
            if folders[0] != folders[1]:
                return Path(folders[0], names[0]).as_posix(), Path(folders[1], names[1]).as_posix()
    return names


def _notes_without_folders(result: Result) -> list[str]:
    given, notes = result.inputs, result.notes
    read = (given.fixed, given.moving, given.fixed_labels, given.moving_labels, given.fixed_mask, given.moving_mask)
    for name in sorted((image.name for image in read if image), key=len, reverse=True):
        notes = [note.replace(name, Path(name).name) for note in notes]
    return notes
