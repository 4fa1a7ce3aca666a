"""Cases tables: one pair of scans a row."""

from __future__ import annotations

import difflib
import itertools
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..files import PathLike
from ..settings import OPTIONAL_INPUTS
from .tables import read_table

_PATH_COLUMNS = ("fixed", "moving", *OPTIONAL_INPUTS)
_PAIRED = ("labels", "landmarks")


@dataclass(frozen=True)
class Case:
    id: str
    fixed: Path
    moving: Path
    fixed_labels: Path | None = None
    moving_labels: Path | None = None
    fixed_mask: Path | None = None
    moving_mask: Path | None = None
    fixed_landmarks: Path | None = None
    moving_landmarks: Path | None = None
    initial_transform: Path | None = None

    @property
    def paths(self) -> dict[str, Path]:
        """Those that are given, by the keyword that `register` takes them as."""
        return {column: path for column in _PATH_COLUMNS if (path := getattr(self, column))}


@dataclass(frozen=True)
class BadRow:
    id: str
    fault: str


def read_cases(table: PathLike) -> list[Case]:
    """As `read_case_rows`, but a bad row raises `InputError`."""
    cases = []
    for row in read_case_rows(table):
        if isinstance(row, BadRow):
            raise InputError(row.fault)
        cases.append(row)
    return cases


def read_case_rows(
    table: PathLike, atlas: Mapping[str, Path] | None = None, columns: Sequence[str] = _PATH_COLUMNS
) -> list[Case | BadRow]:
    """The rows of a table with the columns id, fixed, moving, and optionally those of `OPTIONAL_INPUTS`.

    Paths are relative to the table, with either kind of slash. The files themselves are not opened. An `atlas` gives
    the fixed side of every row, by column name. A fault of the whole table, such as a repeated id, raises `InputError`.
    Only `columns` are read.
    """
    table, atlas = Path(table), atlas or {}
    rows = read_table(table, ("id", "moving") if atlas else ("id", "fixed", "moving"))
    if not rows:
        raise InputError(f"{table} has a header but no cases.")
    for column in next(iter(rows.values())):
        if column in atlas:
            raise InputError(f"{table} has a column {column}, which the atlas would replace. Give one or the other.")
        if column not in _PATH_COLUMNS and (meant := difflib.get_close_matches(column, _PATH_COLUMNS, 1, 0.88)):
            raise InputError(f"{table} has a column {column}, which would not be used. Call it {meant[0]}.")
    given = {}
    for line, row in rows.items():
        paths = {column: table.parent / row[column].replace("\\", "/") for column in columns if row.get(column)}
        given[f"Line {line} of {table}"] = row["id"], paths
    return _checked(given, atlas)


def atlas_cases(scans: Iterable[PathLike], atlas: Mapping[str, Path]) -> list[Case | BadRow]:
    """A case for each scan. Its id is its file's name, after the names of any folders that tell it from the others."""
    paths = list(dict.fromkeys(Path(os.path.normpath(Path(scan).absolute())) for scan in scans))
    if not paths:
        raise InputError("There are no scans to register to the atlas.")
    given = {str(path): (name, {"moving": path}) for path, name in zip(paths, ids_of(paths), strict=True)}
    return _checked(given, atlas)


def ids_of(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its suffix, after the names of any folders that tell it from the others."""
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared_levels = list(itertools.takewhile(lambda names: len(set(names)) == 1, levels))
    ids = []
    for path in paths:
        uncompressed = Path(path.stem) if path.suffix.lower() == ".gz" else path
        name = path.name if path.is_dir() else uncompressed.stem
        ids.append("_".join([*path.parent.parts[len(shared_levels) :], name]))
    return ids


def check_ids_differ(ids: Iterable[tuple[str, str]]) -> None:
    """Each id comes after the words that say where it came from."""
    seen = set()
    for where, name in ids:
        # An id names a folder, and Windows and macOS do not tell folders apart by case.
        key = unicodedata.normalize("NFD", name).casefold()
        if name and key in seen:
            raise InputError(f"{where} repeats the id '{name}'. Give every case its own.")
        seen.add(key)


def _checked(given: dict[str, tuple[str, dict[str, Path]]], atlas: Mapping[str, Path]) -> list[Case | BadRow]:
    """`given` holds each case's id and paths, under the words that say where they came from."""
    for kind in _PAIRED:
        if f"fixed_{kind}" in atlas and not any(f"moving_{kind}" in paths for _, paths in given.values()):
            raise InputError(f"The atlas has {kind}, but no case has. Give a table with a column moving_{kind}.")
    check_ids_differ((where, name) for where, (name, _) in given.items())
    return [_case(where, name, paths, atlas) for where, (name, paths) in given.items()]


def _case(where: str, name: str, own: dict[str, Path], atlas: Mapping[str, Path]) -> Case | BadRow:
    unscored = [f"fixed_{kind}" for kind in _PAIRED if f"moving_{kind}" not in own]
    paths = own | {column: path for column, path in atlas.items() if column not in unscored}
    required = {"id": name, "fixed": paths.get("fixed"), "moving": paths.get("moving")}
    if empty := [column for column, cell in required.items() if not cell]:
        return BadRow(name, f"{where} has nothing under {' or '.join(empty)}.")
    if "fixed_labels" in paths and "moving_labels" not in paths:
        return BadRow(name, f"{where} has labels for one scan only, the fixed one. Give the moving labels too.")
    if ("fixed_landmarks" in paths) != ("moving_landmarks" in paths):
        return BadRow(name, f"{where} has landmarks for one scan only. Give both or neither.")
    return Case(name, **{column: path.absolute() for column, path in paths.items()})
