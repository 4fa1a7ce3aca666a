"""The panel's choices, kept in the module's parameter node so that they are saved with the scene."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import slicer
import vtk

from ..Nodes import Node

_VALUE_AND_SIGNAL = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QComboBox": ("currentText", "currentIndexChanged(int)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
}
"""For each kind of widget, the property that holds its value and the signal that tells of a change."""

# Priorities among the scene's observers.
_BEFORE_THE_SELECTORS = 100.0
_AFTER_THE_SELECTORS = -100.0


class _Field:
    """A widget that holds a value. The one that it has at first is its default."""

    def __init__(self, widget: Any, formerName: str | None) -> None:
        self._widget = widget
        self._property, self.signal = _VALUE_AND_SIGNAL[widget.className()]
        self.default = self.get()
        self.formerName = formerName

    def get(self) -> Any:
        return getattr(self._widget, self._property)

    def set(self, value: Any) -> None:
        setattr(self._widget, self._property, value)


class Form(slicer.util.VTKObservationMixin):
    """Widgets by name. `form[name]` is a selector's node or a field's value. `listeners` hear of every change."""

    def __init__(self, getParameterNode: Callable[[], Node]) -> None:
        super().__init__()
        self.listeners: list[Callable[[], None]] = []
        self._getParameterNode = getParameterNode
        self._selectors: dict[str, Any] = {}
        self._fields: dict[str, _Field] = {}
        self._paused = True

    def addSelector(self, name: str, selector: Any) -> None:
        self._selectors[name] = selector
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", self._store)

    def addField(self, name: str, widget: Any, formerName: str | None = None) -> None:
        """`formerName` is the one under which an older scene has the value."""
        self._fields[name] = _Field(widget, formerName)
        widget.connect(self._fields[name].signal, self._store)

    def __getitem__(self, name: str) -> Any:
        if name in self._selectors:
            return self._selectors[name].currentNode()
        return self._fields[name].get()

    def isChanged(self, name: str) -> bool:
        """Whether a selector has a node, or a field has another value than its default."""
        if name in self._selectors:
            return self[name] is not None
        return self[name] != self._fields[name].default

    def start(self) -> None:
        """Once every widget has been added."""
        scene = slicer.mrmlScene
        # Selectors lose and regain their nodes while a scene closes or loads, which is not the user's choice.
        self.addObserver(scene, scene.StartBatchProcessEvent, self._pause)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._load, priority=_AFTER_THE_SELECTORS)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._deselect, priority=_BEFORE_THE_SELECTORS)
        # A section may show a node that no selector has, such as an atlas in its list.
        self.addObserver(scene, scene.NodeRemovedEvent, self._notify, priority=_AFTER_THE_SELECTORS)
        self._load()

    def stop(self) -> None:
        self._paused = True
        self.removeObservers()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _deselect(self, scene: Any, event: str, node: Node) -> None:
        """Left to itself, a selector moves on to the next node, which would become the mask or the start unasked."""
        for selector in self._selectors.values():
            if selector.currentNode() is node:
                selector.setCurrentNode(None)

    def _pause(self, *event: Any) -> None:
        self._paused = True

    def _load(self, *event: Any) -> None:
        self._paused = True
        parameters = self._getParameterNode()
        for name, selector in self._selectors.items():
            selector.setCurrentNode(parameters.GetNodeReference(name))
        for name, field in self._fields.items():
            # A combo box ignores a choice that it does not have, and then keeps the default.
            field.set(field.default)
            if stored := parameters.GetParameter(name) or parameters.GetParameter(field.formerName or name):
                field.set(json.loads(stored))
        self._paused = False
        self._notify()

    def _store(self, *signal: Any) -> None:
        if self._paused:
            return
        parameters = self._getParameterNode()
        for name in self._selectors:
            parameters.SetNodeReferenceID(name, self[name].GetID() if self[name] else None)
        for name in self._fields:
            parameters.SetParameter(name, json.dumps(self[name]))
        self._notify()

    def _notify(self, *event: Any) -> None:
        if not self._paused:
            for listener in self.listeners:
                listener()
