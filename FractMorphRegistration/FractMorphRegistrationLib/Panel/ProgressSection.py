"""Runs one job at a time from a timer, with its progress, Cancel and outcome shown in the panel."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

import qt

from fractmorph.errors import Cancelled, FractMorphError

from ..Job import Job
from ..Process.Errors import PackagesMissing
from .Labels import showMessage

_TICK_MS = 5


class ProgressSection:
    """`listeners` hear when a job starts or ends. `onMissing` hears what the worker lacks."""

    def __init__(self, ui: Any) -> None:
        self.listeners: list[Callable[[], None]] = []
        self.onMissing: Callable[[PackagesMissing], None] = lambda error: None
        self._ui = ui
        self._jobs: dict[Job, Callable[[Any], None]] = {}
        self._shown: Job | None = None
        self._timer = qt.QTimer()
        self._timer.interval = _TICK_MS
        self._timer.connect("timeout()", self._tick)
        ui.cancelButton.connect("clicked()", self.cancel)
        self._show(None)
        self.say("")

    @property
    def busy(self) -> bool:
        return self._shown is not None

    def run(self, start: Callable[[], Job], onResult: Callable[[Any], None], *, quietly: bool = False) -> None:
        """A quiet job has no progress bar, and others may be started meanwhile."""
        try:
            job = start()
        except FractMorphError as error:
            self.say(str(error), fault=True)
            return
        self._jobs[job] = onResult
        if not quietly:
            self.say("")
            self._show(job)
        self._timer.start()

    def cancel(self) -> None:
        if self._shown:
            self._shown.cancel()
            self._tick()

    def stop(self) -> None:
        self._timer.stop()
        while self._jobs:
            job, _ = self._jobs.popitem()
            job.cancel()

    def say(self, text: str, *, fault: bool = False) -> None:
        showMessage(self._ui.statusLabel, [text], isWarning=fault)

    def _tick(self) -> None:
        for job in list(self._jobs):
            if job.poll() and job in self._jobs:
                self._conclude(job, self._jobs.pop(job))
        self._showProgress()
        if not self._jobs:
            self._timer.stop()

    def _conclude(self, job: Job, onResult: Callable[[Any], None]) -> None:
        shown = job is self._shown
        if shown:
            self._show(None)
        try:
            onResult(job.result())
        except Cancelled:
            if shown:
                self.say("Cancelled.")
        except PackagesMissing as error:
            self.onMissing(error)
        except FractMorphError as error:
            self.say(str(error), fault=True)
        except Exception as error:
            logging.exception("FractMorph failed")
            self.say(f"FractMorph failed: {error!r}. The log has details.", fault=True)

    def _show(self, job: Job | None) -> None:
        self._shown = job
        self._ui.progressRow.visible = self.busy
        self._showProgress()
        for listener in self.listeners:
            listener()

    def _showProgress(self) -> None:
        if job := self._shown:
            self._ui.progressBar.value = round(100 * job.fraction)
            self._ui.progressBar.format = f"{job.stage}  %p%"
