"""Loading DICOM as the command line reads it."""

from __future__ import annotations

from typing import Any

import slicer

from ..Job import Job
from ..Logic import RegistrationLogic
from ..Nodes import Node
from .ProgressSection import ProgressSection


class DicomSection:
    """Its path is not saved with the scene, as it can hold a patient's name."""

    def __init__(self, ui: Any, logic: RegistrationLogic, progress: ProgressSection) -> None:
        self._ui, self._logic, self._progress = ui, logic, progress
        ui.dicomPathEdit.connect("currentPathChanged(QString)", self._update)
        ui.loadDicomButton.connect("clicked()", lambda: progress.run(self._start, self._show))
        progress.listeners.append(self._update)
        self._update()

    def _update(self, *signal: Any) -> None:
        self._ui.loadDicomButton.enabled = bool(self._ui.dicomPathEdit.currentPath) and not self._progress.busy

    def _start(self) -> Job:
        return self._logic.startLoadDicom(self._ui.dicomPathEdit.currentPath)

    def _show(self, nodes: list[Node]) -> None:
        if nodes[0].IsA("vtkMRMLScalarVolumeNode"):
            slicer.util.setSliceViewerLayers(background=nodes[0], fit=True)
        notes = filter(None, (node.GetDescription() for node in nodes))
        self._progress.say(" ".join([f"Loaded {', '.join(node.GetName() for node in nodes)}.", *notes]))
