"""The box around the part that has moved, to which the solver's finest level can keep when all else is in place."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ...spatial.grid import apply_matrix
from ...spatial.raster import Raster
from ..scan import Scan

# In nodes. The margin is also the width over which the refined field passes into the one around it.
_MARGIN = 4
# The box holds all but this share of the motion beyond each of its faces.
_SHARE_LEFT_OUT = 0.02


@dataclass(frozen=True)
class MotionBox:
    """A box of a field's nodes, from one index up to another."""

    whole: Raster
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def on_motion(cls, field: Raster) -> MotionBox:
        """Motion counts by the square of what it exceeds a node's width. Failing any, all nodes count alike."""
        spacing_mm = field.values.new_tensor(field.grid.spacing_mm).view(3, 1, 1, 1)
        lengths_mm = (field.values * spacing_mm).square_().sum(0, keepdim=True).sqrt_()
        excess = Raster(lengths_mm.sub_(spacing_mm.min()).clamp_(min=0).square_(), field.grid)
        shares = [np.cumsum(profile) / profile.sum() for profile in excess.profiles()]
        first, last = np.transpose([np.searchsorted(share, (_SHARE_LEFT_OUT, 1 - _SHARE_LEFT_OUT)) for share in shares])
        return cls(field, np.maximum(first - _MARGIN, 0), np.minimum(last + 1 + _MARGIN, field.grid.shape))

    @property
    def _slices(self) -> tuple[slice, ...]:
        return (slice(None), *map(slice, self.start, self.stop))

    @property
    def field(self) -> Raster:
        return Raster(
            self.whole.values[self._slices].clone(), self.whole.grid.region(self.start, self.stop - self.start)
        )

    def part_of(self, scan: Scan) -> Scan:
        """Of a scan that fills the same space as the whole field."""
        corners = apply_matrix(self.whole.grid.index_to(scan.grid), np.array([self.start, self.stop]) - 0.5)
        start, stop = np.rint(corners + 0.5).astype(int)
        return scan.region(start, stop)

    def merged(self, refined: Raster) -> Raster:
        """The whole field, with the refined one in its box."""
        values, weight = self.whole.values.clone(), refined.values.new_ones(())
        for start, stop, size in zip(self.start, self.stop, self.whole.grid.shape, strict=True):
            nodes = torch.arange(start, stop, device=values.device)
            # At the field's own edge there is nothing to pass into.
            rise = (nodes - start + 1) / _MARGIN + int(start == 0)
            fall = (stop - nodes) / _MARGIN + int(stop == size)
            weight = weight[..., None] * torch.minimum(rise, fall).clamp_(max=1)
        values[self._slices].lerp_(refined.values, weight)
        return Raster(values, self.whole.grid)
