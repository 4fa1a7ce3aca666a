"""Known motion for real scans: a head that nods while contrast is taken up, and a smooth deformation."""

import numpy as np
from scipy import ndimage

from fractmorph import io
from fractmorph.spatial import DisplacementField, Transform, Volume
from fractmorph.spatial.grid import affine_matrix
from phantoms import rotation


def wave(grid):
    """A smooth deformation of up to 3 mm along each axis, with a wavelength of 19 cm."""
    vectors = 3 * np.sin((grid.points() - grid.centre)[..., [2, 0, 1]] / 30)
    return Transform((DisplacementField(vectors.astype(np.float32), grid),))


def nodding_head(source, count, voxel_mm, noise=0.02):
    """The frames, their reference-to-frame matrices, and points of frame 0 in the head and in the enhancing ball.

    The head nods by up to 6° about the neck, and drifts by 3 mm. A ball 35 mm across becomes three times as bright,
    and all else up to 40% brighter, in patches. `noise` is a share of the bright tissue's value.
    """
    scan, rng = io.read_volume(source), np.random.default_rng(0)
    fine, grid = scan.grid, scan.grid.coarsened(voxel_mm)
    bright = np.percentile(scan.array, 99)
    points = fine.points()
    tissue = points[scan.array > 0.2 * bright]
    in_ball = np.linalg.norm(points - tissue.mean(0) - (20, 0, 20), axis=-1) < 17.5
    patches = 0.2 + 0.2 * np.sin(points / (9, 11, 13)).prod(-1)
    blur_voxels = 0.4 * voxel_mm / fine.spacing_mm
    before, added = (
        ndimage.gaussian_filter((scan.array * gain).astype(np.float32), blur_voxels)
        for gain in (1.0, np.where(in_ball, 2, patches))
    )
    neck, frames, poses = tissue.mean(0) - (0, 0, 60), [], []
    for time in np.linspace(0, 1, count):
        turn = rotation(6 * np.sin(1.5 * np.pi * time), (1, 0.1, 0.2))
        poses.append(affine_matrix(turn, neck - turn @ neck + time * np.array([1, -2, 2])))
        enhanced = Volume(before + np.float32(min(2 * time, 1)) * added, fine)
        values = Transform.linear(np.linalg.inv(poses[-1])).warp(enhanced, grid).array
        frames.append(Volume(np.abs(values + rng.normal(0, noise * bright, grid.shape)).astype(np.float32), grid))
    return frames, poses, tissue[::500], points[in_ball][::20]
