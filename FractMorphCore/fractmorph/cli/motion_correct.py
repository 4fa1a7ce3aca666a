"""`fractmorph motion-correct`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..io.itk import check_limits
from ..series.outputs import correction_folder
from . import terminal


def run(series: Path, output: Path, **flags: Any) -> None:
    correction_folder(output, [series]).check()
    check_limits(series)
    with terminal.progress_bar() as bar:
        from ..series.pipeline import motion_correct

        correction = motion_correct(series, output, progress=bar, **flags)
    terminal.say(*correction.remarks())
    terminal.note([*correction.notes, *correction.set_aside])
    terminal.warn(correction.warnings)
    if correction.skipped:
        terminal.say(f"Frames that an earlier run had registered: {correction.skipped}.")
    terminal.say(
        f"Corrected {len(correction.frames)} frames in {correction.seconds:.1f} s. The results are in {output}."
    )
