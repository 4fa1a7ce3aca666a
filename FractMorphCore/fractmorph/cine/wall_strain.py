"""A wall's strain through a series: as curves, in the AHA segments, and at each voxel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..evaluation.strain import Wall
from ..spatial import Transform
from .aha import AhaSegments
from .rays import Rays


@dataclass(frozen=True)
class WallStrain:
    """Green-Lagrange strain against the reference frame. Each dictionary has 'radial' and 'circumferential'."""

    wall: Wall
    septum: np.ndarray
    """Points (N, 3) where the right ventricle meets the wall; none if it is not labelled."""
    reference_to_frame: list[Transform]

    @cached_property
    def _rays(self) -> Rays | None:
        return Rays.through(self.wall)

    @cached_property
    def segments(self) -> AhaSegments | None:
        return AhaSegments.of(self._rays, self.septum) if self._rays else None

    @cached_property
    def _lengths(self) -> dict[str, np.ndarray]:
        """(1 + frames, closed planes, rays), with the wall at rest first."""
        assert self._rays
        return _stacked([self._rays.lengths(transform) for transform in (Transform(), *self.reference_to_frame)])

    @cached_property
    def at_voxels(self) -> dict[str, np.ndarray]:
        """(frames, voxels of the wall)."""
        return _stacked([self.wall.strain(transform) for transform in self.reference_to_frame])

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        """(frames,): of the wall's thickness and of its mid-wall line. A wall with no ring gives its voxels' means."""
        if self._rays is None:
            return {name: values.mean(1) for name, values in self.at_voxels.items()}
        return {name: _strain_of(lengths.sum((1, 2))) for name, lengths in self._lengths.items()}

    @cached_property
    def by_segment(self) -> dict[str, np.ndarray]:
        """(frames, 16). Empty if the wall is a ring in fewer than three slices."""
        if self.segments is None:
            return {}
        return {name: _strain_of(self.segments.sums(lengths)) for name, lengths in self._lengths.items()}


def _stacked(frames: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.stack([frame[name] for frame in frames]) for name in frames[0]}


def _strain_of(lengths: np.ndarray) -> np.ndarray:
    """Of all but the first, which is the length at rest."""
    return (np.square(lengths[1:] / lengths[0]) - 1) / 2
