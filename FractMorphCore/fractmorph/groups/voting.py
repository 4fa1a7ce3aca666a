"""Label fusion by locally weighted voting, with a search among neighbouring patches.

Each atlas votes for every voxel of the scan, from the voxel that registration puts there and from its neighbours.
A vote counts the more, the more alike the two patches are. Votes are soft: labels are interpolated linearly.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..spatial import Grid, LabelMap, Segment, Segmentation, Transform, Volume
from ..spatial.filters import Filter
from ..spatial.images import ImageT
from ..spatial.sampling import index_grid, inside, map_vectors, sample
from .intensities import normalised
from .structures import Structures

_PATCH_VOXELS = 1.0
"""The sigma of the Gaussian window, in the scan's finest spacing."""
_NOISE = 0.03
"""Of the range of brightness. Patches with less contrast than this tell little."""
_LEAST_MISMATCH, _SHARPNESS = 0.02, 3.0
_NEIGHBOUR_WEIGHT = 0.6
"""What a vote keeps for each axis along which it is shifted."""
_MARGIN_VOXELS = 2

Box = tuple[slice, ...]


@dataclass
class _Tally:
    """The votes for one structure, within the box that holds them all."""

    box: Box
    votes: Tensor

    def add(self, box: Box, votes: Tensor) -> None:
        both = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(self.box, box, strict=True))
        if both != self.box:
            grown = torch.zeros([side.stop - side.start for side in both])
            grown[_within(self.box, both)] = self.votes
            self.box, self.votes = both, grown
        self.votes[_within(box, self.box)] += votes


class Ballot:
    """Takes one atlas at a time, so its memory does not grow with their number."""

    def __init__(self, scan: Volume) -> None:
        self.structures = Structures()
        self._grid = scan.grid
        self._scan, _ = normalised(scan)
        self.notes = self._scan.notes
        grid = self._scan.grid
        self._window = Filter.between(grid, grid, torch.device("cpu"), _PATCH_VOXELS * grid.spacing_mm.min())
        self._values = torch.from_numpy(np.nan_to_num(self._scan.array))
        self._mean, self._variance = self._moments(self._values)
        self._total = torch.zeros(grid.shape)
        self._tallies: dict[int, _Tally] = {}

    def add(self, image: Volume, labels: Segmentation, scan_to_atlas: Transform, *, same_contrast: bool) -> None:
        grid = self._scan.grid
        motion = torch.from_numpy(scan_to_atlas.flattened(grid).vectors).movedim(-1, 0)
        places = self.structures.add(labels)
        if not labels.grid.matches(image.grid):
            labels = _with_background_around(labels)
        index = _indices(grid, motion, labels.grid)
        shares = {places[segment]: share for segment, share in _shares(labels, index).items()}
        votes = {place: torch.zeros([s.stop - s.start for s in box]) for place, (box, _) in shares.items()}
        atlas = self._atlas_on_scan(image, motion)
        for shift in _shifts(grid):
            weight = self._weight(atlas, shift, same_contrast)
            self._total += weight
            for place, (box, share) in shares.items():
                votes[place].addcmul_(weight[box], _shifted(share, shift))
        for place, (box, _) in shares.items():
            if place in self._tallies:
                self._tallies[place].add(box, votes[place])
            else:
                self._tallies[place] = _Tally(box, votes[place])

    def result(self) -> tuple[Segmentation, Volume]:
        """On the scan's own grid: the winning labels, and the share of the votes that they won."""
        segments, grid = self.structures.segments, self._scan.grid
        numbers = sorted({segment.layer for segment in segments})
        layers, agreement = [], torch.ones(grid.shape)
        for number in numbers:
            labels, winning = self._winners(number)
            layers.append(self._on_own_grid(LabelMap(labels, grid, "the labels")))
            agreement = torch.minimum(agreement, winning / self._total.clamp(min=1e-30))
        segments = [replace(segment, layer=numbers.index(segment.layer)) for segment in segments]
        shares = Volume(agreement.clamp_(0, 1).numpy(), grid, "the agreement")
        return Segmentation(tuple(layers), tuple(segments)), self._on_own_grid(shares)

    def _on_own_grid(self, image: ImageT) -> ImageT:
        """In the scan's order of voxels, and 2D if the scan is."""
        return replace(Transform().warp(image, self._grid), grid=self._grid)

    def _winners(self, layer: int) -> tuple[np.ndarray, Tensor]:
        """The labels of one layer, and their votes. The background has all the votes that no structure has."""
        segments = self.structures.segments
        tallies = [(segments[n].value, tally) for n, tally in self._tallies.items() if segments[n].layer == layer]
        winning = self._total.clone()
        for _, tally in tallies:
            winning[tally.box] -= tally.votes
        kind = np.result_type(np.uint8, *(np.min_scalar_type(segment.value) for segment in segments))
        labels = np.zeros(winning.shape, kind)
        for value, tally in tallies:
            wins = tally.votes > winning[tally.box].clamp(min=0)
            labels[tally.box][wins.numpy()] = value
            winning[tally.box][wins] = tally.votes[wins]
        return labels, winning

    def _atlas_on_scan(self, image: Volume, motion: Tensor) -> Tensor:
        """Four padded channels: the atlas's values, their local mean and variance, and where it has data."""
        atlas, _ = normalised(image)
        index = _indices(self._scan.grid, motion, atlas.grid)
        channels = np.stack([np.nan_to_num(atlas.array), np.isfinite(atlas.array)])
        values, known = sample(torch.from_numpy(channels), index)
        return _padded(torch.stack([values, *self._moments(values), known * inside(atlas.grid.shape, index)]))

    def _moments(self, values: Tensor) -> tuple[Tensor, Tensor]:
        mean = self._window(values)
        return mean, (self._window(values.square()) - mean.square()).clamp_(min=0)

    def _weight(self, atlas: Tensor, shift: tuple[int, ...], same_contrast: bool) -> Tensor:
        values, mean, variance, known = _shifted(atlas, shift)
        covariance = self._window(self._values * values).addcmul_(self._mean, mean, value=-1)
        if same_contrast:
            # The squared difference of the patches less their means, which shading would change, over their contrast.
            contrast = self._variance + variance
            mismatch = (contrast - 2 * covariance) / (contrast + 2 * _NOISE**2)
        else:
            mismatch = 1 - covariance.abs_() / ((self._variance + _NOISE**2) * (variance + _NOISE**2)).sqrt_()
        weight = mismatch.clamp_(min=0).add_(_LEAST_MISMATCH).pow_(-_SHARPNESS)
        return weight.mul_(known).mul_(_NEIGHBOUR_WEIGHT ** np.count_nonzero(shift))


