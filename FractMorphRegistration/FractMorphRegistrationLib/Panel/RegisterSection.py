"""The two volumes, the Register button and its options."""

from __future__ import annotations

from fractmorph.settings import Settings

from .. import Views
from ..Job import Job
from ..Nodes import Node
from ..Registration import OPTIONAL_NODES
from .ModelChooser import ModelChooser
from .Section import Section
from .SettingsRows import SettingsRows

_OUTPUT_CHOICES = ("inverse", "flat")


class RegisterSection(Section):
    def setup(self) -> None:
        self.addSelectors("fixed", "moving", *OPTIONAL_NODES)
        for name in _OUTPUT_CHOICES:
            self.form.addField(name, getattr(self.ui, f"{name}CheckBox"))
        self._models = ModelChooser(self.ui, self.form, "model")
        self._settings = SettingsRows(Settings, self.ui.advancedSection.layout(), self.form, "setting_")
        self.runOnClick(self.ui.registerButton, self._start, self._show)

    def update(self) -> None:
        chosen = self.form["fixed"] and self.form["moving"]
        self.enableWhenIdle(self.ui.registerButton, chosen)
        self.ui.registerButton.toolTip = "" if chosen else "Choose a fixed and a moving volume first."
        # A mask or a model that is left from an earlier pair must not act unseen.
        options = ("model", *OPTIONAL_NODES, *_OUTPUT_CHOICES, *self._settings.fieldNames)
        count = sum(map(self.form.isChanged, options))
        self.ui.optionsSection.text = f"Options ({count} set)" if count else "Options"

    def _start(self) -> Job:
        form = self.form
        options = {name: form[name] for name in (*OPTIONAL_NODES, *_OUTPUT_CHOICES)}
        settings = self._settings.values() | {"model": self._models.model()}
        return self.logic.startRegister(form["fixed"], form["moving"], **options, **settings)

    def _show(self, transform: Node) -> None:
        Views.show(transform, fit=True)
        self.ui.transformSelector.setCurrentNode(transform)
