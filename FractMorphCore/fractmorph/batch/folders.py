"""The folder of a case. Its name is valid on every system, and different for every id."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..io.batch_tables import SEGMENTS, SUMMARY
from ..output_folders import OutputFolder
from ..registration.result_files import REPORT, result_folder

BATCH_MARK = ".fractmorph"
"""An empty file in the folders that a batch has filled, so that it can redo one whose result.json is lost."""

_DEVICE = r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|\Z)"
_TAKEN = "|".join(re.escape(name) + r"\Z" for name in (SUMMARY, SEGMENTS, REPORT))
_UNSAFE = re.compile(rf'[\x00-\x1f<>:"/\\|?*%]|\A[.=+@-]|[. ]\Z|\A(?={_DEVICE}|{_TAKEN}).', re.IGNORECASE)
_LONGEST_BYTES = 100


def folder_name(case_id: str) -> str:
    """The id itself, with whatever a file system or a spreadsheet would misread written as in a URL: `a%2Fb`."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", case_id)
    if len(encoded := name.encode()) <= _LONGEST_BYTES:
        return name
    return f"{encoded[: _LONGEST_BYTES - 18].decode(errors='ignore')}%~{hashlib.sha256(encoded).hexdigest()[:16]}"


def case_folder(path: Path, inputs: Collection[Path]) -> OutputFolder:
    """A batch must go on, and cannot tell a file that was cut short from a corrected one, so it keeps both aside."""
    return replace(result_folder(path, inputs), keep_changed=True, seems_ours=lambda _: (path / BATCH_MARK).exists())
