"""Cases tables: one pair of scans a row."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..files import PathLike
from .tables import read_table

_REQUIRED = ("id", "fixed", "moving")


@dataclass(frozen=True)
class Case:
    id: str
    fixed: Path
    moving: Path
    fixed_labels: Path | None = None
    moving_labels: Path | None = None


def read_cases(table: PathLike) -> list[Case]:
    """The rows of a table with the columns id, fixed, moving, and optionally fixed_labels and moving_labels.

    Paths are relative to the table, with either kind of slash. The files themselves are not opened.
    """
    table = Path(table)
    cases: dict[str, Case] = {}
    for line, row in read_table(table, _REQUIRED).items():
        if empty := [column for column in _REQUIRED if not row[column]]:
            raise InputError(f"Line {line} of {table} has nothing under {' or '.join(empty)}.")
        if bool(row.get("fixed_labels")) != bool(row.get("moving_labels")):
            raise InputError(f"Line {line} of {table} has labels for one scan only. Give both or neither.")
        # An id names a folder, and Windows and macOS do not tell folders apart by case.
        if row["id"].casefold() in cases:
            raise InputError(f"Line {line} of {table} repeats the id '{row['id']}'. Give every row its own.")
        columns = [column for column in ("fixed", "moving", "fixed_labels", "moving_labels") if row.get(column)]
        paths = {column: table.parent / row[column].replace("\\", "/") for column in columns}
        cases[row["id"].casefold()] = Case(row["id"], **paths)
    if not cases:
        raise InputError(f"{table} has a header but no cases.")
    return list(cases.values())
