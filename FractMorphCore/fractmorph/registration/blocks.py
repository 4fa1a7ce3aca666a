"""Block matching: where each small block of the fixed scan's edges is found in the overlaid moving scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..spatial import Grid
from .overlay import EdgePair, Overlay

_AXES = (-3, -2, -1)
_BLOCK_VOXELS, _REACH_VOXELS = 6, 3
_SCORES_AT_ONCE = 24_000
# A block has structure if its edges vary by this share of what the best tenth of the blocks' do.
_STRUCTURED, _FAINT = 0.3, 0.2
_FAINTEST, _SUSPECT_BLOCKS = 0.03, 24
# Along a straight edge every shift scores alike. This cost for each voxel makes the shortest one win.
_SHIFT_COST = 0.02
# A match is sure if its correlation is this high, and leads by this much over all that are two voxels from it.
_SURE_CORRELATION, _SURE_LEAD = 0.45, 0.1


class Tiling:
    """A pair's grid cut into blocks of about the same length along each axis, and the shifts that each is tried at."""

    def __init__(self, pair: EdgePair, block_voxels: float, reach_voxels: float) -> None:
        shape, self.steps_voxels = np.array(pair.grid.shape), pair.grid.spacing_mm / pair.spacing_mm
        self.size = np.rint(block_voxels / self.steps_voxels).clip(1, shape).astype(int)
        self.reach = np.rint(reach_voxels / self.steps_voxels).clip(1, None).astype(int) * (shape > 1)
        counts = np.rint(shape / self.size).astype(int)
        self.excess = counts * self.size - shape
        self.grid: Grid = pair.grid.region((self.size - 1) / 2 - self.excess // 2, counts, self.size)
        self.shape = tuple((2 * self.reach + 1).tolist())
        self.strides = (self.shape[1] * self.shape[2], self.shape[2], 1)
        shifts = (np.indices(self.shape).reshape(3, -1).T - self.reach) * self.steps_voxels
        self.shifts_voxels = pair.weight.new_tensor(shifts)
        """(S, 3), in the pair's nominal voxels."""

    def index_of(self, numbers: Tensor) -> Tensor:
        """(N, 3): where the shifts with these numbers lie along each axis of `shape`."""
        return numbers[:, None] // numbers.new_tensor(self.strides) % numbers.new_tensor(self.shape)

    def blocks(self, values: Tensor, *, with_reach: bool = False) -> Tensor:
        """Channels (C, D, H, W) as a view (*blocks, C, *voxels); `with_reach` adds the margin that shifts need."""
        margin = self.reach * with_reach
        return self._cut(self._padded(values, margin), self.size + 2 * margin)

    def products(self, blocks: Tensor, other: Tensor, places: Tensor) -> Tensor:
        """(N, S): at every shift, the dot product of blocks (N, C, ...) with the channels that lie at their places."""
        windows = self.blocks(other, with_reach=True)
        # A few blocks at a time stay in the processor's cache, which is five times as fast. Each lot is filled up to
        # the same size, since the convolution is prepared afresh for every new shape.
        count = max(_SCORES_AT_ONCE // len(self.shifts_voxels) // 16, 1) * 16
        numbers = torch.arange(-(-len(blocks) // count) * count, device=blocks.device).clamp_(max=len(blocks) - 1)
        result = blocks.new_empty(len(numbers), len(self.shifts_voxels))
        for lot, out in zip(numbers.split(count), result.split(count), strict=True):
            kernels = blocks.index_select(0, lot).flatten(0, 1)[:, None]
            each = functional.conv3d(windows[places[lot].unbind(1)].flatten(0, 1)[None], kernels, groups=len(kernels))
            torch.sum(each.reshape(count, blocks.shape[1], -1), 1, out=out)
        return result[: len(blocks)]

    def sums(self, values: Tensor) -> Tensor:
        """A view (*blocks, C, *shifts) of the sums of channels (C, D, H, W) over each block, at every shift."""
        values = self._padded(values, self.reach)
        for axis, size in enumerate(self.size.tolist(), 1):
            values = _running_sums(values, axis, size)
        return self._cut(values, 2 * self.reach + 1)

    def _padded(self, values: Tensor, margin: np.ndarray) -> Tensor:
        before = self.excess // 2
        pads = np.stack([before + margin, self.excess - before + margin], 1)
        return functional.pad(values, pads[::-1].ravel().tolist())

    def _cut(self, values: Tensor, lengths: np.ndarray) -> Tensor:
        for axis, (length, step) in enumerate(zip(lengths.tolist(), self.size.tolist(), strict=True), 1):
            values = values.unfold(axis, length, step)
        return values.movedim(0, 3)


def _running_sums(values: Tensor, axis: int, size: int) -> Tensor:
    """Of each `size` values in a row. Two sums of half that size make one, which takes few additions."""
    if size == 1:
        return values
    count, half = values.shape[axis] - size + 1, size // 2
    halves = _running_sums(values, axis, half)
    sums = halves.narrow(axis, 0, count) + halves.narrow(axis, half, count)
    return sums.add_(values.narrow(axis, size - 1, count)) if size % 2 else sums


@dataclass(frozen=True)
class Matches:
    """One entry for each block that has structure in the overlap."""

    grid: Grid
    """Has a voxel for each block."""
    places: np.ndarray
    """(N, 3) indices into that grid."""
    in_place: np.ndarray
    """The correlation with no shift."""
    best: np.ndarray
    """The correlation at the best shift."""
    offset_voxels: np.ndarray
    """The length of the best shift, to a fraction of a voxel."""
    sure: np.ndarray
    """Whether the best shift is a strong and sharp match."""
    polarity: np.ndarray
    """At the best shift: from 1 if all edges are bright on the same side in both scans, to −1 if all are reversed."""


def match_blocks(overlay: Overlay) -> Matches:
    tiling = Tiling(overlay.pair, _BLOCK_VOXELS, _REACH_VOXELS)
    blocks = tiling.blocks(overlay.pair.orientations * overlay.covered).contiguous()
    blocks -= blocks.mean(_AXES, keepdim=True)
    variation = blocks.square().flatten(3).sum(3)
    structure = variation * tiling.blocks(overlay.shared_weight[None]).flatten(3).mean(3)
    strongest = structure.flatten().topk(int((structure > 1e-3).sum()) // 10 + 1)[0].mean()
    strong = structure >= _STRUCTURED * strongest
    # A part that has moved may be faint, so the faint blocks that differ most are looked for too.
    difference = (overlay.pair.orientations - overlay.orientations).square_().sum(0).mul_(overlay.shared_weight)
    suspicion = tiling.blocks(difference[None]).flatten(3).sum(3) * (~strong & (structure > _FAINTEST * strongest))
    chosen = strong | (suspicion > suspicion.flatten().topk(min(_SUSPECT_BLOCKS, suspicion.numel()))[0][-1])
    own, places = variation[chosen][:, None], chosen.nonzero()
    sums = tiling.sums(torch.cat([overlay.energy[None], overlay.orientations]))[chosen].flatten(2)
    other = sums[:, 0] - sums[:, 1:].square().sum(1) / tiling.size.prod()
    # A place with hardly any edges must not correlate well by the little that it has.
    scale = (own * torch.maximum(other, _FAINT * own) + 1e-9).rsqrt_()
    correlation = tiling.products(blocks[chosen], overlay.orientations, places).mul_(scale)
    shifts = tiling.shifts_voxels
    peak = (correlation - _SHIFT_COST * shifts.norm(dim=1)).max(1)[1]
    best = correlation.gather(1, peak[:, None])[:, 0]
    rival = (correlation * (torch.cdist(shifts[peak], shifts) > 2.01)).amax(1)
    offsets = shifts[peak] + _between_voxels(correlation, peak, tiling)
    sure = (best > _SURE_CORRELATION) & (best - rival > _SURE_LEAD)
    in_place, polarity = correlation[:, len(shifts) // 2], _polarities(overlay, tiling, places, peak)
    columns = places, in_place, best, offsets.norm(dim=1), sure, polarity
    # A faint block counts only if it is surely found.
    counts = strong[chosen] | sure
    return Matches(tiling.grid, *(column[counts].cpu().numpy() for column in columns))


def _polarities(overlay: Overlay, tiling: Tiling, places: Tensor, peak: Tensor) -> Tensor:
    own = tiling.blocks(overlay.pair.directions)[places.unbind(1)]
    shifted = tiling.blocks(overlay.directions, with_reach=True).movedim(3, -1)
    for axis, size in enumerate(tiling.size.tolist(), 3):
        shifted = shifted.unfold(axis, size, 1)
    other = shifted[(*places.unbind(1), *tiling.index_of(peak).unbind(1))]
    # The cube leaves the vote to the edges that run alike.
    votes = (own * other).sum(1).flatten(1).pow_(3)
    return votes.sum(1) / (votes.abs().sum(1) + 1e-9)


def _between_voxels(correlation: Tensor, peak: Tensor, tiling: Tiling) -> Tensor:
    """(N, 3): how far from each peak the top of a parabola through it and its neighbours lies."""
    counts, strides = peak.new_tensor(tiling.shape), peak.new_tensor(tiling.strides)
    index, peak = tiling.index_of(peak), peak[:, None]
    top = correlation.gather(1, peak)
    behind = correlation.gather(1, peak - strides * (index > 0))
    ahead = correlation.gather(1, peak + strides * (index < counts - 1))
    fraction = (ahead - behind) / (2 * (2 * top - ahead - behind).clamp(min=0.05))
    # Across thick slices that estimate is too rough to count in full.
    return fraction.clamp(-0.5, 0.5) * correlation.new_tensor(tiling.steps_voxels.clip(None, 1))
