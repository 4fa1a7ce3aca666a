"""The rows of a pair's tables of structures and of landmarks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..cohort.ranking import POOR_DICE
from ..evaluation import Scores
from ..evaluation.pairing import structure_title
from .changes import DICE, HD95, LANDMARK_ERROR, MEAN_DISTANCE, Change

# A longer table would take the report past its size limit. The CSV files have every row.
_MOST_ROWS = 500


@dataclass(frozen=True)
class Row:
    place: int
    name: str
    changes: list[Change]
    """The first is its Dice or its error."""
    badness: float
    """Higher for a lower Dice or a larger error."""
    volumes_ml: Sequence[float] = ()
    overlaps_poorly: bool = False

    @property
    def is_worse(self) -> bool:
        return self.changes[0].is_worse


def structure_rows(scores: Scores) -> tuple[list[Row], list[Row]]:
    """Those of the structures, and those of their totals."""
    rows = []
    for place, row in enumerate(scores.rows()):
        changes = [score.change(row) for score in (DICE, HD95, MEAN_DISTANCE)]
        # A structure that is empty on both sides has no Dice.
        dice = float(changes[0].after or 1)
        volumes_ml = [row[f"{side}_ml"] for side in ("fixed", "moving", "warped")]
        rows.append(Row(place, structure_title(row["segment"]), changes, -dice, volumes_ml, dice < POOR_DICE))
    return rows[: len(scores.segments)], rows[len(scores.segments) :]


def landmark_rows(scores: Scores) -> list[Row]:
    if not (errors := scores.landmarks):
        return []
    landmarks = zip(errors.labels, errors.before_mm, errors.after_mm, strict=True)
    return [
        Row(place, label, [Change.of(before, after, LANDMARK_ERROR.decimals)], after)
        for place, (label, before, after) in enumerate(landmarks)
    ]


def listed(rows: Sequence[Row]) -> list[Row]:
    """All the rows or, of very many, those that got worse and those that score worst. They keep their order."""
    chosen = sorted(rows, key=lambda row: (row.is_worse, row.badness), reverse=True)[:_MOST_ROWS]
    return sorted(chosen, key=lambda row: row.place)
