"""Facts about files: which inputs are files, whether two paths are one file, and a digest of the content."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

PathLike = str | os.PathLike[str]


def is_among(path: Path, others: Iterable[Path | None]) -> bool:
    """Whether a file is one of the others, under any name or link."""
    return path.exists() and any(other and other.exists() and path.samefile(other) for other in others)


def paths_among(sources: dict[str, object]) -> dict[str, Path]:
    """Those of the named inputs that are files or folders."""
    return {name: Path(source).resolve() for name, source in sources.items() if isinstance(source, str | os.PathLike)}


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
