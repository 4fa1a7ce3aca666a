"""Lists of points: Slicer's `.mrk.json`, `.fcsv` and `.csv`, and elastix's `.txt`."""

from __future__ import annotations

import csv
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike, written_whole
from ..spatial import LPS_TO_RAS, Grid, Landmarks
from ..spatial.grid import apply_matrix
from . import markups
from .tables import read_table, read_text, write_table

LandmarksSource = Any
"""A path, `Landmarks`, or an (N, 3) array in LPS mm."""

LANDMARK_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv", ".txt")


def read_landmarks(source: LandmarksSource, name: str = "the landmarks", grid: Grid | None = None) -> Landmarks:
    """`grid` is that of their image, which points given as voxel indices need."""
    if isinstance(source, Landmarks):
        landmarks = source
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        readers = {".json": markups.read_points, ".fcsv": _read_fcsv, ".txt": lambda path: _read_elastix(path, grid)}
        landmarks = readers.get(path.suffix.lower(), _read_csv)(path)
    else:
        try:
            points = np.array(source, np.float64, ndmin=2)
        except (TypeError, ValueError) as error:
            raise InputError(f"Give {name} as a file, or as rows of three numbers.") from error
        landmarks = Landmarks(points, _numbers(len(points)), name)
    if landmarks.points.shape[1:] != (3,) or not len(landmarks.points) or not np.isfinite(landmarks.points).all():
        raise InputError(f"There must be at least one point in {landmarks.name}, each with three finite coordinates.")
    return landmarks


def write_landmarks(landmarks: Landmarks, path: PathLike) -> None:
    """Write a `.mrk.json` or `.csv` file in LPS mm. Slicer opens both."""
    path = Path(path)
    if path.suffix.lower() == ".csv":
        rows = zip(landmarks.labels, *landmarks.points.T.tolist(), strict=True)
        write_table(path, ("label", "l", "p", "s"), rows)
    elif path.suffix.lower() == ".json":
        with written_whole(path) as draft:
            draft.write_text(markups.points_as_json(landmarks), encoding="utf-8")
    else:
        raise InputError(f"Cannot write {path}. End the name of a point list in .mrk.json or .csv.")


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(str(n + 1) for n in range(count))


def _coordinates(path: Path, rows: dict[int, list[str]]) -> np.ndarray:
    points = []
    for line, cells in rows.items():
        try:
            # No coordinate in mm needs a thousands separator, so a comma is a decimal mark.
            x, y, z = (float(cell.replace(",", ".").replace("−", "-")) for cell in cells)
        except ValueError as error:
            raise InputError(f"Line {line} of {path} should have three coordinates, but has {cells}.") from error
        points.append((x, y, z))
    return np.reshape(points, (-1, 3))


def _read_csv(path: Path) -> Landmarks:
    rows = read_table(path, "lps", "ras", "xyz")
    columns = next(iter(rows.values()), "lps")
    frame = next((frame for frame in ("lps", "ras") if set(frame) <= set(columns)), None)
    if frame is None:
        raise InputError(f"The columns x, y, z of {path} could be LPS or RAS. Name them l, p, s or r, a, s.")
    points = _coordinates(path, {line: [row[axis] for axis in frame] for line, row in rows.items()})
    labels = tuple(row.get("label") or row.get("name") or str(n) for n, row in enumerate(rows.values(), 1))
    return Landmarks(apply_matrix(LPS_TO_RAS, points) if frame == "ras" else points, labels, str(path))


def _read_fcsv(path: Path) -> Landmarks:
    text = read_text(path)
    rows = {n: row for n, row in enumerate(csv.reader(text.splitlines()), 1) if any(row) and row[0][:1] != "#"}
    points = _coordinates(path, {line: row[1:4] for line, row in rows.items()})
    is_lps = re.search(r"^#\s*CoordinateSystem\s*=\s*(LPS|1)", text, re.MULTILINE)
    labels = tuple(row[11] if len(row) > 11 else row[0] for row in rows.values())
    return Landmarks(points if is_lps else apply_matrix(LPS_TO_RAS, points), labels, str(path))


def _read_elastix(path: Path, grid: Grid | None) -> Landmarks:
    lines = [(n, line.split()) for n, line in enumerate(read_text(path).lower().splitlines(), 1) if line.strip()]
    if len(lines) < 2 or lines[0][1] not in (["index"], ["point"]) or lines[1][1] != [str(len(lines) - 2)]:
        raise InputError(f"{path} should begin with 'point' or 'index' and the number of points, as in elastix.")
    points = _coordinates(path, dict(lines[2:]))
    if lines[0][1] == ["index"]:
        if grid is None:
            raise InputError(f"{path} holds voxel indices, which need their image. Give points in mm instead.")
        points = apply_matrix(grid.index_to_world, points[:, ::-1])
    return Landmarks(points, _numbers(len(points)), str(path))
