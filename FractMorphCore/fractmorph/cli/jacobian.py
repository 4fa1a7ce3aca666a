"""`fractmorph jacobian`."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from .. import io
from ..io.pictures import notes_on_picture
from ..io.transforms import files_of
from ..safe_writing import check_new
from ..volume_change import jacobian
from . import terminal


def run(
    transform: Path,
    then: list[Path],
    format: str | None,
    reference: Path,
    moving: Path | None,
    output: Path,
    log: bool,
    overwrite: bool,
) -> None:
    chain = [transform, *then]
    check_new(output, (*files_of(chain), reference, moving), overwrite=overwrite)
    change = jacobian(io.read_transform(chain, format=format, fixed=reference, moving=moving), reference, log=log)
    io.write_image(change, output)
    terminal.note([*change.notes, *notes_on_picture(change.grid, output)])
    known = change.array[np.isfinite(change.array)]
    what = "logarithm of the Jacobian determinant" if log else "Jacobian determinant"
    span = f" It runs from {known.min():.3g} to {known.max():.3g}." if known.size else ""
    terminal.say(f"Wrote the {what} to {output}.{span}")
