"""From a network's field in its window to one over the whole scan."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ...spatial import Grid, fields
from ...spatial.grid import apply_matrix
from ...spatial.raster import Raster
from .predicted import Predicted

# As shares of the window's width: the rim over which its field fades, and how far around the anatomy it is kept.
_EDGE_SHARE, _REACH_SHARE = 0.1, 0.04


def blend(predicted: Predicted, around: Raster | None, scan: Grid) -> Raster:
    """One field over the whole scan: the network's, giving way smoothly to `around`, or to no motion.

    With `around` it gives way just outside the model's anatomy; without, at the edges of the window.
    """
    window = predicted.field.grid
    corners = apply_matrix(window.world_to_index, scan.corners())
    first, last = np.ceil(corners.min(0) - 1e-3).astype(int), np.floor(corners.max(0) + 1e-3).astype(int)
    whole = window.region(first, np.maximum(last - first + 1, 1))
    share = _fading_at_cuts(predicted.field, cut_before=first < 0, cut_after=last >= window.shape)
    if around is not None:
        share *= _near_anatomy(predicted)
    own, share = predicted.field.on_parallel(whole).values, Raster(share, window).on_parallel(whole).values
    if around is None:
        return Raster(own * share, whole)
    return Raster(torch.lerp(fields.on_parallel(around, whole).values, own, share), whole)


def _fading_at_cuts(field: Raster, cut_before: np.ndarray, cut_after: np.ndarray) -> Tensor:
    """1 within the window, falling to 0 at each of its faces beyond which the scan goes on."""
    share = torch.ones_like(field.values[:1])
    for axis, size in enumerate(field.grid.shape):
        rising = (torch.arange(size, device=share.device) / (_EDGE_SHARE * size)).clamp(max=1)
        rising = rising.view(-1, *[1] * (2 - axis))
        if cut_before[axis]:
            share *= rising
        if cut_after[axis]:
            share *= rising.flip(0)
    return share


def _near_anatomy(predicted: Predicted) -> Tensor:
    """1 in and just around the model's anatomy, falling smoothly to 0."""
    window = predicted.field.grid
    reach_mm = _REACH_SHARE * window.extent_mm.max()
    widened = (predicted.anatomy().on_parallel(window, reach_mm).values * 8).clamp_(max=1)
    return Raster(widened, window).blurred(reach_mm / 2).values
