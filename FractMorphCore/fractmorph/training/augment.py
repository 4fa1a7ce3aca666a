"""Batches of windows, varied as other patients and scanners would vary them.

Each window's random choices are a few numbers, drawn on the CPU. All work on voxels is done for the whole batch where
the network runs, and never waits for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..models import Preprocessing
from ..models.window import scale_windows, window_grid
from ..spatial import Grid
from ..spatial.filters import Filter
from ..spatial.sampling import index_grid, inside, sample
from .pairs import Source, TrainingPair
from .recipes import Variation

# A model that looks for its anatomy must also learn what is not: other places, and scans that resemble nothing.
_STRAY_WINDOWS, _DECOYS = 0.06, 0.04
# Neighbouring frames of a series barely differ, and the motion between them must be as small.
_STILL_PAIRS = 0.03
_KNOTS = 5


@dataclass(frozen=True)
class Batch:
    """The fixed and then the moving windows of B pairs."""

    images: Tensor
    """(2B, 1, D, H, W)."""
    labels: Tensor
    """(2B, labels, D, H, W), soft. With no labels it has no channels."""
    spacing_mm: Tensor
    """(B, 3)."""


@dataclass
class _Look:
    """How a window's values change. The defaults leave them."""

    blur: float = 0.0
    """Towards a blurred copy; below 0 it sharpens."""
    gamma: float = 1.0
    gain: float = 1.0
    offset: float = 0.0
    noise: float = 0.0
    labelled: float = 1.0
    """0 for a decoy."""


@dataclass
class _View:
    """One window of one scan."""

    source: Source
    to_source: np.ndarray
    """From the window's indices to the source's."""
    knots: np.ndarray
    """Of three smooth components of motion in voxels, and of the logarithm of the shading."""
    slice_shifts: np.ndarray
    look: _Look = field(default_factory=_Look)
    seed: int = 0


def make_batch(
    pairs: Sequence[TrainingPair],
    rngs: Sequence[np.random.Generator],
    window: Preprocessing,
    variation: Variation,
    label_count: int,
    *,
    searches: bool = False,
    depth: int | None = None,
) -> Batch:
    """Each pair has its own generator. `searches` says whether the model will look for its labels in whole scans."""
    drawn = [_draw(*each, window, variation, searches, depth) for each in zip(pairs, rngs, strict=True)]
    views = [pair[side] for side in (0, 1) for _, pair in drawn]
    shape, device = drawn[0][0].shape, pairs[0].fixed.image.values.device

    def on_device(arrays: Sequence[object]) -> Tensor:
        return torch.from_numpy(np.array(arrays, np.float32)).to(device, non_blocking=True)

    knots = on_device([view.knots for view in views])
    motion, log_shading = Filter.resizing(knots.shape[2:], shape, device)(knots).split([3, 1], 1)
    slice_shifts = on_device([view.slice_shifts for view in views])[..., None, None]
    moved = index_grid(shape, motion) + motion + slice_shifts
    to_source = on_device([view.to_source[:3] for view in views])
    index = torch.baddbmm(to_source[..., 3:], to_source[..., :3], moved.flatten(2)).view(moved.shape)
    numbers = torch.arange(1, label_count + 1, dtype=torch.uint8, device=device).view(-1, 1, 1, 1)
    cut = torch.stack([_cut(view.source, where, numbers) for view, where in zip(views, index, strict=True)])

    looks = on_device([astuple(view.look) for view in views])
    blur, gamma, gain, offset, noise, labelled = looks.T.reshape(-1, len(views), 1, 1, 1, 1)
    images = cut[:, :1] * log_shading.exp()
    blurred = Filter.box(shape, (1 if window.thick_slices else 3, 3, 3), device)(images)
    images = scale_windows(window, images.lerp(blurred, blur))
    images = (images**gamma * gain + offset).clamp_(0, 1)
    generators = [torch.Generator(device).manual_seed(view.seed) for view in views]
    grain = torch.stack([torch.randn(1, *shape, generator=generator, device=device) for generator in generators])
    spacing_mm = on_device([grid.spacing_mm for grid, _ in drawn])
    return Batch(images.addcmul_(grain, noise), cut[:, 1:] * labelled, spacing_mm)


def _cut(source: Source, index: Tensor, numbers: Tensor) -> Tensor:
    """The image, and then a channel for each label."""
    values = source.image.values
    if source.labels is not None:
        values = torch.cat([values, source.labels == numbers])
    return sample(values, index).mul_(inside(source.image.grid.shape, index))


