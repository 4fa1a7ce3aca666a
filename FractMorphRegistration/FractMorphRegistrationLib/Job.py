"""Long work that either blocks, or advances a little at each tick of a timer."""

from __future__ import annotations

import inspect
import time
from collections.abc import Generator
from typing import Any, TypeVar

import slicer

from fractmorph.errors import Cancelled
from fractmorph.progress import ProgressCallback

T = TypeVar("T")

Pausable = Generator[tuple[str, float], None, T]
"""Work that pauses often, giving its stage and the fraction done. It changes the scene only after its last pause."""

_SECONDS_PER_POLL = 0.02


class Job:
    """Call `poll` until it returns true and then `result`; or just `wait`. Closing the scene cancels it."""

    def __init__(self, work: Pausable[Any]) -> None:
        self.stage = "Starting"
        self.fraction = 0.0
        self.done = False
        self._work = work
        self._scene = slicer.mrmlScene
        self._value: Any = None
        self._error: Exception | None = None
        self._observer = self._scene.AddObserver(self._scene.StartCloseEvent, self._onSceneClosing)

    def poll(self) -> bool:
        """Work for about 20 ms, and say whether the job is over."""
        deadline = time.monotonic() + _SECONDS_PER_POLL
        while not (self.done or self._isInsideWork()) and time.monotonic() < deadline:
            try:
                self.stage, self.fraction = next(self._work)
            except StopIteration as end:
                self._finish(end.value, None)
            except Exception as error:
                self._finish(None, error)
        return self.done

    def result(self) -> Any:
        """What the work returned. Raises what it raised, or `Cancelled`."""
        if self._error:
            raise self._error
        return self._value

    def wait(self, progress: ProgressCallback | None = None) -> Any:
        try:
            while not self.poll():
                if progress:
                    progress(self.stage, self.fraction)
        finally:
            self.cancel()
        return self.result()

    def cancel(self) -> None:
        """Stop within two seconds, leaving the scene as it was. Does nothing once the result is being added."""
        if not (self.done or self._isInsideWork()):
            self._work.close()
            self._finish(None, Cancelled("Cancelled."))

    def _isInsideWork(self) -> bool:
        """Adding nodes can make Slicer process events, so a tick or a click may come from within the work itself."""
        return inspect.getgeneratorstate(self._work) == inspect.GEN_RUNNING

    def _finish(self, value: Any, error: Exception | None) -> None:
        self._value, self._error, self.done = value, error, True
        self._scene.RemoveObserver(self._observer)

    def _onSceneClosing(self, scene: Any, event: str) -> None:
        from .Process.WorkerClient import WORKER

        self.cancel()
        WORKER.stop()
