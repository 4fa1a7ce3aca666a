"""The choice of no model, a shipped one or a model file, with its card."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fractmorph.errors import InputError
from fractmorph.models import read_card, shipped_models

from .Form import Form
from .Labels import showLines

_NONE = "Any anatomy"
_FILE = "Model file…"


class ModelChooser:
    """Each task has its own. Its widgets are called `name` and ComboBox, PathEdit or Label."""

    def __init__(self, ui: Any, form: Form, name: str, formerName: str | None = None) -> None:
        self._comboBox = getattr(ui, f"{name}ComboBox")
        self._pathEdit = getattr(ui, f"{name}PathEdit")
        self._label = getattr(ui, f"{name}Label")
        self._shipped = shipped_models()
        self._comboBox.addItems([_NONE, *self._shipped, _FILE])
        form.addField(name, self._comboBox, formerName)
        form.addField(f"{name}File", self._pathEdit, formerName and f"{formerName}File")
        form.listeners.append(self._update)

    def model(self) -> str | None:
        """The core's `model` setting."""
        choice = self._comboBox.currentText
        if choice != _FILE:
            return None if choice == _NONE else choice
        if not self._pathEdit.currentPath:
            raise InputError("Choose a model file, which ends in .safetensors.")
        return self._pathEdit.currentPath

    def _update(self) -> None:
        self._pathEdit.visible = self._comboBox.currentText == _FILE
        try:
            showLines(self._label, self._cardLines())
        except InputError as error:
            showLines(self._label, [str(error)])

    def _cardLines(self) -> list[str]:
        model = self.model()
        if model is None:
            return []
        card = self._shipped.get(model) or read_card(Path(model))
        return [f"{title}: {entry}" for title, entry in card.summary().items()]
