"""Frames in the order of space and time, and the rectangular grid that holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...errors import InputError
from ...limits import check_size
from ...spatial import Grid
from ...spatial.grid import affine_matrix
from .frames import Frame

# Scanners round positions. A slice is in its place if it is off by no more than both a distance and a share.
_ROUNDING_MM, _ROUNDING_OF_GAP = 0.11, 0.1
_SIDEWAYS_MM, _SIDEWAYS_OF_PIXEL = 0.25, 0.5
_SAME_PLACE_MM, _SAME_PLACE_OF_PIXEL = 0.1, 0.25
# Uneven slices all stay as they are if a gap divided by up to this number fits them, within this many voxels.
_MOST_SUBDIVISIONS, _MOST_SUBDIVIDED_VOXELS = 10, 2**26


@dataclass(eq=False)
class SliceStack:
    """`places` has one list for each slice, in order along the normal. Each holds its echoes and time points."""

    places: list[list[Frame]]
    name: str

    @classmethod
    def of(cls, frames: Sequence[Frame], name: str) -> SliceStack:
        first = frames[0]
        if not all(frame.stacks_with(first) for frame in frames):
            raise InputError(f"There are slices in several orientations or sizes in {name}. Export one stack only.")
        heights = np.array([frame.position for frame in frames]) @ first.normal
        if not np.isfinite(heights).all():
            raise InputError(f"The header of {name} gives its voxels no size or place. Export it again.")
        order = np.argsort(heights, kind="stable")
        same_mm = min(_SAME_PLACE_MM, _SAME_PLACE_OF_PIXEL * np.linalg.norm(first.pixel_vectors, axis=0).min())
        starts = np.flatnonzero(np.diff(heights[order]) > same_mm) + 1
        return cls([[frames[number] for number in place] for place in np.split(order, starts)], name)

    @property
    def first(self) -> Frame:
        return self.places[0][0]

    @cached_property
    def heights_mm(self) -> np.ndarray:
        """Of each slice above the first."""
        return np.array([place[0].position - self.first.position for place in self.places]) @ self.first.normal

    @cached_property
    def _sideways(self) -> np.ndarray:
        """(slices, 2): by how many rows and columns each slice lies off the first one's normal."""
        offsets = np.array([place[0].position - self.first.position for place in self.places])
        return offsets @ np.linalg.pinv(self.first.pixel_vectors).T

    def _is_sideways(self, pixels: np.ndarray) -> bool:
        pixel_mm = np.linalg.norm(self.first.pixel_vectors, axis=0)
        return bool((np.abs(pixels) > np.minimum(_SIDEWAYS_OF_PIXEL, _SIDEWAYS_MM / pixel_mm)).any())

    @cached_property
    def is_tilted(self) -> bool:
        return self._is_sideways(self._sideways)

    @cached_property
    def is_even(self) -> bool:
        return len(self.places) < 3 or _lie_on_even_planes(self.heights_mm, len(self.places) - 1)

    def frames_coincide(self) -> bool:
        """Whether the frames of each place lie on one another, rather than side by side in its plane."""
        offsets = np.array([frame.position - place[0].position for place in self.places for frame in place])
        return not self._is_sideways(offsets @ np.linalg.pinv(self.first.pixel_vectors).T)

    @cached_property
    def grid(self) -> Grid:
        """Parallel to the slices, with their pixel size, and wide enough for all of them."""
        first, span_mm = self.first, self.heights_mm[-1]
        corner, size = np.zeros(2), np.array(first.shape)
        if self.is_tilted:
            corner = np.floor(self._sideways.min(0) + 0.01)
            size = size + (np.ceil(self._sideways.max(0) - 0.01) - corner).astype(int)
        gaps = len(self.places) - 1 if self.is_even else gaps_to_hold(self.heights_mm, int(size.prod()))
        check_size((*size[::-1], gaps + 1), self.name)
        step_mm = span_mm / gaps if gaps else first.slice_mm or 1.0
        steps = np.column_stack([first.normal * step_mm, first.pixel_vectors])
        return Grid((gaps + 1, *size), affine_matrix(steps, first.position + first.pixel_vectors @ corner))

    @property
    def notes(self) -> list[str]:
        faults, gaps = [], np.diff(self.heights_mm)
        if self.is_tilted:
            sideways_mm = np.linalg.norm(self._sideways @ self.first.pixel_vectors.T, axis=1)
            furthest = sideways_mm.argmax()
            tilt = np.degrees(np.arctan2(sideways_mm[furthest], self.heights_mm[furthest]))
            faults.append(f"a gantry tilt of {tilt:.1f}°")
        if not self.is_even:
            faults.append(f"missing slices or uneven gaps ({gaps.min():.3g} to {gaps.max():.3g} mm)")
        if not faults:
            return []
        return [
            f"{self.name} has {' and '.join(faults)}. It was resampled from the slices' true positions "
            f"to a rectangular grid with slices {self.grid.spacing_mm[0]:.3g} mm apart."
        ]

    def resampled(self, slices: np.ndarray) -> np.ndarray:
        """From (slices, rows, columns, layers) to the grid, linearly. What no slice covers gets the lowest value."""
        if self.is_tilted:
            slices = self._shifted(slices)
        if self.is_even:
            return slices
        goals_mm = np.arange(self.grid.shape[0]) * self.grid.spacing_mm[0]
        whole = np.empty((len(goals_mm), *slices.shape[1:]), slices.dtype)
        for plane, place in zip(whole, np.interp(goals_mm, self.heights_mm, np.arange(len(slices))), strict=True):
            below, share = int(place), float(place % 1)
            if abs(place - round(place)) < 0.005:
                plane[:] = slices[round(place)]
            else:
                plane[:] = (1 - share) * slices[below] + share * slices[below + 1]
        return whole

    def _shifted(self, slices: np.ndarray) -> np.ndarray:
        """Each slice moved within its own plane, to its place on the grid."""
        shifted = np.full((len(slices), *self.grid.shape[1:], slices.shape[3]), slices.min(), slices.dtype)
        for plane, pixels, place in zip(shifted, slices, self.places, strict=True):
            start = (self.grid.world_to_index @ [*place[0].position, 1])[1:3]
            whole = np.ceil(start - 0.02).astype(int)
            for axis, share in enumerate((whole - start).tolist()):
                if share > 0.02:
                    pixels = (1 - share) * np.delete(pixels, -1, axis) + share * np.delete(pixels, 0, axis)
            plane[whole[0] : whole[0] + pixels.shape[0], whole[1] : whole[1] + pixels.shape[1]] = pixels
        return shifted


def _lie_on_even_planes(heights_mm: np.ndarray, gaps: int) -> bool:
    """Whether each height lies on a plane of its own when their span is divided into equal gaps."""
    step_mm = heights_mm[-1] / gaps
    planes = np.rint(heights_mm / step_mm)
    off_mm = np.abs(heights_mm - planes * step_mm).max()
    return bool(np.diff(planes).min() > 0 and off_mm <= min(_ROUNDING_MM, _ROUNDING_OF_GAP * step_mm))


def gaps_to_hold(heights_mm: np.ndarray, pixels: int) -> int:
    """Into how many equal gaps to divide rising heights that start at 0, so that little of any slice is lost."""
    gaps_mm = np.diff(heights_mm)
    # One pair of slices that nearly coincide must not make the grid huge.
    step_mm = max(gaps_mm.min(), np.median(gaps_mm) / 4)
    for parts in range(1, _MOST_SUBDIVISIONS + 1):
        gaps = int(np.rint(gaps_mm * parts / step_mm).sum())
        if parts > 1 and gaps * pixels > _MOST_SUBDIVIDED_VOXELS:
            break
        if _lie_on_even_planes(heights_mm, gaps):
            return gaps
    return round(heights_mm[-1] / step_mm)
