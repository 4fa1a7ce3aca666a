"""`fractmorph track`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..cine.outputs import tracking_folder
from ..io.itk import check_limits
from . import terminal


def run(cine: Path, output: Path, labels: Path | None, **flags: Any) -> None:
    tracking_folder(output, [path for path in (cine, labels) if path]).check()
    check_limits(cine)
    with terminal.progress_bar() as bar:
        from ..cine.pipeline import track

        tracking = track(cine, output, labels=labels, progress=bar, **flags)
    terminal.say(*tracking.remarks())
    terminal.note(tracking.notes)
    terminal.warn(tracking.warnings)
    terminal.say(
        f"Tracked {len(tracking.reference_to_frame)} frames in {tracking.seconds:.1f} s. The results are in {output}."
    )
