"""DICOM Segmentations, binary, fractional or label map, as named segments (DICOM PS3.3, C.8.20)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageCms
from pydicom import Dataset

from ...errors import InputError
from ...limits import check_size
from ...spatial import Grid
from ...spatial.grid import affine_matrix
from ..voxels import Voxels
from .frames import Frame, frames_of
from .headers import Header, number, numbers, text
from .pixels import frame_reader
from .stacks import SliceStack
from .structures import MARGIN_MM, Canvas, Structure, as_layers, canvas_of_images, check_count, check_frame_of_reference


def read_seg(header: Header, name: str, image_grid: Grid | None = None) -> Voxels:
    """On the grid of its images, if they lie near it and have its pixels; else on a grid of its own."""
    check_frame_of_reference(text(header.get("FrameOfReferenceUID")), image_grid, name)
    check_count(len(header.get("SegmentSequence")), name)
    frames = frames_of(header)
    if not all(frame.is_placed and frame.has_pixel_size for frame in frames):
        raise InputError(f"The segmentation {name} does not say where its frames lie. Convert it in Slicer.")
    canvas, pixels = _canvas(_stack(frames, name)), frame_reader(header)
    kind = text(header.get("SegmentationType"))
    least = number(header.get("MaximumFractionalValue"), 255) / 2 if kind == "FRACTIONAL" else 1
    by_segment: dict[int, list[Frame]] = defaultdict(list)
    for frame in frames:
        if kind == "LABELMAP":
            present = np.unique(pixels(frame.index)).tolist()
        else:
            present = [int(frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber"))]
        for value in present:
            by_segment[value].append(frame)

    def masks(value: int) -> Iterator[tuple[float, np.ndarray]]:
        for frame in by_segment[value]:
            stored = pixels(frame.index)
            level, *corner = canvas.to_index(frame.position)
            mask = stored == value if kind == "LABELMAP" else stored >= least
            room = np.subtract(canvas.grid.shape[1:], mask.shape)
            before = np.rint(corner).astype(int).clip(0, room)
            yield level, np.pad(mask, np.column_stack([before, room - before]))

    background = number(header.get("PixelPaddingValue")) if kind == "LABELMAP" else None
    structures = [
        Structure(item.SegmentNumber, text(item.get("SegmentLabel")), _colour(item), masks(item.SegmentNumber))
        for item in header.get("SegmentSequence")
        if item.SegmentNumber != background
    ]
    notes = []
    if kind == "FRACTIONAL":
        notes.append(f"The segments of {name} are fractions. Voxels of at least one half count.")
    return as_layers(structures, canvas, name, notes)


def _stack(frames: list[Frame], name: str) -> SliceStack:
    stack = SliceStack.of(frames, name)
    if not stack.frames_coincide():
        raise InputError(f"The frames of {name} are tiles that lie side by side. Convert it in Slicer.")
    return stack


def _canvas(stack: SliceStack) -> Canvas:
    header = stack.first.header
    series_uids = {series.get("SeriesInstanceUID") for series in header.get("ReferencedSeriesSequence") or []}
    images = canvas_of_images(header.path, series_uids - {None})
    if images and np.allclose(images.grid.voxel_vectors[:, 1:], stack.first.pixel_vectors, rtol=0, atol=1e-4):
        index = images.to_index(np.array([place[0].position for place in stack.places]))
        on_pixels = stack.is_tilted or np.abs(index[:, 1:] - np.rint(index[:, 1:])).max() < 0.1
        last = index[:, 1:] + stack.first.shape
        is_within = index[:, 1:].min() > -0.5 and (last < np.array(images.grid.shape[1:]) + 0.5).all()
        if on_pixels and is_within and images.has_slices_at(index[:, 0]):
            return images
    return _own_canvas(stack)


def _own_canvas(stack: SliceStack) -> Canvas:
    """Empty frames are left out of the file, so the gaps between those in it are multiples of the true one."""
    heights_mm, stated_mm = stack.heights_mm, stack.first.slice_mm
    gaps_mm = np.diff(heights_mm)
    step_mm = gaps_mm.min() if len(gaps_mm) else stated_mm or 1.0
    # A thickness is no gap: frames that all lie twice their thickness apart are a scan with gaps between its slices.
    if number(stack.first.get("PixelMeasuresSequence", "SpacingBetweenSlices")) and _are_multiples(gaps_mm, stated_mm):
        step_mm = stated_mm
    if len(gaps_mm):
        if not _are_multiples(gaps_mm, step_mm):
            raise InputError(f"The frames of {stack.name} are unevenly spaced. Put it in the folder of its images.")
        step_mm = heights_mm[-1] / np.rint(gaps_mm / step_mm).sum()
    grid = stack.grid
    margin = int(np.ceil(min(MARGIN_MM, grid.extent_mm.max()) / step_mm))
    shape = (round(heights_mm[-1] / step_mm) + 1 + 2 * margin, *grid.shape[1:])
    check_size(shape[::-1], stack.name)
    step = stack.first.normal * step_mm
    to_world = affine_matrix(
        np.column_stack([step, stack.first.pixel_vectors]), grid.index_to_world[:3, 3] - margin * step
    )
    return Canvas(Grid(shape, to_world), np.arange(shape[0], dtype=float))


def _are_multiples(gaps_mm: np.ndarray, step_mm: float) -> bool:
    ratios = gaps_mm / step_mm
    return bool((np.abs(ratios - np.rint(ratios).clip(1)) < 0.1 + 0.005 * ratios).all())


def _colour(segment: Dataset) -> list[float]:
    """From CIELab, which DICOM scales to 16 bits (C.10.7.1.1)."""
    lab = numbers(segment.get("RecommendedDisplayCIELabValue"))
    if len(lab) != 3:
        return []
    to_rgb = ImageCms.buildTransform(ImageCms.createProfile("LAB"), ImageCms.createProfile("sRGB"), "LAB", "RGB")
    pixel = Image.merge("LAB", [Image.new("L", (1, 1), round(part / 257)) for part in lab])
    return (np.asarray(ImageCms.applyTransform(pixel, to_rgb)).ravel() / 255).tolist()
