"""The report on a whole batch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from ..cohort import Outcome, most_doubtful_first
from ..cohort.ranking import Doubt
from ..evaluation.pairing import structure_title
from ..files import PathLike
from ..registration.result_files import REPORT
from ..settings import HD95_DEFINITIONS
from .changes import DICE, HD95, LANDMARK_ERROR, SIMILARITY, Change, Score
from .page import write_page
from .plots import BoxPlot, Sample

COHORT_REPORT_START = '<!DOCTYPE html>\n<html lang="en" data-fractmorph="cohort">'

_Rows = Mapping[str, Mapping[str, Any]]
"""A row of scores for each case, by its id."""

_WHEN = ("before", "after")
_JACOBIAN_SPREAD = Score("SD of log Jacobian", "jacobian_sd_log", 2)
# The columns of the table of cases, each with the time that it shows.
_COLUMNS = {
    "Verified share": (Score("Verified share", "verified_share", 2), "after"),
    "Similarity before": (SIMILARITY, "before"),
    "Similarity after": (SIMILARITY, "after"),
    "Dice before": (DICE, "before"),
    "Dice after": (DICE, "after"),
    "HD95 after (mm)": (HD95, "after"),
    "Landmark error (mm)": (LANDMARK_ERROR, "after"),
    "Folds (%)": (Score("Folds (%)", "folds_pct", 2), "after"),
    "SD log Jacobian": (_JACOBIAN_SPREAD, "after"),
    "Time (s)": (Score("Time (s)", "seconds", 1), "after"),
}
_MOST_NAMED_CASES = 5


def link_to_cohort(case_id: str) -> str:
    """The address of a case's row in its cohort's report, from the case's own report."""
    return f"../{REPORT}#{_anchor(case_id)}"


def _anchor(case_id: str) -> str:
    return "case-" + quote(case_id, safe="", errors="replace")


def write_cohort_report(outcomes: Sequence[Outcome], path: PathLike, *, title: str = "Cohort") -> None:
    """Write one HTML file: a sortable table with the most doubtful cases first and why, and box plots.

    Each case links to its own report, in its folder beside this file.
    """
    records = {outcome: outcome.record for outcome in outcomes if outcome.record}
    cases = {outcome.id: outcome.scores for outcome in records}
    structures = _rows_by_structure(list(records))
    doubts, first_record = most_doubtful_first(outcomes), next(iter(records.values()), None)
    counts = Counter(outcome.status for outcome in outcomes)
    write_page(
        "cohort",
        path,
        title=title,
        verdict=_verdict(doubts, counts),
        doubts=doubts,
        counts=counts,
        anchors={outcome.id: _anchor(outcome.id) for outcome in outcomes},
        links={o.id: f"{quote(o.folder)}/{REPORT}" for o, record in records.items() if REPORT in record.files},
        columns={name: (score, when) for name, (score, when) in _COLUMNS.items() if score.values(cases, when)},
        similarity=_median_change(SIMILARITY, cases),
        dice=_median_change(DICE, cases),
        landmark_error=_median_change(LANDMARK_ERROR, cases),
        structure_plots=[_box_plot(score, structures) for score in (DICE, HD95) if structures],
        structures=[(name, len(rows), [_quartiles(s, rows) for s in (DICE, HD95)]) for name, rows in structures],
        case_plots=[
            _box_plot(score, [("", cases)])
            for score in (SIMILARITY, LANDMARK_ERROR, _JACOBIAN_SPREAD)
            if score.values(cases, "after")
        ],
        record=first_record,
        hd95=first_record and HD95_DEFINITIONS[first_record.settings.hd95],
        measures=Counter(record.measure for record in records.values()),
    )


def _verdict(doubts: Sequence[Doubt], counts: Counter[str]) -> str:
    doubtful = [doubt.outcome.id for doubt in doubts if doubt.reasons]
    sentences = [f"Registered {counts['ok']} of {len(doubts)} {'case' if len(doubts) == 1 else 'cases'}."]
    if counts["error"]:
        sentences.append(f"{counts['error']} failed.")
    if counts["pending"]:
        sentences.append(f"{counts['pending']} {'has' if counts['pending'] == 1 else 'have'} not been run yet.")
    if doubtful:
        named = ", ".join(doubtful[:_MOST_NAMED_CASES]) + " and others" * (len(doubtful) > _MOST_NAMED_CASES)
        sentences.append(f"{len(doubtful)} {'is' if len(doubtful) == 1 else 'are'} doubtful: {named}.")
    elif counts["ok"]:
        sentences.append("No result gives a reason for doubt.")
    return " ".join(sentences)


def _rows_by_structure(outcomes: Sequence[Outcome]) -> list[tuple[str, _Rows]]:
    rows: dict[str, dict[str, Any]] = defaultdict(dict)
    for outcome in outcomes:
        for name, row in outcome.scored_structures.items():
            rows[name][outcome.id] = row
    return [(structure_title(name), by_case) for name, by_case in rows.items()]


def _samples(score: Score, rows: _Rows) -> list[Sample]:
    """Before and after."""
    return [score.values(rows, when) for when in _WHEN]


def _box_plot(score: Score, groups: Sequence[tuple[str, _Rows]]) -> BoxPlot:
    return BoxPlot.of(score.title, [(name, _samples(score, rows)) for name, rows in groups])


def _median_change(score: Score, rows: _Rows) -> Change:
    before, after = (float(np.median(list(sample.values()))) if sample else None for sample in _samples(score, rows))
    return Change.of(before, after, score.decimals, higher_is_better=score.higher_is_better)


def _quartiles(score: Score, rows: _Rows) -> Change:
    """Each median with its quartiles. The medians decide whether it got worse."""
    texts = []
    for sample in _samples(score, rows):
        values = np.percentile(list(sample.values()), (50, 25, 75)) if sample else ()
        texts.append("{} [{}, {}]".format(*(f"{value:.{score.decimals}f}" for value in values)) if sample else "")
    return Change(texts[0], texts[1], _median_change(score, rows).is_worse)
