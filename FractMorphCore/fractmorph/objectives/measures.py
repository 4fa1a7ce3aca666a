"""How alike two images are, with derivatives in closed form, for optimising one pair without autograd.

A measure is built on the fixed image, (C, D, H, W) with values from 0 to 1. Called with the warped moving image, it
says at each voxel which way that image's value should change, and how stiffly. The stiffness is the Gauss-Newton
estimate of the second derivative.

A measure may be given a weight, which keeps voxels without data out of its statistics. The caller weights the result.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..spatial.filters import Filter
from ..spatial.raster import Raster
from ..spatial.sampling import sample

_VARIANCE_FLOOR = 1e-4


class Derivatives(NamedTuple):
    """Changing the warped image by e gains about `slope * e - stiffness() * e² / 2` at each voxel."""

    slope: Tensor
    stiffness: Callable[[], Tensor]


class Measure(Protocol):
    def __call__(self, warped: Tensor) -> Derivatives: ...


class SquaredDifference:
    def __init__(self, fixed: Raster) -> None:
        self.fixed = fixed.values

    def __call__(self, warped: Tensor) -> Derivatives:
        return Derivatives(self.fixed - warped, lambda: warped.new_ones(()))


class _Moments(NamedTuple):
    mean: Tensor
    variance: Tensor


@dataclass(frozen=True)
class Windows:
    """How `LocalCorrelation` treats its windows."""

    width_voxels: float = 2.2
    """The Gaussian's standard deviation."""
    difference_share: float = 0.0
    """From 0 to 1. The exact gradient dies away where windows do not correlate yet. This share of it is replaced by the
    difference of the normalised windows, which keeps pulling there, and is misled more by changed brightness."""
    robustness: float = 0.0
    """Each window counts by its correlation to this power, so that what only one image shows has no say."""


class LocalCorrelation:
    """Correlation within Gaussian windows (Cachier et al., 2003). Squared, it also accepts reversed edges.

    The windows' statistics are smooth, so they are kept on a grid of half the resolution.
    """

    def __init__(
        self, fixed: Raster, voxel_mm: float, windows: Windows, weight: Tensor | None = None, *, squared: bool
    ) -> None:
        coarse, device = fixed.grid.coarsened(2 * voxel_mm), fixed.values.device
        self.fixed, self.weight, self.squared, self.windows = fixed.values, weight, squared, windows
        self.pool = Filter.between(fixed.grid, coarse, device, windows.width_voxels * voxel_mm)
        self.spread = Filter.between(coarse, fixed.grid, device)
        # The share of each window that has data.
        self.share = None if weight is None else self.pool(weight).add_(1e-4)
        self.fixed_moments = self._moments(self.fixed, self._weighted(self.fixed))

    def _weighted(self, values: Tensor) -> Tensor:
        return values if self.weight is None else values * self.weight

    def _mean(self, weighted: Tensor) -> Tensor:
        return self.pool(weighted) if self.share is None else self.pool(weighted).div_(self.share)

    def _moments(self, values: Tensor, weighted: Tensor) -> _Moments:
        mean = self._mean(weighted)
        variance = self._mean(weighted * values).addcmul_(mean, mean, value=-1)
        return _Moments(mean, variance.clamp_(min=0).add_(_VARIANCE_FLOOR))

    def _statistics(self, warped: Tensor) -> tuple[_Moments, Tensor]:
        """Of the warped windows, and their covariance with the fixed ones."""
        weighted = self._weighted(warped)
        moving = self._moments(warped, weighted)
        return moving, self._mean(weighted * self.fixed).addcmul_(moving.mean, self.fixed_moments.mean, value=-1)

    def correlation(self, warped: Tensor) -> Tensor:
        """Of each window, from -1 to 1, on the images' grid. It is 0 where either image is flat."""
        moving, covariance = self._statistics(warped)
        return self.spread(covariance * (moving.variance * self.fixed_moments.variance).rsqrt_())

    def __call__(self, warped: Tensor) -> Derivatives:
        fixed, (moving, covariance) = self.fixed_moments, self._statistics(warped)
        of_fixed, stiffness = (moving.variance * fixed.variance).rsqrt_(), moving.variance.reciprocal()
        # A window that is mostly without data has unreliable statistics.
        emphasis = warped.new_ones(()) if self.share is None else self.share.square().square_()
        if self.windows.robustness:
            trust = (covariance + _VARIANCE_FLOOR).mul_(of_fixed)
            trust = trust.abs_() if self.squared else trust
            emphasis = trust.clamp_(0.05, 1).pow_(self.windows.robustness).mul_(emphasis)
        if self.squared:
            correlation = covariance * of_fixed
            of_fixed *= correlation
            of_warped = correlation.square_() * stiffness
            stiffness *= correlation.add_(0.1)
        else:
            # With the floor in the covariance too, an image is exactly at rest against itself.
            correlation = covariance.add_(_VARIANCE_FLOOR).mul_(of_fixed)
            of_warped = (
                correlation.mul_(1 - self.windows.difference_share).add_(self.windows.difference_share).mul_(stiffness)
            )
            # Strong edges count for somewhat more than faint texture, which is mostly noise.
            emphasis = (moving.variance + fixed.variance).sqrt_().sqrt_().mul_(emphasis)
        of_fixed, of_warped, stiffness = of_fixed.mul_(emphasis), of_warped.mul_(emphasis), stiffness.mul_(emphasis)
        offset = of_warped * moving.mean - of_fixed * fixed.mean
        slope = self.spread(offset).addcmul_(self.spread(of_fixed), self.fixed)
        return Derivatives(slope.addcmul_(self.spread(of_warped), warped, value=-1), lambda: self.spread(stiffness))


