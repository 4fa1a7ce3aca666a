"""Filling in the templates. All text is escaped."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2

from ..evaluation.pairing import structure_title
from ..files import PathLike
from ..safe_writing import written_whole
from ..version import __version__
from .changes import number, volume


def _static_files(*names: str) -> str:
    """Styles and scripts are pasted in as they are, which is quicker than compiling them as templates."""
    folder = Path(__file__).with_name("static")
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    optimized=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"number": number, "volume": volume, "structure": structure_title, "as_dict": asdict}
_TEMPLATES.globals["static_files"] = _static_files
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": asdict}


def write_page(kind: str, path: PathLike, **contents: Any) -> None:
    page = _TEMPLATES.get_template(f"{kind}.html").render(kind=kind, version=__version__, **contents)
    with written_whole(Path(path)) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
