"""Tracking a cine series."""

from __future__ import annotations

import slicer

from fractmorph.settings import TrackingSettings

from ..Job import Job
from ..Nodes import Node
from ..Nodes.Results import related
from ..Nodes.Sequences import latestResultOf
from .Labels import showFindings
from .ModelChooser import ModelChooser
from .Section import Section
from .SettingsRows import SettingsRows


class CineSection(Section):
    def setup(self) -> None:
        self.addSelectors("sequence", "cineSegmentation")
        # In a scene of version 0.1, tracking and registration share one model.
        self._models = ModelChooser(self.ui, self.form, "cineModel", formerName="model")
        self._settings = SettingsRows(TrackingSettings, self.ui.cineForm.layout(), self.form, "cine_")
        self.runOnClick(self.ui.trackButton, self._start, self._show)

    def update(self) -> None:
        sequence = self.form["sequence"]
        self.enableWhenIdle(self.ui.trackButton, sequence)
        showFindings(self.ui.cineLabel, latestResultOf(sequence, "volumes"))

    def _start(self) -> Job:
        settings = self._settings.values() | {"model": self._models.model()}
        return self.logic.startTrack(self.form["sequence"], self.form["cineSegmentation"], **settings)

    def _show(self, result: Node) -> None:
        browser = related(result, "browser")
        shownFrame = browser.GetProxyNode(related(result, "volumes"))
        slicer.util.setSliceViewerLayers(background=shownFrame, foreground=None)
        slicer.modules.sequences.showSequenceBrowser(browser)
        if chart := related(result, "volumeChart"):
            slicer.modules.plots.logic().ShowChartInLayout(chart)
