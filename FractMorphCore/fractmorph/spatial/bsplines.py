"""Uniform B-splines of vectors, on plain arrays. Coefficients are (D, H, W, 3), with a knot at each index.

The values are ITK's, at a fraction of its time. Fitting follows Unser, IEEE Signal Processing Magazine 16(6), 1999.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from ..threads import in_parts

INTERPOLATING = 1 / 6
"""At a knot, a cubic spline takes this share of its value from each neighbouring coefficient along an axis."""

POINTS_AT_ONCE = 16_384
"""So few that the arrays in between stay in the processor's cache."""

# By order: each row is the weight of one coefficient, as a polynomial in the position within a cell.
_BASES = {
    1: np.array([[1, -1], [0, 1]]),
    2: np.array([[1, -2, 1], [1, 2, -2], [0, 0, 1]]) / 2,
    3: np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6,
}
# Positions that have been through a matrix can miss the edge of a domain by this much.
_EDGE_TOLERANCE = 1e-9
# With fewer points than this for each knot, laying the coefficients out in runs takes longer than it saves.
_POINTS_PER_KNOT_FOR_RUNS = 0.1
_NEGLIGIBLE = 1e-5


def is_within(index: np.ndarray, size: np.ndarray | int, order: int) -> np.ndarray:
    """Whether positions along an axis have all the knots that they need. ITK moves nothing beyond."""
    return np.abs(index - (size - 1) / 2) <= (size - order) / 2 + _EDGE_TOLERANCE


def _weights(index: np.ndarray, size: np.ndarray | int, order: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The first knot that each position draws on, and the weights (order + 1, ...) of the knots from there on."""
    cells = np.asarray(size - order, index.dtype)
    position = np.minimum(np.maximum(index - (order - 1) / 2, 0), cells)
    first = np.minimum(np.floor(position), cells - 1)
    powers = np.ones((order + 1, *index.shape), dtype)
    np.subtract(position, first, out=powers[1])
    for power in range(2, order + 1):
        np.multiply(powers[power - 1], powers[1], out=powers[power])
    return first.astype(np.int32), np.einsum("wp,p...->w...", _BASES[order].astype(dtype), powers)


def basis_matrix(index: np.ndarray, size: int, order: int = 3) -> np.ndarray:
    """(positions, size): turns the coefficients along one axis into the values at some positions on it."""
    first, weights = _weights(index, size, order, np.dtype(np.float64))
    matrix = np.zeros((len(index), size))
    np.put_along_axis(matrix, first[:, None] + np.arange(order + 1), weights.T, 1)
    return matrix * is_within(index, size, order)[:, None]


def prefilter_matrix(size: int, share: float = INTERPOLATING) -> np.ndarray:
    """Turns the values at the knots of one axis, which are zero beyond it, into a cubic spline's coefficients.

    It undoes a blur that takes `share` of each neighbour. With less than `INTERPOLATING`, the spline is smoother.
    """
    root = np.sqrt(1 - 4 * share)
    pole = (root + 2 * share - 1) / (2 * share)
    response = pole ** np.arange(size) / root
    # The far tail would be denormal numbers, which are very slow.
    response[np.abs(response) < _NEGLIGIBLE] = 0
    return response[np.abs(np.arange(size)[:, None] - np.arange(size))]


def filtered(vectors: np.ndarray, matrices: Sequence[np.ndarray], dtype: type[np.floating] = np.float32) -> np.ndarray:
    """Vectors (D, H, W, 3) with a matrix applied along each of their first three axes."""
    across, down, along = (matrix.astype(dtype) for matrix in matrices)
    rows = np.ascontiguousarray(vectors.transpose(0, 1, 3, 2), dtype)
    depth, height, _, width = rows.shape
    lines = (rows.reshape(-1, width) @ along.T).reshape(depth, height, 3, -1)
    planes = down @ np.stack([lines[:, :, n] for n in range(3)], -1).reshape(depth, height, -1)
    return (across @ planes.reshape(depth, -1)).reshape(len(across), len(down), len(along), 3)


class Sampler:
    """Evaluates a spline at scattered points, as the product of a sparse matrix of weights with its coefficients.

    For many points, each row of the coefficients holds a whole run along the last axis, which is three times as quick.
    """

    def __init__(self, coefficients: np.ndarray, order: int, expected_points: int) -> None:
        self._shape, self._order = np.array(coefficients.shape[:3])[:, None], order
        self._has_runs = expected_points > _POINTS_PER_KNOT_FOR_RUNS * self._shape.prod()
        run = order + 1 if self._has_runs else 1
        self._rows = np.ascontiguousarray(sliding_window_view(coefficients.ravel(), 3 * run)[::3])
        block = np.indices((order + 1, order + 1, (order + 1) // run)).reshape(3, -1)
        self._offsets = self._row_of(block).astype(np.int32)

    def _row_of(self, knot: np.ndarray) -> np.ndarray:
        _, height, width = self._shape[:, 0].tolist()
        return (knot[0] * height + knot[1]) * width + knot[2]

    def __call__(self, index: np.ndarray) -> np.ndarray:
        """The vectors (3, N) at positions (3, N). Beyond the spline's domain, its edge repeats."""
        vectors = np.empty(index.shape, self._rows.dtype)

        def fill(part: slice) -> None:
            vectors[:, part] = self._evaluate(index[:, part])

        in_parts(fill, index.shape[1], POINTS_AT_ONCE)
        return vectors

    def _evaluate(self, index: np.ndarray) -> np.ndarray:
        first, weights = _weights(index, self._shape, self._order, self._rows.dtype)
        across, down, along = weights.swapaxes(0, 1)
        products = across[:, None] * down if self._has_runs else across[:, None, None] * down[:, None] * along
        count, taps = index.shape[1], len(self._offsets)
        rows = np.repeat(self._row_of(first), taps).reshape(count, taps) + self._offsets
        starts = np.arange(0, count * taps + 1, taps, dtype=np.int32)
        matrix = sparse.csr_array(
            (products.reshape(taps, count).T.ravel(), rows.ravel(), starts), (count, len(self._rows))
        )
        sums = np.ascontiguousarray((matrix @ self._rows).T)
        return np.einsum("wcn,wn->cn", sums.reshape(-1, 3, count), along) if self._has_runs else sums
