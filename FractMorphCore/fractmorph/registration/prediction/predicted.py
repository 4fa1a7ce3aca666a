"""A network's answer in one window of a pair of scans."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...devices import mixed_precision
from ...models.model import Model
from ...models.window import scale_windows, window_grid, window_source
from ...spatial import Grid
from ...spatial.grid import apply_matrix
from ...spatial.raster import Raster
from ..scan import Scan

# A window that holds this share of a scan's volume leaves out no more than its rim.
_COVERING_SHARE = 0.6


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
        scan_voxels = np.ptp(corners, axis=0).prod()
        shared_voxels = np.ptp(corners.clip(0, self.window.shape), axis=0).prod()
        return bool(shared_voxels > _COVERING_SHARE * scan_voxels)


class Predictor:
    """Runs a model's network on windows of one aligned pair."""

    def __init__(self, model: Model, fixed: Scan, moving: Scan, fixed_to_moving: np.ndarray) -> None:
        self.card, self._network = model.card, model.network
        self.fixed, self.moving, self.fixed_to_moving = fixed, moving, fixed_to_moving
        self._sources = [window_source(self.card.preprocessing, s.image, s.value_range) for s in (fixed, moving)]

    def window_at(self, centre: np.ndarray) -> Grid:
        """The model's window around a point of the fixed scan, in world mm."""
        return window_grid(self.card.preprocessing, self.fixed.grid, centre)

    def __call__(self, window: Grid) -> Predicted:
        fixed = self._sources[0].resampled(window, zero_outside=True)
        moving = self._sources[1].resampled(window, self.fixed_to_moving, zero_outside=True)
        scaled = scale_windows(self.card.preprocessing, torch.stack([fixed.values, moving.values]))
        with mixed_precision(scaled.device):
            prediction = self._network.predict(*scaled.chunk(2))
        logits = prediction.label_logits
        field = Raster(prediction.solved[0], window.resized(prediction.solved.shape[2:]))
        return Predicted(field, window, None if logits is None else logits.softmax(1)[:, 1:])
