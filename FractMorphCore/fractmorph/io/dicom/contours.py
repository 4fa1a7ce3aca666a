"""RT Structure Sets as named segments (DICOM PS3.3, C.8.8.5 and C.8.8.6)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from ...errors import InputError
from ...limits import check_size
from ...spatial import Grid
from ...spatial.grid import affine_matrix, apply_matrix
from ..voxels import Voxels
from .headers import Header, numbers, text
from .polygons import filled_with_holes, normal_of
from .stacks import gaps_to_hold
from .structures import MARGIN_MM, Canvas, Structure, as_layers, canvas_of_images, check_count, check_frame_of_reference

_SAME_PLANE_MM = 0.05
_THICKEST_SLICE_MM = 12
_OWN_PIXELS = 512


@dataclass(frozen=True)
class _Contour:
    points: np.ndarray
    is_exclusive: bool


def read_structure_set(header: Header, name: str, image_grid: Grid | None = None) -> Voxels:
    """On the grid of the images that it was drawn on, if they lie near it; else on `image_grid`, or one of its own."""
    if header.is_cut_short():
        raise InputError(f"{header.path} is damaged: it is cut short, and has lost contours. Export it again.")
    listed = header.get("StructureSetROISequence")
    regions = {int(region.ROINumber): text(region.get("ROIName")) for region in listed}
    check_count(len(regions), name)
    drawn_in = {text(region.get("ReferencedFrameOfReferenceUID")) for region in listed} - {""}
    if len(drawn_in) > 1:
        raise InputError(f"The structures of {name} lie in several frames of reference. Export those of one scan.")
    check_frame_of_reference(next(iter(drawn_in), ""), image_grid, name)
    contours: dict[int, list[_Contour]] = {number: [] for number in regions}
    colours, has_contours = {}, set()
    for item in header.get("ROIContourSequence"):
        number, drawn = int(item.ReferencedROINumber), item.get("ContourSequence") or []
        colours[number] = [part / 255 for part in numbers(item.get("ROIDisplayColor"))]
        contours.setdefault(number, []).extend(filter(None, map(_closed, drawn)))
        if drawn:
            has_contours.add(number)
    outlines = [contour.points for number in regions for contour in contours[number]]
    if not outlines:
        raise InputError(f"There are no closed contours in {name}. Give a structure set that outlines something.")
    canvas, notes = _canvas(header, outlines, image_grid, name)
    flat = [number for number in regions if number in has_contours and not contours[number]]
    if flat:
        names = ", ".join(regions[number] for number in flat)
        notes.append(f"These structures of {name} are points or open lines, and were left out: {names}.")
    structures = [
        Structure(number, title, colours.get(number, ()), _masks(contours[number], canvas))
        for number, title in regions.items()
        if number not in flat
    ]
    return as_layers(structures, canvas, name, notes)


def _closed(contour: Dataset) -> _Contour | None:
    kind = text(contour.get("ContourGeometricType"))
    if kind not in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR"):
        return None
    # The bytes as they were stored: pydicom would make an object of each of a million numbers.
    stored = contour.get_item("ContourData").value or b""
    points = np.array(stored.strip(b"\0 ").split(b"\\") if stored else [], float).reshape(-1, 3)
    if not np.isfinite(points).all() or len(points) < int(contour.get("NumberOfContourPoints") or 0) - 1:
        raise ValueError("A contour has lost some of its points.")
    return _Contour(points, kind == "CLOSEDPLANAR_XOR") if len(points) > 2 else None


def _masks(contours: list[_Contour], canvas: Canvas) -> Iterator[tuple[float, np.ndarray]]:
    by_slice: dict[int, list[np.ndarray]] = defaultdict(list)
    for contour in contours:
        index = canvas.to_index(contour.points)
        planes = canvas.planes_at(index[:, 0].mean())
        by_slice[planes[0] if len(planes) else -1].append(index)
    exclusive = any(contour.is_exclusive for contour in contours)
    for polygons in by_slice.values():
        mask = filled_with_holes([polygon[:, 1:] for polygon in polygons], canvas.grid.shape[1:], exclusive)
        yield polygons[0][:, 0].mean(), mask


def _canvas(header: Header, outlines: list[np.ndarray], image_grid: Grid | None, name: str) -> tuple[Canvas, list[str]]:
    """What to fill the contours on, and a note if no image could serve."""
    series_uids = {
        series.get("SeriesInstanceUID")
        for frame in header.get("ReferencedFrameOfReferenceSequence") or []
        for study in frame.get("RTReferencedStudySequence") or []
        for series in study.get("RTReferencedSeriesSequence") or []
    }
    images = canvas_of_images(header.path, series_uids - {None})
    for grid in filter(None, (images.grid if images else None, image_grid)):
        levels = _levels(outlines, grid)
        if levels is None or not _holds(grid, outlines):
            continue
        if images and grid is images.grid and images.has_slices_at(levels):
            return images, []
        return Canvas(grid, _with_empty_slices(levels, grid)), []
    grid = _own_grid(outlines, name)
    levels = _levels(outlines, grid)
    if levels is None:
        raise InputError(f"The contours of {name} do not lie in parallel planes. Convert it with SlicerRT.")
    note = (
        f"The images that {name} was drawn on are not all beside it, "
        f"so its contours were filled with pixels of {grid.spacing_mm[1]:.2g} mm."
    )
    return Canvas(grid, _with_empty_slices(levels, grid)), [note]


def _holds(grid: Grid, outlines: list[np.ndarray]) -> bool:
    """Whether it has every contour's plane, and most contours. A couch can be drawn beside the field of view."""
    centres = apply_matrix(grid.world_to_index, [points.mean(0) for points in outlines])
    within = (centres > -0.5) & (centres < np.array(grid.shape) - 0.5)
    return bool(within[:, 0].all() and within.all(1).mean() > 0.5)


