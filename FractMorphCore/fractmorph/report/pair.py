"""The report on one registration."""

from __future__ import annotations

from pathlib import Path

from ..files import PathLike
from ..registration.plan import MOTIONS
from ..registration.result import Result
from .page import write_page
from .panels import draw_panels


def write_pair_report(result: Result, path: PathLike, *, title: str | None = None) -> None:
    """Write one HTML file: three planes before and after, contours, difference, grid, Jacobian, scores and notes.

    Inputs appear by name, without their folders. For a report in a result's own folder, pass this function to
    `Result.save`, which replaces or removes the report with the result.
    """
    given, record = result.inputs, result.record
    images = {"Fixed": given.fixed, "Moving": given.moving}
    read = [*images.values(), given.fixed_labels, given.moving_labels, given.fixed_mask, given.moving_mask]
    notes = result.notes
    for name in sorted((image.name for image in read if image), key=len, reverse=True):
        notes = [note.replace(name, Path(name).name) for note in notes]
    names = {side: Path(image.name).name for side, image in images.items()}
    write_page(
        "pair",
        path,
        title=title or f"{names['Moving']} to {names['Fixed']}",
        images=[(side, names[side], *image.grid.sitk_geometry()[::2]) for side, image in images.items()],
        other_inputs={key: source.name for key, source in given.paths.items() if key not in ("fixed", "moving")},
        record=record,
        numbers=record.summary(),
        notes=notes,
        motion=record.plan and MOTIONS[record.plan.motion],
        scores=result.scores,
        **draw_panels(result),
    )
