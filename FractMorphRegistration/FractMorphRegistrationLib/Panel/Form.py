"""The panel's choices, kept in the module's parameter node so that they are saved with the scene."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import slicer
import vtk

from ..Nodes import Node

_FIELDS = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QComboBox": ("currentText", "currentIndexChanged(int)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
}
"""For each kind of widget, the property that holds its value and the signal that tells of a change."""

_BEFORE_THE_SELECTORS, _AFTER_THE_SELECTORS = 100.0, -100.0


class Form(slicer.util.VTKObservationMixin):
    """Widgets by name. `form[name]` is a selector's node or a field's value. `listeners` hear of every change."""

    def __init__(self, getParameterNode: Callable[[], Node]) -> None:
        super().__init__()
        self.listeners: list[Callable[[], None]] = []
        self._getParameterNode = getParameterNode
        self._selectors: dict[str, Any] = {}
        self._fields: dict[str, tuple[Any, str, Any]] = {}
        self._paused = True

    def addSelector(self, name: str, selector: Any) -> None:
        self._selectors[name] = selector
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", self._store)

    def addField(self, name: str, widget: Any) -> None:
        """The value that the widget has now is its default."""
        value, signal = _FIELDS[widget.className()]
        self._fields[name] = (widget, value, getattr(widget, value))
        widget.connect(signal, self._store)

    def __getitem__(self, name: str) -> Any:
        if name in self._selectors:
            return self._selectors[name].currentNode()
        widget, value, _ = self._fields[name]
        return getattr(widget, value)

    def start(self) -> None:
        """Once every widget has been added."""
        scene = slicer.mrmlScene
        # Selectors lose and regain their nodes while a scene closes or loads, which is not the user's choice.
        self.addObserver(scene, scene.StartBatchProcessEvent, self._pause)
        self.addObserver(scene, scene.EndBatchProcessEvent, self._load, priority=_AFTER_THE_SELECTORS)
        self.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._deselect, priority=_BEFORE_THE_SELECTORS)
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
        for name, (widget, value, default) in self._fields.items():
            setattr(widget, value, default)
            if stored := parameters.GetParameter(name):
                setattr(widget, value, json.loads(stored))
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

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()
