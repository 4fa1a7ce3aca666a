"""Progress bars and tables."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Table

from ..evaluation import Scores
from ..evaluation.scores import decimals_for
from ..progress import ProgressCallback


def _console(*, stderr: bool = False) -> Console:
    # Names and paths are users' text, so nothing in them is markup.
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160
    )


def say(*lines: str) -> None:
    for line in lines:
        _console().print(line, soft_wrap=True)


def note(notes: Iterable[str]) -> None:
    say(*(f"Note: {text}" for text in notes))


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _console(stderr=True).print(f"Warning: {warning}", style="yellow", soft_wrap=True)


@contextmanager
def progress_bar(log_seconds: float = math.inf) -> Iterator[ProgressCallback]:
    """Shown on a terminal, and gone once the work is done. A log gets a line every `log_seconds` instead."""
    console = _console(stderr=True)
    # Older versions of rich print an empty line even for a bar that is disabled.
    console.quiet = not console.is_terminal
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1)
        logged_at = time.monotonic()

        def show(stage: str, fraction: float) -> None:
            nonlocal logged_at
            bar.update(task, description=stage, completed=fraction)
            if not console.is_terminal and time.monotonic() - logged_at > log_seconds:
                print(f"{fraction:4.0%} {stage}", file=sys.stderr, flush=True)
                logged_at = time.monotonic()

        yield show


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for number, title in enumerate(header):
        table.add_column(title, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(table)


def show_scores(scores: Scores) -> None:
    if scores.segments:
        header = ("Segment", "Dice", "HD95 (mm)", "Mean dist. (mm)", "Fixed (ml)", "Moving (ml)")
        show_table(header, map(_cells, scores.rows()))
    say(*scores.remarks())


def _cells(row: dict[str, Any]) -> list[str]:
    def size(*columns: str, decimals: int) -> str:
        values = [row[column] for column in columns]
        return _cell(values, decimals_for(values, at_least=decimals))

    return [
        row["segment"],
        _cell([row["dice_before"], row["dice_after"]], 3),
        size("hd95_before_mm", "hd95_after_mm", decimals=1),
        size("mean_distance_before_mm", "mean_distance_after_mm", decimals=2),
        size("fixed_ml", decimals=1),
        size("moving_ml", "warped_ml", decimals=1),
    ]


def _cell(values: list[float], decimals: int) -> str:
    """Two values are before and after. The arrow is ASCII, which every Windows console can show."""
    return "" if math.isnan(values[-1]) else " -> ".join(f"{value:.{decimals}f}" for value in values)
