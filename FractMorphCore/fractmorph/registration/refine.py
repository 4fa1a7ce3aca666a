"""Multi-scale optimisation of a displacement field for one pair, without autograd.

Each step divides the smoothed force by the smoothed stiffness, as Gauss-Newton would, adds momentum, and composes
the result with the field. A level's `detail` is the size of motion that it follows, usually one of its voxels. The
field has a node every two details.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..progress import Progress
from ..spatial import Grid, fields
from ..spatial.filters import Filter
from ..spatial.raster import Raster
from .intensities import Scan
from .schedule import Level
from .steering import UNSTEERED, Steering
from .terms import ImageTerm, LandmarkTerm, Term

# Of the Gaussian that smooths the field, in details.
_FIELD_WIDTH = 2.0
# A step also reaches this far towards the next node along a coarser axis, which keeps thick slices from crossing.
_LEAST_STEP_WIDTH_NODES = 0.6
# In voxels: the longest step, and one too short to matter.
_LONGEST_STEP, _SETTLED = 1.0, 0.02
_GAIN, _MOMENTUM = 1.8, 0.6
# Damping, as shares of the mean stiffness and of a node's stiffness along all axes together.
_DAMPING, _CROSS_DAMPING = 0.3, 0.1
# After each step the field moves this far towards its smoothed self; halfway where stiffness is this share of the mean.
_ELASTICITY, _WEAK_SUPPORT = 0.04, 0.3
# Below this local correlation, the field gets no finer.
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
    eagerness: float = 0.85
    """See `LocalCorrelation`."""


def refine(problem: Problem, levels: Sequence[Level], progress: Progress, field: Raster | None = None) -> Raster:
    """The field, in its own voxels, improved from `field` or from none. `levels` run from fine to coarse."""
    pyramid = _pyramid(problem, levels, progress)
    costs = np.cumsum([0] + [level.steps * pairs[0][0].grid.voxel_count for level, pairs in reversed(pyramid)])
    detail_mm, agreement = 0.0, 1.0
    for number, (start, stop) in enumerate(zip(costs[:-1] / costs[-1], costs[1:] / costs[-1], strict=True)):
        level, ((fixed, moving), *outlines) = pyramid.pop()
        wanted_mm = level.voxel_mm * level.stiffer * problem.smoothness
        # Where the scans stop agreeing, as two people's do, a finer field would only fit what they do not share.
        # It gets one more level of sharper images, and no more.
        if agreement > _LEAST_AGREEMENT:
            detail_mm = wanted_mm
        elif detail_mm > 3 * wanted_mm:
            break
        nodes = fixed.grid.coarsened(2 * detail_mm)
        field = (
            fields.on_parallel(field, nodes) if field else Raster(fixed.image.values.new_zeros(3, *nodes.shape), nodes)
        )
        images = ImageTerm(fixed, moving, problem.linear, problem.measure, nodes, level.voxel_mm, problem.eagerness)
        step_mm = np.maximum(level.step_width * detail_mm, _LEAST_STEP_WIDTH_NODES * nodes.spacing_mm)
        smoothing = [
            Filter.between(nodes, nodes, field.values.device, mm) for mm in (step_mm, _FIELD_WIDTH * detail_mm)
        ]
        steering = _steering_terms(problem, outlines, nodes, level.voxel_mm, step_mm)
        field = _descend(images, steering, field, smoothing, level, progress.part(start, stop))
        if number and pyramid and not steering:
            agreement = images.agreement(field.values)
    assert field is not None
    return field


def _pyramid(
    problem: Problem, levels: Sequence[Level], progress: Progress
) -> list[tuple[Level, list[tuple[Scan, Scan]]]]:
    """For each level that has steps: the pair of scans, and then the pair of outlines if they steer."""
    pairs = [(problem.fixed, problem.moving)]
    if outlines := problem.steering.outlines:
        pairs.append((Scan(outlines.fixed, None), Scan(outlines.moving, None)))
    pyramid = []
    for level in levels:
        progress.report(0)
        pairs = [(fixed.coarsened(level.voxel_mm), moving.coarsened(level.voxel_mm)) for fixed, moving in pairs]
        if level.steps:
            pyramid.append((level, pairs))
    return pyramid


def _steering_terms(
    problem: Problem, outlines: list[tuple[Scan, Scan]], nodes: Grid, voxel_mm: float, step_mm: np.ndarray
) -> list[tuple[Term, float]]:
    """Each with its total stiffness relative to the images'."""
    terms: list[tuple[Term, float]] = [
        (ImageTerm(*pair, problem.linear, "mse", nodes, voxel_mm), _OUTLINE_WEIGHT) for pair in outlines
    ]
    if landmarks := problem.steering.landmarks:
        reached = np.minimum(np.sqrt(2 * np.pi) * step_mm / nodes.spacing_mm, nodes.shape).prod()
        weight = _LANDMARK_WEIGHT * reached * len(landmarks.fixed) / nodes.voxel_count
        terms.append((LandmarkTerm(landmarks, problem.linear, nodes, problem.fixed.image.values.device), float(weight)))
    return terms


def _descend(
    images: Term,
    steering: list[tuple[Term, float]],
    field: Raster,
    smoothing: list[Filter],
    level: Level,
    progress: Progress,
) -> Raster:
    u, (smooth_step, smooth_field) = field.values, smoothing
    nodes_per_mm = u.new_tensor(1 / field.grid.spacing_mm).view(3, 1, 1, 1)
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
        stiffness.add_(total, alpha=_CROSS_DAMPING).add_(usual, alpha=_DAMPING)
        velocity.mul_(_MOMENTUM).addcdiv_(smooth_step(force), stiffness, value=_GAIN)
        voxels = velocity.square().sum(0).sqrt_().div_(level.voxel_mm)
        if voxels.max() < _SETTLED:
            break
        velocity /= voxels.div_(_LONGEST_STEP).clamp_(min=1)
        u = fields.compose(velocity * nodes_per_mm, u)
        # Where the images say little, the field follows its surroundings all the more.
        unsupported = total.div_(_WEAK_SUPPORT * usual.sum()).add_(1).reciprocal_()
        u.lerp_(smooth_field(u), unsupported.mul_(1 - _ELASTICITY).add_(_ELASTICITY))
    return Raster(u, field.grid)
