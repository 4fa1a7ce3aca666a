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
_ELASTICITY = 0.1
_LEAST_AGREEMENT = 0.8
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
    eagerness: float = 0.7
    """See `LocalCorrelation`."""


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
    detail_mm, agreement = 0.0, 1.0
    for start, stop in zip(costs[:-1] / costs[-1], costs[1:] / costs[-1], strict=True):
        level, pairs = pyramid.pop()
        # Where the scans stop agreeing, as two people's do, a finer field would only fit what they do not share.
        if agreement > t("agree", _LEAST_AGREEMENT) or problem.steering is not UNSTEERED:
            detail_mm = level.voxel_mm * problem.smoothness * t("sm", 1.0) * level.stiffer
        elif level.voxel_mm * problem.smoothness * level.stiffer < 0.4 * detail_mm:
            break
        nodes, like = pairs[0][0].grid.coarsened(2 * detail_mm), pairs[0][0].image.values
        u = like.new_zeros(3, *nodes.shape) if field is None else fields.on_parallel(field, nodes).values
        images = ImageTerm(*pairs[0], problem.linear, t("meas", problem.measure), nodes, level.voxel_mm, t("ssd", problem.eagerness))
        steering = _steering_terms(problem, pairs[1:], nodes, level.voxel_mm)
        for extra, weight in t("extra", []):
            steering.append((ImageTerm(*pairs[0], problem.linear, extra, nodes, level.voxel_mm), weight))
        field = _descend(images, steering, Raster(u, nodes), detail_mm, level, progress.part(start, stop))
        if pyramid and level is not levels[-1]:
            agreement = images.agreement(field.values)
            if t("dbg", 0): print(round(level.voxel_mm, 1), round(agreement, 2), end=" | ")
    assert field is not None
    return field


def _steering_terms(
    problem: Problem, outlines: list[tuple[Scan, Scan]], nodes: Grid, voxel_mm: float
) -> list[tuple[Term, float]]:
    """Each with its total stiffness relative to the images'."""
    terms: list[tuple[Term, float]] = []
    for fixed_outline, moving_outline in outlines:
        terms.append(
            (ImageTerm(fixed_outline, moving_outline, problem.linear, "mse", nodes, voxel_mm), _OUTLINE_WEIGHT)
        )
    if landmarks := problem.steering.landmarks:
        reached = np.prod(np.maximum(np.sqrt(2 * np.pi) * _SMOOTHING * voxel_mm * problem.smoothness / nodes.spacing_mm, 1))
        weight = _LANDMARK_WEIGHT * reached * len(landmarks.fixed) / nodes.voxel_count
        terms.append((LandmarkTerm(landmarks, problem.linear, nodes, problem.fixed.image.values.device), float(weight)))
    return terms


def _descend(
    images: Term, steering: list[tuple[Term, float]], field: Raster, detail_mm: float, level: Level, progress: Progress
) -> Raster:
    u, nodes = field.values, field.grid
    # Smoothing reaches a little into the next thick slice, however far away that is, which keeps slices from crossing.
    across_slices = nodes.spacing_mm * (nodes.spacing_mm > 2.1 * detail_mm)
    smooth_step = Filter.between(nodes, nodes, u.device, np.maximum(t("fluid", _SMOOTHING) * detail_mm, t("zfl", 0.6) * across_slices))
    smooth_field = Filter.between(nodes, nodes, u.device, np.maximum(t("esig", _SMOOTHING) * detail_mm, t("zel", 0.5) * across_slices))
    nodes_per_mm = u.new_tensor(1 / nodes.spacing_mm).view(3, 1, 1, 1)
    velocity = torch.zeros_like(u)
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
        total = stiffness.sum(0)
        stiffness.add_(total, alpha=t("diag", _CROSS_DAMPING)).add_(usual, alpha=t("damp", _DAMPING))
        velocity.mul_(t("mom", _MOMENTUM)).addcdiv_(smooth_step(force), stiffness, value=t("gain", _GAIN))
        voxels = velocity.square().sum(0).sqrt_().div_(level.voxel_mm)
        if voxels.max() < _SETTLED:
            break
        velocity /= voxels.div_(_LONGEST_STEP).clamp_(min=1)
        u = fields.compose(velocity * nodes_per_mm, u)
        # Where the images say little, the field follows its surroundings all the more.
        unsupported = total.div_(t("sup", 0.1) * usual.sum()).add_(1).reciprocal_()
        u.lerp_(smooth_field(u), unsupported.mul_(t("emax", 1.0) - t("elastic", _ELASTICITY)).add_(t("elastic", _ELASTICITY)))
        if t("jac", 0):
            from ..spatial.jacobian import determinant
            from ..spatial.filters import gradient
            g = gradient(u)
            for a in range(3): g[a, a] += 1
            w = (determinant(*g).clamp_(min=1e-2).log_().abs_() - t("jac0", 0.5)).clamp_(0, 1) * t("jac", 0)
            u.lerp_(smooth_field(u), smooth_field(w).clamp_(max=1))
    return Raster(u, nodes)
