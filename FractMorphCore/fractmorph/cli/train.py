"""`fractmorph train`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ..devices import notes_on_device
from ..training.loop import curves_path, train
from . import terminal
from .models import describe


def run(cases: Path, output: Path, **flags: Any) -> None:
    if os.environ.get("RANK", "0") != "0":
        train(cases, output, **flags)
        return
    terminal.note(notes_on_device(flags.get("device", "auto")))
    with terminal.progress_bar(log_seconds=60) as bar:
        card = train(cases, output, progress=bar, **flags)
    describe(card)
    if not card.training["validation_pairs"]:
        terminal.say("No subject was held out, so these are the last weights, and they have not been scored.")
    terminal.say(
        f"Wrote {output} and {curves_path(output).name}.",
        f'Use it with: fractmorph register FIXED MOVING -o OUT --model "{output}"',
    )
