"""Labelling a volume from atlases."""

from __future__ import annotations

from typing import Any

import slicer

from fractmorph.settings import SegmentSettings

from ..Job import Job
from ..Nodes import Node
from ..Nodes.Results import recordOf, related
from .Form import Form
from .ModelChooser import ModelChooser
from .ProgressSection import ProgressSection
from .SettingsRows import SettingsRows

_COUNT = "atlasCount"


class AtlasSection:
    """The list of atlases lives in the parameter node, and so is saved with the scene."""

    def __init__(self, ui: Any, logic: Any, form: Form, progress: ProgressSection, models: ModelChooser) -> None:
        self._ui, self._logic, self._form, self._progress, self._models = ui, logic, form, progress, models
        for name in ("unlabelled", "atlasVolume", "atlasSegmentation"):
            form.addSelector(name, getattr(ui, f"{name}Selector"))
        options = [option for option in SegmentSettings.specs() if option.name != "model"]
        self._settings = SettingsRows(options, ui.atlasForm.layout(), form, "atlas_")
        ui.addAtlasButton.connect("clicked()", self._add)
        ui.clearAtlasesButton.connect("clicked()", lambda: self._store([]))
        ui.segmentButton.connect("clicked()", lambda: progress.run(self._start, self._show))
        form.listeners.append(self._update)
        progress.listeners.append(self._update)

    def _atlases(self) -> list[tuple[Node, Node]]:
        """An atlas leaves the list when either of its nodes is deleted."""
        parameters = self._logic.getParameterNode()
        pairs = [
            (parameters.GetNodeReference(f"atlas{n}Volume"), parameters.GetNodeReference(f"atlas{n}Segmentation"))
            for n in range(int(parameters.GetParameter(_COUNT) or 0))
        ]
        return [pair for pair in pairs if all(pair)]

    def _add(self) -> None:
        volume, segmentation = self._form["atlasVolume"], self._form["atlasSegmentation"]
        self._store([*(pair for pair in self._atlases() if pair[0] is not volume), (volume, segmentation)])

    def _store(self, atlases: list[tuple[Node, Node]]) -> None:
        parameters = self._logic.getParameterNode()
        for n, (volume, segmentation) in enumerate(atlases):
            parameters.SetNodeReferenceID(f"atlas{n}Volume", volume.GetID())
            parameters.SetNodeReferenceID(f"atlas{n}Segmentation", segmentation.GetID())
        parameters.SetParameter(_COUNT, str(len(atlases)))
        self._update()

    def _update(self) -> None:
        ui, form, atlases = self._ui, self._form, self._atlases()
        names = [f"{volume.GetName()}, with {segmentation.GetName()}" for volume, segmentation in atlases]
        ui.atlasListLabel.text = "\n".join(names) or "No atlases yet."
        ui.addAtlasButton.enabled = bool(form["atlasVolume"] and form["atlasSegmentation"])
        ui.clearAtlasesButton.enabled = bool(atlases)
        ui.segmentButton.enabled = bool(form["unlabelled"] and atlases) and not self._progress.busy

    def _start(self) -> Job:
        settings = self._settings.values() | {"model": self._models.model()}
        return self._logic.startSegment(self._form["unlabelled"], self._atlases(), **settings)

    def _show(self, result: Node) -> None:
        slicer.util.setSliceViewerLayers(background=related(result, "fixed"), foreground=None, fit=True)
        record = recordOf(result)
        lines = [*record["warnings"], *record["remarks"], *record["notes"]]
        self._progress.say("\n".join(lines), fault=bool(record["warnings"]))
