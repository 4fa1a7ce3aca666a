"""Looking at a transform, scoring it, and carrying other nodes through it. It need not be FractMorph's."""

from __future__ import annotations

from pathlib import Path

import qt

from fractmorph.registration.record import Record

from .. import Views
from ..Job import Job
from ..Nodes import Node
from ..Nodes.Results import registrationRecord, related
from ..Nodes.Tables import REMARKS, remarksOf, saveTable, warningsOf
from .Labels import showLines
from .ScoreTable import showTable
from .Section import Section

_SCORED = ("fixedSegmentation", "movingSegmentation", "fixedLandmarks", "movingLandmarks")


class ResultSection(Section):
    def setup(self) -> None:
        ui = self.ui
        ui.tableSelector.addAttribute("vtkMRMLTableNode", REMARKS)
        self.addSelectors("transform", "table", "carried")
        ui.transformSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._followTransform)
        for view in Views.VIEWS:
            getattr(ui, f"{view}Button").connect("clicked()", lambda *checked, view=view: self._view(view))
        ui.gridCheckBox.connect("clicked(bool)", lambda visible: Views.showGrid(self.form["transform"], visible))
        ui.saveButton.connect("clicked()", self._save)
        self.runOnClick(ui.scoreButton, self._startScoring, ui.tableSelector.setCurrentNode)
        self.runOnClick(ui.carryToFixedButton, lambda: self._startCarrying("fixed"), self._nameCopy)
        self.runOnClick(ui.carryToMovingButton, lambda: self._startCarrying("moving"), self._nameCopy)

    def update(self) -> None:
        ui, transform, table = self.ui, self.form["transform"], self.form["table"]
        record = registrationRecord(transform)
        self._updateVerdict(record, warningsOf(table) if table else [])
        self._updateViewButtons(transform, record)
        showTable(ui.tableWidget, table)
        tableRemarks = [remarksOf(table)] if table else []
        showLines(ui.remarksLabel, [*tableRemarks, *_remarksOnRun(record)])
        ui.saveButton.enabled = bool(table)
        self.enableWhenIdle(ui.scoreButton, transform)
        self.enableWhenIdle(ui.carryToFixedButton, transform, self.form["carried"])
        self.enableWhenIdle(ui.carryToMovingButton, transform, self.form["carried"])

    def _updateVerdict(self, record: Record | None, tableWarnings: list[str]) -> None:
        """The table has warnings of its own if the transform was scored later, or came from another program."""
        calm, doubts = [], []
        if record and record.warnings:
            # The verdict repeats the first warning.
            doubts = [record.verdict, *record.warnings[1:]]
        elif record and not tableWarnings:
            calm = [record.verdict]
        doubts += [warning for warning in tableWarnings if not (record and warning in record.warnings)]
        showLines(self.ui.verdictLabel, calm)
        showLines(self.ui.warningsLabel, doubts)

    def _updateViewButtons(self, transform: Node, record: Record | None) -> None:
        shown = Views.shownView(transform)
        for view, role in Views.VIEWS.items():
            button = getattr(self.ui, f"{view}Button")
            # The Jacobian is made when first wanted. Any other volume may have been deleted, or lack in an old scene.
            self.enableWhenIdle(button, record, view == "jacobian" or related(transform, role))
            button.checked = view == shown
        self.ui.gridCheckBox.enabled = bool(transform)
        self.ui.gridCheckBox.checked = Views.gridIsShown(transform)

    def _followTransform(self, transform: Node) -> None:
        self.ui.tableSelector.setCurrentNode(related(transform, "scores") or related(transform, "landmarkErrors"))
        if transform:
            self.ui.resultSection.collapsed = False

    def _view(self, view: str) -> None:
        transform = self.form["transform"]
        if view == "jacobian" and not related(transform, "jacobian"):
            self.progress.run(
                lambda: self.logic.startJacobian(transform, self._volume("fixed")),
                lambda _: self._show(transform, view),
            )
        else:
            self._show(transform, view)

    def _show(self, transform: Node, view: str) -> None:
        Views.show(transform, view)
        self.update()

    def _volume(self, side: str) -> Node:
        """A result remembers its own volumes. For any other transform they are the ones chosen above."""
        return related(self.form["transform"], side) or self.form[side]

    def _startScoring(self) -> Job:
        return self.logic.startEvaluate(
            transformNode=self.form["transform"],
            fixedNode=self._volume("fixed"),
            hd95=self.form["setting_hd95"],
            **{role: self.form[role] for role in _SCORED},
        )

    def _startCarrying(self, to: str) -> Job:
        return self.logic.startCarry(self.form["carried"], self.form["transform"], self._volume(to), to=to)

    def _nameCopy(self, node: Node) -> None:
        self.progress.say(f"Created '{node.GetName()}'.")

    def _save(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self.ui.saveButton, "Save the table", "scores.csv", "CSV (*.csv)"):
            try:
                saveTable(self.form["table"], Path(path))
                self.progress.say(f"Saved {path}.")
            except OSError as error:
                self.progress.say(str(error), fault=True)


def _remarksOnRun(record: Record | None) -> list[str]:
    if record is None:
        return []
    processor = "GPU" if record.device == "cuda" else "CPU"
    return [*record.notes, f"Registered in {record.registration_seconds:.1f} s on the {processor}."]
