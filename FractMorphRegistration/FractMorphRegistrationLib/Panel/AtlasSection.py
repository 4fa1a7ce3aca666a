"""Labelling a volume from atlases."""

from __future__ import annotations

import slicer

from fractmorph.settings import SegmentSettings

from ..Job import Job
from ..Nodes import Node
from ..Nodes.Results import related
from .Labels import showFindings
from .ModelChooser import ModelChooser
from .Section import Section
from .SettingsRows import SettingsRows

_COUNT = "atlasCount"


class AtlasSection(Section):
    """The list of atlases lives in the parameter node, and so is saved with the scene."""

    def setup(self) -> None:
        self.addSelectors("unlabelled", "atlasVolume", "atlasSegmentation")
        self._models = ModelChooser(self.ui, self.form, "atlasModel")
        self._settings = SettingsRows(SegmentSettings, self.ui.atlasForm.layout(), self.form, "atlas_")
        self.ui.addAtlasButton.connect("clicked()", self._add)
        self.ui.clearAtlasesButton.connect("clicked()", lambda: self._store([]))
        self.runOnClick(self.ui.segmentButton, self._start, self._show)

    def update(self) -> None:
        ui, form, atlases = self.ui, self.form, self._atlases()
        names = [f"{volume.GetName()}, with {segmentation.GetName()}" for volume, segmentation in atlases]
        ui.atlasListLabel.text = "\n".join(names) or "No atlases yet."
        ui.addAtlasButton.enabled = bool(form["atlasVolume"] and form["atlasSegmentation"])
        ui.clearAtlasesButton.enabled = bool(atlases)
        self.enableWhenIdle(ui.segmentButton, form["unlabelled"], atlases)

    def _atlases(self) -> list[tuple[Node, Node]]:
        """An atlas leaves the list when either of its nodes is deleted."""
        parameters = self.logic.getParameterNode()
        pairs = [
            (parameters.GetNodeReference(f"atlas{n}Volume"), parameters.GetNodeReference(f"atlas{n}Segmentation"))
            for n in range(int(parameters.GetParameter(_COUNT) or 0))
        ]
        return [pair for pair in pairs if all(map(slicer.mrmlScene.IsNodePresent, pair))]

    def _add(self) -> None:
        volume = self.form["atlasVolume"]
        others = [pair for pair in self._atlases() if pair[0] is not volume]
        self._store([*others, (volume, self.form["atlasSegmentation"])])

    def _store(self, atlases: list[tuple[Node, Node]]) -> None:
        parameters = self.logic.getParameterNode()
        for n, (volume, segmentation) in enumerate(atlases):
            parameters.SetNodeReferenceID(f"atlas{n}Volume", volume.GetID())
            parameters.SetNodeReferenceID(f"atlas{n}Segmentation", segmentation.GetID())
        parameters.SetParameter(_COUNT, str(len(atlases)))
        self.update()

    def _start(self) -> Job:
        settings = self._settings.values() | {"model": self._models.model()}
        return self.logic.startSegment(self.form["unlabelled"], self._atlases(), **settings)

    def _show(self, result: Node) -> None:
        slicer.util.setSliceViewerLayers(background=related(result, "fixed"), foreground=None, fit=True)
        showFindings(self.ui.statusLabel, result)
