"""The similarity that results report, so that two runs on one pair can be compared. No decision rests on it."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..objectives.measures import LocalCorrelation, Windows
from ..spatial.raster import Raster
from ..spatial.sampling import sample
from .scan import Scan
from .spacings import spacing_for

_VOXELS, _WINDOW_VOXELS = 20_000, 1.25


class Similarity:
    """The mean squared local correlation on a coarse grid, from 0 to 1, wherever the fixed scan has detail."""

    def __init__(self, fixed: Scan, moving: Scan) -> None:
        spacing_mm = spacing_for(fixed.grid, _VOXELS)
        self.fixed, self.moving = fixed.coarsened(spacing_mm), moving.coarsened(spacing_mm)
        self.measure = partial(LocalCorrelation, self.fixed.image, spacing_mm, Windows(_WINDOW_VOXELS), squared=True)
        self.detail = self.measure().correlation(self.fixed.image.values).square_()

    def __call__(self, linear: np.ndarray, field: Raster | None = None) -> float:
        index = self.moving.indices_of(self.fixed.grid, linear, field)
        weight = self.moving.weight_at(index)[None]
        if self.fixed.weight:
            weight *= self.fixed.weight.values
        correlation = self.measure(weight).correlation(sample(self.moving.image.values, index))
        weight *= self.detail
        return float((correlation.square_() * weight).sum() / (weight.sum() + 1e-6))