def _with_background_around(labels: Segmentation) -> Segmentation:
    """Label maps are often cropped to their structures. Sampling repeats their outer voxels, which must be empty."""
    grid = labels.grid.region((-1, -1, -1), np.add(labels.grid.shape, 2))
    layers = tuple(replace(layer, array=np.pad(layer.array, 1), grid=grid) for layer in labels.layers)
    return replace(labels, layers=layers)


def _indices(grid: Grid, motion: Tensor, other: Grid) -> Tensor:
    """Where the voxels of a grid lie in another, (3, D, H, W), after a motion in world mm."""
    return index_grid(grid.shape, motion, grid.index_to(other)) + map_vectors(other.world_to_index, motion)


def _shifts(grid: Grid) -> list[tuple[int, ...]]:
    """To a voxel itself and to its neighbours. Those in other thick slices are too far away."""
    is_near = (grid.spacing_mm < 2 * grid.spacing_mm.min()) & (np.array(grid.shape) > 1)
    return list(itertools.product(*((-1, 0, 1) if near else (0,) for near in is_near)))


def _shares(labels: Segmentation, index: Tensor) -> dict[Segment, tuple[Box, Tensor]]:
    """For each segment that reaches the scan: a box of the scan, and the padded share of each voxel that it fills."""
    nearest = tuple(
        axis.round().long().clamp_(0, n - 1).numpy() for axis, n in zip(index, labels.grid.shape, strict=True)
    )
    shares = {}
    for layer_number, layer in enumerate(labels.layers):
        segments = sorted((s for s in labels.segments if s.layer == layer_number), key=lambda s: s.value)
        if not segments:
            continue
        # Label values can be huge, and `find_objects` makes a list as long as the largest.
        values, landed = np.array([segment.value for segment in segments]), layer.array[nearest]
        ranks = np.searchsorted(values, landed).clip(max=len(values) - 1)
        boxes = ndimage.find_objects(np.where(values[ranks] == landed, ranks + 1, 0), len(segments))
        for segment, tight in zip(segments, boxes, strict=True):
            if tight:
                box = _widened(tight, index.shape[1:])
                shares[segment] = box, _padded(_share(layer.array, segment.value, index[(slice(None), *box)]))[0]
    return shares


def _share(labels: np.ndarray, value: int, index: Tensor) -> Tensor:
    """(1, ...): one label's mask, interpolated at indices. Only the part of it that they reach is made."""
    last = np.array(labels.shape) - 1
    start = index.amin((1, 2, 3)).floor().numpy().astype(int).clip(0, last)
    stop = index.amax((1, 2, 3)).ceil().numpy().astype(int).clip(0, last) + 1
    mask = torch.from_numpy(labels[tuple(map(slice, start, stop))] == value).float()
    return sample(mask[None], index - index.new_tensor(start).view(3, 1, 1, 1))


def _widened(box: Box, shape: tuple[int, ...]) -> Box:
    sides = zip(box, shape, strict=True)
    return tuple(slice(max(side.start - _MARGIN_VOXELS, 0), min(side.stop + _MARGIN_VOXELS, n)) for side, n in sides)


def _within(box: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def _padded(channels: Tensor) -> Tensor:
    return functional.pad(channels[None], [1] * 6, mode="replicate")[0]


def _shifted(padded: Tensor, shift: tuple[int, ...]) -> Tensor:
    k, j, i = (slice(1 + step, n - 1 + step) for step, n in zip(shift, padded.shape[-3:], strict=True))
    return padded[..., k, j, i]
