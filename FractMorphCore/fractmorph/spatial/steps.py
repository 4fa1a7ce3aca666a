"""The kinds of step that a transform chains. Each maps points in LPS mm, exactly as ITK does."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from .fading import ends_at_zero, faded_in_world
from .grid import Grid, affine_matrix, apply_matrix
from .spline import Spline

# Beside a bend, cubic and linear interpolation differ by this share of its second difference.
_CUBIC_GAP_PER_SECOND_DIFFERENCE = 0.074
_LARGEST_CUBIC_GAP_MM = 0.3
_MOST_SUBDIVIDED_NODES = 2_500_000
_NODES_PER_SPLINE_CELL, _SPLINE_NODES_PER_AXIS = 6, (48, 192)


@dataclass(frozen=True, eq=False)
class Affine:
    matrix: np.ndarray

    @classmethod
    def from_sitk(cls, transform: sitk.Transform) -> Affine:
        """Of any linear ITK transform, whatever its parameters."""
        origin, *ends = np.array([transform.TransformPoint(point) for point in np.eye(4, 3, -1).tolist()])
        return cls(affine_matrix((ends - origin).T, origin))

    def map_points(self, points: np.ndarray) -> np.ndarray:
        return apply_matrix(self.matrix, points)

    def to_sitk(self) -> sitk.Transform:
        return sitk.AffineTransform(self.matrix[:3, :3].ravel().tolist(), self.matrix[:3, 3].tolist())


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """x -> x + u(x), with `vectors` (D, H, W, 3) in LPS mm, linear between nodes and zero beyond the grid."""

    vectors: np.ndarray
    grid: Grid

    @classmethod
    def from_sitk(cls, image: sitk.Image) -> DisplacementField:
        return cls(sitk.GetArrayFromImage(image), Grid.from_sitk(image))

    @classmethod
    def sampled(cls, transform: sitk.Transform, grid: Grid) -> DisplacementField:
        """Any ITK transform, as one field on a grid."""
        image = sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat32, *grid.sitk_geometry())
        return cls(sitk.GetArrayFromImage(image), grid)

    @classmethod
    def of_spline(cls, spline: Spline) -> DisplacementField:
        """Sampled finely over its domain."""
        shape = np.clip(np.multiply(spline.domain.shape, _NODES_PER_SPLINE_CELL), *_SPLINE_NODES_PER_AXIS)
        grid = spline.domain.resized(shape)
        vectors = spline.on_parallel(grid)
        assert vectors is not None
        return cls(vectors, grid)

    @property
    def ends_at_zero(self) -> bool:
        return ends_at_zero(self.vectors)

    def faded(self, margin: int = 1) -> DisplacementField:
        """Padded so that it keeps its rim's value for `margin` nodes, and then falls to zero."""
        return DisplacementField(*faded_in_world(self.vectors, self.grid, margin))

    def map_points(self, points: np.ndarray) -> np.ndarray:
        index = apply_matrix(self.grid.world_to_index, points).reshape(-1, 3)
        within = ((index >= -0.5) & (index < np.array(self.grid.shape) - 0.5)).all(1, keepdims=True)
        parts = [ndimage.map_coordinates(self.vectors[..., n], index.T, float, 1, "nearest") for n in range(3)]
        return points + (np.stack(parts, 1) * within).reshape(points.shape)

    def to_sitk(self) -> sitk.Transform:
        return sitk.DisplacementFieldTransform(self.grid.sitk_image(self.vectors.astype(np.float64)))

    def subdivided(self, factors: ArrayLike) -> DisplacementField:
        """The same mapping, with every cell cut into this many along each axis."""
        vectors, counts = self.vectors, np.broadcast_to(factors, 3)
        for axis, count in enumerate(counts):
            if count > 1:
                nodes = np.moveaxis(vectors, axis, 0)
                finer = np.empty(((len(nodes) - 1) * count + 1, *nodes.shape[1:]), nodes.dtype)
                finer[::count] = nodes
                for part in range(1, count):
                    finer[part::count] = nodes[:-1] + np.diff(nodes, axis=0) * float(part / count)
                vectors = np.moveaxis(finer, 0, axis)
        return DisplacementField(vectors, self.grid.region(0, vectors.shape[:3], 1 / counts))

    def for_any_interpolation(self) -> DisplacementField:
        """Subdivided if it bends sharply, so that Slicer's cubic reading stays close to ITK's linear one."""
        return self.subdivided(self._subdivision_needed())

    def _bends_mm(self, percentile: float) -> np.ndarray:
        """A percentile of the length of the second differences, along each axis."""
        bends = []
        for axis in range(3):
            # Every other line along the axis is plenty for a percentile.
            lines = self.vectors[tuple(slice(None, None, 1 if n == axis else 2) for n in range(3))]
            second = np.diff(lines, 2, axis)
            bends.append(np.percentile(np.einsum("...i,...i", second, second), percentile) if second.size else 0)
        return np.sqrt(bends)

    def _subdivision_needed(self) -> np.ndarray:
        """The factor along each axis. The very sharpest bends are left out: each would multiply the file."""
        bends = self._bends_mm(99.95)
        factors = np.ceil(bends * _CUBIC_GAP_PER_SECOND_DIFFERENCE / _LARGEST_CUBIC_GAP_MM).clip(1, 6).astype(int)
        # Python's integers, since numpy 1's have 32 bits on Windows.
        while factors.max() > 1 and int(factors.prod()) * self.grid.voxel_count > _MOST_SUBDIVIDED_NODES:
            factors[np.where(factors > 1, bends / factors, np.inf).argmin()] -= 1
        return factors


Step = Affine | DisplacementField | Spline
