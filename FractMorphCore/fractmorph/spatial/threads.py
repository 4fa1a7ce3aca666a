"""Sharing numpy's work among the cores."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import SimpleITK as sitk

# Numpy holds Python's lock between its operations, so more threads would only wait.
_MOST_THREADS = 4


def in_parts(work: Callable[[slice], None], count: int, size: int) -> None:
    """Call `work` on every run of `size` items out of `count`, in no set order, with as many threads as ITK may use."""
    parts = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    threads = min(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads(), _MOST_THREADS, len(parts))
    if threads <= 1:
        for part in parts:
            work(part)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, parts))
