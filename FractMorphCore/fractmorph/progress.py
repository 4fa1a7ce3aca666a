"""Progress reports and cancellation for long work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from .errors import Cancelled

ProgressCallback = Callable[[str, float], None]
"""Called with the name of the current stage and the fraction of the whole job that is done."""

CancelCallback = Callable[[], bool]
"""Polled between steps; returning true stops the work with `Cancelled`."""


@dataclass(frozen=True)
class Progress:
    """One stage's share of a job."""

    callback: ProgressCallback | None = None
    cancel: CancelCallback | None = None
    stage: str = ""
    start: float = 0.0
    stop: float = 1.0

    def part(self, start: float, stop: float, stage: str | None = None) -> Progress:
        """The stretch between two fractions of this stage, optionally under a new name."""
        return replace(self, stage=stage or self.stage, start=self._overall(start), stop=self._overall(stop))

    def report(self, fraction: float) -> None:
        """Say how much of this stage is done. Raises `Cancelled` if the caller has asked to stop."""
        if self.cancel and self.cancel():
            raise Cancelled("Cancelled.")
        if self.callback:
            self.callback(self.stage, self._overall(fraction))

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.stop - self.start)


SILENT = Progress()
