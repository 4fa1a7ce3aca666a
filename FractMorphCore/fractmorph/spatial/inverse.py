"""Inverting a deformation as a short chain of cubic B-splines.

Where tissue is compressed, the inverse has detail that is far finer than the deformation's own knots. So the first
spline undoes only the smooth part of that. What is left is mild, and a second spline undoes it from finer knots, which
cover just the box that needs them. A third may do the same for the second.

The work is done in the indices of the deformation's knots.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..progress import SILENT, Progress
from .bsplines import filtered, prefilter_matrix
from .grid import Grid, apply_linear_part, apply_matrix
from .newton import JacobianTable, Link, NewtonSearch, through
from .spline import STILL_LAYERS, Spline
from .steps import Affine, DisplacementField, Step

# In knots. A registration has one at about every second voxel, so the goal is under a tenth of a voxel.
_GOAL = 0.04
# A correction follows if this share of the probes misses the goal. No probe counts for more than the largest excess.
_LEAST_SHARE_MISSING, _LARGEST_EXCESS = 0.0005, 0.4
# Of Newton's method, in knots: for the first spline, for the corrections, and for single points.
_ROUGH_TOLERANCE, _TOLERANCE, _POINT_TOLERANCE = 0.15, 0.1, 0.001
_STEPS, _POINT_STEPS = 24, 100
_MOST_THICK_SLICE_DENSITY = 2.4
_MOST_KNOTS = 2_500_000
# A correction's box leaves out the first share of the excess error if it can, and is not worth it beyond the second.
_NEGLIGIBLE_SHARE, _MOST_SHARE_LEFT_OUT = 0.01, 0.7
# Probes lie this many knots apart, and so at ever different places within the cells.
_PROBE_SPACING, _MOST_PROBES_PER_AXIS = 1.382, 48
_BLEND_KNOTS = 2
# Thick slices need many knots for so small a scan. Beyond a number of knots, coarser rounding halves their file.
_FINE_STEPS_PER_KNOT, _COARSE_STEPS_PER_KNOT, _MOST_FINELY_ROUNDED_KNOTS = 128, 17, 700_000
_UNEVEN_SPACING = 1.1
_INDEX_SPACE = np.eye(4)


@dataclass(frozen=True)
class _Correction:
    density: float
    """How many knots it has for one of the deformation's, where it lies."""
    most_coverage: float
    spare_knots: int
    """Its box may cover that share of the deformation's, or have this many knots. The two limit its time and size."""

    def densities(self, frame: Grid) -> np.ndarray:
        """Along each axis. Thick slices get the most, since the tissue shears between them."""
        thickness = (frame.spacing_mm / np.median(frame.spacing_mm)).clip(1, _MOST_THICK_SLICE_DENSITY)
        return thickness * (self.density / thickness.prod()) ** (1 / 3)

    def most_knots(self, frame: Grid) -> float:
        return min(max(self.most_coverage * self.density * frame.voxel_count, self.spare_knots), _MOST_KNOTS)


_CORRECTIONS = (
    _Correction(density=3.3, most_coverage=0.85, spare_knots=200_000),
    _Correction(density=13, most_coverage=0.01, spare_knots=200_000),
)


def invert(step: Step, progress: Progress, *, corrected: bool) -> list[Step]:
    """Steps that undo one when applied in turn. Unless `corrected`, there is only the first."""
    if isinstance(step, Affine):
        return [Affine(np.linalg.inv(step.matrix))]
    forward, frame = _in_own_indices(step)
    lattice = _first_lattice(forward)
    chain = [Link(forward, lattice.voxel_count)]
    solution = _Solution.of(chain, lattice, _ROUGH_TOLERANCE if corrected else _TOLERANCE, progress.part(0, 0.3))
    last = solution.spline()
    for number, correction in enumerate(_CORRECTIONS if corrected else (), 1):
        excess, probes = _excess_error(chain, last, solution.lattice)
        finer = _lattice_over(excess, probes, correction.densities(frame), correction.most_knots(frame))
        if finer is None:
            break
        chain.append(Link(solution.spline(smooth_within=finer), finer.voxel_count))
        solution = _Solution.of(chain, finer, _TOLERANCE, progress.part(0.3 * number, 0.3 * (number + 1)))
        last = solution.spline()
    splines = [*(link.spline for link in chain[1:]), last]
    steps_per_knot = _rounding_steps(splines, frame)
    return [_in_world(spline, frame, steps_per_knot) for spline in splines]


