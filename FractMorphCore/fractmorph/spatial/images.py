"""Voxels on a grid. The type says what they mean, and so how they are interpolated."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field, replace
from typing import ClassVar, TypeVar

import numpy as np
import SimpleITK as sitk
from numpy.typing import DTypeLike

from .. import notebook
from .grid import Grid, apply_matrix

ImageT = TypeVar("ImageT", bound="Image")


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    """Voxels and their place in the world. `np.asarray(image)` gives them as (z, y, x), or as (y, x) for a 2D image."""

    array: np.ndarray
    """The values, indexed (z, y, x). A 2D image is held as one slice."""
    grid: Grid
    """Where the voxels lie."""
    name: str = "the image"
    """What messages call it."""
    notes: tuple[str, ...] = ()
    """What reading or making it involved, in sentences."""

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
        steps = self.grid.voxel_vectors[:, order] * [-1 if axis in flips else 1 for axis in range(3)]
        return replace(self, array=array, grid=Grid.centred(array.shape, steps, self.grid.centre))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        array = self.array[0] if self.grid.dimension == 2 else self.array
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.array.dtype}, {self.grid.summary}>"

    def _repr_png_(self) -> bytes:
        return notebook.views_png(repr(self), {"": notebook.in_grey(self.views())})

    def views(self, through: np.ndarray | None = None) -> list[notebook.View]:
        """The axial, coronal and sagittal slices of its voxels, through a world point or else through its middle."""
        upright = self.in_standard_order()
        grid = upright.grid
        index = apply_matrix(grid.world_to_index, grid.centre if through is None else through)
        superior, posterior, left = np.argsort(-np.abs(grid.directions).argmax(0), kind="stable")
        views: list[notebook.View] = []
        for across, down, right in (
            (superior, posterior, left),
            (posterior, superior, left),
            (left, superior, posterior),
        ):
            if min(grid.shape[down], grid.shape[right]) > 1 or (across == left and not views):
                place = int(np.clip(index[across] + 0.501, 0, grid.shape[across] - 1))
                pixels = upright.array.transpose(across, down, right)[place]
                head_up = pixels[::-1] if down == superior else pixels
                views.append(notebook.View(head_up, grid.extent_mm[right], grid.extent_mm[down]))
        return views


@dataclass(frozen=True, eq=False, repr=False)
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

    def middle(self) -> np.ndarray:
        """The world point of the labelled voxel that is nearest to their mean. With no labels, the grid's centre."""
        points = apply_matrix(self.grid.index_to_world, np.argwhere(self.array))
        if not len(points):
            return self.grid.centre
        return points[np.linalg.norm(points - points.mean(0), axis=1).argmin()]

    def _repr_png_(self) -> bytes:
        return notebook.views_png(repr(self), {"": notebook.in_colour(self.views(self.middle()))})


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """The time frames or the channels of one image, such as a cine series or a colour photograph.

    `np.asarray(stack)` has SimpleITK's order of axes: (frame, z, y, x) for frames, and (z, y, x, channel) for channels.
    """

    layers: tuple[Image, ...]
    """One image for each frame or channel."""
    has_channels: bool = False
    """Whether the layers are components of one voxel, as colours are, and not frames."""
    frame_interval: float = 1.0
    """The time from one frame to the next, in seconds if the source states its unit."""

    @property
    def array(self) -> np.ndarray:
        """The values, indexed (z, y, x, layer), for frames as for channels."""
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
        # Frames from separate files may have different types of value, and ITK joins only those of one type.
        common = np.result_type(*{layer.array.dtype for layer in self.layers})
        frames = [self.grid.sitk_image(np.asarray(layer.array, common)) for layer in self.layers]
        return sitk.JoinSeries(frames, 0, self.frame_interval)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.stack([np.asarray(layer, dtype) for layer in self.layers], -1 if self.has_channels else 0)

    def __repr__(self) -> str:
        return f"<Stack of {len(self.layers)} {'channels' if self.has_channels else 'frames'}, {self.grid.summary}>"

    def _repr_png_(self) -> bytes:
        shown = dict.fromkeys((0, len(self.layers) // 2, len(self.layers) - 1))
        word = "Channel" if self.has_channels else "Frame"
        rows = {f"{word} {number}": notebook.in_grey(self.layers[number].views()) for number in shown}
        return notebook.views_png(repr(self), rows)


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
        """Its name, or else its value."""
        return self.name or str(self.value)


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """Structures that may have names, and may overlap by lying in different layers.

    `np.asarray(segmentation)` gives the array of `flattened()`.
    """

    layers: tuple[LabelMap, ...]
    """One label map, or several if segments overlap."""
    segments: tuple[Segment, ...]
    """The structures, with their names and values."""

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
        """True at the voxels of one of its segments, indexed (z, y, x)."""
        return self.layers[segment.layer].array == segment.value

    def flattened(self) -> LabelMap:
        """One label map. Several layers are renumbered by segment, from 1, and later segments cover earlier ones."""
        if len(self.layers) == 1:
            return self.layers[0]
        array = np.zeros(self.grid.shape, np.uint16)
        for number, segment in enumerate(self.segments, 1):
            array[self.mask(segment)] = number
        return replace(self.layers[0], array=array)

    def to_sitk(self) -> sitk.Image:
        """A SimpleITK copy of `flattened()`."""
        return self.flattened().to_sitk()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.flattened().__array__(dtype, copy)

    def __repr__(self) -> str:
        titles = textwrap.shorten(", ".join(segment.title for segment in self.segments), 60, placeholder=" ...")
        return f"<Segmentation of {len(self.segments)} segments ({titles}), {self.grid.summary}>"

    def _repr_png_(self) -> bytes:
        labels = self.flattened()
        return notebook.views_png(repr(self), {"": notebook.in_colour(labels.views(labels.middle()))})