def _levels(outlines: list[np.ndarray], grid: Grid) -> np.ndarray | None:
    """Of the contours' planes along a grid's first axis, rising and each once. None unless they are parallel to it."""
    to_index = grid.world_to_index
    levels = [apply_matrix(to_index, points)[:, 0] for points in outlines]
    if max(map(np.ptp, levels)) > 0.5:
        return None
    return _distinct(np.array([level.mean() for level in levels]), _SAME_PLANE_MM / grid.spacing_mm[0])


def _distinct(values: np.ndarray, tolerance: float) -> np.ndarray:
    values = np.sort(values)
    return values[np.diff(values, prepend=-np.inf) > tolerance]


def _with_empty_slices(levels: np.ndarray, grid: Grid) -> np.ndarray:
    """With a slice past each end of every run of contours, so that a contour is as thick as the gaps around it."""
    gaps = np.diff(levels)
    gap_above, gap_below = np.append(gaps[1:], 0), np.append(0, gaps[:-1])
    wider_neighbour = np.maximum(gap_above, gap_below) if len(gaps) > 1 else gaps
    is_break = (gaps > 1.5 * wider_neighbour) | (gaps > max(1.5, _THICKEST_SLICE_MM / grid.spacing_mm[0]))
    usual = np.median(gaps[~is_break]) if not is_break.all() else 1.0
    slices = []
    for run in np.split(levels, np.flatnonzero(is_break) + 1):
        below, above = np.diff(run)[[0, -1]] if len(run) > 1 else (usual, usual)
        slices.append([run[0] - below, *run, run[-1] + above])
    return _distinct(np.concatenate(slices), 0.01)


def _own_grid(outlines: list[np.ndarray], name: str) -> Grid:
    """Parallel to the contours and through their planes, with a margin around them."""
    normal = normal_of(outlines)
    across = np.eye(3)[1 if abs(normal[0]) > 0.9 else 0]
    across = across - (across @ normal) * normal
    across /= np.linalg.norm(across)
    axes = np.column_stack([normal, np.cross(normal, across), across])
    heights = _distinct(np.array([(points @ normal).mean() for points in outlines]), _SAME_PLANE_MM)
    if len(heights) == 1 or np.diff(heights).min() > _THICKEST_SLICE_MM:
        raise InputError(f"The thickness of the contours in {name} is unknown. Put it in the folder of its images.")
    points = np.concatenate(outlines) @ axes
    margin_mm = min(MARGIN_MM, np.ptp(points, axis=0).max())
    pixel_mm = (np.ptp(points[:, 1:], axis=0).max() + 2 * margin_mm) / _OWN_PIXELS
    spacing = np.array([np.ptp(heights) / gaps_to_hold(heights - heights[0], _OWN_PIXELS**2), pixel_mm, pixel_mm])
    low, high = np.array([heights[0], *points.min(0)[1:]]), np.array([heights[-1], *points.max(0)[1:]])
    margin = np.ceil(margin_mm / spacing)
    shape = (np.rint((high - low) / spacing) + 1 + 2 * margin).astype(int)
    check_size(shape[::-1], name)
    # Half a pixel aside, so that no outermost edge of a contour runs through the centres of pixels.
    first_voxel = low - (margin - (0, 0.5, 0.5)) * spacing
    return Grid(tuple(shape), affine_matrix(axes * spacing, axes @ first_voxel))
