"""What a worker does with one case, here or on a cluster."""

from __future__ import annotations

import ctypes
import os
import platform
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from ..cohort import Outcome
from ..errors import NOT_ENOUGH_MEMORY, FractMorphError
from ..io import Case
from ..models import find_model
from ..progress import SILENT
from ..registration.inputs import Inputs
from ..registration.record import Record, read_record
from ..registration.result import Result
from ..report import link_to_cohort, write_pair_report
from ..safe_writing import naming_errors
from ..settings import Settings
from .fingerprint import fingerprint
from .folders import BATCH_MARK, case_folder

T = TypeVar("T")

_M_MMAP_THRESHOLD = -3
_TURN = threading.Lock()


@dataclass(frozen=True)
class Job:
    case: Case
    folder: Path
    settings: Settings
    report: bool

    def outcome(self, record: Record | None = None, error: str = "") -> Outcome:
        return Outcome(self.case.id, self.folder.name, record, error)


def warm_up(settings: Settings) -> None:
    """Load torch and the model. Raises `InputError` for settings with which every case would fail."""
    from ..devices import choose_device
    from ..models.model import load_model

    device = choose_device(settings.device)
    if settings.model:
        load_model(find_model(settings.model), device)


def run_job(job: Job) -> Outcome:
    """Whatever goes wrong becomes the outcome's error, but for a lack of memory, which another job may have caused."""
    try:
        return in_turn(_register_and_save, job)
    except MemoryError:
        raise
    except Exception as error:
        return job.outcome(error=fault_of(error))


def fault_of(error: Exception) -> str:
    """The sentence that tells a user why one job failed."""
    if isinstance(error, FractMorphError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return NOT_ENOUGH_MEMORY
    return f"Unexpected {type(error).__name__}: {error}"


def in_turn(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function once no other job runs in this process.

    A Dask worker may have many threads, but a registration uses several itself, and ITK's HDF5 is not thread-safe.
    """
    _reuse_memory()
    with _TURN:
        return function(*arguments)


@cache
def _reuse_memory() -> None:
    """Dask starts workers with a setting that makes glibc fetch new pages for every tensor, which doubles the time."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def _register_and_save(job: Job) -> Outcome:
    from ..registration.pipeline import register_inputs

    started = time.perf_counter()
    # The fingerprint comes first, so that a file that changes meanwhile is done again by the next run.
    stamp = fingerprint(job.case, job.settings)
    inputs = Inputs.read(**job.case.paths)
    seconds = {"read": time.perf_counter() - started}
    result = register_inputs(inputs, job.settings, SILENT)
    return _save(job, replace(result, seconds=seconds | result.seconds), stamp)


def _save(job: Job, result: Result, stamp: str) -> Outcome:
    case_id = job.case.id
    report = partial(write_pair_report, title=case_id, cohort_link=link_to_cohort(case_id)) if job.report else None
    folder = case_folder(job.folder, list(job.case.paths.values()))
    set_aside = result.save(folder, write_report=report, fingerprint=stamp)
    with naming_errors(job.folder):
        (job.folder / BATCH_MARK).touch()
    record = read_record(job.folder)
    if record is None or record.fingerprint != stamp:
        raise FractMorphError(f"Something else changed {job.folder} while it was being saved. Run the batch again.")
    return replace(job.outcome(record), set_aside=tuple(set_aside))