def unmap_points(step: Step, points: np.ndarray) -> np.ndarray:
    """The points (..., 3) that a step maps to these, each solved on its own."""
    if isinstance(step, Affine):
        return apply_matrix(np.linalg.inv(step.matrix), points)
    forward, frame = _in_own_indices(step)
    ends = points.reshape(-1, 3)
    chain = [Link(forward, len(ends))]
    starts, misses = _searched(chain, frame, ends, ends)
    if (stuck := misses > _GOAL).any():
        # The search can stall at a sharp bend of a field. From the whole inverse it has only a short way to go.
        guesses = ends[stuck]
        for undoing in invert(step, SILENT, corrected=True):
            guesses = undoing.map_points(guesses)
        retried, retried_misses = _searched(chain, frame, ends[stuck], guesses)
        starts[stuck] = np.where((retried_misses < misses[stuck])[:, None], retried, starts[stuck])
    return starts.reshape(points.shape)


def _searched(chain: list[Link], frame: Grid, ends: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The world points (N, 3) that a chain maps to `ends`, and by how many knots each misses."""
    targets, first = (
        apply_matrix(frame.world_to_index, world).T.astype(np.float32, order="C") for world in (ends, guesses)
    )
    search = NewtonSearch(chain, targets, first.copy(), targets - through(chain, first), _POINT_TOLERANCE)
    search.run(_POINT_STEPS, SILENT)
    # Only the change is in single precision, so a point that nothing moves stays exactly where it is.
    return guesses + (search.points - first).T @ frame.voxel_vectors.T, np.linalg.norm(search.misses, axis=0)


def _in_own_indices(step: DisplacementField | Spline) -> tuple[Spline, Grid]:
    """The step as a spline that ends at zero, in the indices of its knots; and where those knots lie in the world."""
    if isinstance(step, Spline) and step.ends_at_zero:
        vectors, frame, order = step.coefficients, step.knots, step.order
    else:
        # Cut off at its edge, a deformation would have no inverse there.
        field = DisplacementField.of_spline(step) if isinstance(step, Spline) else step
        field = field if field.ends_at_zero else field.faded(margin=2)
        vectors, frame, order = field.vectors, field.grid, 1
    return Spline(
        apply_linear_part(frame.world_to_index, vectors.astype(np.float32, copy=False)),
        Grid(frame.shape, _INDEX_SPACE),
        order,
    ), frame


def _rounding_steps(splines: list[Spline], frame: Grid) -> int:
    """Knots have the spacing of the slices where those are over two voxels thick, and are even otherwise."""
    has_thick_slices = frame.spacing_mm.max() > _UNEVEN_SPACING * np.median(frame.spacing_mm)
    is_large = sum(spline.knots.voxel_count for spline in splines) > _MOST_FINELY_ROUNDED_KNOTS
    return _COARSE_STEPS_PER_KNOT if has_thick_slices and is_large else _FINE_STEPS_PER_KNOT


def _in_world(spline: Spline, frame: Grid, steps_per_knot: int) -> Spline:
    knots = Grid(spline.knots.shape, frame.index_to_world @ spline.knots.index_to_world)
    return Spline.rounded(apply_linear_part(frame.index_to_world, spline.coefficients), knots, steps_per_knot)


def _first_lattice(forward: Spline) -> Grid:
    """The knots that move, and one layer around them. A field with very many nodes gets fewer."""
    rim = forward.order - 1
    lattice = forward.knots.region(rim, np.subtract(forward.knots.shape, 2 * rim))
    thinning = max((lattice.voxel_count / _MOST_KNOTS) ** (1 / 3), 1)
    return lattice.resized(np.ceil(np.divide(lattice.shape, thinning)).astype(int).clip(3))


def _axes_of(lattice: Grid) -> list[np.ndarray]:
    """The coordinates of a lattice's points along each axis."""
    starts, steps = lattice.index_to_world[:3, 3], lattice.voxel_vectors.diagonal()
    return [
        (start + step * np.arange(n)).astype(np.float32)
        for start, step, n in zip(starts, steps, lattice.shape, strict=True)
    ]


def _points_and_images(chain: list[Link], lattice: Grid) -> tuple[np.ndarray, np.ndarray]:
    """A lattice's points (3, N), and where a chain takes them."""
    points = np.stack(np.meshgrid(*_axes_of(lattice), indexing="ij", copy=False)).reshape(3, -1)
    vectors = chain[0].spline.on_parallel(lattice)
    assert vectors is not None
    return points, through(chain[1:], np.add(points, vectors.reshape(-1, 3).T, order="C"))


@dataclass(frozen=True)
class _Solution:
    """The inverse of a chain at the points of a lattice."""

    lattice: Grid
    sources: np.ndarray
    """(3, N): what the chain maps to those points."""
    vectors: np.ndarray
    """(D, H, W, 3): from the points to their sources."""
    coefficients: np.ndarray
    """Of the spline that passes through `vectors`."""

    @classmethod
    def of(cls, chain: list[Link], lattice: Grid, tolerance: float, progress: Progress) -> _Solution:
        targets, images = _points_and_images(chain, lattice)
        sources = targets.copy()
        NewtonSearch(chain, targets, sources, targets - images, tolerance, JacobianTable(lattice, images)).run(
            _STEPS, progress
        )
        vectors = np.stack(sources - targets, -1).reshape(*lattice.shape, 3)
        return cls(lattice, sources, vectors, filtered(vectors, [prefilter_matrix(size) for size in lattice.shape]))

    def spline(self, smooth_within: Grid | None = None) -> Spline:
        """Through the solution, and zero at the lattice's rim.

        An interpolating spline overshoots at detail that it cannot resolve, and may fold, which nothing can undo. So
        where a correction is to follow, the vectors themselves serve as coefficients, which smooths them.
        """
        coefficients = self.coefficients
        if smooth_within:
            weights = _depth_within(smooth_within, self.sources).reshape(*self.lattice.shape)
            coefficients = coefficients + (self.vectors - coefficients) * np.stack([weights] * 3, -1)
        padded = np.pad(coefficients[1:-1, 1:-1, 1:-1], [(STILL_LAYERS, STILL_LAYERS)] * 3 + [(0, 0)])
        return Spline(padded, self.lattice.region(1 - STILL_LAYERS, padded.shape[:3]))


def _depth_within(box: Grid, points: np.ndarray) -> np.ndarray:
    """0 for points (3, N) beyond a box or at its rim, rising to 1 for those well within."""
    middle = box.centre.astype(np.float32)[:, None]
    reach = (box.extent_mm / 2 - box.spacing_mm).astype(np.float32)[:, None]
    blend = (_BLEND_KNOTS * box.spacing_mm).astype(np.float32)[:, None]
    return ((reach - np.abs(points - middle)) / blend).min(0).clip(0, 1)


def _excess_error(chain: list[Link], last: Spline, lattice: Grid) -> tuple[np.ndarray, Grid]:
    """By how much a round trip through a chain and a last spline exceeds the goal, at probes within a lattice."""
    # The outermost knots only fade out.
    inner = lattice.region(_BLEND_KNOTS, np.subtract(lattice.shape, 2 * _BLEND_KNOTS).clip(1))
    probes = inner.resized(np.ceil(np.divide(inner.shape, _PROBE_SPACING)).astype(int).clip(max=_MOST_PROBES_PER_AXIS))
    points, images = _points_and_images([*chain, Link(last, probes.voxel_count)], probes)
    errors = np.sqrt(np.square(images - points).sum(0)).reshape(probes.shape)
    return (errors - _GOAL).clip(0, _LARGEST_EXCESS), probes


def _lattice_over(excess: np.ndarray, probes: Grid, densities: np.ndarray, most_knots: float) -> Grid | None:
    """Over as much of the excess error as it can hold; None if there is hardly any, or it could hold too little."""
    if np.count_nonzero(excess) <= _LEAST_SHARE_MISSING * probes.voxel_count:
        return None
    total, left_out, start = float(excess.sum()), 0.0, np.zeros(3, int)
    # The box loses its poorest face, again and again.
    while left_out < _MOST_SHARE_LEFT_OUT * total:
        size = np.multiply(excess.shape, probes.spacing_mm)
        shape = np.ceil(size * densities).astype(int) + 2 * (_BLEND_KNOTS + 1)
        faces = {(axis, end): excess.take(end, axis) for axis in range(3) for end in (0, -1)}
        axis, end = min(faces, key=lambda face: faces[face].mean())
        left_out += float(faces[axis, end].sum())
        if shape.prod(dtype=float) <= most_knots and left_out > _NEGLIGIBLE_SHARE * total:
            return Grid.centred(shape, np.diag(1 / densities), probes.region(start, excess.shape).centre)
        start[axis] += end == 0
        excess = np.delete(excess, end, axis)
    return None
