"""`fractmorph train`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..training.loop import train
from . import terminal


def run(cases: Path, output: Path, **flags: Any) -> None:
    with terminal.progress_bar() as bar:
        train(cases, output, progress=bar, **flags)
    terminal.say(f"Wrote {output}. Use it with: fractmorph register FIXED MOVING -o OUT --model {output}")
