"""Handing jobs to workers, and telling which job killed one."""

from __future__ import annotations

import queue
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from ..errors import NOT_ENOUGH_MEMORY, FractMorphError, InputError
from ..safe_writing import remove_abandoned_scratch
from ..threads import core_count
from .job import Job, warm_up
from .light_job import LightJob
from .processes import ProcessPool

JobT = TypeVar("JobT", Job, LightJob)

_POLL_SECONDS = 0.2
_MOST_LOCAL_PROCESSES = 2
"""Reading, saving and much of a small registration use one core, so a second process fills the gaps. More would
multiply the memory that a batch needs."""


@dataclass(frozen=True)
class Workers:
    executor: Executor
    jobs_at_once: int
    death: type[Exception]
    """What a call raises if its worker died."""
    warm_ups: int = 1
    """How many workers are asked to load torch before the first job."""

    def run(
        self, work: Callable[[JobT], Any], jobs: Sequence[JobT], poll: Callable[[], None]
    ) -> Iterator[tuple[JobT, Any]]:
        """Each job with the outcome that `work` gives for it, as they come.

        `poll` is called several times a second, and may raise to stop the work.
        """
        for _, future in self._calls(warm_up, [jobs[0].settings] * self.warm_ups, poll):
            if isinstance(error := future.exception(), FractMorphError):
                raise error
            if error:
                raise FractMorphError(
                    f"A worker could not load FractMorph ({error}). Check its installation."
                ) from error
        suspects = []
        for job, future in self._calls(work, jobs, poll):
            if future.exception():
                suspects.append(job)
            else:
                yield job, future.result()
        # Other jobs may have taken the memory, so only a job that fails alone is to blame.
        for suspect in suspects:
            for job, future in self._calls(work, [suspect], poll):
                if isinstance(future.exception(), self.death):
                    remove_abandoned_scratch(job.folder)
                    fault = "This case killed its worker, also when run alone. Check its files, or use more memory."
                    yield job, job.outcome(error=fault)
                elif isinstance(future.exception(), MemoryError):
                    yield job, job.outcome(error=NOT_ENOUGH_MEMORY)
                elif error := future.exception():
                    yield job, job.outcome(error=f"A worker could not run this case ({error}). Check its installation.")
                else:
                    yield job, future.result()

    def _calls(
        self, function: Callable[[Any], Any], items: Sequence[Any], poll: Callable[[], None]
    ) -> Iterator[tuple[Any, Future[Any]]]:
        waiting = deque(items)
        running: dict[Future[Any], Any] = {}
        finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        while waiting or running:
            poll()
            while waiting and len(running) < self.jobs_at_once:
                future = self.executor.submit(function, waiting[0])
                running[future] = waiting.popleft()
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if future.cancelled():
                raise FractMorphError("The Dask scheduler has gone. Run the batch again to go on where it stopped.")
            yield running.pop(future), future

    def results(
        self, function: Callable[[Any], Any], items: Sequence[Any], poll: Callable[[], None]
    ) -> Iterator[tuple[Any, Any]]:
        """Each item with the function's value for it, as they come, for work that cannot do without any of them."""
        for item, future in self._calls(function, items, poll):
            if isinstance(error := future.exception(), FractMorphError):
                raise error
            if error:
                raise FractMorphError(f"A worker failed ({error}). Check its memory and its installation.") from error
            yield item, future.result()


@contextmanager
def workers(scheduler: Any, job_count: int = 1) -> Iterator[Workers]:
    """Child processes for this many jobs; or the workers of a Dask scheduler, given as an address or a cluster."""
    if scheduler is None:
        count = min(_MOST_LOCAL_PROCESSES, core_count(), job_count)
        with ProcessPool(count) as pool:
            yield Workers(pool, jobs_at_once=count, death=BrokenExecutor, warm_ups=count)
        return
    try:
        import distributed
    except ImportError as error:
        raise InputError('A scheduler needs Dask. Install it with: pip install "fractmorph[cluster]"') from error
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}. Check the address, and that it runs.") from error
    with client:
        yield Workers(client.get_executor(pure=False), sys.maxsize, distributed.KilledWorker)
