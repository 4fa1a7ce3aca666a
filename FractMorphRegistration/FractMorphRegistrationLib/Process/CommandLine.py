"""The worker's functions for batch.py: the core's own command line, and reading back what it wrote."""

from __future__ import annotations

import contextlib
import os
from io import StringIO
from pathlib import Path
from typing import Any

from fractmorph import cli
from fractmorph.progress import Progress

from . import Packages


def runCommand(progress: Progress, arguments: list[str], folder: str) -> tuple[int, str, str]:
    """The exit code, the output and the errors of a command line that is run in a folder."""
    Packages.require(Packages.FOR_REGISTERING | Packages.FOR_FILES)
    os.chdir(folder)
    with contextlib.redirect_stdout(StringIO()) as output, contextlib.redirect_stderr(StringIO()) as errors:
        code = cli.main(arguments)
    return code, output.getvalue(), errors.getvalue()


def readResult(progress: Progress, folder: str) -> dict[str, Any] | None:
    """A saved result as `WorkerFunctions.register` would have answered, with its inputs; or None if there is none."""
    from fractmorph.registration.record import read_record
    from fractmorph.registration.result import Result

    if read_record(Path(folder)) is None:
        return None
    result = Result.load(folder)
    answer = {
        "inputs": {key: getattr(result.inputs, key) for key in ("fixed", "moving", "fixed_labels", "moving_labels")},
        "transform": result.fixed_to_moving,
        "inverse": result.moving_to_fixed,
        "warped": result.warped,
        "verified": result.verified,
        "record": result.record.to_json(),
    }
    return answer | ({"warpedLabels": result.warped_labels} if result.warped_labels else {})
