"""`fractmorph register`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..progress import Progress
from ..registration.inputs import Inputs
from ..registration.record import Record
from ..registration.result_files import REPORT, result_folder
from ..settings import OPTIONAL_INPUTS, Settings
from . import terminal
from .parser import chain_of


def run(fixed: Path, moving: Path, output: Path, report: bool, then: list[Path], **flags: Any) -> None:
    optional = {name: flags.pop(name) for name in OPTIONAL_INPUTS}
    optional["initial_transform"] = chain_of(optional["initial_transform"], then) or None
    settings = Settings(**flags)
    with terminal.progress_bar() as bar:
        # Whatever can be refused is refused before torch is loaded.
        inputs = Inputs.read(fixed, moving, **optional)
        folder = result_folder(output, list(inputs.paths.values()))
        folder.check()
        from ..registration.pipeline import register_inputs
        from ..report import write_pair_report

        result = register_inputs(inputs, settings, Progress(bar).part(0, 0.7))
        saving = Progress(bar).part(0.7, 1, "Saving")
        set_aside = result.save(folder, saving, write_report=write_pair_report if report else None)
    show_result(result.record)
    terminal.note(set_aside)
    hint = f" Open {output / REPORT} to look at them." if report else ""
    terminal.say(f"The results are in {output}.{hint}")


def show_result(record: Record) -> None:
    terminal.show_scores(record.scores)
    terminal.note(record.notes)
    terminal.say(f"Registered in {record.registration_seconds:.1f} s.")
    terminal.warn(record.warnings)
    terminal.say(record.verdict)
