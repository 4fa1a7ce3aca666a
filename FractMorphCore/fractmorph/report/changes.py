"""Scores before and after registration, as they are shown, and whether they got worse."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..evaluation.scores import decimals_for


@dataclass(frozen=True)
class Change:
    before: str
    after: str
    """Either is empty if the score does not apply."""
    is_worse: bool

    @classmethod
    def of(cls, before: float | None, after: float | None, decimals: int, *, higher_is_better: bool = False) -> Change:
        """It is worse only if that can be seen in the digits that are shown."""
        first, second = number(before, decimals), number(after, decimals)
        rise = float(second) - float(first) if first and second else 0
        return cls(first, second, rise < 0 if higher_is_better else rise > 0)


@dataclass(frozen=True)
class Score:
    title: str
    key: str
    """Its name in a summary or a table, with {} in the place of 'before' and 'after'."""
    decimals: int
    higher_is_better: bool = False

    def value(self, row: Mapping[str, Any], when: str) -> float | None:
        """A score whose key has no {} exists only after registration."""
        return row.get(self.key.format(when)) if "{}" in self.key or when == "after" else None

    def change(self, row: Mapping[str, Any]) -> Change:
        before, after = self.value(row, "before"), self.value(row, "after")
        return Change.of(before, after, self.decimals, higher_is_better=self.higher_is_better)

    def values(self, rows: Mapping[str, Mapping[str, Any]], when: str) -> dict[str, float]:
        """Of the rows that have it, by their keys."""
        return {name: value for name, row in rows.items() if (value := self.value(row, when)) is not None}


SIMILARITY = Score("Similarity", "similarity_{}", 2, higher_is_better=True)
DICE = Score("Dice", "dice_{}", 3, higher_is_better=True)
HD95 = Score("HD95 (mm)", "hd95_{}_mm", 2)
MEAN_DISTANCE = Score("Mean distance (mm)", "mean_distance_{}_mm", 2)
LANDMARK_ERROR = Score("Landmark error (mm)", "landmark_median_{}_mm", 2)


def number(value: float | None, decimals: int) -> str:
    return "" if value is None or math.isnan(value) else f"{value:.{decimals}f}"


def volume(millilitres: float) -> str:
    return number(millilitres, decimals_for([millilitres], at_least=1))
