"""What labels and landmarks offer to the stages, when a user asks for them to steer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from ..errors import InputError
from ..evaluation.overlap import Shape, Shapes
from ..evaluation.pairing import pair_segments
from ..spatial import Grid, Segmentation, Transform
from ..spatial.grid import affine_matrix, apply_matrix
from ..spatial.raster import Raster
from ..spatial.rigid import nearest_rigid

_MOST_CHANNELS = 6


@dataclass(frozen=True)
class PointPairs:
    """Fixed points (N, 3) and the moving points that they should map to."""

    fixed: np.ndarray
    moving: np.ndarray

    def rigid_fit(self) -> np.ndarray:
        """The best rigid matrix; a shift alone if the points lie too near one line to tell a rotation."""
        spread = np.linalg.svd(self.fixed - self.fixed.mean(0), compute_uv=False)
        if len(self.fixed) > 2 and spread[1] > 0.1 * spread[0]:
            return nearest_rigid(self.fixed, self.moving)
        return affine_matrix(np.eye(3), self.moving.mean(0) - self.fixed.mean(0))


@dataclass(frozen=True)
class Outlines:
    """Structures as channels that should match, each on a grid parallel to its scan's; and their centres."""

    fixed: Raster
    moving: Raster
    centres: PointPairs

    @classmethod
    def of(cls, labels: tuple[Segmentation, Segmentation], grids: tuple[Grid, Grid], device: torch.device) -> Outlines:
        """From the fixed and moving segmentations, on the given fixed and moving grids."""
        fixed, moving = (Shapes(Transform().warp_segmentation(*side)) for side in zip(labels, grids, strict=True))
        shapes = [(fixed.of(pair.fixed), moving.of(pair.moving)) for pair in pair_segments(*labels)[0]]
        shapes = [(a, b) for a, b in shapes if a.voxel_count and b.voxel_count]
        if not shapes:
            raise InputError(f"No structure is in both {labels[0].name} and {labels[1].name}, so they cannot steer.")
        # Many structures share a few channels by random codes, which neighbours are unlikely to have in common.
        many = len(shapes) > _MOST_CHANNELS
        codes = np.random.default_rng(0).random((len(shapes), _MOST_CHANNELS)) if many else np.eye(len(shapes))
        sides = list(zip(*shapes, strict=True))
        centres = PointPairs(*(np.array([_centre(shape) for shape in side]) for side in sides))
        return cls(_painted(sides[0], codes, device), _painted(sides[1], codes, device), centres)


def _centre(shape: Shape) -> np.ndarray:
    return apply_matrix(shape.grid.index_to_world, np.argwhere(shape.mask).mean(0) + shape.start)


def _painted(shapes: tuple[Shape, ...], codes: np.ndarray, device: torch.device) -> Raster:
    channels = np.zeros((codes.shape[1], *shapes[0].grid.shape), np.float32)
    for shape, code in zip(shapes, codes, strict=True):
        box = (slice(None), *map(slice, shape.start, shape.start + shape.mask.shape))
        channels[box] += code[:, None, None, None] * shape.mask
    return Raster(torch.from_numpy(channels).to(device), shapes[0].grid)


@dataclass(frozen=True)
class Steering:
    landmarks: PointPairs | None = None
    outlines: Outlines | None = None

    @property
    def point_pairs(self) -> PointPairs | None:
        """For the linear stage: the landmarks, or else the centres of the structures."""
        return self.landmarks or (self.outlines.centres if self.outlines else None)


UNSTEERED = Steering()