class MutualInformation:
    """From a smoothed joint histogram. The stiffness is the Fisher information within each fixed value's row."""

    _BINS, _LEVELS = 32, 256

    def __init__(self, fixed: Raster, weight: Tensor | None = None) -> None:
        self.fixed, self.fixed_bins = fixed.values, self._bin(fixed.values)
        self.weights = None if weight is None else weight.expand_as(self.fixed).reshape(-1)
        bins = torch.arange(self._BINS, device=fixed.values.device)
        self.blur = torch.exp(-0.5 * (bins[:, None] - bins).clamp(-6, 6) ** 2)

    def _bin(self, values: Tensor) -> Tensor:
        return (values * self._BINS).clamp_(0, self._BINS - 1).long()

    def __call__(self, warped: Tensor) -> Derivatives:
        cells = self._bin(warped).add_(self.fixed_bins, alpha=self._BINS)
        counts = torch.bincount(cells.view(-1), self.weights, self._BINS**2).view(self._BINS, -1).float()
        joint = self.blur @ counts @ self.blur + 1e-5 * counts.sum() + 1e-6
        (slopes,) = torch.gradient((joint / joint.sum(0)).log(), spacing=1 / self._BINS, dim=1)
        places = torch.stack(torch.broadcast_tensors(warped.new_zeros(()), self.fixed, warped)) * self._BINS - 0.5
        slope = self._centred(sample(slopes[None, None], places)[0], warped)
        # Over the smoothed histogram: matching images lie on its ridge, where the slope and so the stiffness vanish.
        information = (slopes.square() * joint).sum(1) / joint.sum(1)
        return Derivatives(slope, lambda: information[self.fixed_bins])

    def _centred(self, slope: Tensor, warped: Tensor) -> Tensor:
        """Less its mean over the voxels of each brightness.

        Relabelling brightnesses changes no information, so that mean should be zero. Smoothing the histogram leaves
        some, which would move even an image that matches.
        """
        levels = (warped * self._LEVELS).clamp_(0, self._LEVELS - 1).long().flatten()
        weights = torch.ones_like(slope).flatten() if self.weights is None else self.weights
        sums, counts = (torch.bincount(levels, w, self._LEVELS) for w in (slope.flatten() * weights, weights))
        return slope - (sums / (counts + 1e-6))[levels].view_as(slope)


def build_measure(name: str, fixed: Raster, voxel_mm: float, windows: Windows, weight: Tensor | None) -> Measure:
    """`name` is 'ncc', 'ncc-squared', 'mi', or 'mse'. Only the first two have windows."""
    if name == "mse":
        return SquaredDifference(fixed)
    if name == "mi":
        return MutualInformation(fixed, weight)
    return LocalCorrelation(fixed, voxel_mm, windows, weight, squared=name == "ncc-squared")
