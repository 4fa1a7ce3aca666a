"""Refining a displacement field from coarse to fine: Gauss-Newton demons with fluid and diffusion regularisation.

Each step divides the smoothed force by the smoothed stiffness, adds momentum, and composes the result with the field
(Vercauteren et al., NeuroImage 2009). The field is then smoothed a little. No autograd is needed.

A level's `detail` is the size of motion that it follows, usually one of its voxels. The field has a node every two
details.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ...objectives.measures import Windows
from ...progress import Progress
from ...spatial import Grid, fields
from ...spatial.filters import Filter
from ...spatial.raster import Raster
from ..scan import Scan
from ..steering import UNSTEERED, Steering
from .motion_box import MotionBox
from .schedule import Level, Refinement
from .terms import ImageTerm, LandmarkTerm, Term

# Of the Gaussian that smooths the field, in details.
_FIELD_WIDTH = 2.0
# A step also reaches this far towards the next node along a coarser axis, which keeps thick slices from crossing.
_LEAST_STEP_WIDTH_NODES = 0.6
# In voxels: the longest step, and one too short to matter.
_LONGEST_STEP, _SETTLED = 1.0, 0.02
_GAIN, _MOMENTUM = 1.8, 0.6
_STEPS_PER_STIFFNESS = 6
# Damping, as shares of the mean stiffness and of a node's stiffness along all axes together.
_DAMPING, _CROSS_DAMPING = 0.3, 0.1
# After each step the field moves this far towards its smoothed self, and further where the images say little.
_ELASTICITY = 0.04
# All the outlines together are this stiff relative to the images; each landmark, relative to the images around it.
_OUTLINE_WEIGHT, _LANDMARK_WEIGHT = 2.0, 30.0


@dataclass(frozen=True)
class Problem:
    """Find u such that the moving scan at `linear @ (x + u(x))` is like the fixed scan at x."""

    fixed: Scan
    moving: Scan
    linear: np.ndarray
    steering: Steering = UNSTEERED


@dataclass(frozen=True)
class _Smoothing:
    step: Filter
    step_across_slices: Filter | None
    """For the component across thick slices."""
    field: Filter
    weak_support: float

    def of_step(self, vectors: Tensor) -> Tensor:
        if self.step_across_slices is None:
            return self.step(vectors)
        return torch.cat([self.step_across_slices(vectors[:1]), self.step(vectors[1:])])


@dataclass(frozen=True)
class _Resistance:
    """What a step needs of the terms' stiffness."""

    stiffness: Tensor
    """Of all terms together, smoothed and damped."""
    steering_scales: list[Tensor]
    """What each steering term is multiplied by, to give it its share of the images' stiffness."""
    elasticity: Tensor
    """How far each node moves towards the smoothed field after a step."""

    @classmethod
    def of(cls, stiffness: Tensor, steering: list[tuple[Tensor, float]], smoothing: _Smoothing) -> _Resistance:
        usual = stiffness.mean((1, 2, 3), keepdim=True) + 1e-12
        scales = [weight * usual.mean() / (extra.mean() + 1e-12) for extra, weight in steering]
        for (extra, _), scale in zip(steering, scales, strict=True):
            stiffness.addcmul_(extra, scale)
        stiffness = smoothing.of_step(stiffness)
        total = stiffness.sum(0)
        stiffness.add_(total, alpha=_CROSS_DAMPING).add_(usual, alpha=_DAMPING)
        # Where the images say little, the field follows its surroundings all the more.
        unsupported = total.div_(smoothing.weak_support * usual.sum()).add_(1).reciprocal_()
        return cls(stiffness, scales, unsupported.mul_(1 - _ELASTICITY).add_(_ELASTICITY))


