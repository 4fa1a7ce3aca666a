"""The geometry of box plots and line charts, which templates/plots.html draws as SVG.

Places along the page are percentages, so that a plot fits any width while its text keeps its size.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

Sample = Mapping[str, float]
"""A score's value in each case, by the case's id. It may be empty."""

_MOST_TICKS, _WIDEST_LINEAR_RANGE = 5, 12
_MOST_DOTS, _MOST_OUTLIERS = 1500, 6
_WHISKER_REACH = 1.5


@dataclass(frozen=True)
class Axis:
    """It runs from its first tick to its last."""

    ticks: list[float]
    is_logarithmic: bool = False
    """Above 1, that is. It is linear from 0 to 1."""

    @classmethod
    def linear(cls, values: ArrayLike) -> Axis:
        """With round ticks that enclose the values."""
        low, high = float(np.min(values)), float(np.max(values))
        least_step = ((high - low) or abs(high) or 1) / _MOST_TICKS
        decade = 10.0 ** math.floor(math.log10(least_step))
        step = next(multiple * decade for multiple in (1, 2, 5, 10) if multiple * decade >= least_step)
        first = math.floor(low / step)
        return cls([count * step for count in range(first, max(math.ceil(high / step), first + 1) + 1)])

    @classmethod
    def for_scores(cls, values: Sequence[float]) -> Axis:
        # A missed structure's distance is the image's diagonal, which would flatten every other box.
        if max(values) > _WIDEST_LINEAR_RANGE * max(float(np.median(values)), 1):
            return cls([0, *(10**power for power in range(math.ceil(math.log10(max(values))) + 1))], True)
        return cls.linear(values)

    def percent(self, values: ArrayLike) -> np.ndarray:
        start, end = self._scaled([self.ticks[0], self.ticks[-1]])
        return np.round(100 * (self._scaled(values) - start) / (end - start), 2)

    def _scaled(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values, float)
        return 0.3 * array.clip(max=1) + np.log10(array.clip(min=1)) if self.is_logarithmic else array


@dataclass(frozen=True)
class Box:
    """Tukey's box: the quartiles, with whiskers to the furthest values within 1.5 times its length."""

    percents: np.ndarray
    """Of the lower whisker, the three quartiles and the upper whisker."""
    dots: list[tuple[str, float, float]]
    """Each one's case, value and percentage."""

    @classmethod
    def of(cls, sample: Sample, axis: Axis, *, every_dot: bool) -> Box:
        """Without `every_dot`, only the cases that lie furthest beyond the whiskers get one."""
        cases, values = list(sample), np.array(list(sample.values()))
        quartiles = lower, _, upper = np.percentile(values, (25, 50, 75))
        excess = np.maximum(lower - values, values - upper) - _WHISKER_REACH * (upper - lower)
        within = np.append(values[excess <= 0], quartiles)
        outliers = [place for place in np.argsort(-excess)[:_MOST_OUTLIERS] if excess[place] > 0]
        percents = axis.percent(values)
        dots = [(cases[n], values[n], percents[n]) for n in (range(len(cases)) if every_dot else outliers)]
        return cls(axis.percent([within.min(), *quartiles, within.max()]), dots)


@dataclass(frozen=True)
class BoxPlot:
    title: str
    axis: Axis
    rows: list[tuple[str, list[Box | None]]]
    """Each group's name, and a box for each of two series."""

    @classmethod
    def of(cls, title: str, groups: Sequence[tuple[str, Sequence[Sample]]]) -> BoxPlot:
        """At least one sample must have a value."""
        values = [value for _, samples in groups for sample in samples for value in sample.values()]
        axis, every_dot = Axis.for_scores(values), len(values) <= _MOST_DOTS
        rows = [
            (name, [Box.of(sample, axis, every_dot=every_dot) if sample else None for sample in samples])
            for name, samples in groups
        ]
        return cls(title + ", logarithmic above 1" * axis.is_logarithmic, axis, rows)


@dataclass(frozen=True)
class LineChart:
    title: str
    frames: Axis
    values: Axis
    curves: dict[str, str]
    """The SVG points of each curve, as percentages from the top left corner, by its name."""

    @classmethod
    def of(cls, title: str, curves: Mapping[str, np.ndarray]) -> LineChart:
        """Each curve has a value for every frame of a series."""
        count = len(next(iter(curves.values())))
        frames = Axis([tick for tick in Axis.linear([0, max(count - 1, 1)]).ticks if tick == round(tick)])
        values = Axis.linear(list(curves.values()))
        across = frames.percent(range(count))
        points = {
            name: " ".join(f"{x:g},{100 - y:g}" for x, y in zip(across, values.percent(curve), strict=True))
            for name, curve in curves.items()
        }
        return cls(title, frames, values, points)
