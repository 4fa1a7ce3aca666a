"""The child processes of a batch, with calls that need no registration."""

import os
import time
from concurrent.futures import BrokenExecutor

import pytest

from fractmorph.batch import processes


def test_a_death_costs_only_its_own_call_and_the_processes_share_the_cores(monkeypatch):
    monkeypatch.setattr(processes, "core_count", lambda: 6)
    with processes.ProcessPool(2) as pool:
        deadly, harmless = pool.submit(os._exit, 9), pool.submit(os.getenv, "OMP_NUM_THREADS")
        with pytest.raises(BrokenExecutor, match="exit code"):
            deadly.result()
        assert harmless.result() == "3"
        survivor = pool.submit(os.getpid).result()
        with pytest.raises(ValueError, match="invalid literal"):
            pool.submit(int, "x").result()
        assert pool.submit(os.getpid).result() == survivor
        endless = pool.submit(time.sleep, 600)
    assert isinstance(endless.exception(), BrokenExecutor)
