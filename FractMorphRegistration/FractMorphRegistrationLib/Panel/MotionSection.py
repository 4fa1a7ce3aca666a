"""Correcting the motion of a series."""

from __future__ import annotations

from typing import Any

import slicer

from fractmorph.settings import MotionSettings

from ..Job import Job
from ..Logic import RegistrationLogic
from ..Nodes import Node
from ..Nodes.Results import recordOf, related
from .Form import Form
from .ProgressSection import ProgressSection
from .SettingsRows import SettingsRows


class MotionSection:
    def __init__(self, ui: Any, logic: RegistrationLogic, form: Form, progress: ProgressSection) -> None:
        self._ui, self._logic, self._form, self._progress = ui, logic, form, progress
        form.addSelector("motionSequence", ui.motionSequenceSelector)
        self._settings = SettingsRows(MotionSettings.specs(), ui.motionForm.layout(), form, "motion_")
        ui.correctMotionButton.connect("clicked()", lambda: progress.run(self._start, self._show))
        form.listeners.append(self._update)
        progress.listeners.append(self._update)

    def _update(self) -> None:
        sequence = self._form["motionSequence"]
        self._ui.correctMotionButton.enabled = bool(sequence) and not self._progress.busy
        sequences = slicer.util.getNodesByClass("vtkMRMLSequenceNode")
        results = [node for node in sequences if sequence and related(node, "uncorrected") is sequence]
        record = recordOf(results[-1] if results else None)
        lines = [line for key in ("warnings", "remarks", "notes") for line in record.get(key, ())]
        self._ui.motionLabel.text, self._ui.motionLabel.visible = "\n".join(lines), bool(lines)

    def _start(self) -> Job:
        return self._logic.startCorrectMotion(self._form["motionSequence"], **self._settings.values())

    def _show(self, result: Node) -> None:
        browser = related(result, "browser")
        slicer.util.setSliceViewerLayers(background=browser.GetProxyNode(result), foreground=None)
        slicer.modules.sequences.showSequenceBrowser(browser)
        slicer.modules.plots.logic().ShowChartInLayout(related(result, "displacementChart"))
        self._update()
