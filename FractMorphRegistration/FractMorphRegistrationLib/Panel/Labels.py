"""Text in the panel's labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..Nodes import Node
from ..Nodes.Results import recordOf

_WARNING_STYLE = "color: #d9480f"


def showLines(label: Any, lines: Sequence[str]) -> None:
    """A label with nothing to say takes no room."""
    label.text = "\n".join(lines)
    label.visible = any(lines)


def showMessage(label: Any, lines: Sequence[str], *, isWarning: bool) -> None:
    showLines(label, lines)
    label.styleSheet = _WARNING_STYLE if isWarning else ""


def showFindings(label: Any, result: Node) -> None:
    """What a tracking, a motion correction or an atlas segmentation has found, with its warnings first."""
    record = recordOf(result)
    lines = [line for kind in ("warnings", "remarks", "notes") for line in record.get(kind, ())]
    showMessage(label, lines, isWarning=bool(record.get("warnings")))
