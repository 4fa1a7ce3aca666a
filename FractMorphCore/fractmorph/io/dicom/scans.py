"""Image series and dose grids as voxels with their true places and values."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...limits import check_size
from ..voxels import Voxels
from .frames import Frame, frame_count, is_dose
from .headers import Header, text
from .pixels import is_colour, pixels_of
from .stacks import SliceStack
from .study import IMAGE, Series, choices, series_at, series_in
from .timing import frame_interval

# A gap is too wide to interpolate across if it exceeds both a distance and a number of usual gaps.
_HOLE_MM, _HOLE_GAPS = 20, 4


def read_scan(series: Series, path: Path) -> Voxels:
    """With a layer for each echo and time point. If `path` is a file, only those that it has a part in."""
    stack, notes = _stack(series.all_frames(), str(path)), series.notes
    count = len(stack.places[0])
    layers = sorted({n for place in stack.places for n, frame in enumerate(place) if frame.header.path == path})
    if 0 < len(layers) < count:
        stack = replace(stack, places=[[place[n] for n in layers] for place in stack.places])
        which = ", ".join(map(str, layers))
        notes = [*notes, f"Of the {count} time points or echoes in its series, {path} is in {which}, counting from 0."]
    return _voxels(stack, notes)


def read_frames(path: Path) -> Voxels:
    """All the time points of a series. Scanners store a cine stack as one series, or as one for each slice."""
    found = series_in(path, below=True) if path.is_dir() else []
    scans = [series for series in found if series.kind == IMAGE and series.is_scan] or [series_at(path)]
    if not all(series.frames[0].stacks_with(scans[0].frames[0]) for series in scans):
        raise InputError(
            f"The folder {path} holds slices in several orientations or sizes. Keep one stack only. "
            + choices(scans, path)
        )
    if scans[0].kind != IMAGE:
        raise InputError(f"{path} holds a {scans[0].kind}, which has no time frames. Give a series of images.")
    stack = _stack([frame for series in scans for frame in series.all_frames()], str(path))
    notes = scans[0].notes + _notes_on_merging(stack, scans, path)
    if _mixes_contrasts(stack):
        own = {frame.contrast for place in stack.places for frame in place if frame.header.path == path}
        if len(own) != 1:
            raise InputError(
                f"{path} has several echoes or kinds of image at each time, such as magnitude and phase. "
                "Give a file that holds only the kind you want."
            )
        stack = _stack([frame for place in stack.places for frame in place if frame.contrast in own], str(path))
    return _voxels(stack, notes)


def _notes_on_merging(stack: SliceStack, scans: list[Series], folder: Path) -> list[str]:
    """Series can share a place if each is one time point, as in a 4D CT. Else they are scans that do not belong."""
    notes = []
    for place in stack.places:
        count = len({frame.header.get("SeriesInstanceUID") for frame in place})
        if count > 1 and (count < len(place) or len({frame.contrast for frame in place}) > 1):
            raise InputError(f"The folder {folder} holds several scans of the same slices. {choices(scans, folder)}")
        if count > 1:
            notes = [f"The {count} series in {folder} were taken as time points, by their stated phase or number."]
    return notes


def _mixes_contrasts(stack: SliceStack) -> bool:
    """Whether it has several contrasts and also several times, so that its layers are no single sequence."""
    place = stack.places[0]
    return 1 < len({frame.contrast for frame in place}) < len(place)


def _stack(frames: list[Frame], name: str) -> SliceStack:
    """With the same echoes and time points, in order, at every place."""
    _check_header(frames, name)
    stack = SliceStack.of(frames, name)
    stack = replace(stack, places=[_in_order(place, name) for place in stack.places])
    counts = sorted({len(place) for place in stack.places})
    if len(counts) > 1:
        raise InputError(
            f"The slices in {name} have from {counts[0]} to {counts[-1]} frames, where each needs the same number. "
            "Images are missing, or two scans overlap. Export it again."
        )
    if not stack.frames_coincide():
        raise InputError(f"The images in {name} lie side by side in one plane. Export one stack only.")
    gaps = np.diff(stack.heights_mm)
    if len(gaps) and gaps.max() > max(_HOLE_MM, _HOLE_GAPS * np.median(gaps)) and not is_dose(frames[0].header):
        raise InputError(f"There are missing slices over {gaps.max():.0f} mm of {name}. Export it again, whole.")
    return stack


def _check_header(frames: list[Frame], name: str) -> None:
    first, header = frames[0], frames[0].header
    if "MOSAIC" in text(header.get("ImageType")):
        raise InputError(f"{name} is a Siemens mosaic, whose slices are tiles of one image. Convert it with dcm2niix.")
    if is_dose(header) and not header.get("DoseGridScaling"):
        raise InputError(f"The dose {name} has no DoseGridScaling, so its values are unknown. Export it again.")
    if not all(frame.is_placed for frame in frames) and (len(frames) > frame_count(header) or is_dose(header)):
        raise InputError(f"The DICOM images in {name} lack their positions. Export them again.")
    if not first.has_pixel_size and not np.array_equal(first.position, frames[-1].position):
        raise InputError(f"{name} does not state the size of its pixels. Export it again.")


def _in_order(place: list[Frame], name: str) -> list[Frame]:
    """The frames of one place, by contrast and then by time. A file that was copied counts once."""
    if len(place) == 1:
        return place
    by_order: dict[tuple, Frame] = {}
    for frame in place:
        known = by_order.setdefault((frame.contrast, frame.time), frame)
        if known.header.get("SOPInstanceUID") != frame.header.get("SOPInstanceUID"):
            raise InputError(
                f"{name} has several images at one place, and their times are missing or repeated. "
                "Keep one series only."
            )
    return [by_order[order] for order in sorted(by_order)]


def _voxels(stack: SliceStack, notes: list[str]) -> Voxels:
    first, layers = stack.first, len(stack.places[0])
    # The grid has checked the size of a single layer.
    check_size((*stack.grid.shape[::-1], layers), stack.name)
    # A film in colour becomes grey, as the layers cannot be both its times and its channels.
    has_channels = is_colour(first.header) and layers == 1
    array = stack.resampled(_values(stack, has_channels))
    if has_channels and (first.header.get("BitsAllocated") == 8 or first.header.get("SamplesPerPixel") == 1):
        array = np.rint(array).astype(np.uint8)
    notes = [*notes, *stack.notes]
    if not first.is_placed:
        notes.append(f"{stack.name} states no position or orientation. It was put at the origin, as axial slices.")
    if not first.has_pixel_size:
        notes.append(f"{stack.name} states no pixel size. 1 mm was used.")
    if is_dose(first.header) and text(first.header.get("DoseUnits")).upper() != "GY":
        notes.append(f"The dose {stack.name} is in relative units, not in Gy.")
    return Voxels(
        array,
        replace(stack.grid, frame_of_reference=text(first.header.get("FrameOfReferenceUID"))),
        stack.name,
        notes,
        has_channels=has_channels,
        frame_interval=frame_interval(stack.places[0]),
        is_dose=is_dose(first.header),
    )


def _values(stack: SliceStack, has_channels: bool) -> np.ndarray:
    """(slices, rows, columns, layers) in real units. Each frame can have a slope of its own."""
    by_file: dict[Header, list[tuple[Frame, int, int]]] = defaultdict(list)
    for k, place in enumerate(stack.places):
        for layer, frame in enumerate(place):
            by_file[frame.header].append((frame, k, layer))
    layers = 3 if has_channels else len(stack.places[0])
    values = np.empty((layers, len(stack.places), *stack.first.shape), np.float32)
    for frames, pixels in zip(by_file.values(), pixels_of(list(by_file)), strict=True):
        for frame, k, layer in frames:
            stored, (slope, intercept) = pixels[frame.index], frame.scaling
            if has_channels:
                values[:, k] = np.moveaxis(stored, -1, 0)
            elif stored.ndim == 3:
                values[layer, k] = stored.mean(-1)
            elif slope == 1:
                np.add(stored, np.float32(intercept), out=values[layer, k], casting="unsafe")
            else:
                values[layer, k] = stored * np.float64(slope) + intercept
    return np.moveaxis(values, 0, -1)
