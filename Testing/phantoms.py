"""Small synthetic scans with known answers. Their anatomy is a function of world position, so any grid can hold it."""

import numpy as np
from scipy.spatial.transform import Rotation

from fractmorph.spatial import Grid, LabelMap, Volume
from fractmorph.spatial.grid import affine_matrix, apply_matrix

SHIFT_MM = np.array([-4.0, 3.0, 5.0])
"""How far the shift pair's anatomy moves, in LPS; (+4, −3, +5) in RAS."""

CENTRE = np.array([11.0, -23.0, 7.0])

_BLOBS = (((-12, 3, 14), (10, 7, 12), 0.9), ((13, -4, -3), (8, 8, 13), 0.6), ((-5, 2, -20), (12, 6, 8), -0.25))


def rotation(degrees, axis=(1, 2, 3)):
    return Rotation.from_rotvec(degrees * np.array(axis) / np.linalg.norm(axis), degrees=True).as_matrix()


def about_centre(linear, shift=0.0):
    return affine_matrix(linear, CENTRE - linear @ CENTRE + shift)


def phantom_grid(shape=(32, 40, 48), spacing=(2.5, 1.0, 1.5), turn=None, centre=CENTRE):
    """Shape and spacing are in array order (z, y, x)."""
    steps = np.eye(3)[:, ::-1] * spacing
    return Grid.centred(shape, steps if turn is None else turn @ steps, centre)


def oblique_grid(shape=(13, 17, 19), left_handed=False):
    return phantom_grid(shape, (3.1, 1.3, 1.7), rotation(30) * [1, 1, -1 if left_handed else 1])


def phantom(grid=None, to_anatomy=None):
    """A textured body with three labelled blobs. `to_anatomy`, a matrix or function, maps points into it."""
    grid = grid or phantom_grid()
    points = grid.points()
    if to_anatomy is not None:
        points = to_anatomy(points) if callable(to_anatomy) else apply_matrix(to_anatomy, points)
    points = points - CENTRE
    rng = np.random.default_rng(1)
    waves = np.sin(points @ rng.normal(0, 0.22, (3, 12)) + rng.uniform(0, 6, 12)).sum(-1)
    values = 0.45 + 0.05 * waves
    labels = np.zeros(grid.shape, np.uint8)
    for label, (centre, radii, contrast) in enumerate(_BLOBS, 1):
        radius = np.linalg.norm((points - centre) / radii, axis=-1)
        values += contrast / 2 * _within(radius, 8)
        labels[radius < 1] = label
    values *= _within(np.linalg.norm(points / (30, 16, 33), 4, axis=-1), 14)
    return Volume((1000 * values).astype(np.float32), grid), LabelMap(labels, grid)


def _within(radius, sharpness):
    return (1 - np.tanh((radius - 1) * sharpness)) / 2


def shifted(grid=None, shift=SHIFT_MM):
    """The phantom with its anatomy moved."""
    return phantom(grid, affine_matrix(np.eye(3), -shift))


def bend(points):
    """A smooth deformation of up to 3 mm along each axis."""
    return points + 3 * np.sin((points - CENTRE)[..., [2, 0, 1]] / (13, 12, 14))


def restored(image, order=(0, 1, 2), flips=()):
    """The same voxels at the same places, stored with their axes in another order and then some of them reversed."""
    array = np.flip(image.array.transpose(order), tuple(flips))
    steps = image.grid.voxel_vectors[:, order] * [-1 if axis in flips else 1 for axis in range(3)]
    return type(image)(array, Grid.centred(array.shape, steps, image.grid.centre))


def labelled_points(labels):
    return labels.grid.points()[labels.array != 0]


def error_mm(transform, points, expected):
    return np.linalg.norm(transform.map_points(points) - expected, axis=-1)
