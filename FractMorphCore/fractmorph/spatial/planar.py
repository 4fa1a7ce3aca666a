"""2D transforms. The core holds their steps in 3D, where they move the plane z = 0 within itself."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from .bsplines import basis_matrix
from .grid import Grid, affine_matrix
from .spline import STILL_LAYERS, Spline
from .steps import Affine, DisplacementField, Step

_FLATTEN = np.diag([1, 1, 0])
_THICKENED_LAYERS = 7


def spline_from_2d(coefficients: np.ndarray, knots: Grid, order: int) -> Spline:
    """Of `coefficients` (1, H, W, 2). They are repeated along z as often as a spline of that order needs."""
    repeated = np.repeat(with_z(coefficients), order + 1, axis=0)
    return Spline(repeated, Grid.centred(repeated.shape[:3], knots.voxel_vectors, knots.centre), order)


def with_z(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., 3). Those with two components get a third that is zero."""
    return vectors if vectors.shape[-1] == 3 else np.concatenate([vectors, np.zeros_like(vectors[..., :1])], -1)


def step_from_2d(transform: sitk.Transform) -> Step:
    """Of a 2D displacement field, B-spline or linear transform."""
    if isinstance(transform, sitk.DisplacementFieldTransform):
        image = transform.GetDisplacementField()
        return DisplacementField(with_z(sitk.GetArrayFromImage(image)[None]), Grid.from_sitk(image))
    if isinstance(transform, sitk.BSplineTransform):
        images = transform.GetCoefficientImages()
        coefficients = np.stack([sitk.GetArrayFromImage(image) for image in images], -1)
        return spline_from_2d(coefficients[None], Grid.from_sitk(images[0]), transform.GetOrder())
    origin, *ends = np.array([transform.TransformPoint(point) for point in np.eye(3, 2, -1).tolist()])
    matrix = np.eye(4)
    matrix[:2, :2], matrix[:2, 3] = (ends - origin).T, origin
    return Affine(matrix)


def step_to_2d(step: Step) -> sitk.Transform:
    """The 2D SimpleITK transform of a step that came from `step_from_2d` or `in_plane`."""
    if isinstance(step, Affine):
        return sitk.AffineTransform(step.matrix[:2, :2].ravel().tolist(), step.matrix[:2, 3].tolist())
    if isinstance(step, DisplacementField):
        return sitk.DisplacementFieldTransform(field_image_2d(step, np.float64))
    images = [step.knots.sitk_image(step.coefficients[..., axis].astype(np.float64))[:, :, 0] for axis in range(2)]
    return sitk.BSplineTransform(images, step.order)


def field_image_2d(field: DisplacementField, dtype: type) -> sitk.Image:
    """A field of one slice as a 2D image of 2D vectors."""
    return field.grid.sitk_image(field.vectors[..., :2].astype(dtype))[:, :, 0]


def thickened(step: Step) -> Step:
    """A step of a 2D transform, with room across the plane to fade to zero, which inverting it needs."""
    if not isinstance(step, Spline):
        return step
    plane, rim = step.coefficients[:1], [(STILL_LAYERS, STILL_LAYERS)] + [(0, 0)] * 3
    coefficients = np.pad(np.repeat(plane, _THICKENED_LAYERS, axis=0), rim)
    steps = step.knots.voxel_vectors * (step.knots.spacing_mm[1:].mean() / step.knots.spacing_mm[0], 1, 1)
    thick = Spline(coefficients, Grid.centred(coefficients.shape[:3], steps, step.knots.centre), step.order)
    return thick if thick.ends_at_zero else step


def in_plane(step: Step) -> Step:
    """What a step does within the plane z = 0. Any motion across that plane is dropped."""
    if isinstance(step, Affine):
        matrix = step.matrix.copy()
        matrix[2], matrix[:, 2] = (0, 0, 1, 0), (0, 0, 1, 0)
        return Affine(matrix)
    if isinstance(step, Spline) and np.isclose(np.abs(step.knots.directions[2]).max(), 1):
        return _spline_in_plane(step)
    field = DisplacementField.of_spline(step) if isinstance(step, Spline) else step
    plane = _plane_of(field.grid)
    points = plane.points()
    vectors = (field.map_points(points) - points) @ _FLATTEN
    return replace(field, vectors=vectors.astype(field.vectors.dtype), grid=plane)


def _spline_in_plane(spline: Spline) -> Spline:
    """Of one with an axis along z."""
    across = _axis_across(spline.knots)
    level = spline.knots.world_to_index[across, 3:]
    (weights,) = basis_matrix(level, spline.knots.shape[across], spline.order).astype(spline.coefficients.dtype)
    coefficients = np.tensordot(weights, spline.coefficients[..., :2], (0, across))
    return spline_from_2d(coefficients[None], _plane_of(spline.knots), spline.order)


def _axis_across(grid: Grid) -> int:
    return int(np.abs(grid.directions[2]).argmax())


def _plane_of(grid: Grid) -> Grid:
    """One of a grid's slices, laid into the plane z = 0."""
    along = [axis for axis in range(3) if axis != _axis_across(grid)]
    steps = np.column_stack([(0, 0, 1), _FLATTEN @ grid.voxel_vectors[:, along]])
    origin = _FLATTEN @ grid.index_to_world[:3, 3]
    return Grid((1, *(grid.shape[axis] for axis in along)), affine_matrix(steps, origin))
