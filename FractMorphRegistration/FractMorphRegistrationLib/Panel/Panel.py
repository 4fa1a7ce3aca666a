"""The whole panel: its .ui file, and the sections that bring it to life."""

from __future__ import annotations

from typing import Any

import slicer

from .AtlasSection import AtlasSection
from .CineSection import CineSection
from .DicomSection import DicomSection
from .Form import Form
from .MotionSection import MotionSection
from .ProgressSection import ProgressSection
from .RegisterSection import RegisterSection
from .ResultSection import ResultSection
from .SetupBanner import SetupBanner

_SECTIONS = (RegisterSection, ResultSection, DicomSection, MotionSection, AtlasSection, CineSection)


class Panel:
    """It opens with two volumes and Register. All else is in sections that are collapsed."""

    def __init__(self, uiPath: str, logic: Any) -> None:
        """`logic` is a `RegistrationLogic` that also has Slicer's `getParameterNode`."""
        self.widget = slicer.util.loadUI(uiPath)
        ui = slicer.util.childWidgetVariables(self.widget)
        self.form = Form(logic.getParameterNode)
        self.progress = ProgressSection(ui)
        self.banner = SetupBanner(ui, logic, self.form, self.progress)
        self._sections = [kind(ui, logic, self.form, self.progress) for kind in _SECTIONS]
        # Again, now that the settings have their widgets.
        self.ui = slicer.util.childWidgetVariables(self.widget)
        ui.tasksSection.connect("contentsCollapsed(bool)", self._makeRoomForTasks)
        self.form.start()

    def close(self) -> None:
        self.form.stop()
        self.progress.stop()

    def _makeRoomForTasks(self, collapsed: bool) -> None:
        """Their progress and their errors show at the top of the panel, which must stay in view."""
        if not collapsed:
            self.ui.optionsSection.collapsed = True
            self.ui.resultSection.collapsed = True
