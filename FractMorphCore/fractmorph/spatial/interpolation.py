"""An image's values at any positions, as ITK's linear and nearest-neighbour interpolators give them."""

from __future__ import annotations

import numpy as np

from .images import Image, LabelMap


class Interpolator:
    """Of a finite image, which has the value `outside` beyond its voxels. Positions are indices of this one's `grid`.

    That grid leaves out any margin that has the value `outside` already, as most of a label map does.
    """

    def __init__(self, image: Image, outside: float, dtype: np.dtype) -> None:
        box = _box_around(image.array != outside)
        self._voxels = np.ascontiguousarray(image.array[box])
        self.grid = image.grid.region([part.start for part in box], self._voxels.shape)
        self._is_linear = not isinstance(image, LabelMap)
        self._outside, self._dtype = outside, dtype
        _, height, width = self._voxels.shape
        self._strides = height * width, width, 1

    def __call__(self, index: np.ndarray) -> np.ndarray:
        """The values (...) at positions (3, ...)."""
        points = index.reshape(3, -1)
        last = np.array(self.grid.shape, index.dtype)[:, None] - 1
        inside = np.flatnonzero(((points >= -0.5) & (points < last + 0.5)).all(0))
        points = points.take(inside, 1).clip(0, last)
        values = np.full(index.size // 3, self._outside, self._dtype)
        if self._is_linear:
            blend = self._trilinear(points, last)
            values[inside] = np.rint(blend) if self._dtype.kind in "iu" else blend
        else:
            values[inside] = self._voxels.take(self._flat_index(points + 0.5))
        return values.reshape(index.shape[1:])

    def _flat_index(self, points: np.ndarray) -> np.ndarray:
        k, j, i = points.astype(np.intp)
        return k * self._strides[0] + j * self._strides[1] + i

    def _trilinear(self, points: np.ndarray, last: np.ndarray) -> np.ndarray:
        corners = np.minimum(np.floor(points), np.maximum(last - 1, 0))
        fractions = points - corners
        first = self._flat_index(corners)
        voxels = self._voxels.ravel()
        working = np.result_type(voxels.dtype, self._dtype, np.float32)

        def blended(axis: int, offset: int) -> np.ndarray:
            """Along this axis and the later ones, starting `offset` voxels after each point's first corner."""
            if axis == 3:
                return voxels[offset:].take(first).astype(working, copy=False)
            near = blended(axis + 1, offset)
            if self._voxels.shape[axis] > 1:
                change = blended(axis + 1, offset + self._strides[axis])
                change -= near
                change *= fractions[axis]
                near += change
            return near

        return blended(0, 0)


def _box_around(mask: np.ndarray) -> tuple[slice, ...]:
    """With a margin of one voxel where there is room, so that values still blend into the background."""
    shadow = np.logical_or.reduce(mask)
    box = []
    for profile in (mask.reshape(len(mask), -1).any(1), shadow.any(1), shadow.any(0)):
        found = np.flatnonzero(profile)
        box.append(slice(max(found[0] - 1, 0), found[-1] + 2) if len(found) else slice(0, 1))
    return tuple(box)
