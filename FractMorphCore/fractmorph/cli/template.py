"""`fractmorph template`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..groups.templates import template
from . import terminal


def run(scans: list[Path], output: Path, **flags: Any) -> None:
    with terminal.progress_bar() as bar:
        built = template(scans, output, progress=bar, **flags)
    terminal.note(built.notes)
    terminal.warn(built.warnings)
    terminal.say(f"Built a template from {len(built.scans)} scans. The results are in {output}.")
