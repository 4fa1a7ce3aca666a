"""Which cases of a cohort to look at first, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..evaluation.pairing import structure_title
from .outcomes import Outcome

# The usual limit for a score measured in robust standard deviations from the median.
_OUTLIER = 3.5
_SD_PER_MEDIAN_DEVIATION = 1.4826
_FEWEST_FOR_OUTLIERS = 5
POOR_DICE = 0.5
# A structure with a poor Dice, and this many times or this fraction of its volume, has failed in any cohort.
_FAILED_VOLUME_FACTOR = 3
_MOST_NAMED_STRUCTURES = 3


@dataclass(frozen=True)
class _Score:
    key: str
    name: str
    form: str
    worse: int
    """1 if higher is worse, −1 if lower is."""
    least_spread: float
    """Keeps a cohort of nearly equal scores from making outliers of trifles."""
    fault: str = ""
    """What is said of an outlier, with {} for its numbers."""


_CASE_SCORES = (
    _Score("similarity_after", "similarity", "{:.2f}", -1, 0.02, "Low similarity for this cohort ({})."),
    _Score("dice_after", "mean Dice", "{:.2f}", -1, 0.02, "Low Dice for this cohort ({})."),
    _Score(
        "landmark_median_after_mm", "landmark error", "{:.1f} mm", 1, 0.3, "Large landmark error for this cohort ({})."
    ),
    _Score("jacobian_sd_log", "SD log J", "{:.2f}", 1, 0.1, "Uneven volume change for this cohort (SD log J {})."),
)
_STRUCTURE_DICE = _Score("dice_after", "Dice", "{:.2f}", -1, 0.07)


@dataclass(frozen=True)
class _Standing:
    """Where one score of a case lies among those of the cohort."""

    score: _Score
    structure: str | None
    value: float
    median: float
    cases: int
    margin: float
    """How far it is on the good side of the median, in robust standard deviations."""

    @property
    def is_outlier(self) -> bool:
        return self.margin < -_OUTLIER and self.cases >= _FEWEST_FOR_OUTLIERS

    @property
    def is_visibly_worse(self) -> bool:
        return self.margin < 0 and self.score.form.format(self.value) != self.score.form.format(self.median)

    @property
    def numbers(self) -> str:
        return f"{self.score.form.format(self.value)}; the median is {self.score.form.format(self.median)}"


@dataclass(frozen=True)
class Doubt:
    outcome: Outcome
    reasons: list[str]
    margins: list[float]
    """How far each score is on the good side of the cohort's median, in robust standard deviations; worst first."""
    explanation: str
    """Why the case ranks where it does."""


def most_doubtful_first(outcomes: Sequence[Outcome]) -> list[Doubt]:
    """Errors, results with a reason for doubt, other results, pending cases. Results go by their weakest score."""
    standings: dict[Outcome, list[_Standing]] = defaultdict(list)
    for score, structure, rows in _scored_rows(outcomes):
        for outcome, standing in _standings(score, structure, rows).items():
            standings[outcome].append(standing)
    doubts = [_doubt(outcome, sorted(standings[outcome], key=lambda s: s.margin)) for outcome in outcomes]
    order = ("error", "ok", "pending")
    return sorted(doubts, key=lambda doubt: (order.index(doubt.outcome.status), not doubt.reasons, doubt.margins))


_Rows = Mapping[Outcome, Mapping[str, Any]]


def _scored_rows(outcomes: Sequence[Outcome]) -> Iterator[tuple[_Score, str | None, _Rows]]:
    """Each score of whole cases, and then the Dice of each structure, with the cases' rows that hold it."""
    for score in _CASE_SCORES:
        if rows := {outcome: outcome.scores for outcome in outcomes if score.key in outcome.scores}:
            yield score, None, rows
    by_structure: dict[str, dict[Outcome, dict[str, Any]]] = defaultdict(dict)
    for outcome in outcomes:
        # The Dice of a lone structure is that of its case.
        if len(outcome.scored_structures) > 1:
            for name, row in outcome.scored_structures.items():
                by_structure[name][outcome] = row
    for name, rows in by_structure.items():
        yield _STRUCTURE_DICE, name, rows


def _standings(score: _Score, structure: str | None, rows: _Rows) -> dict[Outcome, _Standing]:
    values = [row[score.key] for row in rows.values()]
    median = float(np.median(values))
    deviation = float(np.median(np.abs(np.subtract(values, median))))
    spread = max(_SD_PER_MEDIAN_DEVIATION * deviation, score.least_spread)
    return {
        outcome: _Standing(score, structure, value, median, len(values), score.worse * (median - value) / spread)
        for outcome, value in zip(rows, values, strict=True)
    }


def _doubt(outcome: Outcome, weakest_first: list[_Standing]) -> Doubt:
    if outcome.record is None:
        return Doubt(outcome, [], [], outcome.error or "The batch has not reached this case.")
    outliers = [standing for standing in weakest_first if standing.is_outlier]
    reasons = [
        *outcome.record.warnings,
        *(s.score.fault.format(s.numbers) for s in outliers if s.structure is None),
        *_failed_structures(outcome, {s.structure: s for s in outliers if s.structure is not None}),
    ]
    margins = [standing.margin for standing in weakest_first]
    return Doubt(outcome, reasons, margins, outcome.error or " ".join(reasons) or _weakest_score(weakest_first))


def _failed_structures(outcome: Outcome, outliers: dict[str, _Standing]) -> list[str]:
    """One sentence on the structures whose failure a mean over all of them would hide, or none."""
    failures = []
    for name, row in sorted(outcome.scored_structures.items(), key=lambda item: item[1]["dice_after"]):
        factor = row["warped_ml"] / row["fixed_ml"] if row["warped_ml"] and row["fixed_ml"] else 1
        wrong_size = max(factor, 1 / factor) > _FAILED_VOLUME_FACTOR
        if name in outliers or (wrong_size and row["dice_after"] < POOR_DICE):
            dice = outliers[name].numbers if name in outliers else f"{row['dice_after']:.2f}"
            size = f"; {factor:.2g} times its fixed volume" if wrong_size else ""
            failures.append(f"{structure_title(name)} (Dice {dice}{size})")
    if not failures:
        return []
    more = len(failures) - _MOST_NAMED_STRUCTURES
    listed = ", ".join(failures[:_MOST_NAMED_STRUCTURES]) + f" and {more} more" * (more > 0)
    return [f"{'One structure' if len(failures) == 1 else f'{len(failures)} structures'} failed: {listed}."]


def _weakest_score(weakest_first: list[_Standing]) -> str:
    weakest = next((standing for standing in weakest_first if standing.is_visibly_worse), None)
    if weakest is None:
        return "None of its scores is worse than the cohort's median."
    of_structure = "" if weakest.structure is None else f" of {structure_title(weakest.structure)}"
    return f"Its weakest score is the {weakest.score.name}{of_structure} ({weakest.numbers})."
