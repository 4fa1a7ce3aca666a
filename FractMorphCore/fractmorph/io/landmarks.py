"""Lists of points: Slicer's `.mrk.json`, `.fcsv` and `.csv`, and elastix's `.txt`."""

from __future__ import annotations

import csv
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..safe_writing import written_whole
from ..spatial import LPS_TO_RAS, Grid, Landmarks
from ..spatial.grid import apply_matrix
from . import markups
from .tables import read_number, read_rows_text, read_table, write_table

LandmarksSource = Any
"""A path, `Landmarks`, or an (N, 3) array in LPS mm."""

LANDMARK_SUFFIXES = (".json", ".fcsv", ".csv", ".tsv", ".txt")

_LABEL_COLUMNS = ("label", "name", "landmark", "point", "id")
_SUMMARY_WORDS = {"total", "totals", "grand total", "sum", "mean", "average"}


def read_landmarks(source: LandmarksSource, name: str = "the landmarks", grid: Grid | None = None) -> Landmarks:
    """Read points from Slicer's `.mrk.json` or `.fcsv`, a CSV file or elastix's `.txt`, or take rows of (x, y, z).

    `grid` is the grid of their image. Only points that are stored as voxel indices need it.
    """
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
        landmarks = Landmarks(points, _numbers(len(points)), name, labelled=False)
    if landmarks.points.shape[1:] != (3,) or not len(landmarks.points) or not np.isfinite(landmarks.points).all():
        raise InputError(f"There must be at least one point in {landmarks.name}, each with three finite coordinates.")
    return landmarks


def write_landmarks(landmarks: Landmarks, path: PathLike) -> None:
    """Write a `.mrk.json` or `.csv` file in LPS mm. Slicer opens both."""
    path = Path(path)
    if path.suffix.lower() == ".csv":
        _write_csv(landmarks, path)
    elif path.suffix.lower() == ".json":
        with written_whole(path) as draft:
            draft.write_text(markups.points_as_json(landmarks), encoding="utf-8")
    else:
        raise InputError(f"Cannot write {path}. End the name of a point list in .mrk.json or .csv.")


def _write_csv(landmarks: Landmarks, path: Path) -> None:
    positions, labels = landmarks.whole_list()
    columns: dict[str, Any] = {"label": labels} | dict(zip("lps", np.nan_to_num(positions).T.tolist(), strict=True))
    if landmarks.unplaced:
        columns["defined"] = [int(np.isfinite(position).all()) for position in positions]
    write_table(path, list(columns), zip(*columns.values(), strict=True))


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(str(n + 1) for n in range(count))


def _coordinates(path: Path, rows: Mapping[int, list[str] | None]) -> np.ndarray:
    """From the cells of each line. A point that is unplaced has None, and gives a row of NaN."""
    points = []
    for line, cells in rows.items():
        if cells is None:
            points.append([math.nan] * 3)
            continue
        points.append([read_number(cell) for cell in cells])
        if len(cells) != 3 or not all(map(math.isfinite, points[-1])):
            raise InputError(f"Line {line} of {path} should have three coordinates, but has {cells}.")
    return np.reshape(points, (-1, 3))


def _read_csv(path: Path) -> Landmarks:
    rows = read_table(path, "lps", "ras", "xyz")
    columns = next(iter(rows.values()), "lps")
    frame = next((frame for frame in ("lps", "ras") if set(frame) <= set(columns)), None)
    if frame is None:
        raise InputError(f"The columns x, y, z of {path} could be LPS or RAS. Name them l, p, s or r, a, s.")
    while len(rows) > 1 and _is_summary(rows[next(reversed(rows))]):
        rows.popitem()
    points = _coordinates(path, {line: _placed_cells(row, frame) for line, row in rows.items()})
    if frame == "ras":
        points = apply_matrix(LPS_TO_RAS, points)
    labels = [_label_of(row) for row in rows.values()]
    return Landmarks.of_list(points, labels, str(path))


def _is_summary(row: dict[str, str]) -> bool:
    """Whether it is a spreadsheet's total or mean of the rows above it, which is so named at its start."""
    first_cell = next(filter(None, row.values()), "")
    return first_cell.lower().rstrip(":") in _SUMMARY_WORDS


def _label_of(row: dict[str, str]) -> str:
    return next((row[column] for column in _LABEL_COLUMNS if row.get(column)), "")


def _placed_cells(row: dict[str, str], frame: str) -> list[str] | None:
    """Slicer's tables mark an unplaced point with 0 under `defined`, and people leave its coordinates empty."""
    cells = [row[axis] for axis in frame]
    return cells if any(cells) and row.get("defined", "").lower() not in ("0", "false") else None


def _read_fcsv(path: Path) -> Landmarks:
    text = read_rows_text(path)
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if line.strip(", \t") and line.lstrip()[0] != "#"}
    try:
        rows = {n: next(csv.reader([line])) for n, line in lines.items()}
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a list of points: {error}.") from error
    points = _coordinates(path, {line: row[1:4] if _is_placed(row) else None for line, row in rows.items()})
    stated = re.search(r"^\s*#\s*CoordinateSystem\s*=\s*(\w+)", text, re.MULTILINE)
    is_lps = {"RAS": False, "0": False, "LPS": True, "1": True}.get(stated[1].upper() if stated else "RAS")
    if is_lps is None:
        raise InputError(f"The points in {path} are in neither LPS nor RAS. Save them from Slicer as .mrk.json.")
    labels = [row[11] if len(row) > 11 else row[0] for row in rows.values()]
    return Landmarks.of_list(points if is_lps else apply_matrix(LPS_TO_RAS, points), labels, str(path))


def _is_placed(row: list[str]) -> bool:
    """Slicer 5 adds each point's status as a 15th cell, without naming it in the header. Only 2 means placed."""
    return len(row) < 15 or row[14].strip() not in ("0", "1", "3")


def _read_elastix(path: Path, grid: Grid | None) -> Landmarks:
    lines = read_rows_text(path).lower().splitlines()
    rows = [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
    heading, coordinates = [words for _, words in rows[:2]], dict(rows[2:])
    count = [str(len(coordinates))]
    if heading not in ([["index"], count], [["point"], count]):
        raise InputError(f"{path} should begin with 'point' or 'index' and the number of points, as in elastix.")
    points = _coordinates(path, coordinates)
    if heading[0] == ["index"]:
        if grid is None:
            raise InputError(f"{path} holds voxel indices, which need their image. Give points in mm instead.")
        points = apply_matrix(grid.index_to_world, points[:, ::-1])
    return Landmarks(points, _numbers(len(points)), str(path), labelled=False)
