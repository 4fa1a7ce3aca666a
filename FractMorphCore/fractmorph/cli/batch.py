"""`fractmorph batch`."""

from __future__ import annotations

import statistics
from pathlib import Path
from typing import Any

from ..batch import register_batch
from ..cohort import most_doubtful_first
from ..io.batch_tables import SUMMARY
from ..registration.result import REPORT
from . import terminal

_MOST_WARNINGS = 10


def run(cases: list[Path], output: Path, report: bool, **flags: Any) -> int:
    with terminal.progress_bar() as bar:
        cohort = register_batch(cases, output, report=report, progress=bar, **flags)
    problems = [
        f"{doubt.outcome.id} failed. {doubt.outcome.error}"
        if doubt.outcome.error
        else f"{doubt.outcome.id} is doubtful. {' '.join(doubt.reasons)}"
        for doubt in most_doubtful_first(cohort.outcomes)
        if doubt.outcome.error or doubt.reasons
    ]
    terminal.warn(problems[:_MOST_WARNINGS])
    if len(problems) > _MOST_WARNINGS:
        terminal.warn([f"{len(problems) - _MOST_WARNINGS} more are in {SUMMARY}."])
    terminal.note(cohort.set_aside[:_MOST_WARNINGS])
    if len(cohort.set_aside) > _MOST_WARNINGS:
        terminal.note([f"{len(cohort.set_aside) - _MOST_WARNINGS} more files are kept in the same way."])
    total, failed = len(cohort.outcomes), len(cohort.failed)
    terminal.say(
        f"Cases: {total}. Registered: {total - failed - cohort.skipped}. "
        f"Skipped as finished: {cohort.skipped}. Failed: {failed}."
    )
    if scored := [outcome.scores for outcome in cohort.outcomes if "dice_after" in outcome.scores]:
        before, after = (statistics.fmean(scores[f"dice_{when}"] for scores in scored) for when in ("before", "after"))
        caveat = "" if scored[0]["labels_independent"] else " The labels steered, so it is not independent."
        terminal.say(f"Mean Dice of the {len(scored)} scored: {before:.3f} -> {after:.3f}.{caveat}")
    terminal.say(f"See {output / SUMMARY}" + (f" and {output / REPORT}." if report else "."))
    return 1 if failed else 0
