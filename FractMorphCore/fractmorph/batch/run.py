"""A batch from start to end: read the cases, skip the finished ones, run the rest and summarise them all."""

from __future__ import annotations

import glob
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from .. import notebook
from ..cohort import Outcome
from ..errors import FileInUse, FractMorphError, InputError
from ..files import PathLike
from ..io.cases import BadRow, Case, atlas_cases, read_case_rows
from ..models import find_model, shipped_models
from ..progress import CancelCallback, Progress, ProgressCallback
from ..registration.record import read_record
from ..registration.result_files import REPORT
from ..safe_writing import remove_abandoned_scratch
from ..settings import Settings
from ..signatures import takes_settings
from .dispatch import workers
from .fingerprint import content_digest, fingerprint
from .folders import case_folder, folder_name
from .job import Job, run_job
from .summary import cohort_folder, save_summary

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SECONDS_BETWEEN_SUMMARIES = 10


@dataclass(frozen=True, repr=False)
class Cohort:
    """What `register_batch` returns. `Result.load` reads the folder of any one case."""

    outcomes: list[Outcome]
    """The `id`, `status`, `error` and `scores` of each case, in the table's order."""
    skipped: int
    """How many cases were finished by an earlier run."""
    set_aside: list[str]
    """A note on each earlier file that this run kept under a new name, because it may hold a user's edits."""

    @property
    def failed(self) -> list[Outcome]:
        """The outcomes of the cases that ended with an error."""
        return [outcome for outcome in self.outcomes if outcome.error]

    def __repr__(self) -> str:
        doubtful = sum(bool(outcome.record and outcome.record.warnings) for outcome in self.outcomes)
        return f"<Cohort of {len(self.outcomes)} cases: {len(self.failed)} failed, {doubtful} doubtful>"

    def _repr_png_(self) -> bytes:
        finished = {outcome.id: outcome.scores for outcome in self.outcomes if outcome.record}
        score = "dice" if all("dice_after" in scores for scores in finished.values()) else "similarity"
        cases = [(scores[f"{score}_before"], scores[f"{score}_after"]) for scores in finished.values()]
        return notebook.paired_png(
            repr(self), (f"{score.title()} before", f"{score.title()} after"), cases, [*finished]
        )


