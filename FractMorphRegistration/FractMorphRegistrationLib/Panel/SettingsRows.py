"""A row of widgets for each of the core's settings, made from the settings' own description."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import qt

from fractmorph.setting_specs import SettingSpec

from .Form import Form

_TITLES = {"hd95": "HD95"}


class SettingsRows:
    """Each widget is named `prefix` and its setting's name, in the form and as a Qt object."""

    def __init__(self, options: Iterable[SettingSpec], layout: Any, form: Form, prefix: str) -> None:
        self._options, self._form, self._prefix = list(options), form, prefix
        for option in self._options:
            widget = _widgetFor(option)
            widget.objectName = prefix + option.name
            widget.toolTip = option.description
            layout.addRow(_TITLES.get(option.name, option.name.replace("_", " ").capitalize()) + ":", widget)
            form.addField(prefix + option.name, widget)

    def values(self) -> dict[str, Any]:
        values = {option: self._form[self._prefix + option.name] for option in self._options}
        return {option.name: None if value == _unset(option) else value for option, value in values.items()}


def _unset(option: SettingSpec) -> Any:
    """What the widget of an optional setting holds while that is left out."""
    if option.default is not None:
        return None
    return option.limits[0] - 1 if option.limits and option.kind is int else ""


def _widgetFor(option: SettingSpec) -> Any:
    if option.choices:
        widget = qt.QComboBox()
        widget.addItems(list(option.choices))
        widget.currentText = option.default
    elif isinstance(option.default, bool):
        widget = qt.QCheckBox()
        widget.checked = option.default
    elif option.default is None and option.limits and option.kind is int:
        widget = qt.QSpinBox()
        widget.setRange(_unset(option), option.limits[1])
        widget.specialValueText, widget.value = "Automatic", _unset(option)
    elif isinstance(option.default, int | float):
        widget = qt.QSpinBox() if isinstance(option.default, int) else qt.QDoubleSpinBox()
        widget.setRange(*(option.limits or (-(10**9), 10**9)))
        if isinstance(option.default, float):
            widget.decimals = max(2, len(f"{option.default:.9f}".rstrip("0").partition(".")[2]))
            widget.singleStep = 10.0 ** (1 - widget.decimals)
        widget.value = option.default
    else:
        widget = qt.QLineEdit()
        widget.text = option.default or ""
    return widget
