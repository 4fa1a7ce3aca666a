"""As much of the Slicer application as the real widget class needs: Qt, the module base classes and slice logics."""

import contextlib
import functools
import importlib
import os
import sys
import time
import types
import unittest
from pathlib import Path
from unittest import mock

import slicer
import vtk
from PyQt5 import QtWidgets

from . import mrml, pythonqt, standins

MODULE_FOLDER = Path(__file__).resolve().parents[2] / "FractMorphRegistration"


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """Slicer's adds the Reload and Test section here, in developer mode."""

    def resourcePath(self, name):
        return str(MODULE_FOLDER / "Resources" / name)


class ScriptedLoadableModuleLogic:
    def getParameterNode(self):
        tag = type(self).__name__.removesuffix("Logic")
        if found := slicer.mrmlScene.GetSingletonNode(tag, "vtkMRMLScriptedModuleNode"):
            return found
        node = slicer.vtkMRMLScriptedModuleNode()
        node.SetSingletonTag(tag)
        return slicer.mrmlScene.AddNode(node)


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        """Slicer's shows the message for a moment."""


@functools.cache
def qtApplication():
    """The cache keeps it alive."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    return QtWidgets.QApplication([])


@contextlib.contextmanager
def running():
    """Yields the module file, imported. Afterwards `slicer` has no Qt and no application again."""
    application = mrml.boot()
    qtApplication()
    bases = types.ModuleType("slicer.ScriptedLoadableModule")
    vars(bases).update({name: kind for name, kind in globals().items() if name.startswith("ScriptedLoadable")})
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(slicer.mrmlScene)
    slicer.mrmlScene.RegisterNodeClass(slicer.vtkMRMLColorLegendDisplayNode())
    sliceLogics = vtk.vtkCollection()
    logic = slicer.vtkMRMLSliceLogic()
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(slicer.mrmlScene)
    logic.AddSliceNode("Red").SetOrientation("Axial")
    logic.ResizeSliceNode(420, 380)
    sliceLogics.AddItem(logic)
    app = mock.Mock(["layoutManager", "openExtensionsManagerDialog", "setOverrideCursor", "restoreOverrideCursor"])
    app.layoutManager.return_value = types.SimpleNamespace(mrmlSliceLogics=lambda: sliceLogics)
    mrml.addLogic("Plots", "vtkSlicerPlotsLogic")
    sys.modules.update({"qt": pythonqt.qt, bases.__name__: bases})
    with (
        mock.patch.object(slicer, "app", app, create=True),
        mock.patch.object(slicer.modules.sequences, "showSequenceBrowser", mock.Mock(), create=True),
    ):
        try:
            yield importlib.import_module("FractMorphRegistration")
        finally:
            logic.SetMRMLScene(None)
            del sys.modules["qt"], sys.modules[bases.__name__]


@contextlib.contextmanager
def opened(module):
    """The module's widget, set up. Errors in slots and observers are raised when it closes."""
    errors, window = [], QtWidgets.QWidget()
    QtWidgets.QVBoxLayout(window).setContentsMargins(0, 0, 0, 0)
    with mock.patch.object(sys, "excepthook", lambda kind, error, trace: errors.append(error)):
        widget = module.FractMorphRegistrationWidget(pythonqt.wrap(window))
        widget.setup()
        window.resize(460, 700)
        window.show()
        try:
            yield widget
        finally:
            widget.panel.close()
            standins.release(window)
            window.close()
    if errors:
        raise errors[0]


def processEventsUntil(condition, seconds=120):
    """Returns how often the event loop turned."""
    deadline, turns = time.monotonic() + seconds, 0
    while not condition():
        assert time.monotonic() < deadline, "The panel never got there."
        QtWidgets.QApplication.processEvents()
        time.sleep(0.001)
        turns += 1
    return turns


def press(widget, button):
    """Click a button, and wait for the job that it starts."""
    assert button.enabled
    button.click()
    return processEventsUntil(lambda: not widget.panel.progress.busy)
