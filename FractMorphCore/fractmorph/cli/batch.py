"""`fractmorph batch`."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Any

from ..batch import Cohort, register_batch
from ..cohort import most_doubtful_first
from ..io.batch_tables import SUMMARY
from ..registration.result_files import REPORT
from . import terminal

_MOST_LINES = 10


def run(cases: list[Path], output: Path, report: bool, **flags: Any) -> int:
    with terminal.progress_bar() as bar:
        cohort = register_batch(cases, output, report=report, progress=bar, **flags)
    terminal.warn(_first_few(_problems(cohort), f"more are in {SUMMARY}."))
    terminal.note(_first_few(cohort.set_aside, "more files are kept in the same way."))
    _show_totals(cohort)
    terminal.say(f"See {output / SUMMARY} and {output / REPORT}." if report else f"See {output / SUMMARY}.")
    return 1 if cohort.failed else 0


def _problems(cohort: Cohort) -> list[str]:
    problems = []
    for doubt in most_doubtful_first(cohort.outcomes):
        if doubt.outcome.error:
            problems.append(f"{doubt.outcome.id} failed. {doubt.outcome.error}")
        elif doubt.reasons:
            problems.append(f"{doubt.outcome.id} is doubtful. {' '.join(doubt.reasons)}")
    return problems


def _first_few(lines: list[str], about_the_rest: str) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"{rest} {about_the_rest}"] if rest > 0 else lines


def _show_totals(cohort: Cohort) -> None:
    total, failed = len(cohort.outcomes), len(cohort.failed)
    terminal.say(
        f"Cases: {total}. Registered: {total - failed - cohort.skipped}. "
        f"Skipped as finished: {cohort.skipped}. Failed: {failed}."
    )
    scored = [outcome.scores for outcome in cohort.outcomes if "dice_after" in outcome.scores]
    if scored:
        before = statistics.fmean(scores["dice_before"] for scores in scored)
        after = statistics.fmean(scores["dice_after"] for scores in scored)
        caveat = "" if scored[0]["labels_independent"] else " The labels steered, so it is not independent."
        terminal.say(f"Mean Dice of the {len(scored)} scored: {before:.3f} -> {after:.3f}.{caveat}")
