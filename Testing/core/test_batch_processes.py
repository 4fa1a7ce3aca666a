"""The child processes of a batch, with calls that need no registration."""

import os
import signal
import time
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest

from fractmorph.batch import job, processes
from fractmorph.batch.dispatch import Workers
from fractmorph.errors import NOT_ENOUGH_MEMORY
from fractmorph.io import Case
from fractmorph.settings import Settings


def test_a_death_costs_only_its_own_call_and_the_processes_share_the_cores(monkeypatch):
    monkeypatch.setattr(processes, "core_count", lambda: 6)
    with processes.ProcessPool(2) as pool:
        deadly, harmless = pool.submit(os._exit, 9), pool.submit(os.getenv, "OMP_NUM_THREADS")
        with pytest.raises(BrokenExecutor, match="exit code"):
            deadly.result()
        assert harmless.result() == "3"
        survivor = pool.submit(os.getpid).result()
        assert pool.submit(signal.getsignal, signal.SIGINT).result() == signal.SIG_IGN
        with pytest.raises(ValueError, match="invalid literal"):
            pool.submit(int, "x").result()
        assert pool.submit(os.getpid).result() == survivor
        endless = pool.submit(time.sleep, 600)
    assert isinstance(endless.exception(), BrokenExecutor)


def test_a_case_that_runs_out_of_memory_beside_another_is_run_again_alone(monkeypatch):
    failures_left = {"small": 0, "large": 1, "huge": 2}

    def register(task):
        if failures_left[task.case.id]:
            failures_left[task.case.id] -= 1
            raise MemoryError
        return task.outcome()

    monkeypatch.setattr(job, "_register_and_save", register)
    jobs = [job.Job(Case(name, Path("a"), Path("b")), Path(name), Settings(), False) for name in failures_left]
    with ThreadPoolExecutor(2) as executor:
        outcomes = Workers(executor, 2, BrokenExecutor, warm_ups=0).run(job.run_job, jobs, lambda: None)
        errors = {outcome.id: outcome.error for _, outcome in outcomes}
    assert errors == {"small": "", "large": "", "huge": NOT_ENOUGH_MEMORY}
