"""The forces on a displacement field at one level of refinement.

A term is called with the field (3, D, H, W), in voxels of the level's nodes. It returns, at each node and along each
of the grid's axes, a force and a stiffness whose ratio is the step in mm that it would like.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...objectives.measures import Windows, build_measure
from ...objectives.mind import mind_features
from ...spatial import Grid
from ...spatial.filters import Filter, gradient
from ...spatial.grid import apply_matrix
from ...spatial.sampling import index_grid, map_vectors, sample
from ..scan import Scan
from ..steering import Anchors

Stiffness = Callable[[], Tensor]
"""It changes slowly, and so is worked out only when it is asked for."""
Term = Callable[[Tensor], tuple[Tensor, Stiffness]]

_MIND_MARGIN_VOXELS = 6
_NEARLY_ALL = 0.85


class ImageTerm:
    """Draws the moving scan's channels onto the fixed scan's. `measure` is 'mind' or one of `build_measure`'s."""

    def __init__(
        self,
        fixed: Scan,
        moving: Scan,
        linear: np.ndarray,
        measure: str,
        nodes: Grid,
        voxel_mm: float,
        windows: Windows,
    ) -> None:
        grid, like = fixed.grid, fixed.image.values
        target, source, to_source = fixed.image, moving.image, linear
        if measure == "mind":
            # The descriptor has directions, so the moving scan is turned to the fixed scan's axes first.
            margin = _MIND_MARGIN_VOXELS * (np.array(grid.shape) > 1)
            wider = grid.region(-margin, grid.shape + 2 * margin)
            source = mind_features(source.resampled(wider, linear))
            # Described on the same grid, or an image would differ from itself near its border.
            target, to_source, measure = mind_features(target.resampled(wider)).on_parallel(grid), np.eye(4), "mse"
        self.measure = build_measure(measure, target, voxel_mm, windows)
        self.source, self.spacing_mm = source.values, grid.spacing_mm.tolist()
        self.moving = moving
        # Weights and forces are smooth enough for half the images' resolution, however stiff the field is.
        half = max(grid.coarsened(2 * voxel_mm), nodes, key=lambda option: option.voxel_count)
        self.nodes_to_voxels, self.half_to_voxels = (Filter.between(g, grid, like.device) for g in (nodes, half))
        self.nodes_to_half = Filter.between(nodes, half, like.device)
        self.voxels_to_half, self.half_to_nodes = _pooling(grid, half, like.device), _pooling(half, nodes, like.device)
        self.nodes_to_source = nodes.index_to(source.grid, to_source)
        self.nodes_to_moving = nodes.index_to(moving.grid, linear)
        self.voxels_in_source = index_grid(grid.shape, like, grid.index_to(source.grid, to_source))
        self.half_in_moving = index_grid(half.shape, like, half.index_to(moving.grid, linear))
        self.fixed_weight = fixed.weight.shrunk_to(half).values[0] if fixed.weight else 1.0

    def _warped(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """The moving channels on the fixed grid, and the weights at half its resolution."""
        in_source = self.nodes_to_voxels(map_vectors(self.nodes_to_source, field)).add_(self.voxels_in_source)
        in_moving = self.nodes_to_half(map_vectors(self.nodes_to_moving, field)).add_(self.half_in_moving)
        return sample(self.source, in_source), self.moving.weight_at(in_moving).mul_(self.fixed_weight)

    def __call__(self, field: Tensor) -> tuple[Tensor, Stiffness]:
        warped, weight = self._warped(field)
        # Weighting the statistics takes more filtering, and matters only if a fair part has no data.
        pull = self.measure(warped, self.half_to_voxels(weight)[None] if weight.mean() < _NEARLY_ALL else None)
        slopes = gradient(warped, self.spacing_mm)

        def on_nodes(values: Tensor) -> Tensor:
            return self.half_to_nodes(self.voxels_to_half(_over_channels(values)).mul_(weight))

        return on_nodes(slopes * pull.slope), lambda: on_nodes(slopes.square().mul_(pull.stiffness()))


def _pooling(fine: Grid, coarse: Grid, device: torch.device) -> Filter:
    return Filter.between(fine, coarse, device, coarse.spacing_mm / 2 * (np.array(coarse.shape) < fine.shape))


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

    def __call__(self, field: Tensor) -> tuple[Tensor, Stiffness]:
        misses = (self.ends - self.starts - sample(field, self.starts)) * self.spacing_mm
        force, stiffness = (
            torch.zeros_like(field).flatten(1).index_add_(1, self.nearest, values).view(field.shape)
            for values in (misses, torch.ones_like(misses))
        )
        return force, lambda: stiffness
