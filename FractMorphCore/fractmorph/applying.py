"""Carrying images, labels, dose grids and points through a transform."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from . import io
from .errors import InputError
from .files import PathLike
from .io.arrays import is_array, place_arrays
from .io.images import Voxels, read_voxels
from .io.landmarks import LANDMARK_SUFFIXES
from .limits import check_size
from .spatial import Grid, Image, LabelMap, Landmarks, Segmentation, Stack, Transform, Volume
from .spatial.extent import grid_that_holds
from .spatial.images import ImageT

Carried = Volume | Stack | Segmentation | Landmarks

_CHOICES = {
    "to": ("fixed", "moving"),
    "kind": ("auto", "image", "labels", "points"),
    "interpolation": ("linear", "cubic"),
}
_FEW_VALUES, _SAMPLED_VOXELS = 32, 2_000_000


def apply(
    transform: io.TransformSource,
    source: Any,
    *,
    reference: io.ImageSource | Grid | None = None,
    to: str = "fixed",
    kind: str = "auto",
    interpolation: str = "linear",
    outside: float = 0,
    spacing_mm: io.SpacingMm | None = None,
) -> Carried:
    """Carry an image, labels, a dose grid or points through a transform, from the moving side to the fixed or back.

    Args:
        transform: A fixed-to-moving transform: a file of FractMorph's or another program's, a SimpleITK transform or a
            `Transform`. A list is a chain, in the order in which a fixed point passes through it.
        source: What to carry: an image or labels in any form that `register` takes, a file of points, or rows of
            (x, y, z) in LPS mm.
        reference: The image whose grid the output gets. With none, the source keeps its own grid, which is moved and
            enlarged if the source would leave it.
        to: `'fixed'` carries from the moving side to the fixed side, and `'moving'` carries the other way.
        kind: `'image'`, `'labels'` or `'points'`. `'auto'` knows points and named segments by their form, and takes
            whole numbers for labels if they are few or lie in flat patches.
        interpolation: `'linear'` or `'cubic'`, for an image, whose values keep their type and units. Labels always take
            the nearest value.
        outside: The value that an image gets where its source has no voxels. For CT, give -1000.
        spacing_mm: The size of the voxels, (z, y, x), if the source and the reference are arrays or tensors.

    Returns:
        A `Volume`, a `Segmentation` or `Landmarks`; or a `Stack`, for several time frames or channels. Its `notes` say
        what reading and carrying it involved.

    Raises:
        InputError: An input cannot be used, or nothing of the source lands on the reference.
    """
    for name, value in {"to": to, "kind": kind, "interpolation": interpolation}.items():
        if value not in _CHOICES[name]:
            raise InputError(f"'{name}' must be one of {', '.join(_CHOICES[name])}, not {value!r}.")
    if kind == "auto" and _is_points(source):
        kind = "points"
    image, reference = place_arrays(
        {"the image": None if kind == "points" else source, "the reference image": reference}, spacing_mm
    )
    mapping = io.read_transform(transform)
    grid, reference_notes = (None, []) if reference is None else io.read_reference(reference)
    content = io.read_landmarks(source) if kind == "points" else _read(image, kind)
    if isinstance(content, Landmarks):
        return replace(content, points=(mapping.unmap_points if to == "fixed" else mapping.map_points)(content.points))
    layers: tuple[Any, ...] = (content,) if isinstance(content, Volume) else content.layers
    mapping.check_acts_on(content.grid, layers[0].name)
    # Images are pulled, so they travel against the direction of the mapping.
    output_to_source = mapping if to == "fixed" else mapping.inverse()
    background = 0 if isinstance(content, Segmentation) else outside
    layers = _warped(output_to_source, layers, grid, background, interpolation == "cubic", reference_notes)
    if isinstance(content, Segmentation):
        return _with_losses_noted(replace(content, layers=layers), content)
    return layers[0] if isinstance(content, Volume) else replace(content, layers=layers)


def _with_losses_noted(carried: Segmentation, source: Segmentation) -> Segmentation:
    """A small structure can fall between the voxels of the new grid, or beyond it."""
    before, after = ([set(layer.values()) for layer in side.layers] for side in (source, carried))
    gone = [old - new for old, new in zip(before, after, strict=True)]
    lost = [segment.title for segment in source.segments if segment.value in gone[segment.layer]]
    if not lost:
        return carried
    first, *others = carried.layers
    note = f"These segments of {source.name} land on no voxel of the output, and are now empty: {', '.join(lost)}."
    return replace(carried, layers=(replace(first, notes=(*first.notes, note)), *others))


def _warped(
    output_to_source: Transform,
    layers: tuple[ImageT, ...],
    grid: Grid | None,
    outside: float,
    cubic: bool,
    notes: list[str],
) -> tuple[ImageT, ...]:
    """The layers of one source, with notes on the first."""
    first = layers[0]
    notes = [*first.notes, *notes]
    if gaps := sum(np.count_nonzero(~np.isfinite(layer.array)) for layer in layers):
        notes.append(f"{gaps:,} voxels of {first.name} are NaN or infinite, and count as no data.")
    if cubic and isinstance(first, LabelMap):
        notes.append(f"Labels cannot be blended, so {first.name} was interpolated by nearest neighbour.")
    content = _content_of(layers, outside)
    if grid is None:
        grid = grid_that_holds(output_to_source, first.grid, content, first.name)
        if grid is not first.grid:
            size = " × ".join(map(str, grid.shape[::-1][: grid.dimension]))
            notes.append(f"To keep all of {first.name}, its grid was moved, and now has {size} voxels.")
    output_to_source.check_acts_on(grid, "the reference image")
    check_size((*grid.shape[::-1], len(layers)), f"{first.name} after the transform")
    if len(layers) > 1 and output_to_source.matrix is None:
        # One field on the output's grid spares evaluating every step again for each layer.
        output_to_source = Transform((output_to_source.flattened(grid),))
    warped = [output_to_source.warp(layer, grid, outside=outside, cubic=cubic) for layer in layers]
    if content.any() and not _content_of(warped, outside).any():
        _check_overlap(output_to_source, first, grid)
        notes.append(f"Only the background of {first.name} lands on the reference image, so the result is empty.")
    return (replace(warped[0], notes=tuple(dict.fromkeys(notes))), *warped[1:])


def _content_of(layers: Sequence[Image], background: float) -> np.ndarray:
    """True where any layer has a value other than the background's."""
    content = np.zeros(layers[0].grid.shape, bool)
    for layer in layers:
        content |= np.isfinite(layer.array) & (layer.array != background)
    return content