@takes_settings(Settings)
def register_batch(
    cases: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    atlas: PathLike | None = None,
    atlas_labels: PathLike | None = None,
    atlas_mask: PathLike | None = None,
    atlas_landmarks: PathLike | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> Cohort:
    """Register many pairs, each into `output/<id>/`, and summarise them in `output/summary.csv`.

    A case that fails raises nothing, and the others go on. A second run skips the cases that are finished.

    Args:
        cases: A table with a row for each pair. With an `atlas`, it may be a list of the scans themselves.
        output: The folder to write into.
        atlas: The fixed image of every case.
        atlas_labels: Its labels, to score the results.
        atlas_mask: Only this part of it counts.
        atlas_landmarks: Its landmarks, to score the results.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html for the cohort and for each case.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.

    Returns:
        What became of each case.

    Raises:
        InputError: The table, the output folder or a setting cannot be used.
    """
    output = Path(output).absolute()
    settings = portable(Settings.of(keywords))
    sources = [Path(source) for source in ([cases] if isinstance(cases, str | os.PathLike) else cases)]
    fixed = {"fixed": atlas, "fixed_labels": atlas_labels, "fixed_mask": atlas_mask, "fixed_landmarks": atlas_landmarks}
    rows = _read_rows(sources, {column: Path(path) for column, path in fixed.items() if path is not None})
    jobs = [Job(row, output / folder_name(row.id), settings, report) if isinstance(row, Case) else row for row in rows]
    inputs_by_folder = _inputs_by_folder(sources, rows)
    folder = cohort_folder(output, inputs_by_folder[output.resolve()])
    folder.check()
    whole = Progress(progress, cancel)
    with folder.reserved():
        outcomes = _outcomes_so_far(jobs, inputs_by_folder, whole)
        skipped = sum(outcome.status == "ok" for outcome in outcomes)
        pending = {job: n for n, job in enumerate(jobs) if isinstance(job, Job) and outcomes[n].status == "pending"}
        set_aside: list[str] = []

        def save(*, report: bool = False) -> None:
            set_aside.extend(save_summary(folder, outcomes, report=report))

        try:
            if pending:
                save()
                _run(pending, outcomes, save, scheduler, whole)
        finally:
            save(report=report)
    set_aside += [note for outcome in outcomes for note in outcome.set_aside]
    return Cohort(outcomes, skipped, set_aside)


def _inputs_by_folder(sources: list[Path], rows: list[Case | BadRow]) -> dict[Path, list[Path]]:
    """Only an input in an output folder itself can be in the way of its files, and a large study has many others."""
    paths = set(sources)
    for row in rows:
        if isinstance(row, Case):
            paths.update(row.paths.values())
    by_folder = defaultdict(list)
    for path in map(Path.resolve, paths):
        by_folder[path.parent].append(path)
    return by_folder


def portable(settings: Settings) -> Settings:
    """With a model file's whole path, since a cluster's workers have their own working folders."""
    if settings.model is None or settings.model in shipped_models():
        return settings
    return replace(settings, model=str(find_model(settings.model).absolute()))


def _read_rows(sources: list[Path], atlas: dict[str, Path]) -> list[Case | BadRow]:
    if atlas and "fixed" not in atlas:
        raise InputError("The atlas's labels, mask and landmarks need the atlas itself. Give that too.")
    for path in atlas.values():
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    if len(sources) == 1 and (not atlas or sources[0].suffix.lower() in _TABLE_SUFFIXES):
        return read_case_rows(sources[0], atlas)
    if not atlas:
        raise InputError("Give one cases table, or give an atlas to register these scans to.")
    return atlas_cases((scan for source in sources for scan in expanded(source)), atlas)


def expanded(pattern: Path) -> list[Path]:
    """Windows's shells leave wildcards to the program."""
    matches = [] if pattern.exists() else sorted(glob.glob(str(pattern)))  # noqa: PTH207
    return [Path(match) for match in matches] or [pattern]


def _outcomes_so_far(
    jobs: list[Job | BadRow], inputs_by_folder: dict[Path, list[Path]], progress: Progress
) -> list[Outcome]:
    outcomes = []
    # Many cases may share a file, such as an atlas.
    digest = cache(content_digest)
    for job in jobs:
        progress.part(0, 0, "Looking for finished cases").report(0)
        if isinstance(job, BadRow):
            outcomes.append(Outcome(job.id, error=job.fault))
        else:
            outcomes.append(_outcome_so_far(job, digest, inputs_by_folder.get(job.folder.resolve(), [])))
    return outcomes


def _outcome_so_far(job: Job, digest: Callable[[str, Path], str], inputs_there: list[Path]) -> Outcome:
    """An earlier result if it still holds; an error if the case cannot be done; else pending."""
    try:
        record = read_record(job.folder)
        complete = record and (REPORT in record.files or not job.report)
        if record and complete and record.fingerprint == fingerprint(job.case, job.settings, digest):
            remove_abandoned_scratch(job.folder, holds_results=True)
            return job.outcome(record)
        case_folder(job.folder, inputs_there).check()
    except (FractMorphError, OSError) as error:
        return job.outcome(error=str(error))
    return job.outcome()


def _run(
    places: dict[Job, int], outcomes: list[Outcome], save: Callable[[], None], scheduler: Any, progress: Progress
) -> None:
    """Run the jobs, and put each one's outcome at its place in the list. The summary is saved now and then."""
    done, written = 0, time.monotonic()

    def poll() -> None:
        progress.part(0, 1, f"Registered {done} of {len(places)}").report(done / len(places))

    with workers(scheduler, len(places)) as pool:
        for job, outcome in pool.run(run_job, list(places), poll):
            outcomes[places[job]] = outcome
            done += 1
            if time.monotonic() > written + _SECONDS_BETWEEN_SUMMARIES:
                # Windows locks a table while a spreadsheet shows it, which must not stop a night's work.
                with suppress(FileInUse):
                    save()
                written = time.monotonic()
    if progress.callback:
        progress.callback(f"Registered {done} of {len(places)}", 1)
