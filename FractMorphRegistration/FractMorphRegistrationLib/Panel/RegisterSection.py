"""The inputs, the settings and the Register button."""

from __future__ import annotations

from typing import Any

from fractmorph.settings import Settings

from .. import Views
from ..Job import Job
from ..Logic import RegistrationLogic
from ..Nodes import Node
from ..Registration import OPTIONAL_NODES
from .Form import Form
from .ModelChooser import ModelChooser
from .ProgressSection import ProgressSection
from .SettingsRows import SettingsRows


class RegisterSection:
    def __init__(
        self, ui: Any, logic: RegistrationLogic, form: Form, progress: ProgressSection, models: ModelChooser
    ) -> None:
        self._ui, self._logic, self._form, self._progress, self._models = ui, logic, form, progress, models
        for role in ("fixed", "moving", *OPTIONAL_NODES):
            form.addSelector(role, getattr(ui, f"{role}Selector"))
        for name in ("inverse", "flat"):
            form.addField(name, getattr(ui, f"{name}CheckBox"))
        options = [option for option in Settings.specs() if option.name != "model"]
        self._settings = SettingsRows(options, ui.advancedSection.layout(), form, "setting_")
        ui.registerButton.connect("clicked()", lambda: progress.run(self._start, self._show))
        form.listeners.append(self._update)
        progress.listeners.append(self._update)

    def _update(self) -> None:
        chosen = bool(self._form["fixed"] and self._form["moving"])
        self._ui.registerButton.enabled = chosen and not self._progress.busy
        self._ui.registerButton.toolTip = "" if chosen else "Choose a fixed and a moving volume first."

    def _start(self) -> Job:
        form = self._form
        options = {name: form[name] for name in (*OPTIONAL_NODES, "inverse", "flat")} | self._settings.values()
        return self._logic.startRegister(form["fixed"], form["moving"], model=self._models.model(), **options)

    def _show(self, transform: Node) -> None:
        Views.show(transform, fit=True)
        self._ui.transformSelector.setCurrentNode(transform)
        self._ui.resultSection.collapsed = False
