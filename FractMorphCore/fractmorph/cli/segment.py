"""`fractmorph segment`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..groups.segmenting import segment
from . import terminal


def run(image: Path, atlases: Path, output: Path, **flags: Any) -> int:
    with terminal.progress_bar() as bar:
        labelling = segment(image, atlases, output, progress=bar, **flags)
    terminal.note(labelling.notes)
    terminal.warn(labelling.warnings)
    terminal.say(f"{labelling.summary} The results are in {output}.")
    return 1 if any(atlas.error for atlas in labelling.atlases) else 0
