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
_READ_WRITE_CREATE = os.O_RDWR | os.O_CREAT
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
        descriptor = _open(path)
        try:
            _lock(descriptor)
        except OSError as error:
            if error.errno not in _HELD_BY_ANOTHER:
                return descriptor, False
            os.close(descriptor)
            raise Busy from None
        # The last holder may have removed the file after we opened it, and a lock on a removed file protects nothing.
        if not _was_removed(path, descriptor):
            return descriptor, True
        os.close(descriptor)


if sys.platform == "win32":
    import msvcrt

    _TRIES_TO_OPEN = 10

    def _open(path: Path) -> int:
        # Windows denies access to a file while the last holder is removing it.
        for _ in range(_TRIES_TO_OPEN - 1):
            with suppress(PermissionError):
                return os.open(path, _READ_WRITE_CREATE)
            time.sleep(_SECONDS_BETWEEN_TRIES)
        return os.open(path, _READ_WRITE_CREATE)

    def _was_removed(path: Path, descriptor: int) -> bool:
        """Windows removes no file that Python has open."""
        return False

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release(path: Path, descriptor: int) -> None:
        # Closing alone frees a lock only after some time.
        with suppress(OSError):
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
        os.close(descriptor)
        # Windows refuses while the next run has the file open, and that run then removes it.
        with suppress(OSError):
            path.unlink()

else:
    import fcntl

    def _open(path: Path) -> int:
        return os.open(path, _READ_WRITE_CREATE, 0o666)

    def _was_removed(path: Path, descriptor: int) -> bool:
        try:
            return not os.path.samestat(os.fstat(descriptor), path.stat())
        except FileNotFoundError:
            return True

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(path: Path, descriptor: int) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)
