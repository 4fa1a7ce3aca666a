"""The files that describe a whole cohort."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..cohort import Outcome, most_doubtful_first
from ..evaluation.scores import COLUMNS
from ..io.batch_tables import SEGMENTS, SUMMARY
from ..io.tables import write_table
from ..output_folders import OutputFolder, any_of
from ..registration.result_files import REPORT
from ..report import COHORT_REPORT_START, write_cohort_report

_SUMMARY_COLUMNS = (
    *("id", "status", "error", "doubt_rank", "doubts", "similarity_before", "similarity_after"),
    *(column for column in COLUMNS if "before" in column or "after" in column),
    *("merged_dice_before", "merged_dice_after", "missed", "hd95_definition", "labels_independent"),
    *("landmark_median_before_mm", "landmark_median_after_mm", "landmarks_independent"),
    *("folds_pct", "jacobian_minimum", "jacobian_maximum", "jacobian_sd_log", "seconds", "notes", "folder"),
    *("verdict", "verified_share"),
)
_SEGMENT_COLUMNS = ("id", *COLUMNS)
_MANIFEST = ".fractmorph_batch.json"
_STARTS = {
    SUMMARY: ",".join(_SUMMARY_COLUMNS[:4]),
    SEGMENTS: ",".join(_SEGMENT_COLUMNS[:4]),
    REPORT: COHORT_REPORT_START,
}


def cohort_folder(path: Path, inputs: Collection[Path]) -> OutputFolder:
    return OutputFolder(path, _MANIFEST, any_of(*_STARTS), inputs, keep_changed=True, seems_ours=_starts_as_ours)


def _starts_as_ours(path: Path) -> bool:
    """Version 0.1 kept no manifest of a cohort's files. A spreadsheet may have put a byte order mark before one."""
    start = _STARTS.get(path.name, "")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(len(start)) == start


def save_summary(folder: OutputFolder, outcomes: Sequence[Outcome], *, report: bool = False) -> list[str]:
    """Replace the tables, and replace or remove the report. Returns a note on each file that was set aside."""

    def write(draft: Path) -> dict[str, Any]:
        write_tables(draft, outcomes)
        if report:
            write_cohort_report(outcomes, draft / REPORT, title=folder.path.name)
        return {}

    return folder.save(write)


def write_tables(folder: Path, outcomes: Sequence[Outcome]) -> None:
    """summary.csv, a row for each case in the table's order; and segments.csv, a row for each scored structure."""
    doubts = {
        doubt.outcome: {"doubt_rank": rank, "doubts": " ".join(doubt.reasons)}
        for rank, doubt in enumerate(most_doubtful_first(outcomes), 1)
    }
    _write(folder / SUMMARY, _SUMMARY_COLUMNS, [_summary_row(outcome) | doubts[outcome] for outcome in outcomes])
    if segments := [{"id": outcome.id} | segment for outcome in outcomes for segment in outcome.segments]:
        _write(folder / SEGMENTS, _SEGMENT_COLUMNS, segments)


def _summary_row(outcome: Outcome) -> dict[str, Any]:
    row = {"id": outcome.id, "status": outcome.status, "error": outcome.error} | outcome.scores
    if outcome.record is None:
        return row
    notes = [*outcome.record.notes, *outcome.record.scores.unpaired_remarks()]
    return row | {"notes": " ".join(notes), "folder": outcome.folder, "verdict": outcome.record.verdict}


def _write(path: Path, columns: Sequence[str], rows: list[dict[str, Any]]) -> None:
    write_table(path, columns, ([row.get(column) for column in columns] for row in rows))