def _check_overlap(output_to_source: Transform, source: Image, grid: Grid) -> None:
    if not output_to_source.warp(LabelMap(np.ones(source.grid.shape, np.uint8), source.grid), grid).array.any():
        raise InputError(
            f"Nothing of {source.name} lands on the reference image. Check that --to names the reference's side, "
            "and that the transform belongs to these images."
        )


def _is_points(source: Any) -> bool:
    if is_array(source):
        return source.ndim <= 2 and source.shape[-1:] == (3,)
    if isinstance(source, str | os.PathLike):
        return os.fspath(source).lower().endswith(LANDMARK_SUFFIXES)
    return isinstance(source, Landmarks | list)


def _read(source: Any, kind: str) -> Carried:
    name = os.fspath(source).lower() if isinstance(source, str | os.PathLike) else ""
    if isinstance(source, Stack):
        return source
    is_labels = isinstance(source, Segmentation | LabelMap) or name.endswith(".seg.nrrd")
    if is_labels and kind != "image":
        return io.read_segmentation(source)
    voxels = read_voxels(source, "the image", labels=kind == "labels")
    if kind != "image" and "Segment0_Name" in voxels.header:
        return io.read_segmentation(voxels)
    if kind == "auto":
        could_be_labels = not (isinstance(source, Volume) or voxels.has_channels or voxels.is_dose)
        kind = "labels" if could_be_labels and _looks_like_labels(voxels.array) else "image"
    if voxels.array.shape[3] > 1:
        return _stack_of(voxels, LabelMap if kind == "labels" else Volume)
    return io.read_segmentation(voxels) if kind == "labels" else voxels.volume()


def _stack_of(voxels: Voxels, kind: type[Image]) -> Stack:
    arrays = np.moveaxis(voxels.array, -1, 0)
    layers = tuple(kind(array, voxels.grid, voxels.name, tuple(voxels.notes)) for array in arrays)
    return Stack(layers, voxels.has_channels, voxels.frame_interval)


def _looks_like_labels(array: np.ndarray) -> bool:
    """Whole numbers that are few, or most of which form flat patches that are not the steps of one smooth slope."""
    if array.dtype.kind == "f" and not np.array_equal(array, np.rint(array)):
        return False
    lines = np.moveaxis(array, int(np.argmax(array.shape[:3])), -1)
    lines = lines.reshape(-1, lines.shape[-1])[:: array.size // _SAMPLED_VOXELS + 1]
    values, ranks = np.unique(lines, return_inverse=True)
    if len(values) <= _FEW_VALUES:
        return True
    ranks = ranks.reshape(lines.shape)
    steps = np.abs(np.diff(ranks))
    flat = np.bincount(ranks[:, 1:].ravel(), steps.ravel() == 0, len(values)) / np.bincount(ranks.ravel())
    return bool(np.median(flat) > 0.5 and np.count_nonzero(steps == 1) < 0.8 * np.count_nonzero(steps))


def write_applied(content: Carried, path: PathLike) -> None:
    """Write what `apply` returned."""
    if isinstance(content, Landmarks):
        io.write_landmarks(content, Path(path))
    elif isinstance(content, Segmentation):
        io.write_segmentation(content, path)
    else:
        io.write_image(content, path)
