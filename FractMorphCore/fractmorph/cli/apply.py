"""`fractmorph apply`."""

from __future__ import annotations

from pathlib import Path

from .. import io
from ..applying import apply, write_applied
from ..files import check_new
from . import terminal

_KINDS = {
    "Volume": "as an image, by linear interpolation",
    "Segmentation": "as labels, by nearest neighbour",
    "Landmarks": "as points",
}


def run(
    transform: Path,
    source: Path | None,
    output: Path,
    reference: Path | None,
    to: str,
    kind: str,
    outside: float,
    overwrite: bool,
) -> None:
    check_new(output, (transform, source, reference), overwrite=overwrite)
    if source is None:
        mapping = io.read_transform(transform)
        grid = io.read_grid(reference) if reference else None
        io.write_transform(mapping.inverse() if to == "moving" else mapping, output, grid)
        terminal.say(f"Wrote {output}, which pulls images to the {to} side.")
    else:
        carried = apply(transform, source, reference=reference, to=to, kind=kind, outside=outside)
        write_applied(carried, output)
        terminal.say(f"Carried {source} to the {to} side {_KINDS[type(carried).__name__]}, and wrote {output}.")
