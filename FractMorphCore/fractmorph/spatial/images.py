"""Voxels on a grid. The type says what they mean, and so how they are interpolated."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

import numpy as np
import SimpleITK as sitk

from .grid import Grid

ImageT = TypeVar("ImageT", bound="Image")


@dataclass(frozen=True, eq=False)
class Image:
    """What volumes and label maps share. `name` and `notes` (what reading it involved) are for messages."""

    array: np.ndarray
    grid: Grid
    name: str = "the image"
    notes: tuple[str, ...] = ()

    interpolator: ClassVar[int] = sitk.sitkLinear

    def __post_init__(self) -> None:
        if self.array.shape != self.grid.shape:
            raise ValueError(f"An array of shape {self.array.shape} does not fit a grid of shape {self.grid.shape}.")

    def to_sitk(self) -> sitk.Image:
        """A SimpleITK copy, which is 2D if the image is."""
        return _sitk_image(self.array, self.grid)

    def in_standard_order(self: ImageT) -> ImageT:
        """The same voxels at the same places, stored in the order that `Grid.standard_order` gives. Copies nothing."""
        order, flips = self.grid.standard_order()
        array = np.flip(self.array.transpose(order), tuple(flips))
        steps = self.grid.steps[:, order] * [-1 if axis in flips else 1 for axis in range(3)]
        return replace(self, array=array, grid=Grid.centred(array.shape, steps, self.grid.centre))


@dataclass(frozen=True, eq=False)
class Volume(Image):
    """Measured values, such as a scan or a dose grid, interpolated linearly. NaN means no data."""

    gaps: int | None = None
    """How many voxels were NaN or infinite, if they have been counted."""

    def with_gaps_counted(self) -> Volume:
        """Count before resampling, whose filling is NaN too and is not worth a note."""
        return self if self.gaps is not None else replace(self, gaps=int(np.count_nonzero(~np.isfinite(self.array))))


class LabelMap(Image):
    """Whole numbers that name structures, interpolated by nearest neighbour. Zero is background."""

    interpolator: ClassVar[int] = sitk.sitkNearestNeighbor

    def values(self) -> list[int]:
        """The labels that occur, in order."""
        return [int(value) for value in np.unique(self.array[self.array != 0])]


@dataclass(frozen=True, eq=False)
class Stack:
    """The time frames or the channels of one image, such as a cine series or a colour photograph."""

    layers: tuple[Image, ...]
    has_channels: bool = False
    """Whether the layers are components of one voxel, as colours are, and not frames."""
    frame_interval: float = 1.0
    """The time from one frame to the next, in seconds if the source states its unit."""

    @property
    def array(self) -> np.ndarray:
        """(D, H, W, layers)."""
        return np.stack([layer.array for layer in self.layers], -1)

    @property
    def grid(self) -> Grid:
        return self.layers[0].grid

    @property
    def notes(self) -> tuple[str, ...]:
        return self.layers[0].notes

    def to_sitk(self) -> sitk.Image:
        """An image of vectors for channels, and a 4D image for frames."""
        if self.has_channels:
            return _sitk_image(self.array, self.grid)
        return sitk.JoinSeries([self.grid.sitk_image(layer.array) for layer in self.layers], 0, self.frame_interval)


def _sitk_image(array: np.ndarray, grid: Grid) -> sitk.Image:
    image = grid.sitk_image(array)
    return image[:, :, 0] if grid.dimension == 2 else image


@dataclass(frozen=True)
class Segment:
    """One structure: the voxels of a layer that have a value. `properties` are Slicer's, such as Color and Tags."""

    value: int
    layer: int = 0
    name: str | None = None
    properties: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def title(self) -> str:
        return self.name or str(self.value)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Structures that may have names, and may overlap by lying in different layers."""

    layers: tuple[LabelMap, ...]
    segments: tuple[Segment, ...]

    @classmethod
    def of(cls, labels: LabelMap) -> Segmentation:
        """One unnamed segment for each label that occurs."""
        return cls((labels,), tuple(Segment(value) for value in labels.values()))

    @property
    def grid(self) -> Grid:
        return self.layers[0].grid

    @property
    def name(self) -> str:
        return self.layers[0].name

    @property
    def notes(self) -> tuple[str, ...]:
        return self.layers[0].notes

    def mask(self, segment: Segment) -> np.ndarray:
        return self.layers[segment.layer].array == segment.value

    def flattened(self) -> LabelMap:
        """One label map. Several layers are renumbered by segment, from 1, and later segments cover earlier ones."""
        if len(self.layers) == 1:
            return self.layers[0]
        array = np.zeros(self.grid.shape, np.uint16)
        for number, segment in enumerate(self.segments, 1):
            array[self.mask(segment)] = number
        return replace(self.layers[0], array=array)
