"""Writing files whole or not at all, and never over an input."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def staged_in(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once the block has succeeded, and vanish if it fails."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fractmorph-", dir=folder) as scratch:
        yield Path(scratch)
        for draft in sorted(Path(scratch).iterdir()):
            draft.replace(folder / draft.name)


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` once the block has succeeded."""
    with staged_in(path.parent) as scratch:
        yield scratch / path.name


def check_new(output: Path, inputs: Iterable[Path | None], *, overwrite: bool) -> None:
    """Refuse an output that exists, unless asked to overwrite it; and always one that is an input."""
    if not output.exists():
        return
    if any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input. Choose another name for the output.")
    if not overwrite:
        raise InputError(f"{output} exists already. Choose another name, or add --overwrite.")
