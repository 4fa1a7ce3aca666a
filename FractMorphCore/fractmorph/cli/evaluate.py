"""`fractmorph evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation import compare, evaluate
from ..evaluation.comparison import Comparison
from ..evaluation.differences import SCORES
from ..io.batch_tables import batch_tables
from ..io.transforms import files_of, read_transform
from ..safe_writing import check_new
from . import terminal
from .parser import chain_of


def run(
    transform: Path | None,
    then: list[Path],
    format: str | None,
    other: Path | None,
    compare: list[Path] | None,
    output: Path | None,
    overwrite: bool,
    hd95: str,
    **inputs: Path | None,
) -> None:
    if batches := compare or (transform and other and [transform, other]):
        if any(inputs.values()) or then or (compare and transform):
            raise InputError("A comparison takes two batches with the scores that they hold, and no other input.")
        _compare(batches, output, overwrite)
    elif transform and (transform.is_dir() or transform.suffix.lower() == ".csv"):
        raise InputError(
            f"{transform} is not a transform. Give a file such as transform.h5, or two batches to compare."
        )
    else:
        _score(chain_of(transform, then), format, inputs, output, overwrite, hd95)


def _score(
    chain: list[Path], format: str | None, inputs: dict[str, Any], output: Path | None, overwrite: bool, hd95: str
) -> None:
    if output:
        check_new(output, [*files_of(chain), *inputs.values()], overwrite=overwrite)
    transform = read_transform(chain, format=format, fixed=inputs["fixed"], moving=inputs["moving"]) if chain else None
    scores = evaluate(transform=transform, hd95=hd95, **inputs)
    terminal.show_scores(scores)
    terminal.warn(scores.warnings)
    if output and scores.landmarks and not scores.segments:
        scores.write_landmark_errors(output)
    elif output:
        scores.write_metrics(output)


def _compare(batches: list[Path], output: Path | None, overwrite: bool) -> None:
    if output:
        if output.suffix.lower() not in (".html", ".csv"):
            raise InputError(f"Cannot write {output}. End the name in .html for a report, or in .csv for a table.")
        check_new(output, (table for batch in batches for table in batch_tables(batch)), overwrite=overwrite)
    comparison = compare(*batches)
    _show(comparison)
    if output is None:
        terminal.say("For box plots, add -o comparison.html.")
    elif output.suffix.lower() == ".csv":
        comparison.write_table(output)
    else:
        from ..report.comparison import write_comparison_report

        write_comparison_report(comparison, output)
        terminal.say(f"Open {output} to see the box plots.")
    terminal.warn(comparison.warnings)


def _show(comparison: Comparison) -> None:
    terminal.say(f"A: {comparison.names[0]}", f"B: {comparison.names[1]}")
    rows = [
        [SCORES[row.score].title if row.structure is None else f"  {row.structure}", *row.cells()]
        for row in comparison.differences
    ]
    terminal.show_table(("Score", *comparison.TITLES), rows)
    terminal.say(*comparison.remarks, *comparison.conclusion)
