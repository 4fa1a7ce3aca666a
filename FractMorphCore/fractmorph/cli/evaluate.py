"""`fractmorph evaluate`."""

from __future__ import annotations

from pathlib import Path

from ..evaluation import evaluate
from ..files import check_new
from . import terminal


def run(output: Path | None, overwrite: bool, hd95: str, **inputs: Path | None) -> None:
    if output:
        check_new(output, inputs.values(), overwrite=overwrite)
    scores = evaluate(hd95=hd95, **inputs)
    terminal.show_scores(scores)
    if output and scores.landmarks and not scores.segments:
        scores.write_landmark_errors(output)
    elif output:
        scores.write_metrics(output)
