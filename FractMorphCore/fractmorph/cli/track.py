"""`fractmorph track`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..cine.outputs import tracking_folder
from ..io.itk import check_limits
from ..progress import Progress
from . import terminal


def run(cine: Path, output: Path, labels: Path | None, **flags: Any) -> None:
    tracking_folder(output, [path for path in (cine, labels) if path]).check()
    check_limits(cine)
    with terminal.progress_bar() as bar:
        from ..cine.pipeline import track

        tracking = track(cine, labels=labels, progress=lambda stage, fraction: bar(stage, 0.6 * fraction), **flags)
        set_aside = tracking.save(output, Progress(bar).part(0.6, 1, "Saving"))
    terminal.say(*tracking.remarks())
    terminal.note([*tracking.notes, *set_aside])
    terminal.warn(tracking.warnings)
    terminal.say(
        f"Tracked {len(tracking.reference_to_frame)} frames in {tracking.seconds:.1f} s. The results are in {output}."
    )
