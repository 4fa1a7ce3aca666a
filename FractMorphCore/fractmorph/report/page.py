"""Filling in the templates. All text is escaped."""

from __future__ import annotations

import base64
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from ..files import PathLike
from ..safe_writing import written_whole
from ..version import __version__


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _number(value: float | None, decimals: int) -> str:
    return "" if value is None or math.isnan(value) else f"{value:.{decimals}f}"


def structure_title(name: str) -> str:
    """A bare label value would read as a number."""
    return f"Label {name}" if name.isdecimal() else name


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": _number, "structure": structure_title, "as_dict": asdict}


def write_page(kind: str, path: PathLike, **contents: Any) -> None:
    page = _TEMPLATES.get_template(f"{kind}.html").render(kind=kind, version=__version__, **contents)
    with written_whole(Path(path)) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
