"""How one score differs between two sets of results, by a paired t-test."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError

_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class PairedTest:
    """B against A, in the units of the values. The interval and p are NaN where nothing can be tested."""

    a: tuple[float, ...] = field(repr=False)
    b: tuple[float, ...] = field(repr=False)
    count: int
    mean_a: float
    mean_b: float
    difference: float
    """The mean of B − A."""
    interval: tuple[float, float]
    """The difference's 95% confidence interval."""
    p: float
    """The two-sided p-value."""


def paired_test(a: ArrayLike, b: ArrayLike) -> PairedTest:
    """Student's paired t-test of two equally long lists of finite numbers. One pair, or no spread, gives no p."""
    from scipy import stats

    a, b = np.asarray(a, float), np.asarray(b, float)
    if a.ndim != 1 or a.shape != b.shape or not a.size or not np.isfinite([a, b]).all():
        raise InputError("A paired test needs two equally long lists of finite numbers.")
    interval, p = (math.nan, math.nan), math.nan
    # A spread that is only rounding would make any difference look certain.
    if np.ptp(b - a) > 1e-12 * np.abs([a, b]).max():
        test = stats.ttest_rel(b, a)
        low, high = test.confidence_interval(0.95)
        interval, p = (float(low), float(high)), float(test.pvalue)
    means = float(a.mean()), float(b.mean()), float((b - a).mean())
    return PairedTest(tuple(a.tolist()), tuple(b.tolist()), a.size, *means, interval, p)


@dataclass(frozen=True)
class Score:
    title: str
    name: str
    """Within a sentence."""
    decimals: int
    unit: str = ""
    source: str = ""
    """'labels' or 'landmarks', if it is measured on something that can also steer a registration."""
    higher_is_better: bool = False

    def text(self, value: float) -> str:
        return f"{value:.{self.decimals}f}{self.unit}"


SCORES = {
    "dice_after": Score("Dice", "Dice", 4, "", "labels", higher_is_better=True),
    "hd95_after_mm": Score("HD95 (mm)", "HD95", 2, " mm", "labels"),
    "mean_distance_after_mm": Score("Mean distance (mm)", "surface distance", 2, " mm", "labels"),
    "merged_dice_after": Score("Dice of all merged", "merged Dice", 4, "", "labels", higher_is_better=True),
    "landmark_median_after_mm": Score("Median landmark error (mm)", "landmark error", 2, " mm", "landmarks"),
    "similarity_after": Score("Similarity", "similarity", 4, higher_is_better=True),
    "folds_pct": Score("Folds (%)", "folds", 3, "%"),
    "jacobian_sd_log": Score("SD of log Jacobian", "SD of the log Jacobian", 3),
    "seconds": Score("Time (s)", "time", 2, " s"),
}
"""What is compared, by its column in a batch's tables."""


@dataclass(frozen=True)
class Difference:
    score: str
    """One of `SCORES`."""
    structure: str | None
    """None for whole cases, whose overlap scores are means over their structures."""
    test: PairedTest
    note: str
    cases: tuple[str, ...] = field(default=(), repr=False)
    """The id of each value in `test`."""
    is_independent: bool = True
    """False if what it is measured on steered either batch."""

    @property
    def leader(self) -> str:
        """'A' or 'B', whichever has the better mean. Empty if they are equal in the digits that are shown."""
        score = SCORES[self.score]
        if not round(self.test.difference, score.decimals):
            return ""
        return "B" if (self.test.difference > 0) == score.higher_is_better else "A"

    @property
    def clearly_better(self) -> str:
        """The leader, if the 95% interval of the difference leaves out zero. Else empty."""
        return self.leader if self.test.p < _SIGNIFICANCE else ""

    def cells(self) -> list[str]:
        """For people, under `Comparison.TITLES`. ASCII, which every Windows console can show."""
        test, decimals = self.test, SCORES[self.score].decimals
        means = [f"{test.mean_a:.{decimals}f}", f"{test.mean_b:.{decimals}f}", f"{test.difference:+.{decimals}f}"]
        if math.isnan(test.p):
            return [str(test.count), *means, "", "", self.note]
        interval = " to ".join(f"{end:+.{decimals}f}" for end in test.interval)
        return [str(test.count), *means, interval, f"{test.p:#.2g}", self.note]
