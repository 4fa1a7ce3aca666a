"""The JSON file in which a run describes itself and lists the files that it wrote, with a digest of each."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from .files import sha256_of
from .version import __version__

# Some file systems keep a file's time to two seconds only.
_CLOCK_SECONDS = 2


class State(Enum):
    """Of a file that lies where an output belongs."""

    UNCHANGED = auto()
    CHANGED = auto()
    """We wrote it, and it now has other content."""
    UNCERTAIN = auto()
    """We wrote it, but no digest says whether it has been edited."""
    FOREIGN = auto()


@dataclass(frozen=True)
class Manifest:
    path: Path
    content: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Manifest | None:
        """None if the file is missing or damaged, or is not FractMorph's."""
        try:
            content = json.loads(path.read_bytes())
            lists_files = isinstance(content["files"], list) and all(isinstance(n, str) for n in content["files"])
            describes_them = all(isinstance(content.get(key, {}), dict) for key in ("bytes", "sha256"))
            return cls(path, content) if content["versions"]["fractmorph"] and lists_files and describes_them else None
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return None

    @classmethod
    def write(cls, path: Path, description: dict[str, Any]) -> None:
        """Write a description of a run, and list every file that lies beside it."""
        files = sorted(path.parent.iterdir())
        content = {"versions": {"fractmorph": __version__}} | description
        content["files"] = [file.name for file in files]
        content["bytes"] = {file.name: file.stat().st_size for file in files}
        content["sha256"] = {file.name: sha256_of(file) for file in files}
        content["checksum"] = _checksum(content)
        # A file name that is not valid Unicode becomes JSON's own escape, and so reads back as it was.
        path.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding="utf-8", errors="backslashreplace")

    @property
    def files(self) -> list[str]:
        return self.content["files"]

    def is_whole(self) -> bool:
        """Whether every file is still there, and none is known to have changed."""
        paths = [self.path, *(self.path.parent / name for name in self.files)]
        return all(self.state_of(path) in (State.UNCHANGED, State.UNCERTAIN) for path in paths)

    def state_of(self, path: Path) -> State:
        """Of the manifest itself, or of a file beside it."""
        if path == self.path:
            if "checksum" not in self.content:
                return State.UNCHANGED if path.name.startswith(".") else State.UNCERTAIN
            return State.UNCHANGED if self.content["checksum"] == _checksum(self.content) else State.CHANGED
        if path.name not in self.files or not path.is_file():
            return State.FOREIGN
        if path.stat().st_size != self.content.get("bytes", {}).get(path.name):
            return State.CHANGED
        if digest := self.content.get("sha256", {}).get(path.name):
            return State.UNCHANGED if digest == sha256_of(path) else State.CHANGED
        # Version 0.1 listed only sizes. An edit easily keeps the size of a table, and seldom that of an image.
        saved_later = path.stat().st_mtime > self.path.stat().st_mtime + _CLOCK_SECONDS
        return State.UNCERTAIN if saved_later or path.suffix == ".csv" else State.UNCHANGED


def _checksum(content: dict[str, Any]) -> str:
    """Of all else that a manifest says, so that an edit of the manifest itself shows too."""
    others = {key: value for key, value in content.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(others, sort_keys=True).encode()).hexdigest()
