"""A contracting, twisting cylinder whose strain is known in closed form."""

import numpy as np

from fractmorph.spatial import LabelMap, Volume
from phantoms import phantom_grid

INNER_MM, OUTER_MM = 22.0, 33.0
CAVITY, WALL = 1, 2


def _phase(frame, frames):
    return np.sin(np.pi * frame / frames) ** 2


def _lost_area(phase, ejection):
    """The wall is incompressible: every circle in it loses the same area, which this is over pi."""
    return ejection * phase * INNER_MM**2


def beating_cylinder(frames=12, ejection=0.45, twist=0.15, texture=0.12, noise=8.0, grid=None):
    """The frames of one beat from end-diastole, and the labels of frame 0."""
    grid = grid or phantom_grid((4, 72, 72), (8.0, 1.5, 1.5))
    local = (grid.points() - grid.centre) @ grid.directions
    place = local[..., 2] + 1j * local[..., 1]
    rng = np.random.default_rng(0)
    waves, offsets = rng.normal(0, 0.35, (2, 24)), rng.uniform(0, 6, 24)
    images = []
    for frame in range(frames):
        lost = _lost_area(_phase(frame, frames), ejection)
        radius = np.sqrt(np.minimum(np.abs(place) ** 2 + lost, np.abs(place) ** 2 * INNER_MM**2 / (INNER_MM**2 - lost)))
        start = radius * np.exp(1j * (np.angle(place) - twist * _phase(frame, frames)))
        pattern = np.sin(np.stack([start.real, start.imag], -1) @ waves + offsets).sum(-1) / np.sqrt(12)
        edges = [(1 + np.tanh((np.abs(place) - np.sqrt(r**2 - lost)) / 0.8)) / 2 for r in (INNER_MM, OUTER_MM)]
        values = (800 - 550 * edges[0] + 200 * edges[1]) * (1 + texture * pattern)
        images.append(Volume((values + rng.normal(0, noise, grid.shape)).astype(np.float32), grid))
    labels = np.select([np.abs(place) < INNER_MM, np.abs(place) < OUTER_MM], [CAVITY, WALL]).astype(np.uint8)
    return images, LabelMap(labels, grid)


def true_peak_strain(ejection=0.45):
    """Means over the wall's area at end-systole."""
    squared_radius = np.linspace(INNER_MM**2, OUTER_MM**2, 1000)
    squared_stretch = 1 - _lost_area(1, ejection) / squared_radius
    return {"radial": np.mean(1 / squared_stretch - 1) / 2, "circumferential": np.mean(squared_stretch - 1) / 2}
