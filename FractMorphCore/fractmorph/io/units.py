"""The units of length that image files state and ITK passes over. NIfTI's are converted by ITK itself."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..spatial import Grid
from ..spatial.grid import affine_matrix
from .voxels import Voxels

_LONGEST_LINE = 1 << 20
_MM_PER_UNIT = {
    name: mm
    for mm, names in (
        (1000, "m meter metre"),
        (25.4, "in inch inches"),
        (10, "cm centimeter centimetre"),
        (1, "mm millimeter millimetre"),
        # Micro is written with the micro sign, with the Greek letter, or as ImageJ escapes it.
        (1e-3, "um \u00b5m \u03bcm \\u00b5m micron micrometer micrometre"),
        (1e-6, "nm nanometer nanometre"),
    )
    for name in names.split()
}
_NO_UNIT = ("", "?", "???", "none", "unknown", "pixel", "pixels", "px", "voxel", "voxels")
_TIFF_DESCRIPTION, _TIFF_RESOLUTIONS = 270, (282, 283)


def nrrd_header_lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from itertools.takewhile(bytes.strip, iter(partial(file.readline, _LONGEST_LINE), b""))


def in_millimetres(voxels: Voxels, path: Path) -> Voxels:
    """Voxels as ITK has read them from a file, with their grid converted from any other unit that the file states."""
    grid, units = voxels.grid, _header_units(path)
    if path.suffix.lower() in (".tif", ".tiff"):
        grid, units = _tiff_grid(grid, path)
    # The last unit that is stated serves the remaining axes. A 2D image stays one slice of 1 mm.
    scales = [1.0, 1.0, 1.0]
    for axis in range(grid.dimension if units else 0):
        scales[axis] = _mm_per_unit(units[min(axis, len(units) - 1)], path)
    converted = replace(grid, index_to_world=np.diag([*scales, 1]) @ grid.index_to_world)
    if converted.matches(voxels.grid):
        return voxels
    sizes_mm = " × ".join(f"{size:.4g}" for size in converted.spacing_mm[::-1][: grid.dimension])
    stated = " and ".join(dict.fromkeys(units[:3]))
    note = f"{path} gives its sizes in {stated}. Its voxels were read as {sizes_mm} mm."
    return replace(voxels, grid=converted, notes=[*voxels.notes, note], mm_per_unit=tuple(scales))


def unit_other_than_mm(path: Path) -> str | None:
    """That a NRRD or MetaImage file states, if any."""
    return next((unit for unit in _header_units(path) if _mm_per_unit(unit, path) != 1), None)


def _header_units(path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if suffix in (".nrrd", ".nhdr"):
        return _nrrd_units(path)
    return _metaimage_units(path) if suffix in (".mha", ".mhd") else []


def _mm_per_unit(unit: str, path: Path) -> float:
    name = unit.strip().lower()
    if name in _NO_UNIT:
        return 1
    # Few units end in s, and 'ms' is not a plural.
    name = name.removesuffix("s") if len(name) > 3 and name not in _MM_PER_UNIT else name
    if name not in _MM_PER_UNIT:
        raise InputError(f"{path} gives its sizes in {unit!r}, which is not a known unit of length. Save it in mm.")
    return _MM_PER_UNIT[name]


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1")


def _nrrd_units(path: Path) -> list[str]:
    """`space units` has one for each axis of the world; the older `units` has one for each axis of the array."""
    lines = (_decoded(line).partition(": ") for line in nrrd_header_lines(path))
    fields = {key.replace(" ", ""): value for key, _, value in lines}
    if "spaceunits" in fields:
        return re.findall(r'"([^"]*)"', fields["spaceunits"])
    units = re.findall(r'"([^"]*)"', fields.get("units", ""))
    kinds = fields.get("kinds", "").split() or ["domain"] * len(units)
    return [unit for unit, kind in zip(units, kinds, strict=False) if unit and kind in ("domain", "space", "???")]


def _metaimage_units(path: Path) -> list[str]:
    with path.open("rb") as file:
        for line in iter(partial(file.readline, _LONGEST_LINE), b""):
            key, _, value = (part.strip() for part in _decoded(line).partition("="))
            if key in ("DistanceUnits", "ElementDataFile"):
                return [value] if key == "DistanceUnits" else []
    return []


def _tiff_grid(grid: Grid, path: Path) -> tuple[Grid, list[str]]:
    """With the voxel sizes of a TIFF's description in place of those that ITK read, and their units."""
    try:
        sizes_xyz, units = _tiff_sizes(path) or (grid.spacing_mm[::-1].tolist(), [])
        if grid.dimension == 2:
            sizes_xyz[2] = 1
        matrix = affine_matrix(grid.directions * sizes_xyz[::-1], grid.index_to_world[:3, 3])
        return replace(grid, index_to_world=matrix), units
    except ValueError as error:
        raise InputError(f"The header of {path} gives its voxels no size. Export it again.") from error


def _tiff_sizes(path: Path) -> tuple[list[float], list[str]] | None:
    """The voxel sizes along x, y and z that OME or ImageJ has written in a TIFF's description, and their units."""
    from PIL import TiffImagePlugin

    with path.open("rb") as file:
        start = file.read(8)
        is_big_tiff = start[2:3] == b"+"
        tags = TiffImagePlugin.ImageFileDirectory_v2(start + file.read(8) if is_big_tiff else start)
        file.seek(tags.next)
        tags.load(file)
        resolutions = [float(tags.get(tag) or 1) for tag in _TIFF_RESOLUTIONS]
        description = _decoded(str(tags.get(_TIFF_DESCRIPTION, "")).encode("latin-1", "replace"))
    # Of the first image, in a file that describes several.
    pixels = "".join(re.findall(r"<(?:\w+:)?Pixels\b[^>]*>", description)[:1]).replace("&#181;", "\u00b5")
    ome = dict(re.findall(r"""PhysicalSize(\w+)=["']([^"']*)["']""", pixels))
    imagej = dict(re.findall(r"^(\w+)=(.*)$", description, re.MULTILINE))
    if "X" in ome:
        axes = [axis if axis in ome else "X" for axis in "XYZ"]
        return [float(ome[axis]) for axis in axes], [ome.get(f"{axis}Unit", "\u00b5m") for axis in axes]
    if "ImageJ" in imagej and "unit" in imagej:
        sizes = [1 / resolution for resolution in resolutions] + [abs(float(imagej.get("spacing", 1)))]
        return sizes, [imagej.get(key, imagej["unit"]) for key in ("unit", "yunit", "zunit")]
    return None
