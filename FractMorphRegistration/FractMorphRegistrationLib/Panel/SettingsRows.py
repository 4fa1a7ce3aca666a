"""A row of widgets for each of the core's settings, made from the settings' own description."""

from __future__ import annotations

from typing import Any

import qt

from fractmorph.setting_specs import BaseSettings, SettingSpec

from .Form import Form

_TITLES = {"hd95": "HD95"}
_NO_LIMITS = (-(10**9), 10**9)


class SettingsRows:
    """Each widget is named `prefix` and its setting's name, in the form and as a Qt object.

    The model has no row here, since `ModelChooser` offers it.
    """

    def __init__(self, settings: type[BaseSettings], layout: Any, form: Form, prefix: str) -> None:
        self._form = form
        self._specs = {prefix + spec.name: spec for spec in settings.specs() if spec.name != "model"}
        self.fieldNames = tuple(self._specs)
        for fieldName, spec in self._specs.items():
            widget = _widgetFor(spec)
            widget.objectName = fieldName
            widget.toolTip = spec.description
            title = _TITLES.get(spec.name, spec.name.replace("_", " ").capitalize())
            layout.addRow(f"{title}:", widget)
            form.addField(fieldName, widget)

    def values(self) -> dict[str, Any]:
        """As keywords for the core. A row that is left alone gives the setting's own default, which may be None."""
        form = self._form
        return {spec.name: form[name] if form.isChanged(name) else spec.default for name, spec in self._specs.items()}


def _widgetFor(spec: SettingSpec) -> Any:
    if spec.choices:
        widget = qt.QComboBox()
        widget.addItems(list(spec.choices))
        widget.currentText = spec.default
    elif spec.kind is bool:
        widget = qt.QCheckBox()
        widget.checked = spec.default
    elif spec.kind is int:
        widget = _wholeNumberBox(spec)
    elif isinstance(spec.default, float):
        widget = _decimalBox(spec)
    else:
        widget = qt.QLineEdit()
        widget.text = spec.default or ""
    return widget


def _wholeNumberBox(spec: SettingSpec) -> Any:
    box = qt.QSpinBox()
    lowest, highest = spec.limits or _NO_LIMITS
    if spec.default is None:
        # Qt shows the special text in place of the lowest value.
        lowest -= 1
        box.specialValueText = "Automatic"
    box.setRange(lowest, highest)
    box.value = lowest if spec.default is None else spec.default
    return box


def _decimalBox(spec: SettingSpec) -> Any:
    box = qt.QDoubleSpinBox()
    box.setRange(*(spec.limits or _NO_LIMITS))
    digitsAfterPoint = f"{spec.default:.9f}".rstrip("0").partition(".")[2]
    box.decimals = max(2, len(digitsAfterPoint))
    box.singleStep = 10.0 ** (1 - box.decimals)
    box.value = spec.default
    return box
