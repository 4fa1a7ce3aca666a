"""Random windows of a training pair, varied as other patients and scanners would vary them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..models import Preprocessing
from ..models.window import scale_window, window_grid
from ..spatial import Grid
from ..spatial.filters import Filter
from ..spatial.raster import Raster
from ..spatial.sampling import index_grid, inside, map_vectors, sample
from .pairs import TrainingPair

# The share of windows that lie anywhere in the scan, so that the network also learns what is not its anatomy.
_STRAY_WINDOWS = 0.08


@dataclass(frozen=True)
class Example:
    """The fixed and then the moving window: images (2, 1, D, H, W) and soft labels (2, labels, D, H, W)."""

    images: Tensor
    labels: Tensor | None
    spacing_mm: np.ndarray

    def to(self, device: torch.device) -> Example:
        return Example(self.images.to(device), None if self.labels is None else self.labels.to(device), self.spacing_mm)


def random_example(pair: TrainingPair, window: Preprocessing, label_count: int, rng: np.random.Generator) -> Example:
    scan = pair.fixed.image.grid
    size_mm = np.multiply(window.spacing_mm, window.shape)
    centre = pair.centre + scan.directions @ (rng.normal(0, 0.05, 3) * size_mm)
    if label_count and rng.random() < _STRAY_WINDOWS:
        centre = scan.centre + scan.directions @ (rng.uniform(-0.35, 0.35, 3) * scan.extent_mm)
    upright = window_grid(window, scan, centre)
    grid = Grid.centred(upright.shape, upright.steps @ _random_pose(window.thick_slices, rng), upright.centre)
    free_axes = torch.tensor([not window.thick_slices, True, True]).view(3, 1, 1, 1)
    bend = _smooth_noise(3, grid.shape, rng) * free_axes * rng.uniform(0, 0.025) * grid.shape[2]
    gamma, images, labels = np.exp(rng.normal(0, 0.25)), [], []
    shading = (_smooth_noise(1, grid.shape, rng) * rng.uniform(0, 0.2)).exp()
    for subject, fixed_to_subject in ((pair.fixed, None), (pair.moving, pair.fixed_to_moving)):
        to_subject = grid.index_to(subject.image.grid, fixed_to_subject)
        # Linear alignment is never exact, so each window gets a small motion of its own.
        motion = bend + _smooth_noise(3, grid.shape, rng) * free_axes * rng.uniform(0, 0.5)
        index = index_grid(grid.shape, motion, to_subject) + map_vectors(to_subject, motion)
        present = inside(subject.image.grid.shape, index)
        image = Raster(sample(subject.image.values, index) * present * shading, upright)
        images.append(_degrade(image, window, gamma, rng))
        if subject.labels is not None:
            one_hot = subject.labels == torch.arange(1, label_count + 1, dtype=torch.uint8).view(-1, 1, 1, 1)
            labels.append(sample(one_hot.float(), index) * present)
    return Example(torch.stack(images), torch.stack(labels) if labels else None, upright.spacing_mm)


def _random_pose(thick_slices: bool, rng: np.random.Generator) -> np.ndarray:
    """A 3×3 matrix on window indices. Thick slices are planned by hand, so they come in every in-plane pose."""
    scales = np.exp(rng.uniform(-0.17, 0.17) + rng.uniform(-0.06, 0.06, 3))
    if not thick_slices:
        return Rotation.from_rotvec(rng.normal(0, 0.1, 3)).as_matrix() * scales
    scales[0] = 1
    return Rotation.from_rotvec([rng.uniform(-np.pi, np.pi), 0, 0]).as_matrix() * scales * rng.choice([-1, 1], 3)


def _smooth_noise(channels: int, shape: tuple[int, ...], rng: np.random.Generator) -> Tensor:
    knots = torch.from_numpy(rng.standard_normal((channels, 2, 5, 5), np.float32))
    return Filter.resizing(knots.shape[1:], shape, knots.device)(knots)


def _degrade(image: Raster, window: Preprocessing, gamma: float, rng: np.random.Generator) -> Tensor:
    if rng.random() < 0.2:
        image = image.blurred(rng.uniform(0.3, 1) * min(window.spacing_mm))
    values = scale_window(window, image.values) ** (gamma * np.exp(rng.normal(0, 0.05)))
    return values + torch.from_numpy(rng.standard_normal(values.shape, np.float32)) * rng.uniform(0, 0.2) ** 2
