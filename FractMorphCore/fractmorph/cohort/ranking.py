"""Which cases of a cohort to look at first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .outcomes import Outcome

# The usual limit for a score measured in robust standard deviations from the median.
_OUTLIER = 3.5
_SD_PER_MEDIAN_DEVIATION = 1.4826
_FEWEST_FOR_OUTLIERS = 5


@dataclass(frozen=True)
class Doubt:
    outcome: Outcome
    reasons: list[str]
    margins: list[float]
    """How far each score is on the good side of the cohort's median, in robust standard deviations; worst first."""


@dataclass(frozen=True)
class _Sign:
    score: str
    worse: int
    """1 if higher is worse, −1 if lower is."""
    least_spread: float
    """Keeps a cohort of nearly equal scores from making outliers of trifles."""
    sentence: str


_SIGNS = (
    _Sign("similarity_after", -1, 0.02, "Low similarity for this cohort ({:.2f}; the median is {:.2f})."),
    _Sign("dice_after", -1, 0.02, "Low Dice for this cohort ({:.2f}; the median is {:.2f})."),
    _Sign(
        "landmark_median_after_mm", 1, 0.3, "Large landmark error for this cohort ({:.1f} mm; the median is {:.1f})."
    ),
    _Sign("jacobian_sd_log", 1, 0.1, "Uneven volume change for this cohort (SD log J {:.2f}; the median is {:.2f})."),
)


def most_doubtful_first(outcomes: Sequence[Outcome]) -> list[Doubt]:
    """Errors, results with a reason for doubt, other results, pending cases. Results go by their worst score."""
    reasons = {outcome: list(outcome.record.warnings) if outcome.record else [] for outcome in outcomes}
    margins: dict[Outcome, list[float]] = {outcome: [] for outcome in outcomes}
    for sign in _SIGNS:
        if not (scored := [outcome for outcome in outcomes if sign.score in outcome.scores]):
            continue
        values = np.array([outcome.scores[sign.score] for outcome in scored])
        median = np.median(values)
        spread = max(_SD_PER_MEDIAN_DEVIATION * np.median(np.abs(values - median)), sign.least_spread)
        for outcome, value in zip(scored, values, strict=True):
            margins[outcome].append(margin := float(sign.worse * (median - value) / spread))
            if margin < -_OUTLIER and len(scored) >= _FEWEST_FOR_OUTLIERS:
                reasons[outcome].append(sign.sentence.format(value, median))
    doubts = [Doubt(outcome, reasons[outcome], sorted(margins[outcome])) for outcome in outcomes]
    order = ("error", "ok", "pending")
    return sorted(doubts, key=lambda doubt: (order.index(doubt.outcome.status), not doubt.reasons, doubt.margins))
