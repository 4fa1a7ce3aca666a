"""The report on a whole batch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from ..cohort import Outcome, most_doubtful_first
from ..files import PathLike
from ..registration.result import REPORT
from ..settings import HD95_DEFINITIONS
from .boxplots import Samples, box_plots
from .page import structure_title, write_page

COHORT_REPORT_START = '<!DOCTYPE html>\n<html lang="en" data-fractmorph="cohort">'

# Titles, with the names of the scores before and after.
_PER_STRUCTURE = {"Dice": "dice_{}", "HD95 (mm)": "hd95_{}_mm"}
_PER_CASE = {
    "Similarity": "similarity_{}",
    "Median landmark error (mm)": "landmark_median_{}_mm",
    "SD of log Jacobian": "jacobian_sd_log",
}
# Titles, with the score and its decimals.
_COLUMNS = {
    "Similarity before": ("similarity_before", 2),
    "Similarity after": ("similarity_after", 2),
    "Dice before": ("dice_before", 3),
    "Dice after": ("dice_after", 3),
    "HD95 after (mm)": ("hd95_after_mm", 1),
    "Landmark error (mm)": ("landmark_median_after_mm", 1),
    "Folds (%)": ("folds_pct", 2),
    "SD log Jacobian": ("jacobian_sd_log", 2),
    "Time (s)": ("seconds", 1),
}


def write_cohort_report(outcomes: Sequence[Outcome], path: PathLike, *, title: str = "Cohort") -> None:
    """Write one HTML file: box plots, and a sortable table with the most doubtful cases first.

    Each case links to its own report, in its folder beside this file.
    """
    finished = {outcome: outcome.record for outcome in outcomes if outcome.record}
    scores = [outcome.scores for outcome in finished]
    structures: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for outcome in finished:
        for segment in outcome.segments:
            if "dice_after" in segment:
                structures[structure_title(segment["segment"])].append(segment)
    per_structure = {
        name: [_samples(rows, key) for rows in structures.values()] for name, key in _PER_STRUCTURE.items()
    }
    per_case = {name: [samples] for name, key in _PER_CASE.items() if (samples := _samples(scores, key))["after"]}
    doubts, record = most_doubtful_first(outcomes), next(iter(finished.values()), None)
    write_page(
        "cohort",
        path,
        title=title,
        doubts=doubts,
        counts=Counter(outcome.status for outcome in outcomes),
        links={o: f"{quote(o.folder)}/{REPORT}" for o, record in finished.items() if REPORT in record.files},
        columns={name: column for name, column in _COLUMNS.items() if any(column[0] in case for case in scores)},
        medians={key: np.median(values) for key, _ in _COLUMNS.values() if (values := _values(scores, key))},
        structure_plot=structures and box_plots(list(structures), per_structure),
        structures=[
            (name, len(rows), [_quartiles(rows, key) for key in _PER_STRUCTURE.values()])
            for name, rows in structures.items()
        ],
        case_plot=per_case and box_plots(["All cases"], per_case),
        record=record,
        hd95=record and HD95_DEFINITIONS[record.settings.hd95],
        measures=Counter(record.measure for record in finished.values()),
    )


def _values(rows: Sequence[dict[str, Any]], key: str) -> list[float]:
    return [row[key] for row in rows if key in row]


def _samples(rows: Sequence[dict[str, Any]], key: str) -> Samples:
    before = _values(rows, key.format("before")) if "{}" in key else []
    return {"before": before, "after": _values(rows, key.format("after"))}


def _quartiles(rows: Sequence[dict[str, Any]], key: str) -> list[np.ndarray]:
    return [np.percentile(values, (25, 50, 75)) for values in _samples(rows, key).values()]
