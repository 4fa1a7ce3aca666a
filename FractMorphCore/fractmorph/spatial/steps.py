"""The kinds of step that a transform chains. Each maps points in LPS mm, exactly as ITK does."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from .grid import Grid, affine_matrix, apply_matrix

# Between two nodes, cubic and linear interpolation differ by at most an eighth of the second difference.
_CUBIC_GAP_PER_SECOND_DIFFERENCE = 0.125
_LARGEST_CUBIC_GAP_MM = 0.3
_NODES_PER_SPLINE_SPAN = 6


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
        """Subdivided where it bends sharply, so that Slicer's cubic reading stays close to ITK's linear one."""
        bends = [np.abs(np.diff(self.vectors, 2, axis)).max(initial=0) for axis in range(3)]
        factors = np.ceil(np.array(bends) * _CUBIC_GAP_PER_SECOND_DIFFERENCE / _LARGEST_CUBIC_GAP_MM)
        return self.subdivided(factors.clip(1, 8).astype(int))


@dataclass(frozen=True, eq=False)
class Spline:
    """Another program's B-spline transform, kept as it is so that it is scored and applied exactly."""

    transform: sitk.BSplineTransform

    def map_points(self, points: np.ndarray) -> np.ndarray:
        return np.reshape([self.transform.TransformPoint(p) for p in points.reshape(-1, 3).tolist()], points.shape)

    def to_sitk(self) -> sitk.Transform:
        return self.transform

    def as_field(self) -> DisplacementField:
        """Sampled finely over the box in which it is defined."""
        spans = np.array(self.transform.GetTransformDomainMeshSize()[::-1])
        knots = Grid.from_sitk(self.transform.GetCoefficientImages()[0])
        shape = np.clip(spans * _NODES_PER_SPLINE_SPAN, 48, 192)
        domain = Grid.centred(spans, knots.steps, knots.centre)
        return DisplacementField.sampled(self.transform, domain.resized(shape))


Step = Affine | DisplacementField | Spline
