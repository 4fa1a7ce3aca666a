"""Sharing the processor's cores. Torch and ITK do that themselves; numpy, scipy and zlib leave it to their callers."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")

# Between numpy's calls, threads take turns at Python's lock, so more of them gain nothing.
_MOST_THREADS = 6
_THREAD_NAME = "fractmorph-part"


def core_count() -> int:
    """How many cores this process may use. `OMP_NUM_THREADS` limits that, as it does for torch."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


def map_in_threads(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """The function's value for each item, in order. Work that is shared out already is not shared out again."""
    items = list(items)
    threads = min(core_count(), _MOST_THREADS, len(items))
    if threads < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads, _THREAD_NAME) as pool:
        return list(pool.map(function, items))


def in_parts(work: Callable[[slice], None], count: int, size: int) -> None:
    """Call `work` on every run of `size` items out of `count`, in no set order."""
    map_in_threads(work, [slice(start, min(start + size, count)) for start in range(0, count, size)])


@contextmanager
def in_background() -> Iterator[Callable[..., None]]:
    """Gives `start(function, *arguments)`, whose calls one other thread makes in order.

    The block ends once they are done, and raises the first error among them. After an error, there or in the block
    itself, the calls that have not begun are dropped.
    """
    calls: list[Future[None]] = []

    def call_after(previous: list[Future[None]], function: Callable[..., object], *arguments: object) -> None:
        for call in previous:
            call.result()
        function(*arguments)

    thread = ThreadPoolExecutor(1)
    try:
        yield lambda function, *arguments: calls.append(thread.submit(call_after, calls[-1:], function, *arguments))
        for call in calls:
            call.result()
    finally:
        thread.shutdown(cancel_futures=True)
