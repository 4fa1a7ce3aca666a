"""A model's prediction on whole scans: find its anatomy, run the network there, and say whether it fits."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..devices import mixed_precision
from ..models import ModelCard
from ..models.model import Model
from ..models.window import middle_of, scale_windows, window_grid, window_source
from ..objectives.losses import dice_loss
from ..progress import Progress
from ..spatial import Grid, fields
from ..spatial.grid import apply_matrix
from ..spatial.raster import Raster
from .directions import equalised
from .scan import Scan
from .verification import is_worse, judge_of

# What a model finds must be within this factor of the size that it learnt, for every label.
_VOLUME_FACTOR = 8.0
# If it is less certain than its card asks, it must find the same in a mirror image. What it imagines, it does not.
_LEAST_CONSISTENCY = 0.93
_MOST_TILES = 15
_COVERING = 0.6
# As shares of the window's width: the rim over which its field fades, and how far around the anatomy it is kept.
_EDGE_SHARE, _REACH_SHARE = 0.1, 0.04


@dataclass(frozen=True)
class Predicted:
    """On the network's window in the fixed scan. `field` is in its own voxels, and precedes the linear alignment."""

    field: Raster
    window: Grid
    probabilities: Tensor | None
    """(2, labels, D, H, W): of each label in the fixed and in the aligned moving scan, if the model knows labels."""

    def anatomy(self) -> Raster:
        """The probability that either scan has any of the model's labels at a voxel."""
        assert self.probabilities is not None
        return Raster(self.probabilities.sum(1, keepdim=True).amax(0), self.window)

    def covers(self, scan: Grid) -> bool:
        """Whether the window leaves out no more than the rim of the fixed scan."""
        corners = apply_matrix(self.window.world_to_index, scan.corners()) + 0.5
        return bool(
            np.ptp(corners.clip(0, self.window.shape), axis=0).prod() > _COVERING * np.ptp(corners, axis=0).prod()
        )

    def certainty(self, card: ModelCard) -> float:
        """How sure the network is of its labels in the worse scan; 0 if their sizes are implausible."""
        if self.probabilities is None:
            return 1.0
        assigned = self.probabilities > 0.5
        counts = assigned.flatten(2).sum(2)
        ratios = counts.cpu().numpy() * self.window.voxel_volume_mm3 / 1000 / np.maximum(card.volumes_ml, 1e-3)
        expected = card.volumes_ml > 0
        if not ((ratios > 1 / _VOLUME_FACTOR) & (ratios < _VOLUME_FACTOR))[:, expected].all():
            return 0.0
        return float(certainties(self.probabilities).min())

    def consistency(self, mirrored: Predicted) -> float:
        """The mean soft Dice with the labels found in a window whose rows run the other way, in the worse scan."""
        assert self.probabilities is not None
        assert mirrored.probabilities is not None
        scans = zip(self.probabilities, mirrored.probabilities.flip(3), strict=True)
        return 1 - max(float(dice_loss(own[None], other[None])) for own, other in scans)


def certainties(probabilities: Tensor) -> Tensor:
    """For each of (B, labels, D, H, W): the share of all the labels' probability that lies where it is over a half."""
    return (probabilities * (probabilities > 0.5)).flatten(1).sum(1) / (probabilities.flatten(1).sum(1) + 1e-6)


