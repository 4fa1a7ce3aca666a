"""Finding the points that a chain of splines maps to given targets, by a damped Newton's method.

Everything is single precision, and in the indices of the first spline's knots. Points are (3, N).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..progress import Progress
from ..threads import in_parts
from .bsplines import POINTS_AT_ONCE, Sampler
from .grid import Grid
from .matrices import solve
from .spline import Spline

_STEPS_WITH_TABLE = 4
_NEAR_SHARE = 0.5
_PROBE, _LEAST_DETERMINANT, _LONGEST_STEP = 0.02, 0.02, 1.5


class Link:
    """A spline that ends at zero, and whose knots run along the axes, ready to map many points."""

    def __init__(self, spline: Spline, expected_points: int) -> None:
        self.spline, self._sampler = spline, Sampler(spline.coefficients, spline.order, expected_points)
        self._scale, self._offset = _scale_and_offset(spline.knots)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points + self._sampler(points * self._scale + self._offset)


def _scale_and_offset(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Columns that turn points into the indices of a grid which runs along the axes."""
    to_index = grid.world_to_index.astype(np.float32)
    return to_index.diagonal()[:3, None], to_index[:3, 3:]


def through(chain: list[Link], points: np.ndarray) -> np.ndarray:
    for link in chain:
        points = link(points)
    return points


class JacobianTable:
    """A mapping's rough Jacobian matrices, from the differences between the images of a lattice's points."""

    def __init__(self, lattice: Grid, images: np.ndarray) -> None:
        self._images, self._shape = images, lattice.shape
        self._scale, self._offset = _scale_and_offset(lattice)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The columns (3, 3, N) at the nearest inner points of the lattice."""
        _, height, width = self._shape
        last = np.array(self._shape, np.float32)[:, None] - 2
        k, j, i = np.rint(np.minimum(np.maximum(points * self._scale + self._offset, 1), last)).astype(np.intp)
        places = (k * height + j) * width + i
        columns = np.empty((3, *points.shape), np.float32)
        for column, stride, scale in zip(columns, (height * width, width, 1), self._scale, strict=True):
            np.subtract(self._images.take(places + stride, 1), self._images.take(places - stride, 1), out=column)
            column *= scale / 2
        return columns


@dataclass
class NewtonSearch:
    """Improves `points` in place. One that has no solution ends at the nearest that was found."""

    chain: list[Link]
    targets: np.ndarray
    points: np.ndarray
    misses: np.ndarray
    """The targets less the images of the points."""
    tolerance: float
    """A step that is shorter than this is taken on trust, and is the last. It leaves an error several times smaller."""
    table: JacobianTable | None = None
    """Serves the first steps, which are most of the work. Later ones probe the chain itself."""

    def run(self, most_steps: int, progress: Progress) -> None:
        self._reach = np.ones(self.points.shape[1], np.float32)
        # Where the chain hardly moves anything, the miss is as good as a step.
        is_near = np.abs(self.misses).max(0) < self.tolerance * _NEAR_SHARE
        self.points += self.misses * is_near
        open_places = np.flatnonzero(~is_near)
        for number in range(most_steps):
            progress.report(1 - 0.5**number)
            open_places = self._step_all(open_places, self.table if number < _STEPS_WITH_TABLE else None)
            if not len(open_places):
                break

    def _step_all(self, places: np.ndarray, table: JacobianTable | None) -> np.ndarray:
        left = {}

        def step(part: slice) -> None:
            left[part.start] = self._step(places[part], table)

        in_parts(step, len(places), POINTS_AT_ONCE)
        return np.concatenate([places[:0], *(left[start] for start in sorted(left))])

    def _step(self, places: np.ndarray, table: JacobianTable | None) -> np.ndarray:
        """Returns the places of the points that need another."""
        points, misses = self.points.take(places, 1), self.misses.take(places, 1)
        columns = table.at(points) if table else self._probed(points, self.targets.take(places, 1) - misses)
        steps = solve(columns, misses, _LEAST_DETERMINANT)
        lengths = np.abs(steps).max(0)
        is_last = lengths < self.tolerance
        going_on = np.flatnonzero(~is_last)
        left = places[going_on]
        scales = self._reach[left] / np.maximum(lengths[going_on] / _LONGEST_STEP, 1)
        tried = points.take(going_on, 1) + steps.take(going_on, 1) * scales
        tried_misses = self.targets.take(left, 1) - through(self.chain, tried)
        is_better = np.square(tried_misses).sum(0) < np.square(misses.take(going_on, 1)).sum(0)
        self._reach[left] = np.where(is_better, 1, self._reach[left] / 2)
        better = np.flatnonzero(is_better)
        _put(self.points, places, points + steps * is_last)
        _put(self.points, left[better], tried.take(better, 1))
        _put(self.misses, left[better], tried_misses.take(better, 1))
        return left

    def _probed(self, points: np.ndarray, images: np.ndarray) -> np.ndarray:
        probes = points[:, None] + _PROBE * np.eye(3, dtype=np.float32)[..., None]
        probed = through(self.chain, probes.reshape(3, -1)).reshape(probes.shape)
        return ((probed - images[:, None]) / _PROBE).swapaxes(0, 1)


def _put(points: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    # Row by row, numpy takes a quicker path.
    for row, row_values in zip(points, values, strict=True):
        row[places] = row_values
