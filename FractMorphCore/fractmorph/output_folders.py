"""The one owner of output folders. It replaces an earlier run's files as a whole, and loses nothing of the user's."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import is_among, sha256_of
from .locks import Busy, locked
from .manifest import Manifest, State
from .safe_writing import check_writable, move_all, naming_errors, remove_abandoned_scratch, scratch_in

_SAVING_LOCK, _RUNNING_LOCK = ".fractmorph_saving.lock", ".fractmorph_running.lock"
_KEPT = {
    State.CHANGED: ("changed", "{} had been changed, so it is kept as {}."),
    State.UNCERTAIN: ("earlier", "Nothing says whether {} had been edited, so it is kept as {}."),
}
"""The word that starts the new name of a file that is set aside, and the note about it."""


def any_of(*names: str) -> str:
    """The pattern that matches just these file names."""
    return "|".join(map(re.escape, names))


@dataclass(frozen=True)
class OutputFolder:
    """A folder, and the files in it that belong to one kind of run. All other files there are left alone."""

    path: Path
    manifest_name: str
    outputs: str
    """A regular expression for the names of all files that such a run may write."""
    inputs: Collection[Path] = ()
    """These are never replaced."""
    keep_changed: bool = False
    """Whether a changed output is set aside under a new name. Otherwise it makes saving refuse."""
    seems_ours: Callable[[Path], bool] | None = None
    """Recognises outputs where the manifest is missing. They are set aside, as nothing shows them to be unchanged."""
    dependents: tuple[str, ...] = ()
    """The manifests of files that are made from the outputs later. If unchanged, they leave with those outputs."""

    def check(self) -> None:
        """Raise now what `save` would raise, so that no work is wasted."""
        self._check_folder()
        if self.path.is_dir():
            with naming_errors(self.path), locked(self.path / _SAVING_LOCK):
                self._earlier_files({})

    def save(self, write: Callable[[Path], dict[str, Any]]) -> list[str]:
        """Replace the earlier run's files by new ones: all of them, or none. Returns a note on each file set aside.

        `write` puts the new files into the empty folder that it is given, and returns the manifest's description of
        the run. Raises `InputError` if anything of the user's is in the way, and `WriteError` if writing fails.
        """
        self._check_folder()
        with naming_errors(self.path), scratch_in(self.path) as scratch:
            Manifest.write(scratch / self.manifest_name, write(scratch))
            drafts = {draft.name: draft for draft in scratch.iterdir()}
            with locked(self.path / _SAVING_LOCK):
                if (self.path / self.manifest_name).exists():
                    remove_abandoned_scratch(self.path, holds_results=True)
                return self._replace(scratch, drafts)

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """For a long run that saves many times. Raises `InputError` if another such run is using the folder."""
        with ExitStack() as stack:
            try:
                with naming_errors(self.path):
                    self.path.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(locked(self.path / _RUNNING_LOCK, wait=False))
            except Busy:
                raise InputError(f"Another run is using {self.path}. Wait for it, or choose another folder.") from None
            yield

    def disown(self) -> None:
        """Remove the manifest. The files are the user's from now on, and no later run deletes them."""
        (self.path / self.manifest_name).unlink(missing_ok=True)

    def _check_folder(self) -> None:
        check_writable(self.path)
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Give a folder for the results.")

    def _replace(self, scratch: Path, drafts: dict[str, Path]) -> list[str]:
        earlier = dict.fromkeys(self._dependent_files(), State.UNCHANGED) | self._earlier_files(drafts)
        moves, notes = [], []
        # The manifest leaves last and arrives first, so that it lists every file present even if the run is killed.
        for path in sorted(earlier, key=lambda path: path.name == self.manifest_name):
            if earlier[path] is State.UNCHANGED:
                moves.append((path, scratch / f"replaced {path.name}"))
            else:
                word, note = _KEPT[earlier[path]]
                kept = _unused_name(path, word)
                moves.append((path, kept))
                notes.append(note.format(path, kept.name))
        arriving = sorted(drafts, key=lambda name: name != self.manifest_name)
        move_all([*moves, *((drafts[name], self.path / name) for name in arriving)])
        return notes

    def _dependent_files(self) -> Iterator[Path]:
        for manifest in filter(None, (Manifest.read(self.path / name) for name in self.dependents)):
            paths = [*(path for path in self.path.iterdir() if path.name in manifest.files), manifest.path]
            if all(manifest.state_of(path) is State.UNCHANGED for path in paths):
                yield from paths

    def _earlier_files(self, drafts: dict[str, Path]) -> dict[Path, State]:
        """The files that saving would replace. Raises `InputError` for one that must stay where it is."""
        manifest = Manifest.read(self.path / self.manifest_name)
        names = {self.manifest_name, *drafts, *(manifest.files if manifest else ())}
        is_output = re.compile(f"{self.outputs}|{any_of(*names)}", re.IGNORECASE).fullmatch
        states = {}
        for path in sorted(path for path in self.path.iterdir() if is_output(path.name)):
            if is_among(path, self.inputs):
                raise InputError(f"Saving would overwrite the input {path}. Choose another folder for the results.")
            states[path] = self._state_of(path, manifest, drafts.get(path.name))
            if states[path] is State.FOREIGN:
                raise InputError(
                    f"Saving would overwrite {path}, which is not an earlier result. Move it, or choose another folder."
                )
            if states[path] is State.CHANGED and not self.keep_changed:
                raise InputError(
                    f"Saving would overwrite {path}, which has been changed. Move it, or choose another folder."
                )
        return states

    def _state_of(self, path: Path, manifest: Manifest | None, draft: Path | None) -> State:
        if not path.is_file():
            return State.FOREIGN
        if manifest:
            state = manifest.state_of(path)
        else:
            state = State.UNCERTAIN if self.seems_ours and self.seems_ours(path) else State.FOREIGN
        # Nothing is lost when a file gives way to the same content.
        if state is not State.UNCHANGED and draft and sha256_of(draft) == sha256_of(path):
            return State.UNCHANGED
        return state


def _unused_name(path: Path, word: str) -> Path:
    moment = time.strftime("%Y%m%d_%H%M%S")
    stamps = itertools.chain([moment], (f"{moment}-{number}" for number in itertools.count(2)))
    names = (path.with_name(f"{word}_{stamp}_{path.name}") for stamp in stamps)
    return next(name for name in names if not name.exists())
