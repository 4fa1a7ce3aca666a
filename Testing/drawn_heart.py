"""A short-axis stack drawn from ellipses, lifelike enough for the shipped cardiac model to take it for a heart."""

import numpy as np
from scipy import ndimage

from fractmorph.spatial import LabelMap, Volume
from phantoms import CENTRE

RIGHT_VENTRICLE, MYOCARDIUM, LEFT_CAVITY = 1, 2, 3


def drawn_heart(grid, *, systole=False):
    """An MR-like image and its labels. The heart's long axis runs along z."""
    x, y, z = np.moveaxis(grid.points() - CENTRE, -1, 0)
    taper = np.sqrt(np.clip(1 - ((z - 25) / 75) ** 2, 0.01, 1))

    def within(centre, radii):
        return np.hypot((x - centre[0]) / radii[0], (y - centre[1]) / radii[1]) < taper

    cavity_mm, wall_mm, right_mm = (17, 30, 27) if systole else (26, 34, 36)
    labels = np.zeros(grid.shape, np.uint8)
    labels[within((-22, -4), (right_mm, 1.1 * right_mm))] = RIGHT_VENTRICLE
    labels[within((5, 0), (wall_mm, wall_mm))] = MYOCARDIUM
    labels[within((5, 0), (cavity_mm, cavity_mm))] = LEFT_CAVITY

    rng = np.random.default_rng(1)
    waves = np.sin(np.stack([x, y, z], -1) @ rng.normal(0, 0.12, (3, 12)) + rng.uniform(0, 6, 12)).sum(-1)
    values = 0.33 + 0.05 * waves
    values[np.hypot((x - 62) / 26, (y - 15) / 55) < 1] = 0.04
    for label, brightness in ((RIGHT_VENTRICLE, 0.8), (MYOCARDIUM, 0.2), (LEFT_CAVITY, 0.85)):
        values[labels == label] = brightness
    values = ndimage.gaussian_filter(values, 1.2 / grid.spacing_mm)
    values += np.random.default_rng(int(systole)).normal(0, 0.015, grid.shape)
    return Volume((1000 * values).astype(np.float32), grid), LabelMap(labels, grid)
