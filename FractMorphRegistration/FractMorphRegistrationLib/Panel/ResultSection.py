"""Looking at a transform, scoring it, and carrying other nodes through it. It need not be FractMorph's."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import qt

from fractmorph.registration.record import Record

from .. import Views
from ..Job import Job
from ..Logic import RegistrationLogic
from ..Nodes import Node
from ..Nodes.Results import registrationRecord, related
from ..Nodes.Tables import columnsOf, remarksOf, saveTable
from .Form import Form
from .ProgressSection import ProgressSection

_SCORED = ("fixedSegmentation", "movingSegmentation", "fixedLandmarks", "movingLandmarks")
_HIDDEN_COLUMNS = ("Mean distance", "Fixed volume", "Moving volume", "Warped volume", "HD95 definition")
_MOST_ROWS_AT_ONCE = 10


class ResultSection:
    def __init__(self, ui: Any, logic: RegistrationLogic, form: Form, progress: ProgressSection) -> None:
        self._ui, self._logic, self._form, self._progress = ui, logic, form, progress
        for name in ("transform", "table", "carried"):
            form.addSelector(name, getattr(ui, f"{name}Selector"))
        for view in Views.VIEWS:
            getattr(ui, f"{view}Button").connect("clicked()", lambda *checked, view=view: self._view(view))
        ui.gridCheckBox.connect("clicked(bool)", lambda visible: Views.showGrid(form["transform"], visible))
        ui.scoreButton.connect("clicked()", lambda: progress.run(self._startScoring, ui.tableSelector.setCurrentNode))
        ui.saveButton.connect("clicked()", self._save)
        ui.carryToFixedButton.connect("clicked()", lambda: self._carry("fixed"))
        ui.carryToMovingButton.connect("clicked()", lambda: self._carry("moving"))
        ui.transformSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._followTransform)
        form.listeners.append(self._update)
        progress.listeners.append(self._update)

    def _followTransform(self, transform: Node) -> None:
        self._ui.tableSelector.setCurrentNode(related(transform, "scores") or related(transform, "landmarkErrors"))

    def _update(self) -> None:
        ui, transform, idle = self._ui, self._form["transform"], not self._progress.busy
        record, shown = registrationRecord(transform), Views.shownView(transform)
        for view in Views.VIEWS:
            button = getattr(ui, f"{view}Button")
            # A scene of version 0.1 has no map of verification.
            available = bool(record and (view != "verified" or related(transform, view)))
            button.enabled, button.checked = available and idle, view == shown
        ui.gridCheckBox.enabled, ui.gridCheckBox.checked = bool(transform), Views.gridIsShown(transform)
        ui.scoreButton.enabled = bool(transform) and idle
        for button in (ui.carryToFixedButton, ui.carryToMovingButton):
            button.enabled = bool(transform and self._form["carried"]) and idle
        table = self._form["table"]
        ui.saveButton.enabled = bool(table)
        self._fillTable(table)
        summary = (
            [*record.notes, f"Registered in {record.registration_seconds:.1f} s on the {_processor(record)}."]
            if record
            else []
        )
        remarks = [remarksOf(table)] if table else []
        for label, lines in (
            (ui.verdictLabel, [record.verdict] if record and not record.warnings else []),
            (ui.warningsLabel, [record.verdict, *record.warnings[1:]] if record and record.warnings else []),
            (ui.remarksLabel, [*remarks, *summary]),
        ):
            label.text, label.visible = "\n".join(lines), bool(lines)

    def _fillTable(self, table: Node) -> None:
        """The main columns, rounded. The node and the saved file have all of them."""
        columns = columnsOf(table) if table else {}
        columns = {name: cells for name, cells in columns.items() if not name.startswith(_HIDDEN_COLUMNS)}
        if not any(columns.get("Note", ())):
            columns.pop("Note", None)
        view, rows = self._ui.tableWidget, table.GetNumberOfRows() if table else 0
        view.visible, view.rowCount, view.columnCount = rows > 0, rows, len(columns)
        view.setHorizontalHeaderLabels([name.replace(" ", "\n", 1) for name in columns])
        for column, (name, cells) in enumerate(columns.items()):
            for row, cell in enumerate(cells):
                text = f"{cell:.{3 if name.startswith('Dice') else 1}f}" if isinstance(cell, float) else cell
                view.setItem(row, column, qt.QTableWidgetItem("" if text is None else str(text)))
        view.resizeColumnsToContents()
        # The part of a row is room for a scroll bar.
        rowsHigh = min(rows + 0.7, _MOST_ROWS_AT_ONCE) * view.verticalHeader().defaultSectionSize
        view.setFixedHeight(view.horizontalHeader().sizeHint.height() + round(rowsHigh))

    def _view(self, view: str) -> None:
        transform = self._form["transform"]
        if view == "jacobian" and not related(transform, "jacobian"):
            self._progress.run(
                lambda: self._logic.startJacobian(transform, self._volume("fixed")),
                lambda _: self._show(transform, view),
            )
        else:
            self._show(transform, view)

    def _show(self, transform: Node, view: str) -> None:
        Views.show(transform, view)
        self._update()

    def _volume(self, side: str) -> Node:
        """A result remembers its own volumes. For any other transform they are the ones chosen above."""
        return related(self._form["transform"], side) or self._form[side]

    def _startScoring(self) -> Job:
        nodes = {role: self._form[role] for role in _SCORED}
        transform, hd95 = self._form["transform"], self._form["setting_hd95"]
        return self._logic.startEvaluate(transformNode=transform, fixedNode=self._volume("fixed"), hd95=hd95, **nodes)

    def _carry(self, to: str) -> None:
        self._progress.run(
            lambda: self._logic.startCarry(self._form["carried"], self._form["transform"], self._volume(to), to=to),
            lambda node: self._progress.say(f"Created '{node.GetName()}'."),
        )

    def _save(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self._ui.saveButton, "Save the table", "scores.csv", "CSV (*.csv)"):
            try:
                saveTable(self._form["table"], Path(path))
                self._progress.say(f"Saved {path}.")
            except OSError as error:
                self._progress.say(str(error), fault=True)


def _processor(record: Record) -> str:
    return "GPU" if record.device == "cuda" else "CPU"
