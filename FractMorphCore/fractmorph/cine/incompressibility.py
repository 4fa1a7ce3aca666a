"""Making the wall's motion keep its volume, as muscle does.

Images show where the wall's two surfaces go, but little of what lies between them, so tracking squeezes some of the
wall and swells the rest. The correction has two parts. After the tracked motion, a stretch along the axis mends what
whole rings gain or lose. Before it, each point slides along its ray until the volume between any two points of the ray
ends as it began. Points keep their order along the ray.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.integrate import cumulative_trapezoid

from ..evaluation.strain import Wall
from ..progress import Progress
from ..spatial import DisplacementField, Grid, Transform, fields, jacobian_determinant
from ..spatial.fitting import fit_spline
from ..spatial.grid import apply_matrix
from .rays import Rays, values_at

# The correction fades out over this distance beyond the wall, and slides the wall over most of it at the farthest.
_REACH_MM, _FARTHEST_SHARE = 15.0, 0.8
# However little wall is left, the cavity gives up no more than this share of its volume for it.
_MOST_CAVITY_GIVEN = 0.8
# Of the Gaussian that keeps neighbouring rays from shearing the wall, in rays.
_SMOOTHING = 1.5
_LEAST_JACOBIAN = 0.1
_AXIAL_STRETCHES = (0.6, 1.6)
# Smoothing makes tracking fall short. So where the epicardium implies more motion of the cavity than the endocardium
# shows, the cavity makes up this share of the difference.
_EPICARDIUM_SHARE, _LEARNT_EPICARDIUM_SHARE = 0.7, 0.25
# After a model, stretching along the axis mends this share of a ring's change in volume.
_LEARNT_AXIAL_SHARE = 0.3
_DEPTHS = np.linspace(0, 1, 9)


def keeping_volume(transforms: list[Transform], wall: Wall, progress: Progress, *, learnt: bool) -> list[Transform]:
    """The transforms, which start from the wall's frame, corrected. They stay as they are if it forms no ring.

    `learnt` says that a model predicted them. Its endocardium and its motion along the axis are then trusted more.
    """
    rays = Rays.through(wall)
    if rays is None:
        return transforms
    correction, corrected = _Correction(rays, wall.grid, learnt=learnt), []
    for transform in transforms:
        corrected.append(correction.applied_to(transform))
        progress.report(len(corrected) / len(transforms))
    return corrected


class _Correction:
    """Holds what all frames share: samples along the rays, and a box of voxels around them."""

    def __init__(self, rays: Rays, scan: Grid, *, learnt: bool) -> None:
        self._rays, self._learnt = rays, learnt
        self._resting_mm = rays.lengths(Transform())["circumferential"].sum()
        self._step_mm = float(scan.spacing_mm.min()) / 2
        self._radii = np.arange(0, rays.outer_mm.max() + _REACH_MM + 2 * self._step_mm, self._step_mm)
        self._samples = rays.centres[:, None, None] + rays.directions[:, None] * self._radii[:, None]
        index = apply_matrix(scan.world_to_index, self._samples).reshape(-1, 3).round(3)
        # With a rim that the correction does not reach, so that its field ends at zero.
        start, stop = np.floor(index.min(0)).astype(int) - 2, np.ceil(index.max(0)).astype(int) + 3
        self._box = scan.region(start, stop - start)
        plane, ray, outward = rays.coordinates_of(self._box.points())
        radius = np.linalg.norm(outward, axis=-1)
        self._outward = outward / radius.clip(1e-6)[..., None]
        self._place_in_table = np.stack([plane, ray, radius / self._step_mm])

    def applied_to(self, transform: Transform) -> Transform:
        if not transform.steps:
            return transform
        transform = transform.then(self._stretch_along_axis(transform))
        jacobian = self._jacobian(transform)
        contracts = self._rays.lengths(transform)["circumferential"].sum() < self._resting_mm
        shifts = self._shifts_mm(jacobian, contracts)
        # The first ray also follows the last.
        table = np.concatenate([shifts, shifts[:, :1]], 1)
        lengths = ndimage.map_coordinates(table, self._place_in_table, order=1, mode="grid-constant")
        slide = DisplacementField((lengths[..., None] * self._outward).astype(np.float32), self._box)
        return self._as_spline(slide).then(transform)

    def _as_spline(self, field: DisplacementField) -> Transform:
        return Transform((fit_spline(fields.from_world(field), self._box).spline,))

    def _jacobian(self, transform: Transform) -> np.ndarray:
        """At the samples: (planes, rays, radii)."""
        jacobian = jacobian_determinant(transform, self._box).array
        return values_at(jacobian, self._box, self._samples).clip(_LEAST_JACOBIAN)

    def _stretch_along_axis(self, transform: Transform) -> Transform:
        """Follows the transform, and mends a part of each ring's change in volume."""
        rays, radii = self._rays, self._radii
        weights = (radii * ((radii >= rays.inner_mm[..., None]) & (radii < rays.outer_mm[..., None])))[rays.closed]
        changes = (self._jacobian(transform)[rays.closed] * weights).sum((1, 2)) / weights.sum((1, 2))
        middles = rays.points_at((rays.inner_mm + rays.outer_mm) / 2)[rays.closed]
        heights = (transform.map_points(middles) @ rays.axis).mean(1)
        if self._learnt:
            factors = (changes**-_LEARNT_AXIAL_SHARE).clip(*_AXIAL_STRETCHES)
        else:
            # Matching drifts towards the blur between two slices. Such a stretch is taken back, and none is made up.
            tracked = np.gradient(heights, middles[:, 0] @ rays.axis) if len(heights) > 1 else np.ones(1)
            undoing = 1 / tracked.clip(*_AXIAL_STRETCHES)
            factors = (1 / changes).clip(np.minimum(undoing, 1), np.maximum(undoing, 1))
        order, spacing_mm = heights.argsort(), rays.plane_spacing_mm
        # One plane beyond the last ring the stretching ends, and tissue only makes room.
        levels = np.r_[heights.min() - spacing_mm, heights[order], heights.max() + spacing_mm]
        slopes = np.pad(factors[order] - 1, 1, mode="edge")
        shifts = cumulative_trapezoid(slopes, levels, initial=0)
        nodes = self._box.coarsened(spacing_mm)
        lengths = np.interp(nodes.points() @ rays.axis, levels, shifts - shifts.mean())
        return self._as_spline(DisplacementField((lengths[..., None] * rays.axis).astype(np.float32), nodes))

    def _shifts_mm(self, jacobian: np.ndarray, contracts: bool) -> np.ndarray:
        """(planes, rays, radii): how far outwards each sample slides."""
        rays, radii = self._rays, self._radii
        density = jacobian * radii
        # What lies between the axis and each sample after the motion, per radian and per mm along the axis.
        volumes = (density.cumsum(-1) - density / 2) * self._step_mm
        shifts = np.zeros_like(volumes)
        for ray in zip(*np.nonzero(rays.outer_mm), strict=True):
            inner, outer = rays.inner_mm[ray], rays.outer_mm[ray]
            wall = inner + _DEPTHS * (outer - inner)
            at_rest = (wall**2 - inner**2) / 2
            cavity, whole = np.interp((inner, outer), radii, volumes[ray])
            implied = max(whole - at_rest[-1], (1 - _MOST_CAVITY_GIVEN) * cavity)
            if (implied < cavity) == contracts:
                cavity += (_LEARNT_EPICARDIUM_SHARE if self._learnt else _EPICARDIUM_SHARE) * (implied - cavity)
            slid = np.interp(cavity + at_rest, volumes[ray], radii).clip(max=outer + _FARTHEST_SHARE * _REACH_MM)
            shifts[ray] = np.interp(radii, [0, *wall, outer + _REACH_MM], [0, *(slid - wall), 0])
        return ndimage.gaussian_filter1d(shifts, _SMOOTHING, axis=1, mode="wrap")
