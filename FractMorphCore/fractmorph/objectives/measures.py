"""How alike two images are, with derivatives in closed form, for optimising one pair without autograd.

A measure is built on the fixed image, (C, D, H, W) with values from 0 to 1. Called with the warped moving image, it
says at each voxel which way that image's value should change, and how stiffly.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..spatial.filters import Filter
from ..spatial.raster import Raster
from ..tune import t

_WINDOW_VOXELS = 1.8
_VARIANCE_FLOOR = 1e-4
_DIFFERENCE_SHARE = 0.4


class Pull(NamedTuple):
    """Changing the warped image by e gains about `slope * e - stiffness * e² / 2` at each voxel."""

    slope: Tensor
    stiffness: Tensor


class Measure(Protocol):
    def __call__(self, warped: Tensor, weight: Tensor | None = None) -> Pull:
        """`weight` marks the voxels that have data, for measures that pool statistics over the whole image."""


class SquaredDifference:
    def __init__(self, fixed: Raster) -> None:
        self.fixed = fixed.values

    def __call__(self, warped: Tensor, weight: Tensor | None = None) -> Pull:
        return Pull(self.fixed - warped, warped.new_ones(()))


class LocalCorrelation:
    """Correlation within Gaussian windows. Squared, it also accepts edges whose contrast is reversed.

    The windows' statistics are smooth, so they are kept on a grid of half the resolution. Several warped images can
    be judged at once by stacking them as channels.
    """

    def __init__(self, fixed: Raster, voxel_mm: float, *, squared: bool) -> None:
        coarse, device = fixed.grid.coarsened(2 * voxel_mm), fixed.values.device
        self.fixed, self.squared = fixed.values, squared
        self.pool = Filter.between(
            fixed.grid, coarse, device, t("sqwin" if squared else "win", 1.5 if squared else _WINDOW_VOXELS) * voxel_mm
        )
        self.spread = Filter.between(coarse, fixed.grid, device)
        self.fixed_mean = self.pool(self.fixed)
        self.fixed_variance = self._variance(self.fixed, self.fixed_mean)

    def _variance(self, values: Tensor, mean: Tensor) -> Tensor:
        return self.pool(values * values).addcmul_(mean, mean, value=-1).clamp_(min=0).add_(_VARIANCE_FLOOR)

    def _statistics(self, warped: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean = self.pool(warped)
        covariance = self.pool(warped * self.fixed).addcmul_(mean, self.fixed_mean, value=-1)
        return mean, self._variance(warped, mean), covariance

    def correlation(self, warped: Tensor) -> Tensor:
        """Of each window, from -1 to 1, on the images' grid. It is 0 where either image is flat."""
        _, variance, covariance = self._statistics(warped)
        return self.spread(covariance * (variance * self.fixed_variance).rsqrt_())

    def __call__(self, warped: Tensor, weight: Tensor | None = None) -> Pull:
        mean, variance, covariance = self._statistics(warped)
        of_fixed, stiffness = (variance * self.fixed_variance).rsqrt_(), variance.reciprocal()
        if self.squared:
            correlation = covariance * of_fixed
            of_fixed *= correlation
            of_warped = correlation.square_() * stiffness
            stiffness *= correlation.add_(0.1)
        else:
            # With the floor in the covariance too, an image is exactly at rest against itself.
            correlation = covariance.add_(_VARIANCE_FLOOR).mul_(of_fixed)
            # The true slope dies away where windows do not correlate yet; a share of plain difference keeps pulling.
            of_warped = (
                correlation.mul_(1 - t("ssd", _DIFFERENCE_SHARE)).add_(t("ssd", _DIFFERENCE_SHARE)).mul_(stiffness)
            )
        # Strong edges count for somewhat more than faint texture, which is mostly noise.
        emphasis = variance.add_(self.fixed_variance).pow_(t("vw", 0.25))
        of_fixed, of_warped, stiffness = of_fixed.mul_(emphasis), of_warped.mul_(emphasis), stiffness.mul_(emphasis)
        offset = of_warped * mean - of_fixed * self.fixed_mean
        slope = self.spread(offset).addcmul_(self.spread(of_fixed), self.fixed)
        return Pull(slope.addcmul_(self.spread(of_warped), warped, value=-1), self.spread(stiffness))


class MutualInformation:
    """From a smoothed joint histogram. The stiffness is the Fisher information of the warped image's values."""

    _BINS = 32

    def __init__(self, fixed: Raster) -> None:
        self.rows = self._bin(fixed.values) * self._BINS
        bins = torch.arange(self._BINS, device=fixed.values.device)
        self.blur = torch.exp(-0.5 * (bins[:, None] - bins).clamp(-6, 6) ** 2 / t("miblur", 1.0))

    def _bin(self, values: Tensor) -> Tensor:
        return (values * self._BINS).clamp_(0, self._BINS - 1).long()

    def __call__(self, warped: Tensor, weight: Tensor | None = None) -> Pull:
        cells = self._bin(warped).add_(self.rows)
        weights = None if weight is None else weight.expand_as(cells).reshape(-1)
        counts = torch.bincount(cells.view(-1), weights, self._BINS**2).view(self._BINS, -1).float()
        joint = self.blur @ counts @ self.blur + 1e-5 * counts.sum() + 1e-6
        (slopes,) = torch.gradient((joint / joint.sum(0)).log(), spacing=1 / self._BINS, dim=1)
        return Pull(slopes.reshape(-1)[cells], (slopes.square() * counts).sum() / (counts.sum() + 1e-6))


def build_measure(name: str, fixed: Raster, voxel_mm: float) -> Measure:
    """`name` is 'ncc', 'ncc-squared', 'mi', or 'mse'."""
    if name == "mse":
        return SquaredDifference(fixed)
    if name == "mi":
        return MutualInformation(fixed)
    return LocalCorrelation(fixed, voxel_mm, squared=name == "ncc-squared")
