"""What a registration has to say as it goes: progress, the seconds of each stage, notes and warnings."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..progress import Progress


@dataclass
class Log:
    progress: Progress
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, key: str, title: str, start: float, stop: float) -> Iterator[Progress]:
        """Times a stage, and gives it its share of the progress."""
        part, started = self.progress.part(start, stop, title), time.perf_counter()
        part.report(0)
        yield part
        self.seconds[key] = self.seconds.get(key, 0) + time.perf_counter() - started
