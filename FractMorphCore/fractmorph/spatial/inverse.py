"""Inverting a displacement field by Newton's method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..progress import Progress
from . import fields
from .jacobian import determinant
from .raster import Raster
from .sampling import index_grid, sample
from .steps import DisplacementField

Mapping = Callable[[Tensor], Tensor]
"""Takes node indices (3, N) to node indices."""

# In nodes. A registration's field has a node at every second voxel, so the goal is a tenth of a voxel.
_GOAL, _SOLVED, _PROBE = 0.04, 0.003, 0.1
_NEWTON_STEPS = 30
_POINTS_AT_ONCE = 400_000
_MOST_PATCH_NODES = 2_000_000
_MOST_PATCHES = 4


def invert_field(field: DisplacementField, progress: Progress) -> list[DisplacementField]:
    """Fields that undo this one when applied in turn: its inverse on the same nodes, then finer patches.

    Where tissue was compressed, the inverse bends between the nodes. Patches mend just those places, which keeps
    the file a fraction of the size that a fine grid everywhere would have.
    """
    forward = fields.from_world(field)
    if any(forward.values.select(axis, end).any() for axis in (1, 2, 3) for end in (0, -1)):
        forward = fields.faded(forward, margin=2)
    grid, there = forward.grid, _mapping(forward.values)
    nodes = index_grid(grid.shape, forward.values)
    backward = _solve(there, nodes, progress.part(0, 0.3)) - nodes
    back = _mapping(backward)
    result = [fields.to_world(Raster(backward, grid))]
    boxes = _worst_boxes(lambda x: back(there(x)), nodes)
    spare = _MOST_PATCH_NODES
    for number, (start, cells, wanted) in enumerate(boxes):
        factors = _subdivision(cells, wanted, grid.spacing_mm, spare)
        if factors.max() == 1:
            continue
        patch = grid.region(start, cells * factors + 1, 1 / factors)
        spare -= patch.voxel_count
        targets = index_grid(patch.shape, nodes, patch.index_to(grid))
        part = progress.part(0.3, 1).part(number / len(boxes), (number + 1) / len(boxes))
        mend = torch.zeros_like(targets)
        inner = (slice(None), *[slice(1, -1)] * 3)
        mend[inner] = _solve(lambda x: back(there(x)), targets[inner], part) - targets[inner]
        result.append(fields.to_world(Raster(mend * mend.new_tensor(factors).view(3, 1, 1, 1), patch)))
    return result


def _mapping(displacement: Tensor) -> Mapping:
    return lambda index: sample(displacement, index).add_(index)


def _solve(mapping: Mapping, targets: Tensor, progress: Progress) -> Tensor:
    """The points that a mapping takes to `targets` (3, ...); the nearest found, where it has no inverse."""
    chunks = targets.reshape(3, -1).split(_POINTS_AT_ONCE, 1)
    solved = []
    for done, chunk in enumerate(chunks):
        progress.report(done / len(chunks))
        solved.append(_newton(mapping, chunk))
    return torch.cat(solved, 1).view(targets.shape)


def _newton(mapping: Mapping, targets: Tensor) -> Tensor:
    result = 2 * targets - mapping(targets)
    x, miss = result, targets - mapping(result)
    places, reach = torch.arange(x.shape[1]), torch.ones(x.shape[1])
    for _ in range(_NEWTON_STEPS):
        (unsolved,) = (miss.abs().amax(0) > _SOLVED).nonzero(as_tuple=True)
        if not len(unsolved):
            break
        x, miss, targets, places, reach = (v.index_select(-1, unsolved) for v in (x, miss, targets, places, reach))
        a, b, c = ((mapping(x + _PROBE * axis[:, None]) - targets + miss) / _PROBE for axis in torch.eye(3))
        by_cramer = torch.stack([determinant(miss, b, c), determinant(a, miss, c), determinant(a, b, miss)])
        step = by_cramer / determinant(a, b, c).clamp_(min=0.01)
        tried = x + step * reach / (step.abs().amax(0) / 2).clamp_(min=1)
        tried_miss = targets - mapping(tried)
        better = tried_miss.square().sum(0) < miss.square().sum(0)
        x, miss = torch.where(better, tried, x), torch.where(better, tried_miss, miss)
        reach = torch.where(better, 1.0, reach / 2)
        result.index_copy_(1, places, x)
    return result


def _worst_boxes(round_trip: Mapping, nodes: Tensor) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Separate boxes of cells in which a round trip misses: first node, number of cells, and the miss over the goal."""
    probes = (nodes, nodes + 0.5)
    misses = torch.maximum(*((round_trip(probe) - probe).square_().sum(0) for probe in probes)).sqrt_().numpy() / _GOAL
    covered = ndimage.maximum_filter(misses > 1, 5)
    # Fill in boxes until none overlap, since each patch takes the others to be absent.
    while True:
        boxes = ndimage.find_objects(ndimage.label(covered)[0])
        if all(covered[box].all() for box in boxes):
            break
        for box in boxes:
            covered[box] = True
    boxes.sort(key=lambda box: -np.square(np.maximum(misses[box] - 1, 0)).sum())
    return [
        (np.array([side.start for side in box]), np.array(misses[box].shape) - 1, float(misses[box].max()))
        for box in boxes[:_MOST_PATCHES]
    ]


def _subdivision(cells: np.ndarray, miss: float, spacing_mm: np.ndarray, most_nodes: int) -> np.ndarray:
    """How many parts to cut each cell into along each axis: more for a larger miss, and across thick slices."""
    for parts in np.arange(min(np.ceil(miss), 5), 0.4, -0.25):
        factors = np.rint(parts * np.sqrt(spacing_mm / spacing_mm.min())).clip(1).astype(int)
        if np.prod(cells * factors + 1) <= most_nodes:
            return factors
    return np.ones(3, int)
