"""Bringing any scan to the same footing: standard voxel order, values from 0 to 1, and a map of where there are data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..spatial import Grid, LabelMap, Volume
from ..spatial.raster import Raster, thinned
from ..spatial.sampling import inside, sample

# Air is -1000 HU. Scanners pad CT with values well below that, where they measured nothing.
_BELOW_AIR = -1500.0


@dataclass(frozen=True)
class Scan:
    """`image` is finite everywhere. `weight`, on the same grid, is 0 where it should not count; None if all does."""

    image: Raster
    weight: Raster | None
    notes: tuple[str, ...] = ()

    @property
    def grid(self) -> Grid:
        return self.image.grid

    def coarsened(self, spacing_mm: float) -> Scan:
        return Scan(self.image.coarsened(spacing_mm), self.weight and self.weight.coarsened(spacing_mm), self.notes)

    def masked(self, mask: LabelMap | None) -> Scan:
        """Counting only within a mask, which may lie on any grid."""
        if mask is None:
            return self
        # Coarser first, so that a mask thinner than this scan's voxels still leaves its mark.
        region = Raster.of(mask, self.image.values.device).coarsened(self.grid.spacing_mm.min())
        weight = region.resampled(self.grid, zero_outside=True).values
        if self.weight:
            weight *= self.weight.values
        if not weight.any():
            raise InputError(f"No part of {mask.name} lies on its image. Check that the two belong together.")
        return Scan(self.image, Raster(weight / weight.max(), self.grid), self.notes)

    def weight_at(self, index: Tensor) -> Tensor:
        """How much the scan counts at voxel indices (3, ...); nothing beyond its edges."""
        within = inside(self.grid.shape, index)
        return within if self.weight is None else within.mul_(sample(self.weight.values, index)[0])


def prepare(volume: Volume, device: torch.device | str = "cpu") -> Scan:
    """Raises `InputError` for an image with nothing to register."""
    raster = Raster.of(volume.in_standard_order(), device)
    values, notes = raster.values, []
    known: Tensor | None = None
    if not values.sum().isfinite():
        known = values.isfinite()
        notes.append(
            f"{int((~known).sum()):,} voxels of {volume.name} are NaN or infinite, and count as having no data."
        )
    some = thinned(values)
    some = some[np.isfinite(some)]
    if len(some) and some.min() < _BELOW_AIR and _is_padded_ct(some):
        known = values > _BELOW_AIR if known is None else known & (values > _BELOW_AIR)
        some = some[some > _BELOW_AIR]
    low, high = _value_range(some, values)
    if not high - low > 1e-4 * max(abs(low), abs(high)):
        raise InputError(f"There is nothing to register in {volume.name}: its values are all but constant.")
    values.sub_(low).div_(high - low).clamp_(0, 1)
    if known is None:
        return Scan(raster, None)
    weight = Raster(known.float(), raster.grid)
    return Scan(_filled(Raster(values.masked_fill_(~known, 0), raster.grid), weight), weight, tuple(notes))


def _is_padded_ct(values: np.ndarray) -> bool:
    """Whether the values below air are nearly all one number."""
    below = values[values < _BELOW_AIR]
    return bool(np.mean(below == below.min()) > 0.5 and len(below) < len(values))


def _value_range(some: np.ndarray, values: Tensor) -> tuple[float, float]:
    """The range that holds nearly all of the foreground, whatever a few extreme voxels hold."""
    if not len(some):
        return 0.0, 0.0
    low = float(np.percentile(some, 0.5))
    above = some[some > low]
    if len(above) < 100:
        above = thinned(values[(values > low) & values.isfinite()])
    return low, float(np.percentile(above, 99.5)) if len(above) else low


def _filled(image: Raster, known: Raster) -> Raster:
    """Gaps take their neighbours' mean, so that their edges are not mistaken for anatomy."""
    sigma_mm = 1.5 * image.grid.spacing_mm.min()
    mean = image.blurred(sigma_mm).values.div_(known.blurred(sigma_mm).values.clamp_(min=1e-3))
    return Raster(torch.lerp(mean, image.values, known.values), image.grid)
