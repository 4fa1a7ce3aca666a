"""The whole panel: its .ui file, and the sections that bring it to life."""

from __future__ import annotations

from typing import Any

import slicer

from ..Nodes.Tables import REMARKS
from .AtlasSection import AtlasSection
from .CineSection import CineSection
from .DicomSection import DicomSection
from .Form import Form
from .ModelChooser import ModelChooser
from .MotionSection import MotionSection
from .ProgressSection import ProgressSection
from .RegisterSection import RegisterSection
from .ResultSection import ResultSection
from .SetupBanner import SetupBanner


class Panel:
    def __init__(self, uiPath: str, logic: Any) -> None:
        """`logic` is a `RegistrationLogic` that also has Slicer's `getParameterNode`."""
        self.widget = slicer.util.loadUI(uiPath)
        ui = slicer.util.childWidgetVariables(self.widget)
        ui.tableSelector.addAttribute("vtkMRMLTableNode", REMARKS)
        self.form, self.progress = Form(logic.getParameterNode), ProgressSection(ui)
        self.banner = SetupBanner(self.widget, ui, logic, self.progress)
        models = ModelChooser(ui, self.form)
        # Qt's connections do not keep the sections alive.
        self._sections = (
            DicomSection(ui, logic, self.progress),
            RegisterSection(ui, logic, self.form, self.progress, models),
            ResultSection(ui, logic, self.form, self.progress),
            MotionSection(ui, logic, self.form, self.progress),
            AtlasSection(ui, logic, self.form, self.progress, models),
            CineSection(ui, logic, self.form, self.progress, models),
        )
        # Again, now that the settings have their widgets.
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.form.start()

    def close(self) -> None:
        self.form.stop()
        self.progress.stop()
