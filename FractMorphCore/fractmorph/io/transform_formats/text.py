"""The text of a transform file, which may be large and may have paths or comments in any encoding."""

from __future__ import annotations

from pathlib import Path

from ...errors import InputError
from ...limits import MAX_TRANSFORM_TEXT_BYTES


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TRANSFORM_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TRANSFORM_TEXT_BYTES // 10**9} GB, the limit for text. Save it as .h5.")
    return path.read_text(encoding="utf-8-sig", errors="replace")
