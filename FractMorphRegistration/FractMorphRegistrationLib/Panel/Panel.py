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
from .RegisterSection import RegisterSection
from .ResultSection import ResultSection
from .Runner import Runner
from .SetupBanner import SetupBanner


class Panel:
    def __init__(self, uiPath: str, logic: Any) -> None:
        """`logic` is a `RegistrationLogic` that also has Slicer's `getParameterNode`."""
        self.widget = slicer.util.loadUI(uiPath)
        ui = slicer.util.childWidgetVariables(self.widget)
        ui.tableSelector.addAttribute("vtkMRMLTableNode", REMARKS)
        self.form, self.runner = Form(logic.getParameterNode), Runner(ui)
        self.banner = SetupBanner(self.widget, ui, logic, self.runner)
        models = ModelChooser(ui, self.form)
        # Qt's connections do not keep the sections alive.
        self._sections = (
            DicomSection(ui, logic, self.runner),
            RegisterSection(ui, logic, self.form, self.runner, models),
            ResultSection(ui, logic, self.form, self.runner),
            MotionSection(ui, logic, self.form, self.runner),
            AtlasSection(ui, logic, self.form, self.runner, models),
            CineSection(ui, logic, self.form, self.runner, models),
        )
        # Again, now that the settings have their widgets.
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.form.start()

    def close(self) -> None:
        self.form.stop()
        self.runner.stop()
