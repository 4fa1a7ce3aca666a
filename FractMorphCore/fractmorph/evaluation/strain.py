"""Green-Lagrange strain, along any directions and along those of a ventricle's wall."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..spatial import Grid, Transform
from ..spatial.grid import apply_matrix


def green_lagrange_strain(
    transform: Transform, points: np.ndarray, directions: np.ndarray, span_mm: float, normal: np.ndarray | None = None
) -> np.ndarray:
    """(s² − 1) / 2, where s is the stretch of a short line through each point (N, 3) along its unit direction.

    With a unit `normal`, the stretched line is measured as it shows in the plane across that.
    """
    ahead, behind = (transform.map_points(points + sign * span_mm / 2 * directions) for sign in (1, -1))
    line = (ahead - behind) / span_mm
    return (np.square(line).sum(-1) - (0 if normal is None else np.square(line @ normal)) - 1) / 2


def enclosed_by(ring: np.ndarray, grid: Grid) -> np.ndarray:
    """What a mask surrounds within the slices across which it is most like a ring."""
    axes = [grid.standard_order()[0][0]] if grid.has_thick_slices else range(3)
    in_plane = [np.expand_dims(ndimage.generate_binary_structure(2, 1), axis) for axis in axes]
    return max((ndimage.binary_fill_holes(ring, plane) & ~ring for plane in in_plane), key=np.count_nonzero)


@dataclass(frozen=True)
class Wall:
    """The voxels of a myocardium, and at each the unit vectors away from and around the ventricle's long axis."""

    mask: np.ndarray
    grid: Grid
    points: np.ndarray
    radial: np.ndarray
    circumferential: np.ndarray
    long_axis: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, grid: Grid) -> Wall:
        """Thick slices are taken to be short-axis ones, each with its own centre, since breath-holds shift them."""
        points = apply_matrix(grid.index_to_world, np.argwhere(mask))
        if grid.has_thick_slices:
            across = grid.standard_order()[0][0]
            axis, thickness_mm = grid.directions[:, across], grid.spacing_mm[across]
        else:
            axis, thickness_mm = _long_axis(mask, grid), 4 * grid.spacing_mm.max()
        filled = apply_matrix(grid.index_to_world, np.argwhere(mask | enclosed_by(mask, grid)))
        lowest = (filled @ axis).min()
        own, all_slabs = (np.rint((p @ axis - lowest) / thickness_mm).astype(int) for p in (points, filled))
        centres = np.stack([np.bincount(all_slabs, filled[:, n]) for n in range(3)], 1)
        outward = points - (centres / np.bincount(all_slabs).clip(1)[:, None])[own]
        outward -= np.outer(outward @ axis, axis)
        # A voxel on the axis itself, at the apex, has no radial direction; any across the axis will do.
        outward += 1e-6 * np.linalg.svd(axis[None])[2][1]
        radial = outward / np.linalg.norm(outward, axis=1, keepdims=True)
        return cls(mask, grid, points, radial, np.cross(axis, radial), axis)

    def strain(self, reference_to_frame: Transform) -> dict[str, np.ndarray]:
        """Radial and circumferential strain at each of `points`."""
        span_mm = float(self.grid.spacing_mm.min())
        # Motion across thick slices is too uncertain to differentiate, and its errors could only lengthen a line.
        normal = self.long_axis if self.grid.has_thick_slices else None
        directions = {"radial": self.radial, "circumferential": self.circumferential}
        return {
            name: green_lagrange_strain(reference_to_frame, self.points, d, span_mm, normal)
            for name, d in directions.items()
        }


def _long_axis(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """The direction that the wall's surface faces least."""
    smooth = ndimage.gaussian_filter(mask.astype(np.float32), 1.5, mode="nearest")
    slopes = np.stack(np.gradient(smooth), -1).reshape(-1, 3) @ grid.world_to_index[:3, :3]
    # The cut ends of a wall face along its axis. The cavity has no such rim where it meets the wall.
    near_cavity = ndimage.binary_dilation(enclosed_by(mask, grid), iterations=2).ravel()
    slopes = slopes[near_cavity] if near_cavity.any() else slopes
    return np.linalg.eigh(slopes.T @ slopes)[1][:, 0]
