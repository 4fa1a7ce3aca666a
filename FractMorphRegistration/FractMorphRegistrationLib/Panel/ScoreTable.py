"""A table node's main columns in the panel, rounded. The node and the saved file have all of them."""

from __future__ import annotations

from typing import Any

import qt

from ..Nodes import Node
from ..Nodes.Tables import columnsOf

_HIDDEN_COLUMNS = ("Mean distance", "Fixed volume", "Moving volume", "Warped volume", "HD95 definition")
_MOST_ROWS_AT_ONCE = 10
_ROWS_FOR_SCROLL_BAR = 0.7


def showTable(view: Any, table: Node) -> None:
    """Fill a QTableWidget, or hide it if there is no table."""
    columns = _mainColumns(table) if table else {}
    rowCount = table.GetNumberOfRows() if table else 0
    view.visible = rowCount > 0
    view.rowCount = rowCount
    view.columnCount = len(columns)
    view.setHorizontalHeaderLabels([name.replace(" ", "\n", 1) for name in columns])
    for column, (name, cells) in enumerate(columns.items()):
        for row, cell in enumerate(cells):
            view.setItem(row, column, qt.QTableWidgetItem(_text(cell, name)))
    view.resizeColumnsToContents()
    rowsHigh = min(rowCount + _ROWS_FOR_SCROLL_BAR, _MOST_ROWS_AT_ONCE)
    bodyHeight = round(rowsHigh * view.verticalHeader().defaultSectionSize)
    view.setFixedHeight(view.horizontalHeader().sizeHint.height() + bodyHeight)


def _mainColumns(table: Node) -> dict[str, list[Any]]:
    columns = {name: cells for name, cells in columnsOf(table).items() if not name.startswith(_HIDDEN_COLUMNS)}
    if not any(columns.get("Note", ())):
        columns.pop("Note", None)
    return columns


def _text(cell: Any, columnName: str) -> str:
    if isinstance(cell, float):
        return f"{cell:.3f}" if columnName.startswith("Dice") else f"{cell:.1f}"
    return "" if cell is None else str(cell)
