"""Running light jobs: in this process, or on a Dask cluster. Those that an earlier run finished are skipped."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..progress import Progress
from .dispatch import Workers, workers
from .job import warm_up
from .light_job import LightJob, LightOutcome, run_on_worker

RunJobs = Callable[[Sequence[LightJob], Progress], list[LightOutcome]]
"""Gives the outcomes in the order of the jobs."""


@contextmanager
def runner(scheduler: Any) -> Iterator[RunJobs]:
    """A task that joins the results needs torch itself, so without a scheduler a child process would only cost time."""
    if scheduler is None:
        yield partial(_run, None)
    else:
        with workers(scheduler) as pool:
            yield partial(_run, pool)


def _run(pool: Workers | None, jobs: Sequence[LightJob], progress: Progress) -> list[LightOutcome]:
    outcomes = {}
    for job in jobs:
        progress.report(0)
        if earlier := job.earlier_outcome():
            outcomes[job] = earlier
    pending = [job for job in jobs if job not in outcomes]

    def share_of_next_job() -> Progress:
        done = len(outcomes)
        stage = f"{progress.stage}: {done} of {len(jobs)} registered"
        return progress.part(done / len(jobs), (done + 1) / len(jobs), stage)

    if pending and pool:
        for job, outcome in pool.run(run_on_worker, pending, lambda: share_of_next_job().report(0)):
            outcomes[job] = outcome
    elif pending:
        warm_up(pending[0].settings)
        for job in pending:
            outcomes[job] = job.run(_under_one_name(share_of_next_job()))
    return [outcomes[job] for job in jobs]


def _under_one_name(progress: Progress) -> Progress:
    """The names of a registration's own stages would hide how many jobs are done."""
    return Progress(lambda _, fraction: progress.report(fraction))
