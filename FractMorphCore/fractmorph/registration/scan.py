"""Bringing any scan to the same footing: standard voxel order, values from 0 to 1, and where it has data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..spatial import Grid, LabelMap, Volume
from ..spatial.raster import Raster, subsample
from ..spatial.sampling import index_grid, inside, map_vectors, sample
from .spacings import spacing_for

# Air is -1000 HU. Scanners pad CT with values well below that, where they measured nothing.
_BELOW_AIR = -1500.0
_COARSE_RIM = 1.0


@dataclass(frozen=True)
class Scan:
    """`image` is finite everywhere. `weight`, on the same grid, is 0 where it should not count; None if all does."""

    image: Raster
    weight: Raster | None
    notes: tuple[str, ...] = ()
    rim: tuple[float, ...] = (0, 0, 0)
    """1 for each axis whose first and last voxels do not count. Coarsened ones lack the blur from beyond the edge."""
    value_range: tuple[float, float] = (0, 1)
    """Of a scan as `prepare` gives it: what the image's 0 and 1 were in the file."""

    @property
    def grid(self) -> Grid:
        return self.image.grid

    @property
    def volume_mm3(self) -> float:
        """Of the part that counts."""
        return self.grid.voxel_volume_mm3 * (float(self.weight.values.sum()) if self.weight else self.grid.voxel_count)

    def coarsened(self, spacing_mm: float) -> Scan:
        image = self.image.coarsened(spacing_mm)
        sizes = zip(image.grid.shape, self.grid.shape, self.rim, strict=True)
        rim = tuple(_COARSE_RIM if 4 < now < before else known for now, before, known in sizes)
        return Scan(image, self.weight and self.weight.coarsened(spacing_mm), self.notes, rim=rim)

    def blurred(self, sigma_mm: float) -> Scan:
        return replace(self, image=self.image.blurred(sigma_mm))

    def only(self, known: Tensor) -> Scan:
        """With no data where a boolean mask (1, D, H, W) is false."""
        weight = Raster(known.float(), self.grid)
        image = _filled(Raster(self.image.values.masked_fill(~known, 0), self.grid), weight)
        return Scan(image, Raster(weight.values * self.weight.values, self.grid) if self.weight else weight, self.notes)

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
        return replace(self, weight=Raster(weight / weight.max(), self.grid))

    def region(self, start: np.ndarray, stop: np.ndarray) -> Scan:
        """The voxels from one index up to another."""
        box, grid = (slice(None), *map(slice, start, stop)), self.grid.region(start, stop - start)
        weight = self.weight and Raster(self.weight.values[box].contiguous(), grid)
        return replace(self, image=Raster(self.image.values[box].contiguous(), grid), weight=weight)

    def indices_of(self, grid: Grid, linear: np.ndarray, field: Raster | None = None) -> Tensor:
        """(3, D, H, W): where a grid's voxels lie in this scan, through a field on a parallel grid and a matrix."""
        index = index_grid(grid.shape, self.image.values, grid.index_to(self.grid, linear))
        if field is not None:
            index += map_vectors(field.grid.index_to(self.grid, linear), field.on_parallel(grid).values)
        return index

    def voxel_weights(self) -> Tensor:
        """How much each of the scan's own voxels counts, (D, H, W)."""
        weights = torch.ones_like(self.image.values[0]) if self.weight is None else self.weight.values[0].clone()
        for axis, rim in enumerate(self.rim):
            if rim:
                weights.select(axis, 0).zero_()
                weights.select(axis, -1).zero_()
        return weights

    def weight_at(self, index: Tensor) -> Tensor:
        """How much the scan counts at voxel indices (3, ...); nothing beyond its edges."""
        within = inside(self.grid.shape, index, self.rim)
        return within if self.weight is None else within.mul_(sample(self.weight.values, index)[0])


def prepare(volume: Volume, device: torch.device | str = "cpu", most_voxels: float = np.inf) -> Scan:
    """Coarsened if it has more than `most_voxels`. Raises `InputError` for an image with nothing to register."""
    raster = Raster.of(volume.in_standard_order(), device)
    values, notes, masks = raster.values, [], []
    if not values.sum().isfinite():
        masks.append(values.isfinite())
        if gaps := volume.with_gaps_counted().gaps:
            notes.append(f"{gaps:,} voxels of {volume.name} are NaN or infinite, and count as no data.")
    samples = subsample(values)
    if _is_padded_ct(samples[np.isfinite(samples)]):
        masks.append(values > _BELOW_AIR)
    known = reduce(torch.logical_and, masks) if masks else None
    low, high = value_range(samples if known is None else samples[subsample(known)], values)
    if not high - low > 1e-4 * max(abs(low), abs(high)):
        raise InputError(f"There is nothing to register in {volume.name}: its values are all but constant.")
    values.sub_(low).div_(high - low).clamp_(0, 1)
    if raster.grid.voxel_count > most_voxels:
        return replace(_shrunk(raster, known, most_voxels), notes=tuple(notes), value_range=(low, high))
    scan = Scan(raster, None, tuple(notes))
    return replace(scan if known is None else scan.only(known), value_range=(low, high))


def _shrunk(image: Raster, known: Tensor | None, voxels: float) -> Scan:
    """A scan of about this many voxels. It overwrites the image, since a second array of that size may not fit."""
    grid = image.grid.coarsened(spacing_for(image.grid, voxels))
    if known is None:
        return Scan(image.shrunk_to(grid), None)
    image.values.masked_fill_(~known, 0)
    weighted = image.shrunk_to(grid)
    image.values.copy_(known)
    weight = image.shrunk_to(grid)
    return Scan(_filled(weighted, weight), weight)


def _is_padded_ct(values: np.ndarray) -> bool:
    """Whether the values below air are nearly all one number."""
    below = values[values < _BELOW_AIR]
    return bool(0 < len(below) < len(values) and np.mean(below == below.min()) > 0.5)


def value_range(samples: np.ndarray, values: Tensor) -> tuple[float, float]:
    """The range that holds nearly all of the foreground, whatever a few extreme voxels hold."""
    if not len(samples):
        return 0.0, 0.0
    low = float(np.percentile(samples, 0.5))
    above = samples[samples > low]
    if len(above) < 100:
        above = subsample(values[(values > low) & values.isfinite()])
    return low, float(np.percentile(above, 99.5)) if len(above) else low


def _filled(image: Raster, known: Raster) -> Raster:
    """Gaps take the mean of the nearest data, so that their edges are not mistaken for anatomy at any scale.

    `image` is already multiplied by `known`, the share of each voxel that has data.
    """
    if image.grid.voxel_count == 1:
        return Raster(image.values / (known.values + 1e-12), image.grid)
    spacing_mm = 2 * image.grid.spacing_mm[np.array(image.grid.shape) > 1].min()
    coarser = image.grid.coarsened(spacing_mm)
    around = _filled(image.shrunk_to(coarser), known.shrunk_to(coarser)).on_parallel(image.grid).values
    return Raster(around.mul_(1 - known.values).add_(image.values), image.grid)
