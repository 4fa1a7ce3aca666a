"""The forces on a displacement field at one level of refinement.

A term is given the field (3, D, H, W), in voxels of the level's nodes. It returns, at each node and along each of the
grid's axes, a force and a stiffness whose ratio is the step in mm that it would like.
"""

from __future__ import annotations

from functools import cached_property, partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...objectives.measures import Measure, Windows, build_measure
from ...objectives.mind import mind_features
from ...spatial import Grid
from ...spatial.filters import Filter, differences
from ...spatial.grid import apply_matrix
from ...spatial.raster import Raster
from ...spatial.sampling import index_grid, map_vectors, sample
from ..scan import Scan
from ..steering import PointPairs

_MIND_MARGIN_VOXELS = 6
_NEARLY_ALL = 0.85
# So many voxels, and all that is worked out on the way to them, fit in a processor's cache.
_SLAB_VOXELS_PER_THREAD = 60_000


class Term(Protocol):
    def force_and_stiffness(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """This comes first, and again every few steps. It also renews whatever else changes only slowly."""

    def force(self, field: Tensor) -> Tensor: ...


class _Warping:
    """Samples channels at each voxel of a grid, through a field on a parallel grid of nodes and then a matrix."""

    def __init__(self, source: Raster, grid: Grid, nodes: Grid, linear: np.ndarray) -> None:
        self.source, device = source.values, source.values.device
        # With one more node at each end, interpolation carries the linear part to every voxel too.
        margins = np.not_equal(nodes.shape, grid.shape).astype(int)
        padded = nodes.region(-margins, nodes.shape + 2 * margins)
        self.pads = margins[::-1].repeat(2).tolist()
        self.nodes_to_source = padded.index_to(source.grid, linear)
        self.nodes_in_source = index_grid(padded.shape, self.source, self.nodes_to_source)
        across, *within = Filter.between(padded, grid, device).matrices
        self.across_slices, self.within_slices = Filter((across, None, None)), Filter((None, *within))
        slab_voxels = _SLAB_VOXELS_PER_THREAD * torch.get_num_threads() if device.type == "cpu" else grid.voxel_count
        self.slabs = min(-(-grid.voxel_count // slab_voxels), grid.shape[0])

    def __call__(self, field: Tensor) -> Tensor:
        padded = functional.pad(field[None], self.pads, mode="replicate")[0]
        index = self.across_slices(map_vectors(self.nodes_to_source, padded).add_(self.nodes_in_source))
        slabs = [sample(self.source, self.within_slices(slab)) for slab in index.tensor_split(self.slabs, 1)]
        return torch.cat(slabs, 1)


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
        grid, device = fixed.grid, fixed.image.values.device
        target, source, to_source = fixed.image, moving.image, linear
        if measure == "mind":
            # The descriptor has directions, so the moving scan is turned to the fixed scan's axes first.
            margin = _MIND_MARGIN_VOXELS * (np.array(grid.shape) > 1)
            wider = grid.region(-margin, grid.shape + 2 * margin)
            source = mind_features(source.resampled(wider, linear))
            # Described on the same grid, or an image would differ from itself near its border.
            target, to_source, measure = mind_features(target.resampled(wider)).on_parallel(grid), np.eye(4), "mse"
        self.moving, self.linear, self.nodes = moving, linear, nodes
        self.warp = _Warping(source, grid, nodes, to_source)
        self.build_measure = partial(build_measure, measure, target, voxel_mm, windows)
        # Weights and forces are smooth enough for half the images' resolution, however stiff the field is.
        self.half = max(grid.coarsened(2 * voxel_mm), nodes, key=lambda option: option.voxel_count)
        self.half_to_voxels = Filter.between(self.half, grid, device)
        self.voxels_to_half, self.half_to_nodes = _pooling(grid, self.half, device), _pooling(self.half, nodes, device)
        self.fixed_weight = fixed.weight.shrunk_to(self.half).values[0] if fixed.weight else 1.0
        # Differences become slopes only once they are pooled, when there are fewer of them.
        self.slope_per_difference = target.values.new_tensor(0.5 / grid.spacing_mm).view(3, 1, 1, 1)
        self.differences = target.values.new_empty(3, *target.values.shape)

    @cached_property
    def _unweighted_measure(self) -> Measure:
        return self.build_measure(None)

    def force_and_stiffness(self, field: Tensor) -> tuple[Tensor, Tensor]:
        index = self.moving.indices_of(self.half, self.linear, Raster(field, self.nodes))
        self.weight = self.moving.weight_at(index).mul_(self.fixed_weight)
        # Weighting the statistics takes longer, and matters only if a fair part has no data.
        if self.weight.mean() < _NEARLY_ALL:
            self.measure = self.build_measure(self.half_to_voxels(self.weight)[None])
        else:
            self.measure = self._unweighted_measure
        warped = self.warp(field)
        derivatives = self.measure(warped)
        force = self._force(warped, derivatives.slope)
        stiffness = self._on_nodes(differences(warped, self.differences).square_().mul_(derivatives.stiffness()))
        return force, stiffness.mul_(self.slope_per_difference.square())

    def force(self, field: Tensor) -> Tensor:
        warped = self.warp(field)
        return self._force(warped, self.measure(warped).slope)

    def _force(self, warped: Tensor, slope: Tensor) -> Tensor:
        return self._on_nodes(differences(warped, self.differences).mul_(slope)).mul_(self.slope_per_difference)

    def _on_nodes(self, values: Tensor) -> Tensor:
        return self.half_to_nodes(self.voxels_to_half(_over_channels(values)) * self.weight)


def _pooling(fine: Grid, coarse: Grid, device: torch.device) -> Filter:
    return Filter.between(fine, coarse, device, coarse.spacing_mm / 2 * (np.array(coarse.shape) < fine.shape))


def _over_channels(values: Tensor) -> Tensor:
    return values[:, 0] if values.shape[1] == 1 else values.sum(1)


class LandmarkTerm:
    """A spring at the node nearest to each fixed landmark."""

    def __init__(self, point_pairs: PointPairs, linear: np.ndarray, nodes: Grid, device: torch.device) -> None:
        starts, ends = (
            apply_matrix(nodes.world_to_index, p)
            for p in (point_pairs.fixed, apply_matrix(np.linalg.inv(linear), point_pairs.moving))
        )
        self.starts, self.ends = (torch.tensor(index.T, dtype=torch.float32, device=device) for index in (starts, ends))
        nearest = np.ravel_multi_index(tuple(np.rint(starts).astype(int).T), nodes.shape, mode="clip")
        self.nearest = torch.from_numpy(nearest).to(device)
        self.spacing_mm = self.starts.new_tensor(nodes.spacing_mm[:, None])

    def force_and_stiffness(self, field: Tensor) -> tuple[Tensor, Tensor]:
        return self.force(field), self._on_nodes(torch.ones_like(self.starts), field)

    def force(self, field: Tensor) -> Tensor:
        misses_mm = (self.ends - self.starts - sample(field, self.starts)) * self.spacing_mm
        return self._on_nodes(misses_mm, field)

    def _on_nodes(self, values: Tensor, like: Tensor) -> Tensor:
        return torch.zeros_like(like).flatten(1).index_add_(1, self.nearest, values).view(like.shape)
