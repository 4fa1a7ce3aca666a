"""How well two structures on one grid agree."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, spatial

from ..spatial import Grid, Segment, Segmentation
from ..threads import core_count

# For fewer points, starting threads takes longer than the search.
_POINTS_WORTH_THREADS = 50_000


@dataclass(frozen=True)
class Agreement:
    """A structure that only one side has is `missed`: its Dice is 0 and its distances are the image's diagonal.

    For one that neither side has, the scores are NaN.
    """

    dice: float
    hd95_mm: float
    mean_distance_mm: float
    fixed_ml: float
    moving_ml: float

    @property
    def missed(self) -> bool:
        return (self.fixed_ml == 0) != (self.moving_ml == 0)


@dataclass(frozen=True, eq=False)
class Shape:
    """A structure's voxels within their bounding box, whose first voxel is at index `start` of the grid."""

    mask: np.ndarray
    start: np.ndarray
    grid: Grid

    @cached_property
    def voxel_count(self) -> int:
        return int(np.count_nonzero(self.mask))

    @property
    def volume_ml(self) -> float:
        return self.voxel_count * self.grid.voxel_volume_mm3 / 1000

    def within(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """A view of the mask between two indices of the grid."""
        return self.mask[tuple(slice(a, b) for a, b in zip(start - self.start, stop - self.start, strict=True))]


class Surface:
    """The voxels of a shape that have a face to the background or to the image's border."""

    def __init__(self, shape: Shape) -> None:
        self.voxels = Shape(shape.mask & ~_interior(shape.mask), shape.start, shape.grid)
        # Large leaves and square cells halve the time for structures that lie far apart, as before registration.
        self._tree = spatial.KDTree(_points_mm(self.voxels), leafsize=32, compact_nodes=False, balanced_tree=False)

    def distances_to(self, other: Surface) -> np.ndarray:
        """From each of its voxels to the nearest of the other's, in mm and in no particular order."""
        # After registration about half of the voxels lie on both surfaces, and those need no search.
        apart = replace(self.voxels, mask=self.voxels.mask.copy())
        box = _shared_box(apart, other.voxels)
        apart.within(*box)[other.voxels.within(*box)] = False
        points = _points_mm(apart)
        threads = core_count() if len(points) > _POINTS_WORTH_THREADS else 1
        distances = np.zeros(self.voxels.voxel_count)
        distances[: len(points)] = other._tree.query(points, workers=threads)[0]
        return distances


def _interior(mask: np.ndarray) -> np.ndarray:
    """Erosion by the six face neighbours. `ndimage.binary_erosion` gives the same, in five times as long."""
    interior = np.zeros_like(mask)
    interior[1:-1, 1:-1, 1:-1] = mask[1:-1, 1:-1, 1:-1]
    for axis in range(3):
        inner, whole = interior.swapaxes(0, axis), mask.swapaxes(0, axis)
        inner[1:-1] &= whole[:-2] & whole[2:]
    return interior


def _points_mm(shape: Shape) -> np.ndarray:
    indices = np.unravel_index(np.flatnonzero(shape.mask), shape.mask.shape)
    return (np.stack(indices, 1) + shape.start) * shape.grid.spacing_mm


class Shapes:
    """The structures of a segmentation, each layer searched once however many it holds."""

    def __init__(self, segmentation: Segmentation) -> None:
        self.segmentation = segmentation
        self._boxes = [_bounding_boxes(layer.array) for layer in segmentation.layers]

    def of(self, segment: Segment | None) -> Shape:
        box = self._boxes[segment.layer].get(segment.value) if segment else None
        if segment is None or box is None:
            return Shape(np.zeros((0, 0, 0), bool), np.zeros(3, int), self.segmentation.grid)
        mask = self.segmentation.layers[segment.layer].array[box] == segment.value
        return Shape(mask, np.array([part.start for part in box]), self.segmentation.grid)

    def merged(self, segments: Iterable[Segment | None]) -> Shape:
        """All the segments as one shape, on the whole grid."""
        whole = Shape(np.zeros(self.segmentation.grid.shape, bool), np.zeros(3, int), self.segmentation.grid)
        for shape in map(self.of, segments):
            whole.within(shape.start, shape.start + shape.mask.shape)[:] |= shape.mask
        return whole


def _bounding_boxes(labels: np.ndarray) -> dict[int, tuple[slice, ...]]:
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < 2**16:
        return {value: box for value, box in enumerate(ndimage.find_objects(labels), 1) if box}
    present = labels != 0
    values, ranks = np.unique(labels[present], return_inverse=True)
    numbered = np.zeros(labels.shape, np.uint16)
    numbered[present] = ranks + 1
    return dict(zip(map(int, values), ndimage.find_objects(numbered), strict=True))


def _shared_box(a: Shape, b: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The start and stop of the indices that lie in both bounding boxes. They are equal along an axis that has none."""
    start = np.maximum(a.start, b.start)
    return start, np.maximum(start, np.minimum(a.start + a.mask.shape, b.start + b.mask.shape))


def dice(a: Shape, b: Shape) -> float:
    box, total = _shared_box(a, b), a.voxel_count + b.voxel_count
    return 2 * int(np.count_nonzero(a.within(*box) & b.within(*box))) / total if total else math.nan


def agreements(fixed: Shape, others: Iterable[Shape], hd95: str) -> Iterator[Agreement]:
    """How well each of the others agrees with the fixed shape. `hd95` is a key of `HD95_DEFINITIONS`."""
    fixed_surface = Surface(fixed) if fixed.voxel_count else None
    for moving in others:
        if fixed_surface and moving.voxel_count:
            hd95_mm, mean_mm = _surface_distances(fixed_surface, Surface(moving), hd95)
        elif fixed.voxel_count or moving.voxel_count:
            hd95_mm = mean_mm = float(np.linalg.norm(fixed.grid.extent_mm))
        else:
            hd95_mm = mean_mm = math.nan
        yield Agreement(dice(fixed, moving), hd95_mm, mean_mm, fixed.volume_ml, moving.volume_ml)


def _surface_distances(a: Surface, b: Surface, hd95: str) -> tuple[float, float]:
    """The 95th percentile and the mean, each made symmetric."""
    directed = [a.distances_to(b), b.distances_to(a)]
    if hd95 == "slicerrt":
        percentile = np.mean([np.sort(d)[max(math.floor(0.95 * len(d) - 1), 0)] for d in directed])
    else:
        percentile = max(np.percentile(d, 95) for d in directed)
    return float(percentile), float(np.mean([d.mean() for d in directed]))