def _draw(
    pair: TrainingPair,
    rng: np.random.Generator,
    window: Preprocessing,
    variation: Variation,
    searches: bool,
    depth: int | None,
) -> tuple[Grid, list[_View]]:
    """The window before it is varied, and the two views."""
    scan, centre, varied = pair.fixed.image.grid, pair.centre, variation.other_scanners
    if varied:
        centre = centre + scan.directions @ (rng.normal(0, 0.05, 3) * window.spacing_mm * window.shape)
        if searches and rng.random() < _STRAY_WINDOWS:
            centre = scan.centre + scan.directions @ (rng.uniform(-0.35, 0.35, 3) * scan.extent_mm)
        if rng.random() < _STILL_PAIRS:
            pair = replace(pair, moving=pair.fixed, fixed_to_moving=np.eye(4), one_series=True)
    upright = window_grid(window, scan, centre, depth)
    decoy = rng.choice(["inverted", "turned", "scrambled"]) if varied and searches and rng.random() < _DECOYS else None
    pose = _pose(variation, window.thick_slices, rng)
    if decoy == "turned" and (variation.any_turn or window.thick_slices):
        decoy = "scrambled"
    elif decoy == "turned":
        pose = pose[:, rng.permutation([[1, 2, 0], [2, 0, 1]])[0]] * rng.choice([-1, 1], 3)
    # The pose acts on millimetres, so that a window whose voxels are not cubes turns without shear.
    grid = Grid.centred(upright.shape, upright.directions @ pose * upright.spacing_mm, upright.centre)
    knots = (4, 2 if window.thick_slices else _KNOTS, _KNOTS, _KNOTS)
    views = [
        _View(source, grid.index_to(source.image.grid, matrix), np.zeros(knots), np.zeros((3, grid.shape[0])))
        for source, matrix in ((pair.fixed, None), (pair.moving, pair.fixed_to_moving))
    ]
    if varied:
        _vary(views, window, pair.one_series, decoy, rng)
    return upright, views


def _pose(variation: Variation, thick_slices: bool, rng: np.random.Generator) -> np.ndarray:
    """A 3×3 matrix along the window's axes."""
    angles = np.radians(rng.uniform(-1, 1, 3) * variation.turn_degrees)
    scales = np.exp(variation.zoom * (rng.uniform(-1, 1) + variation.other_scanners * rng.uniform(-0.35, 0.35, 3)))
    if thick_slices:
        angles[1:], scales[0] = 0, 1
    angles[0] += variation.any_turn * rng.uniform(-np.pi, np.pi)
    signs = np.where(variation.mirrored, rng.choice([-1, 1], 3), 1)
    return Rotation.from_euler("xyz", angles).as_matrix() * scales * signs


def _vary(
    views: list[_View], window: Preprocessing, one_series: bool, decoy: str | None, rng: np.random.Generator
) -> None:
    """Frames of one series share their scanner's ways. Other pairs differ in them, and are never aligned exactly."""
    width = float(np.mean(window.shape[1:]))
    knots, depth = views[0].knots.shape[1:], views[0].slice_shifts.shape[1]
    movable_axes = np.array([not window.thick_slices, 1, 1]).reshape(3, 1, 1, 1)
    shared_bend = rng.standard_normal((3, *knots)) * width
    shared_bend *= 0.3 if decoy == "scrambled" else rng.uniform(0, 0.025)
    if window.thick_slices and rng.random() < 0.3:
        # Each slice of a stack may be another breath-hold's.
        views[0].slice_shifts[1:] = views[1].slice_shifts[1:] = rng.normal(0, 0.01 * width, (2, depth))
    for view in views:
        if view is views[0] or not one_series:
            shading, look = _scanner(knots, window, rng)
        own_bend = rng.standard_normal(shared_bend.shape) * rng.uniform(0, 0.5 if one_series else 0.015 * width)
        view.knots = np.concatenate([(shared_bend + own_bend) * movable_axes, shading[None]])
        view.look = replace(look, gamma=look.gamma * np.exp(rng.normal(0, 0.05)), labelled=decoy is None)
        if decoy == "inverted":
            view.look = replace(view.look, gain=-look.gain, offset=1)
        view.seed = int(rng.integers(2**62))


def _scanner(knots: tuple[int, ...], window: Preprocessing, rng: np.random.Generator) -> tuple[np.ndarray, _Look]:
    """A made-up scanner: the logarithm of its shading at the knots, and what else it does to the values."""
    # CT's values mean the same on every scanner.
    spread = 1.0 if window.hounsfield is None else 0.25
    shading = rng.standard_normal(knots) * rng.uniform(0, 0.25) * spread
    gamma, gain = np.exp(rng.normal(0, [0.3, 0.1]) * spread)
    blur = rng.uniform(-0.7, 1) * (rng.random() < 0.4)
    noise = rng.uniform(0, 0.22) ** 2
    return shading, _Look(blur=blur, gamma=gamma, gain=gain, noise=noise)
