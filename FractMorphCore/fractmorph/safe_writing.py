"""Writing files whole or not at all, and never over an input. `output_folders` builds on this."""

from __future__ import annotations

import errno
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .errors import FileInUse, FractMorphError, InputError, WriteError
from .files import is_among
from .locks import Busy, locked

_SCRATCH_PREFIX = ".fractmorph-"
_SCRATCH_NAME = re.escape(_SCRATCH_PREFIX) + "[0-9a-f]{12}"
_SCRATCH_IN_PATH = re.compile(_SCRATCH_NAME + r"[/\\]")
_FREE_SPACE = "Free some space, or choose another folder."
_REMEDIES = {
    errno.ENOSPC: _FREE_SPACE,
    errno.EDQUOT: _FREE_SPACE,
    errno.ENAMETOOLONG: "Choose a shorter name.",
}


@contextmanager
def naming_errors(target: Path) -> Iterator[None]:
    """Turn the system's errors into a `WriteError` that names the file or folder that the user asked for."""
    try:
        yield
    except FractMorphError as error:
        # A file that failed as a draft is named by the place that it was meant for.
        error.args = (_SCRATCH_IN_PATH.sub("", str(error)),)
        raise
    except OSError as error:
        fault = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror or str(error)
        remedy = _REMEDIES.get(error.errno or 0, "Choose a folder that you can write to.")
        failure = WriteError(f"Could not write {target}: {fault}. {remedy}")
        failure.errno = error.errno
        raise failure from error


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A hidden folder for drafts, which vanishes after the block. Those that killed runs left are removed first."""
    folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned_scratch(folder)
    # Not tempfile's folder: on Windows, files would keep its owner-only permissions when they move.
    scratch = folder / (_SCRATCH_PREFIX + secrets.token_hex(6))
    with locked(_lock_of(scratch)):
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def remove_abandoned_scratch(folder: Path, *, holds_results: bool = False) -> None:
    """A run holds a lock on its scratch folder for as long as it lives, so one that can be locked is abandoned.

    In a folder that `holds_results`, every name with our prefix is ours. In any other, such as a home folder, the user
    could have chosen such a name, so only those with the exact form of a scratch folder's are removed.
    """
    names = {path.name.removesuffix(".lock") for path in folder.glob(f"{_SCRATCH_PREFIX}*")}
    for name in names:
        if not (holds_results or re.fullmatch(_SCRATCH_NAME, name)):
            continue
        with suppress(Busy, OSError), locked(_lock_of(folder / name), wait=False) as protected:
            if protected:
                shutil.rmtree(folder / name, ignore_errors=True)


def _lock_of(scratch: Path) -> Path:
    return scratch.with_name(f"{scratch.name}.lock")


def move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Move each file from its source to its target. If one move fails, the earlier ones are undone."""
    with ExitStack() as undo:
        for source, target in moves:
            try:
                source.replace(target)
            except PermissionError as error:
                held = target if source.parent.name.startswith(_SCRATCH_PREFIX) else source
                raise FileInUse(f"{held} cannot be replaced. If a program has it open, close it.") from error
            undo.callback(target.replace, source)
        undo.pop_all()


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A path to write a file or folder to, which becomes `path` once the block has succeeded."""
    with naming_errors(path), scratch_in(path.parent) as scratch:
        draft = scratch / path.name
        yield draft
        # A file replaces another in one step, but a folder needs the earlier one out of its way.
        leaving = [(path, scratch / f"earlier {path.name}")] if draft.is_dir() and path.is_dir() else []
        move_all([*leaving, (draft, path)])


def check_writable(path: Path) -> None:
    """Raises `WriteError` if a file or folder could not be made at `path`. It leaves nothing behind."""
    with naming_errors(path):
        nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        with scratch_in(path.parent if nearest == path and path.is_file() else nearest):
            pass


def check_new(output: Path, inputs: Iterable[Path | None], *, overwrite: bool) -> None:
    """Refuse an output that exists, unless asked to overwrite it; and always one that is an input."""
    check_writable(output)
    if not output.exists():
        return
    if is_among(output, inputs):
        raise InputError(f"{output} is also an input. Choose another name for the output.")
    if not overwrite:
        raise InputError(f"{output} exists already. Choose another name, or add --overwrite.")
