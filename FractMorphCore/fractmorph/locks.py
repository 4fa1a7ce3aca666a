"""Locks between runs. The system frees one when its process dies, so a killed run never blocks the next.

They use the standard library alone, because Slicer's own Python writes files too and has no package for locks.
"""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SECONDS_BETWEEN_TRIES = 0.02
_HELD_BY_ANOTHER = (errno.EACCES, errno.EAGAIN)


class Busy(Exception):
    """Another run holds the lock."""


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock file `path`, which exists only meanwhile. Without `wait`, raises `Busy` if another run holds it.

    Gives False on a file system that has no locks, where the block runs unprotected.
    """
    while True:
        try:
            descriptor, protected = _acquire(path)
            break
        except Busy:
            if not wait:
                raise
            time.sleep(_SECONDS_BETWEEN_TRIES)
    try:
        yield protected
    finally:
        _release(path, descriptor)


def _acquire(path: Path) -> tuple[int, bool]:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock(descriptor)
        except OSError as error:
            if error.errno not in _HELD_BY_ANOTHER:
                return descriptor, False
            os.close(descriptor)
            raise Busy from None
        # The last holder may have removed the file after we opened it, and a lock on a removed file protects nothing.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor, True
        os.close(descriptor)


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release(path: Path, descriptor: int) -> None:
        os.close(descriptor)
        # Windows refuses while the next run has the file open, and that run then removes it.
        with suppress(OSError):
            path.unlink()

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(path: Path, descriptor: int) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)
