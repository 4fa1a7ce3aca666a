"""`fractmorph apply`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .. import io
from ..applying import Carried, apply, write_applied
from ..io.pictures import notes_on_picture
from ..io.transforms import files_of
from ..safe_writing import check_new
from ..spatial import Landmarks, Stack, Transform, Volume
from . import terminal


def run(
    transform: Path,
    then: list[Path],
    format: str | None,
    fixed: Path | None,
    moving: Path | None,
    source: Path | None,
    output: Path,
    reference: Path | None,
    to: str,
    overwrite: bool,
    **options: Any,
) -> None:
    chain = [transform, *then]
    check_new(output, (*files_of(chain), source, reference, fixed, moving), overwrite=overwrite)
    mapping = io.read_transform(chain, format=format, fixed=fixed, moving=moving)
    if source is None:
        _convert(mapping, output, reference, to)
        return
    carried = apply(mapping, source, reference=reference, to=to, **options)
    write_applied(carried, output)
    terminal.note(carried.notes)
    if not isinstance(carried, Landmarks):
        terminal.note(notes_on_picture(carried.grid, output))
    terminal.say(f"Carried {source} to the {to} side {_how(carried, options['interpolation'])}, and wrote {output}.")


def _convert(mapping: Transform, output: Path, reference: Path | None, to: str) -> None:
    grid, notes = io.read_reference(reference) if reference else (None, [])
    io.write_transform(mapping.inverse() if to == "moving" else mapping, output, grid)
    terminal.note(notes)
    terminal.say(f"Wrote {output}, which pulls images to the {to} side.")


def _how(carried: Carried, interpolation: str) -> str:
    if isinstance(carried, Landmarks):
        return "as points"
    is_image = isinstance(carried, Volume) or isinstance(carried.layers[0], Volume)
    what, method = ("an image", f"{interpolation} interpolation") if is_image else ("labels", "nearest neighbour")
    if isinstance(carried, Stack):
        what += f" of {len(carried.layers)} {'channels' if carried.has_channels else 'frames'}"
    return f"as {what}, by {method}"