def predict(
    model: Model, fixed: Scan, moving: Scan, fixed_to_moving: np.ndarray, progress: Progress, window: Grid | None = None
) -> Predicted | None:
    """None if the model does not fit the scans. A `window` from before saves the search."""
    card = model.card
    if 0 < _VOLUME_FACTOR * card.scan_volume_ml < fixed.grid.extent_mm.prod() / 1000:
        # Having learnt from crops, it has never seen what lies around them, and would find its anatomy anywhere.
        return None
    images = [window_source(card.preprocessing, scan.image, scan.value_range) for scan in (fixed, moving)]

    def at(centre: np.ndarray) -> Predicted:
        return within(window_grid(card.preprocessing, fixed.grid, centre))

    def within(grid: Grid) -> Predicted:
        windows = (
            i.resampled(grid, m, zero_outside=True) for i, m in zip(images, (None, fixed_to_moving), strict=True)
        )
        scaled = scale_windows(card.preprocessing, torch.stack([window.values for window in windows]))
        # A compact network takes too little of the time for bfloat16 to be worth its rounding.
        with mixed_precision(scaled.device, not model.network.compact):
            prediction = model.network.predict(*scaled.chunk(2))
        logits = prediction.label_logits
        field = Raster(prediction.solved[0], grid.resized(prediction.solved.shape[2:]))
        return Predicted(field, grid, None if logits is None else logits.softmax(1)[:, 1:])

    if window:
        return within(window)
    if not card.label_volumes_ml:
        result = at(fixed.image.centre_of_mass())
        return None if _does_harm(result, fixed, moving, fixed_to_moving) else result
    starts = _tiles(fixed.grid, card)
    if len(starts) > 1:
        starts.insert(0, _where_most_differs(fixed, moving, fixed_to_moving, card))
    for tried, start in enumerate(starts):
        progress.report(tried / len(starts))
        result = at(start)
        for _ in range(2):
            anatomy = result.anatomy()
            found_ml = float(anatomy.values.sum()) * anatomy.grid.voxel_volume_mm3 / 1000
            centre = middle_of(Raster(anatomy.values.square(), anatomy.grid))
            shift = window_grid(card.preprocessing, fixed.grid, centre).centre - anatomy.grid.centre
            if (
                found_ml < card.volumes_ml.sum() / _VOLUME_FACTOR
                or np.linalg.norm(shift) < 0.08 * anatomy.grid.extent_mm.max()
            ):
                break
            result = at(centre)
        certainty, grid = result.certainty(card), result.window
        mirrored = Grid.centred(grid.shape, grid.steps * (1, -1, 1), grid.centre)
        if certainty > card.least_certainty or (
            certainty and result.consistency(within(mirrored)) > _LEAST_CONSISTENCY
        ):
            return result
    return None


def _does_harm(predicted: Predicted, fixed: Scan, moving: Scan, fixed_to_moving: np.ndarray) -> bool:
    """Whether the scans' edges agree less after it. No more can be told of a network that does not segment."""
    pair = judge_of(equalised(fixed), equalised(moving), fixed_to_moving)
    return is_worse(pair.overlay(fixed_to_moving, blend(predicted, None, fixed.grid)), pair.overlay(fixed_to_moving))


def _where_most_differs(fixed: Scan, moving: Scan, fixed_to_moving: np.ndarray, card: ModelCard) -> np.ndarray:
    """The first place to look: between two frames of one series, it is where things move."""
    width_mm = card.preprocessing.spacing_mm[2] * card.preprocessing.shape[2]
    target = fixed.image.coarsened(width_mm / 30)
    source = moving.image.coarsened(width_mm / 30).resampled(target.grid, fixed_to_moving)
    difference = Raster((target.values - source.values).abs_(), target.grid).blurred(width_mm / 8).values
    return Raster((difference - 0.8 * difference.max()).clamp_(min=0), target.grid).centre_of_mass()


def _tiles(scan: Grid, card: ModelCard) -> list[np.ndarray]:
    """Centres of overlapping windows over the scan, from its middle outwards."""
    size_mm = np.multiply(card.preprocessing.spacing_mm, card.preprocessing.shape)
    reach = np.rint((scan.extent_mm - size_mm).clip(0) / size_mm).astype(int)
    offsets = np.array(list(itertools.product(*(range(-n, n + 1) for n in reach)))) * size_mm / 2
    nearest = np.argsort(np.linalg.norm(offsets, axis=1).round(3), kind="stable")[:_MOST_TILES]
    return list(scan.centre + offsets[nearest] @ scan.directions.T)


def blend(predicted: Predicted, around: Raster | None, scan: Grid) -> Raster:
    """One field over the whole scan: the network's, giving way smoothly to `around`, or to no motion.

    With `around` it gives way just outside the model's anatomy; without, at the edges of the window.
    """
    window = predicted.field.grid
    corners = apply_matrix(window.world_to_index, scan.corners())
    first, last = np.ceil(corners.min(0) - 1e-3).astype(int), np.floor(corners.max(0) + 1e-3).astype(int)
    grid = window.region(first, np.maximum(last - first + 1, 1))
    share = predicted.field.values.new_ones(1, *window.shape)
    for axis, size in enumerate(window.shape):
        ramp = (torch.arange(size, device=share.device) / (_EDGE_SHARE * size)).clamp(max=1)
        for cut, edge in ((first[axis] < 0, ramp), (last[axis] >= size, ramp.flip(0))):
            if cut:
                share *= edge.view(-1, *[1] * (2 - axis))
    if around is not None:
        reach_mm = _REACH_SHARE * window.extent_mm.max()
        near = (predicted.anatomy().on_parallel(window, reach_mm).values * 8).clamp_(max=1)
        share *= Raster(near, window).blurred(reach_mm / 2).values
    own, share = predicted.field.on_parallel(grid).values, Raster(share, window).on_parallel(grid).values
    return Raster(
        own * share if around is None else torch.lerp(fields.on_parallel(around, grid).values, own, share), grid
    )
