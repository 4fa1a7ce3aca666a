"""The B-spline step of a transform, which Slicer and ITK evaluate alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .bsplines import Sampler, basis_matrix, filtered, is_within
from .fading import ends_at_zero, faded_in_world
from .grid import Grid

STILL_LAYERS = 3
"""A cubic spline falls smoothly to zero at the edge of its domain if so many outer layers of coefficients are zero."""

# In knots: a grid counts as parallel if it strays less than this from end to end.
_MOST_DRIFT = 1e-5
_STEPS_PER_KNOT = 1024


@dataclass(frozen=True, eq=False)
class Spline:
    """x -> x + u(x), with `coefficients` (D, H, W, 3) in LPS mm at the `knots`, and u zero beyond `domain`."""

    coefficients: np.ndarray
    knots: Grid
    order: int = 3

    def __post_init__(self) -> None:
        if self.order == 0:
            raise InputError("A B-spline of order 0 tears the image at every cell. Give one of order 1, 2 or 3.")

    @classmethod
    def from_sitk(cls, transform: sitk.BSplineTransform) -> Spline:
        images = transform.GetCoefficientImages()
        coefficients = np.stack([sitk.GetArrayFromImage(image) for image in images], -1)
        return cls(coefficients, Grid.from_sitk(images[0]), transform.GetOrder())

    @classmethod
    def rounded(cls, coefficients: np.ndarray, knots: Grid, steps_per_knot: int = _STEPS_PER_KNOT) -> Spline:
        """Rounded to a power of two near this fraction of the knots' spacing, so that its file compresses well."""
        step_mm = np.float32(2 ** np.floor(np.log2(np.median(knots.spacing_mm) / steps_per_knot) + 1e-3))
        counts = np.rint(coefficients / step_mm)
        # Adding zero turns -0.0 into 0.0.
        counts += 0
        counts *= step_mm
        return cls(counts, knots)

    def to_sitk(self) -> sitk.Transform:
        images = [self.knots.sitk_image(np.array(self.coefficients[..., axis], np.float64)) for axis in range(3)]
        return sitk.BSplineTransform(images, self.order)

    @property
    def domain(self) -> Grid:
        """The box in which it is defined, with a voxel for each cell between its knots."""
        return Grid.centred(np.subtract(self.knots.shape, self.order), self.knots.voxel_vectors, self.knots.centre)

    @property
    def ends_at_zero(self) -> bool:
        return ends_at_zero(self.coefficients, self.order)

    def faded(self) -> Spline:
        """The same within its domain, with more knots around that, over which it falls smoothly to zero."""
        coefficients, knots = faded_in_world(self.coefficients, self.knots)
        rim = STILL_LAYERS - 1
        padded = np.pad(coefficients, [(rim, rim)] * 3 + [(0, 0)])
        return Spline(padded, knots.region(-rim, padded.shape[:3]), self.order)

    def sampler(self, expected_points: int) -> Sampler:
        return Sampler(self.coefficients, self.order, expected_points)

    def map_points(self, points: np.ndarray, sampler: Sampler | None = None) -> np.ndarray:
        """A caller that maps many points in parts saves time by giving each call the same `sampler`."""
        mapped = np.array(points, np.float64, order="C").reshape(-1, 3)
        to_index = self.knots.world_to_index
        index = to_index[:3, :3] @ mapped.T + to_index[:3, 3:]
        within = np.flatnonzero(is_within(index, np.array(self.knots.shape)[:, None], self.order).all(0))
        sampler = sampler or self.sampler(len(within))
        vectors = sampler(index.take(within, 1))
        for coordinates, shifts in zip(mapped.T, vectors, strict=True):
            coordinates[within] += shifts
        return mapped.reshape(points.shape)

    def on_parallel(self, grid: Grid, dtype: type = np.float32) -> np.ndarray | None:
        """The displacements (D, H, W, 3) on a grid whose axes run along the knots', in any order; else None.

        It works axis by axis, which is twenty times as quick as point by point.
        """
        bases = self.bases_along(grid)
        return filtered(*bases, dtype) if bases else None

    def bases_along(self, grid: Grid) -> tuple[np.ndarray, list[np.ndarray]] | None:
        """The coefficients that a parallel grid draws on, in its order of axes, and the basis matrix of each axis.

        None if the grid is not parallel to the knots.
        """
        to_knots = grid.index_to(self.knots)
        axes = np.abs(to_knots[:3, :3]).argmax(0)
        sideways = to_knots[:3, :3] * (np.arange(3)[:, None] != axes)
        if len(set(axes)) < 3 or (np.abs(sideways) @ np.subtract(grid.shape, 1)).max() > _MOST_DRIFT:
            return None
        box, matrices = [], []
        for along, axis in enumerate(axes):
            index = to_knots[axis, 3] + to_knots[axis, along] * np.arange(grid.shape[along])
            matrix = basis_matrix(index, self.knots.shape[axis], self.order)
            used = np.flatnonzero(matrix.any(0))
            box.append(slice(used[0], used[-1] + 1) if len(used) else slice(1))
            matrices.append(matrix[:, box[-1]])
        return self.coefficients.transpose(*axes, 3)[tuple(box)], matrices
