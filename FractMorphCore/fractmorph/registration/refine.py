"""Multi-scale optimisation of a displacement field for one pair, without autograd.

Each step divides the smoothed force by the smoothed stiffness, as Gauss-Newton would, adds momentum, and composes
the result with the field. The field has a node at every second voxel of the level.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..progress import Progress
from ..spatial import Grid, fields
from ..spatial.filters import Filter
from ..spatial.raster import Raster
from ..tune import t
from .intensities import Scan
from .schedule import Level
from .steering import UNSTEERED, Steering
from .terms import ImageTerm, LandmarkTerm, Term

# In voxels of a level: the width that smooths each step and the field, the longest step, and one too short to matter.
_SMOOTHING, _LONGEST_STEP, _SETTLED = 2.0, 1.0, 0.02
_GAIN, _MOMENTUM = 1.5, 0.6
# Damping, as shares of the mean stiffness and of a node's stiffness along all axes together.
_DAMPING, _CROSS_DAMPING = 0.3, 0.1
# How far the field moves towards its smoothed self after each step.
_ELASTICITY = 0.2
# All the outlines together are this stiff relative to the images; each landmark, relative to the images around it.
_OUTLINE_WEIGHT, _LANDMARK_WEIGHT = 2.0, 30.0


@dataclass(frozen=True)
class Problem:
    """Find u such that the moving scan at `linear @ (x + u(x))` is like the fixed scan at x."""

    fixed: Scan
    moving: Scan
    linear: np.ndarray
    measure: str
    smoothness: float = 1.0
    steering: Steering = UNSTEERED


def refine(problem: Problem, levels: Sequence[Level], progress: Progress, field: Raster | None = None) -> Raster:
    """The field, in its own voxels, improved from `field` or from none. `levels` run from fine to coarse."""
    pairs = [(problem.fixed, problem.moving)]
    if outlines := problem.steering.outlines:
        pairs.append((Scan(outlines.fixed, None), Scan(outlines.moving, None)))
    pyramid = []
    for level in levels:
        progress.report(0)
        pairs = [(fixed.coarsened(level.voxel_mm), moving.coarsened(level.voxel_mm)) for fixed, moving in pairs]
        if level.steps:
            pyramid.append((level, pairs))
    costs = np.cumsum([0] + [level.steps * pairs[0][0].grid.voxel_count for level, pairs in reversed(pyramid)])
    for start, stop in zip(costs[:-1] / costs[-1], costs[1:] / costs[-1], strict=True):
        level, pairs = pyramid.pop()
        nodes, like = pairs[0][0].grid.coarsened(2 * level.voxel_mm), pairs[0][0].image.values
        u = like.new_zeros(3, *nodes.shape) if field is None else fields.on_parallel(field, nodes).values
        terms = _terms(problem, pairs, nodes, level.voxel_mm)
        field = Raster(_descend(terms, Raster(u, nodes), level, problem.smoothness, progress.part(start, stop)), nodes)
    assert field is not None
    return field


def _terms(problem: Problem, pairs: list[tuple[Scan, Scan]], nodes: Grid, voxel_mm: float) -> list[tuple[Term, float]]:
    """The images' term first; each with its total stiffness relative to theirs."""
    (fixed, moving), *outlines = pairs
    terms: list[tuple[Term, float]] = [
        (ImageTerm(fixed, moving, problem.linear, problem.measure, nodes, voxel_mm), 1.0)
    ]
    for fixed_outline, moving_outline in outlines:
        terms.append(
            (ImageTerm(fixed_outline, moving_outline, problem.linear, "mse", nodes, voxel_mm), _OUTLINE_WEIGHT)
        )
    if landmarks := problem.steering.landmarks:
        reached = np.prod(np.maximum(np.sqrt(2 * np.pi) * _SMOOTHING * voxel_mm / nodes.spacing_mm, 1))
        weight = _LANDMARK_WEIGHT * reached * len(landmarks.fixed) / nodes.voxel_count
        terms.append((LandmarkTerm(landmarks, problem.linear, nodes, fixed.image.values.device), float(weight)))
    return terms


def _descend(
    terms: list[tuple[Term, float]], field: Raster, level: Level, smoothness: float, progress: Progress
) -> Tensor:
    u, nodes = field.values, field.grid
    width_mm = t("fluid", _SMOOTHING) * level.voxel_mm * smoothness
    # Steps are shared a little with the next thick slice, however far away it is; that keeps slices from crossing.
    smooth_step = Filter.between(
        nodes,
        nodes,
        u.device,
        np.maximum(width_mm, t("zfl", 0.6) * nodes.spacing_mm * (nodes.spacing_mm > 2.1 * level.voxel_mm)),
    )
    smooth_field = Filter.between(nodes, nodes, u.device, t("esig", 1.0) * width_mm)
    nodes_per_mm = u.new_tensor(1 / nodes.spacing_mm).view(3, 1, 1, 1)
    velocity = torch.zeros_like(u)
    (images, _), *steering = terms
    for done in range(level.steps):
        progress.report(done / level.steps)
        force, stiffness = images(u)
        usual = stiffness.mean((1, 2, 3), keepdim=True) + 1e-12
        for term, weight in steering:
            extra_force, extra_stiffness = term(u)
            scale = weight * usual.mean() / (extra_stiffness.mean() + 1e-12)
            force.addcmul_(extra_force, scale)
            stiffness.addcmul_(extra_stiffness, scale)
        stiffness = smooth_step(stiffness)
        stiffness = stiffness.add_(stiffness.sum(0), alpha=t("diag", _CROSS_DAMPING)).add_(
            usual, alpha=t("damp", _DAMPING)
        )
        velocity.mul_(t("mom", _MOMENTUM)).addcdiv_(smooth_step(force), stiffness, value=t("gain", _GAIN))
        voxels = velocity.square().sum(0).sqrt_().div_(level.voxel_mm)
        if voxels.max() < _SETTLED:
            break
        velocity /= voxels.div_(_LONGEST_STEP).clamp_(min=1)
        u = fields.compose(velocity * nodes_per_mm, u)
        u.lerp_(smooth_field(u), t("elastic", _ELASTICITY))
    return u
