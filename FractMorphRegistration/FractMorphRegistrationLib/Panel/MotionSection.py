"""Correcting the motion of a series."""

from __future__ import annotations

import slicer

from fractmorph.settings import MotionSettings

from ..Job import Job
from ..Nodes import Node
from ..Nodes.Results import related
from ..Nodes.Sequences import latestResultOf
from .Labels import showFindings
from .Section import Section
from .SettingsRows import SettingsRows


class MotionSection(Section):
    def setup(self) -> None:
        self.addSelectors("motionSequence")
        self._settings = SettingsRows(MotionSettings, self.ui.motionForm.layout(), self.form, "motion_")
        self.runOnClick(self.ui.correctMotionButton, self._start, self._show)

    def update(self) -> None:
        sequence = self.form["motionSequence"]
        self.enableWhenIdle(self.ui.correctMotionButton, sequence)
        showFindings(self.ui.motionLabel, latestResultOf(sequence, "uncorrected"))

    def _start(self) -> Job:
        return self.logic.startCorrectMotion(self.form["motionSequence"], **self._settings.values())

    def _show(self, result: Node) -> None:
        browser = related(result, "browser")
        slicer.util.setSliceViewerLayers(background=browser.GetProxyNode(result), foreground=None)
        slicer.modules.sequences.showSequenceBrowser(browser)
        slicer.modules.plots.logic().ShowChartInLayout(related(result, "displacementChart"))
