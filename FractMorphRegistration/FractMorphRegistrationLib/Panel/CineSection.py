"""Tracking a cine series."""

from __future__ import annotations

from typing import Any

import slicer

from fractmorph.settings import TrackingSettings

from ..Job import Job
from ..Logic import RegistrationLogic
from ..Nodes import Node
from ..Nodes.Results import recordOf, related
from .Form import Form
from .ModelChooser import ModelChooser
from .ProgressSection import ProgressSection
from .SettingsRows import SettingsRows


class CineSection:
    def __init__(
        self, ui: Any, logic: RegistrationLogic, form: Form, progress: ProgressSection, models: ModelChooser
    ) -> None:
        self._ui, self._logic, self._form, self._progress, self._models = ui, logic, form, progress, models
        for name in ("sequence", "cineSegmentation"):
            form.addSelector(name, getattr(ui, f"{name}Selector"))
        options = [option for option in TrackingSettings.specs() if option.name != "model"]
        self._settings = SettingsRows(options, ui.cineForm.layout(), form, "cine_")
        ui.trackButton.connect("clicked()", lambda: progress.run(self._start, self._show))
        form.listeners.append(self._update)
        progress.listeners.append(self._update)

    def _update(self) -> None:
        sequence = self._form["sequence"]
        self._ui.trackButton.enabled = bool(sequence) and not self._progress.busy
        sequences = slicer.util.getNodesByClass("vtkMRMLSequenceNode")
        results = [node for node in sequences if sequence and related(node, "volumes") is sequence]
        record = recordOf(results[-1] if results else None)
        lines = [line for key in ("warnings", "remarks", "notes") for line in record.get(key, ())]
        self._ui.cineLabel.text, self._ui.cineLabel.visible = "\n".join(lines), bool(lines)

    def _start(self) -> Job:
        settings = self._settings.values() | {"model": self._models.model()}
        return self._logic.startTrack(self._form["sequence"], self._form["cineSegmentation"], **settings)

    def _show(self, result: Node) -> None:
        browser = related(result, "browser")
        slicer.util.setSliceViewerLayers(background=browser.GetProxyNode(related(result, "volumes")), foreground=None)
        slicer.modules.sequences.showSequenceBrowser(browser)
        if chart := related(result, "volumeChart"):
            slicer.modules.plots.logic().ShowChartInLayout(chart)
        self._update()
