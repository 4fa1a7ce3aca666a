"""`fractmorph register`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..progress import Progress
from ..registration.inputs import Inputs
from ..registration.result import REPORT, Result, replaceable_files
from ..settings import OPTIONAL_INPUTS, Settings
from . import terminal


def run(fixed: Path, moving: Path, output: Path, report: bool, **flags: Any) -> None:
    optional = {name: flags.pop(name) for name in OPTIONAL_INPUTS}
    settings = Settings(**flags)
    with terminal.progress_bar() as bar:
        # Whatever can be refused is refused before torch is loaded.
        inputs = Inputs.read(fixed, moving, **optional)
        replaceable_files(output, inputs.paths.values())
        from ..registration.pipeline import register_inputs
        from ..report import write_pair_report

        result = register_inputs(inputs, settings, Progress(bar).part(0, 0.7))
        result.save(output, Progress(bar).part(0.7, 1, "Saving"), write_report=write_pair_report if report else None)
    show_result(result)
    terminal.say(f"The results are in {output}." + f" Open {output / REPORT} to look at them." * report)


def show_result(result: Result) -> None:
    terminal.show_scores(result.scores)
    terminal.say(*(f"Note: {note}" for note in result.notes), f"Registered in {sum(result.seconds.values()):.1f} s.")
    terminal.warn(result.warnings)
