"""A generated heart-like pair of scans whose deformation is known in closed form. Needs no torch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .spatial import Grid, LabelMap, Volume

_CONTRACTION, _SHORTENING, _TWIST_RADIANS, _REACH_MM = 0.3, 0.08, 0.12, 38.0
_BREATHING_MM = np.array([2.0, -3.0, 1.0])


@dataclass(frozen=True)
class HeartPhantom:
    """Diastole is fixed and systole moving. The labels are 1, right ventricle; 2, myocardium; 3, left cavity."""

    fixed: Volume
    moving: Volume
    fixed_labels: LabelMap
    moving_labels: LabelMap

    MYOCARDIUM = 2

    @staticmethod
    def fixed_to_moving(points: np.ndarray) -> np.ndarray:
        """The true motion of points (..., 3): a shift, and contraction and twist that fade with distance."""
        x, y, z = np.moveaxis(points, -1, 0)
        near = np.exp(-(x**2 + y**2 + (z / 2) ** 2) / (2 * _REACH_MM**2))
        across = (x + 1j * y) * (1 - _CONTRACTION * near) * np.exp(1j * _TWIST_RADIANS * near)
        return np.stack([across.real, across.imag, z * (1 - _SHORTENING * near)], -1) + _BREATHING_MM


def heart_phantom() -> HeartPhantom:
    grid = Grid.centred((24, 112, 128), np.diag([1.6, 1.6, 5.0])[:, ::-1], (0, 0, 0))
    rng = np.random.default_rng(0)
    texture = ndimage.gaussian_filter(rng.standard_normal((72, 72, 72)), 1.0)
    images, labels = [], []
    for name, points in (("diastole", HeartPhantom.fixed_to_moving(grid.points())), ("systole", grid.points())):
        values, structures = _systole(points)
        values *= 1 + ndimage.map_coordinates(texture, np.moveaxis(points, -1, 0) / 3.2 + 36, order=1, mode="mirror")
        noisy = ndimage.gaussian_filter(values, (0, 0.6, 0.6)) + rng.normal(0, 6, grid.shape)
        images.append(Volume(noisy.clip(0).astype(np.int16), grid, f"the phantom in {name}"))
        labels.append(LabelMap(structures, grid, f"the phantom's labels in {name}"))
    return HeartPhantom(images[0], images[1], labels[0], labels[1])


def _systole(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Brightness and label at each point."""
    values, labels = np.zeros(points.shape[:-1]), np.zeros(points.shape[:-1], np.uint8)
    for centre, radii, brightness, label in (
        ((0, 0, 0), (96, 82, 400), 260, 0),
        ((58, 14, 10), (26, 48, 90), 40, 0),
        ((-62, 20, 10), (22, 42, 90), 40, 0),
        ((6, 58, 0), (10, 10, 400), 620, 0),
        ((-20, -8, 4), (24, 29, 36), 700, 1),
        ((2, -3, 0), (26, 25, 44), 150, 2),
        ((2, -3, 3), (16, 15, 36), 780, 3),
    ):
        within = np.square((points - centre) / radii).sum(-1) < 1
        values[within], labels[within] = brightness, label
    return values, labels