def refine(problem: Problem, how: Refinement, progress: Progress, field: Raster | None = None) -> Raster:
    """The field, in its own voxels, improved from `field` or from none."""
    pyramid = _pyramid(problem, how, progress)
    windows = Windows(how.window_voxels, how.difference_share, how.robustness)
    costs = np.cumsum([0] + [level.iterations * pairs[0][0].grid.voxel_count for level, pairs in reversed(pyramid)])
    for start, stop in pairwise(costs / costs[-1]):
        level, ((fixed, moving), *outlines) = pyramid.pop()
        detail_mm = max(level.voxel_mm * how.stiffness, how.finest_detail_mm)
        nodes = fixed.grid.coarsened(2 * detail_mm)
        if field is None:
            field = Raster(fixed.image.values.new_zeros(3, *nodes.shape), nodes)
        else:
            field = fields.on_parallel(field, nodes)
        box = MotionBox.on_motion(field) if level.only_where_moved else None
        if box:
            fixed, field = box.part_of(fixed), box.field
            nodes = field.grid
        images = ImageTerm(fixed, moving, problem.linear, how.measure, nodes, level.voxel_mm, windows)
        step_mm = np.maximum(level.step_width * detail_mm, _LEAST_STEP_WIDTH_NODES * nodes.spacing_mm)
        smoothing = _smoothing(nodes, step_mm, detail_mm, how, problem.fixed.grid, field.values.device)
        steering = _steering_terms(problem, outlines, nodes, level.voxel_mm, step_mm)
        field = _descend(images, steering, field, smoothing, level, progress.part(start, stop))
        if box:
            field = box.merged(field)
    assert field is not None
    return field


def _smoothing(
    nodes: Grid, step_mm: np.ndarray, detail_mm: float, how: Refinement, scan: Grid, device: torch.device
) -> _Smoothing:
    def gaussian(sigma_mm: np.ndarray | float) -> Filter:
        return Filter.between(nodes, nodes, device, sigma_mm)

    across = None
    if how.across_slices_width and scan.has_thick_slices and scan.shape[0] > 1:
        # Thick slices show the motion across them only coarsely, so it must not vary quickly within them either.
        in_plane_mm = how.across_slices_width * scan.spacing_mm[0]
        across = gaussian(np.maximum(step_mm, (0, in_plane_mm, in_plane_mm)))
    return _Smoothing(gaussian(step_mm), across, gaussian(_FIELD_WIDTH * detail_mm), how.weak_support)


def _pyramid(problem: Problem, how: Refinement, progress: Progress) -> list[tuple[Level, list[tuple[Scan, ...]]]]:
    """For each level that has iterations: the pair of scans, and then the pair of outlines if they steer."""
    pairs: list[tuple[Scan, ...]] = [(problem.fixed, problem.moving)]
    if outlines := problem.steering.outlines:
        pairs.append((Scan(outlines.fixed, None), Scan(outlines.moving, None)))
    pyramid = []
    for level in how.levels:
        progress.report(0)
        pairs = [(fixed.coarsened(level.voxel_mm), moving.coarsened(level.voxel_mm)) for fixed, moving in pairs]
        if level is how.levels[0]:
            pairs[0] = tuple(scan.blurred(how.blur_voxels * level.voxel_mm) for scan in pairs[0])
        if level.iterations:
            pyramid.append((level, pairs))
    return pyramid


def _steering_terms(
    problem: Problem, outlines: list[tuple[Scan, ...]], nodes: Grid, voxel_mm: float, step_mm: np.ndarray
) -> list[tuple[Term, float]]:
    """Each with its total stiffness relative to the images'."""
    terms: list[tuple[Term, float]] = [
        (ImageTerm(fixed, moving, problem.linear, "mse", nodes, voxel_mm, Windows()), _OUTLINE_WEIGHT)
        for fixed, moving in outlines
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
    smoothing: _Smoothing,
    level: Level,
    progress: Progress,
) -> Raster:
    terms, weights = [images, *(term for term, _ in steering)], [weight for _, weight in steering]
    u = field.values
    nodes_per_mm = u.new_tensor(1 / field.grid.spacing_mm).view(3, 1, 1, 1)
    velocity = torch.zeros_like(u)
    for done in range(level.iterations):
        progress.report(done / level.iterations)
        if done % _STEPS_PER_STIFFNESS == 0:
            forces, stiffnesses = zip(*(term.force_and_stiffness(u) for term in terms), strict=True)
            resistance = _Resistance.of(stiffnesses[0], list(zip(stiffnesses[1:], weights, strict=True)), smoothing)
        else:
            forces = tuple(term.force(u) for term in terms)
        force = forces[0]
        for extra_force, scale in zip(forces[1:], resistance.steering_scales, strict=True):
            force.addcmul_(extra_force, scale)
        velocity.mul_(_MOMENTUM).addcdiv_(smoothing.of_step(force), resistance.stiffness, value=_GAIN)
        voxels = velocity.square().sum(0).sqrt_().div_(level.voxel_mm)
        if voxels.max() < _SETTLED:
            break
        velocity /= voxels.div_(_LONGEST_STEP).clamp_(min=1)
        u = fields.compose(velocity * nodes_per_mm, u)
        u.lerp_(smoothing.field(u), resistance.elasticity)
    return Raster(u, field.grid)
