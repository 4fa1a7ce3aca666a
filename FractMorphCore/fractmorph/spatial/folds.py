"""Removing the folds of a displacement field, by smoothing it just where it folds."""

from __future__ import annotations

import itertools

import torch
from torch import Tensor

from ..progress import SILENT, Progress
from .jacobian import determinant
from .raster import Raster

SMALLEST_DETERMINANT = 0.05
"""No corner of a cell may shrink below this share of its volume. The margin keeps the inverse well behaved."""

_CORNERS = list(itertools.product((0, 1), repeat=3))
_ROUNDS_PER_WIDENING, _ROUNDS = 12, 120
_SHRINKING = 0.9


def _worst_corner(nodes: Tensor) -> Tensor:
    """The least Jacobian determinant at each cell's corners: (3, D, H, W, ...) gives (D-1, H-1, W-1, ...)."""
    d, h, w = (nodes.diff(dim=axis) for axis in (1, 2, 3))
    for axis, edges in enumerate((d, h, w)):
        edges[axis] += 1
    ends = (slice(-1), slice(1, None))
    worst = None
    for k, j, i in ([ends[n] for n in corner] for corner in _CORNERS):
        value = determinant(d[:, :, j, i], h[:, k, :, i], w[:, k, j, :])
        worst = value if worst is None else torch.minimum(worst, value, out=worst)
    assert worst is not None
    return worst


def unfolded(field: Raster, progress: Progress = SILENT) -> tuple[Raster, float]:
    """A field, in its own voxels, in which no cell folds; and the factor by which all of it had to shrink, mostly 1.

    Nodes on its rim, which must be zero, stay as they are.
    """
    u, factor = field.values.clone(memory_format=torch.contiguous_format), 1.0
    while not _relax(u, field.grid.spacing_mm.tolist(), progress):
        # Shrinking any field far enough unfolds it; this is for motion too tangled to mend in place.
        u *= _SHRINKING
        factor *= _SHRINKING
    return Raster(u, field.grid), factor


def _relax(u: Tensor, spacing_mm: list[float], progress: Progress) -> bool:
    """Move the nodes of folded cells towards their neighbours, in place. Returns whether every fold has gone."""
    shape = u.shape[1:]
    flat, strides = u.view(3, -1), torch.tensor(u.stride()[1:], device=u.device)
    corners = (torch.tensor(_CORNERS, device=u.device) * strides).sum(1, keepdim=True)
    neighbours = torch.cat([strides, -strides])[:, None]
    # Across thick slices the neighbours are far away and count for less, but enough to part slices that cross.
    weights = (1 / u.new_tensor(spacing_mm * 2)).view(6, 1)
    weights /= weights.sum()
    movable = torch.zeros(shape, dtype=torch.bool, device=u.device)
    movable[1:-1, 1:-1, 1:-1] = True
    folded = ((_worst_corner(u) < SMALLEST_DETERMINANT).nonzero() * strides).sum(1)
    for done in range(_ROUNDS):
        if not len(folded):
            return True
        progress.report(done / _ROUNDS)
        nodes = (folded + corners).unique()
        nodes = nodes[movable.view(-1)[nodes]]
        for _ in range(done // _ROUNDS_PER_WIDENING):
            nodes = torch.cat([nodes[None], nodes + neighbours]).unique()
            nodes = nodes[movable.view(-1)[nodes]]
        flat[:, nodes] = torch.lerp(flat[:, nodes], (flat[:, nodes + neighbours] * weights).sum(1), 0.6)
        cells = torch.cat([(nodes - corners).view(-1), folded]).unique()
        folded = cells[_worst_corner(flat[:, cells + corners].view(3, 2, 2, 2, -1)).view(-1) < SMALLEST_DETERMINANT]
    return not len(folded)
