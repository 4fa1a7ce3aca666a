"""The forces on a displacement field at one level of refinement.

A term is called with the field (3, D, H, W), in voxels of the level's nodes. It returns, at each node and along each
of the grid's axes, a force and a stiffness whose ratio is the step in mm that it would like.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..objectives.measures import build_measure
from ..objectives.mind import mind_features
from ..spatial import Grid
from ..spatial.filters import Filter, gradient
from ..spatial.grid import apply_matrix
from ..spatial.sampling import index_grid, map_vectors, sample
from .intensities import Scan
from .steering import Anchors

Term = Callable[[Tensor], tuple[Tensor, Tensor]]

_MIND_MARGIN_VOXELS = 6


class ImageTerm:
    """Draws the moving scan's channels onto the fixed scan's. `measure` is 'mind' or one of `build_measure`'s."""

    def __init__(
        self, fixed: Scan, moving: Scan, linear: np.ndarray, measure: str, nodes: Grid, voxel_mm: float
    ) -> None:
        grid, like = fixed.grid, fixed.image.values
        target, source, to_source = fixed.image, moving.image, linear
        if measure == "mind":
            # The descriptor has directions, so the moving scan is turned to the fixed scan's axes first.
            margin = _MIND_MARGIN_VOXELS * (np.array(grid.shape) > 1)
            source = mind_features(source.resampled(grid.region(-margin, grid.shape + 2 * margin), linear))
            target, to_source, measure = mind_features(target), np.eye(4), "mse"
        self.measure = build_measure(measure, target, voxel_mm)
        self.pools_statistics = measure == "mi"
        self.source, self.moving, self.spacing_mm = source.values, moving, grid.spacing_mm.tolist()
        self.to_voxels = Filter.between(nodes, grid, like.device)
        self.to_nodes = Filter.between(grid, nodes, like.device, voxel_mm)
        self.nodes_to_source, self.nodes_to_moving = (
            nodes.index_to(source.grid, to_source),
            nodes.index_to(moving.grid, linear),
        )
        self.voxels_in_source = index_grid(grid.shape, like, grid.index_to(source.grid, to_source))
        self.nodes_in_moving = index_grid(nodes.shape, like, self.nodes_to_moving)
        self.fixed_weight = fixed.weight.shrunk_to(nodes).values[0] if fixed.weight else 1.0

    def __call__(self, field: Tensor) -> tuple[Tensor, Tensor]:
        warped = sample(
            self.source, self.to_voxels(map_vectors(self.nodes_to_source, field)).add_(self.voxels_in_source)
        )
        weight = self.moving.weight_at(map_vectors(self.nodes_to_moving, field).add_(self.nodes_in_moving))
        weight *= self.fixed_weight
        pull = self.measure(warped, self.to_voxels(weight) if self.pools_statistics else None)
        slopes = gradient(warped, self.spacing_mm)
        force = self.to_nodes(_over_channels(slopes * pull.slope))
        return force.mul_(weight), self.to_nodes(_over_channels(slopes.square_().mul_(pull.stiffness))).mul_(weight)


def _over_channels(values: Tensor) -> Tensor:
    return values[:, 0] if values.shape[1] == 1 else values.sum(1)


class LandmarkTerm:
    """A spring at the node nearest to each fixed landmark."""

    def __init__(self, anchors: Anchors, linear: np.ndarray, nodes: Grid, device: torch.device) -> None:
        starts, ends = (
            apply_matrix(nodes.world_to_index, p)
            for p in (anchors.fixed, apply_matrix(np.linalg.inv(linear), anchors.moving))
        )
        self.starts, self.ends = (torch.tensor(index.T, dtype=torch.float32, device=device) for index in (starts, ends))
        nearest = np.ravel_multi_index(tuple(np.rint(starts).astype(int).T), nodes.shape, mode="clip")
        self.nearest, self.spacing_mm = (
            torch.from_numpy(nearest).to(device),
            self.starts.new_tensor(nodes.spacing_mm[:, None]),
        )

    def __call__(self, field: Tensor) -> tuple[Tensor, Tensor]:
        misses = (self.ends - self.starts - sample(field, self.starts)) * self.spacing_mm
        force, stiffness = (
            torch.zeros_like(field).flatten(1).index_add_(1, self.nearest, values).view(field.shape)
            for values in (misses, torch.ones_like(misses))
        )
        return force, stiffness
