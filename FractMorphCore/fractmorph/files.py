"""Writing files whole or not at all, and never over an input."""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError

PathLike = str | os.PathLike[str]

_SCRATCH_PREFIX = ".fractmorph-"


@contextmanager
def staged_in(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once the block has succeeded, and vanish if it fails."""
    folder.mkdir(parents=True, exist_ok=True)
    # Not tempfile's folder: on Windows, files would keep its owner-only permissions when they move.
    scratch = folder / (_SCRATCH_PREFIX + secrets.token_hex(6))
    scratch.mkdir()
    try:
        yield scratch
        for draft in sorted(scratch.iterdir()):
            draft.replace(folder / draft.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_scratch(folder: Path) -> None:
    """What `staged_in` left in a folder when its process was killed."""
    for scratch in folder.glob(f"{_SCRATCH_PREFIX}*"):
        shutil.rmtree(scratch, ignore_errors=True)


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


def paths_among(sources: dict[str, object]) -> dict[str, Path]:
    """Those of the named inputs that are files or folders."""
    return {name: Path(source).resolve() for name, source in sources.items() if isinstance(source, str | os.PathLike)}


def own_record(path: Path) -> dict[str, Any] | None:
    """The contents of a JSON file in which FractMorph listed the `files` that it wrote; None if it is not one."""
    try:
        record = json.loads(path.read_bytes())
        return record if record["versions"]["fractmorph"] and isinstance(record["files"], list) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def replaceable(
    folder: Path, is_output: Callable[[str], object], ours: Collection[str], inputs: Iterable[Path]
) -> list[Path]:
    """The files in a folder that have an output's name. Raises `InputError` if one is an input, or is not `ours`."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    present = sorted(path for path in folder.glob("*") if is_output(path.name.lower()))
    sources = [source for source in inputs if source.exists()]
    for path in present:
        if any(path.samefile(source) for source in sources):
            raise InputError(f"Saving would overwrite the input {path}. Choose another folder for the results.")
        if path.name not in ours:
            raise InputError(f"Saving would overwrite {path}, which is not an earlier result. Choose another folder.")
    return present
