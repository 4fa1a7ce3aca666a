"""Getting what the worker needs. Asking the user first is the caller's business."""

from __future__ import annotations

from collections.abc import Generator

from .Process.Packages import privateFolder
from .Process.WorkerClient import WORKER, WorkerClient


def installPackages() -> Generator[tuple[str, float], None, list[str]]:
    # Windows cannot replace a library that a process has loaded, so no process uses the folder meanwhile.
    WORKER.stop()
    installer = WorkerClient(privatePackages=False)
    try:
        return (yield from installer.call("install", folder=str(privateFolder())))
    finally:
        installer.stop()
