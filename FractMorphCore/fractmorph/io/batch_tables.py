"""The scores that a batch left in its summary.csv and segments.csv."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from .tables import read_number, read_table

SUMMARY, SEGMENTS = "summary.csv", "segments.csv"
_TRUE = ("true", "")


@dataclass(frozen=True)
class ScoreRow:
    values: dict[str, float]
    """By column. Those that do not apply are left out."""
    missed: int


@dataclass(frozen=True)
class CaseScores:
    whole: ScoreRow
    hd95: str
    steered: frozenset[str]
    """Which of 'labels' and 'landmarks' steered the registration."""
    folder: Path | None
    """Of its result. It is known only beside a summary that still has its own name."""
    structures: dict[str, ScoreRow] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchScores:
    name: str
    cases: dict[str, CaseScores]
    unfinished: dict[str, str]
    """The other ids, and what became of them."""


def batch_tables(source: Path) -> tuple[Path, Path | None]:
    """A batch's two tables, from its folder or summary. A renamed summary may lie beside another batch's segments."""
    summary = source / SUMMARY if source.is_dir() else source
    segments = summary.with_name(SEGMENTS)
    return summary, segments if summary.name.lower() == SUMMARY and segments.is_file() else None


def read_batch_scores(source: Path, columns: Sequence[str]) -> BatchScores:
    summary, segments = batch_tables(source)
    if not summary.is_file() or summary.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise InputError(f"{source} is not the output of a batch. Give the folder that holds {SUMMARY}, or that file.")
    batch = BatchScores(str(summary.parent if summary.name == SUMMARY and summary.parent.name else source), {}, {})
    for line, row in read_table(summary, ("id", "status")).items():
        case = row["id"] or f"line {line} of {summary}"
        if case in batch.cases or case in batch.unfinished:
            raise InputError(f"Line {line} of {summary} repeats the id '{case}'. Give every case its own.")
        if row["status"].lower() != "ok":
            batch.unfinished[case] = "not yet run" if row["status"].lower() == "pending" else "failed"
            continue
        values = _numbers(summary, line, row, (*columns, "missed"))
        whole = ScoreRow(values, int(values.pop("missed", 0)))
        # A spreadsheet translates True and False, so anything but True is taken for False.
        steered = (kind for kind in ("labels", "landmarks") if row.get(f"{kind}_independent", "").lower() not in _TRUE)
        folder = summary.parent / row["folder"] if row.get("folder") and summary.name.lower() == SUMMARY else None
        batch.cases[case] = CaseScores(whole, row.get("hd95_definition", ""), frozenset(steered), folder)
    if segments:
        for line, row in read_table(segments, ("id", "segment")).items():
            if row["id"] in batch.cases:
                structures, name = batch.cases[row["id"]].structures, row["segment"]
                # Slicer lets two segments have one name.
                while name in structures:
                    name += " (again)"
                structures[name] = ScoreRow(_numbers(segments, line, row, columns), "missed" in row.get("note", ""))
    return batch


def _numbers(path: Path, line: int, row: dict[str, str], columns: Sequence[str]) -> dict[str, float]:
    numbers = {}
    for column in filter(row.get, columns):
        numbers[column] = read_number(row[column])
        if not math.isfinite(numbers[column]):
            raise InputError(f"Line {line} of {path} has '{row[column]}' under {column}, where a number should be.")
    return numbers
