"""Mappings of world points, and the warping of images through them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from ..errors import InputError
from ..progress import SILENT, Progress
from . import planar
from .grid import Grid
from .images import ImageT, Segmentation
from .inverse import invert, unmap_points
from .resampling import displacements, resampled
from .spline import Spline
from .steps import Affine, DisplacementField, Step
from .voxel_map import has_splines


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """Steps that map points in LPS mm, applied first to last. With none it is the identity.

    A registration's `fixed_to_moving` maps fixed points to moving points, and so pulls the moving image onto the
    fixed one.
    """

    steps: tuple[Step, ...] = ()
    dimension: int = 3
    """2 for a transform between 2D images, which lie in the plane z = 0. It is exported and saved in 2D."""

    @classmethod
    def linear(cls, matrix: ArrayLike) -> Transform:
        """The transform that multiplies points in LPS mm by a 4×4 matrix."""
        return cls((Affine(np.array(matrix, np.float64)),))

    @classmethod
    def from_sitk(cls, transform: sitk.Transform) -> Transform:
        """The same mapping as a SimpleITK transform."""
        transform, dimension = transform.Downcast(), transform.GetDimension()
        if isinstance(transform, sitk.CompositeTransform):
            # ITK applies a composite from its last transform to its first.
            parts = (transform.GetNthTransform(n) for n in reversed(range(transform.GetNumberOfTransforms())))
            return cls(tuple(step for part in parts for step in cls.from_sitk(part).steps), dimension)
        if not (isinstance(transform, sitk.DisplacementFieldTransform | sitk.BSplineTransform) or transform.IsLinear()):
            raise InputError(
                f"Transforms of the kind {transform.GetName()} cannot be used. Convert it to a grid transform."
            )
        if dimension == 2:
            return cls((planar.step_from_2d(transform),), dimension)
        if isinstance(transform, sitk.DisplacementFieldTransform):
            return cls((DisplacementField.from_sitk(transform.GetDisplacementField()),))
        if isinstance(transform, sitk.BSplineTransform):
            return cls((Spline.from_sitk(transform),))
        return cls((Affine.from_sitk(transform),))

    def to_sitk(self) -> sitk.Transform:
        """A SimpleITK transform that maps points the same way, for `sitk.Resample(moving, fixed, transform)`."""
        steps = self.steps if self.matrix is None else (Affine(self.matrix),)
        parts = [planar.step_to_2d(step) if self.dimension == 2 else step.to_sitk() for step in reversed(steps)]
        return sitk.CompositeTransform(parts) if self.matrix is None else parts[0]

    @cached_property
    def _resampler(self) -> sitk.Transform:
        return Transform(self.steps).to_sitk()

    def in_plane(self) -> Transform:
        """The 2D transform that moves the plane z = 0 as this one does, less any motion across that plane."""
        return self if self.dimension == 2 else Transform(tuple(map(planar.in_plane, self.steps)), 2)

    def check_acts_on(self, grid: Grid, name: str) -> None:
        """Raises `InputError` if this is a 2D transform, and the grid is not that of a 2D image."""
        if self.dimension == 2 and not grid.lies_in_xy_plane:
            raise InputError(f"The transform is 2D, and {name} is 3D. Give a 3D transform, or a 2D image.")

    @property
    def matrix(self) -> np.ndarray | None:
        """The 4×4 matrix of a linear transform; None if it deforms."""
        matrix = np.eye(4)
        for step in self.steps:
            if not isinstance(step, Affine):
                return None
            matrix = step.matrix @ matrix
        return matrix

    def then(self, other: Transform) -> Transform:
        """The chain in which a point passes through this transform first, and then through the other."""
        return Transform(self.steps + other.steps, max(self.dimension, other.dimension))

    def faded(self) -> Transform:
        """With each deformation fading out beyond its grid. ITK cuts it off there, which folds or tears space."""
        steps = (step if isinstance(step, Affine) or step.ends_at_zero else step.faded() for step in self.steps)
        faded = Transform(tuple(steps))
        return faded.in_plane() if self.dimension == 2 else faded

    def inverse(self, progress: Progress = SILENT, *, corrected: bool = True) -> Transform:
        """The opposite mapping. Each deformation is inverted numerically, into as many as three splines.

        Unless `corrected` it is one spline, which is quicker and smaller, and good enough for warping labels.
        """
        steps = (undoing for step in self._steps_to_undo() for undoing in invert(step, progress, corrected=corrected))
        inverse = Transform(tuple(steps))
        return inverse.in_plane() if self.dimension == 2 else inverse

    def _steps_to_undo(self) -> list[Step]:
        return [planar.thickened(step) if self.dimension == 2 else step for step in reversed(self.steps)]

    def map_points(self, points: ArrayLike) -> np.ndarray:
        """Where the transform takes points (..., 3) in LPS mm. A 2D transform leaves their z as it is."""
        return self._through([step.map_points for step in self.steps], points)

    def unmap_points(self, points: ArrayLike) -> np.ndarray:
        """The points that map to these. Solved point by point, so more exact than `inverse().map_points`."""
        return self._through([partial(unmap_points, step) for step in self._steps_to_undo()], points)

    def _through(self, mappings: list[Callable[[np.ndarray], np.ndarray]], points: ArrayLike) -> np.ndarray:
        given = np.array(points, np.float64)
        mapped = given * (1, 1, 0) if self.dimension == 2 else given
        for mapping in mappings:
            mapped = mapping(mapped)
        if self.dimension == 2:
            mapped[..., 2] = given[..., 2]
        return mapped

    def flattened(self, grid: Grid) -> DisplacementField:
        """The whole transform as one displacement field on a grid."""
        if has_splines(self.steps):
            return DisplacementField(displacements(self.steps, grid, np.float32), grid)
        return DisplacementField.sampled(self._resampler, grid)

    def for_any_interpolation(self) -> Transform:
        """The same mapping, with fields fine enough for Slicer, which reloads them with cubic interpolation."""
        steps = tuple(s.for_any_interpolation() if isinstance(s, DisplacementField) else s for s in self.steps)
        return replace(self, steps=steps)

    def warp(
        self, image: ImageT, onto: Grid, *, outside: float = 0, dtype: type | None = None, cubic: bool = False
    ) -> ImageT:
        """The image's values at the places that this transform maps a grid's voxels to.

        Volumes are interpolated linearly, or by a `cubic` B-spline, and label maps by nearest neighbour. Voxels that
        map beyond the image get the value `outside`. The type of the values is kept unless `dtype` names another.
        """
        self.check_acts_on(image.grid, image.name)
        cubic = cubic and image.interpolator == sitk.sitkLinear
        if not self.steps and dtype is None and image.grid.matches(onto):
            return image
        if image.array.dtype.kind == "f" and not (known := np.isfinite(image.array)).all():
            # Interpolated as they are, gaps would swallow every voxel around them.
            filled = _filled_from_nearest(image.array, known) if cubic else np.where(known, image.array, 0)
            total = self.warp(replace(image, array=filled), onto, outside=outside, dtype=dtype, cubic=cubic)
            share = self.warp(replace(image, array=known.astype(np.float32)), onto, outside=1).array
            weight = np.ones_like(share) if cubic else share
            return replace(total, array=total.array / np.where(share >= 0.5, weight, np.nan))
        target = np.dtype(dtype or image.array.dtype)
        if target.kind in "iu" and not np.iinfo(target).min <= outside <= np.iinfo(target).max:
            raise InputError(
                f"The values of {image.name} are {target}, which cannot be {outside:g} outside it. Give another value."
            )
        array = resampled(image, onto, self.steps, lambda: self._resampler, outside, target, cubic=cubic)
        return replace(image, array=array, grid=onto)

    def warp_segmentation(self, segmentation: Segmentation, onto: Grid) -> Segmentation:
        """Every layer warped, with names, colours and overlaps kept."""
        return replace(segmentation, layers=tuple(self.warp(layer, onto) for layer in segmentation.layers))

    def __repr__(self) -> str:
        return f"<Transform: {', then '.join(type(step).__name__ for step in self.steps) or 'the identity'}>"


def _filled_from_nearest(array: np.ndarray, known: np.ndarray) -> np.ndarray:
    if not known.any():
        return np.zeros_like(array)
    return array[tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]
