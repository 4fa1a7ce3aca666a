"""Stand-ins for the CTK and qMRML widgets. Each has only members that its C++ header offers to Python."""

import weakref
from functools import partial

import vtk
from PyQt5 import QtCore, QtWidgets


def stored(kind, default):
    """A Qt property that only keeps its value."""
    values = weakref.WeakKeyDictionary()
    return QtCore.pyqtProperty(
        kind, lambda self: values.get(self, default), lambda self, new: values.update({self: new})
    )


def fill(layout, *children):
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class StandIn(QtWidgets.QWidget):
    def __getattr__(self, name):
        """The loader of .ui files sets each property through its setter."""
        propertyName = name[3:4].lower() + name[4:]
        if name.startswith("set") and self.metaObject().indexOfProperty(propertyName) >= 0:
            return partial(self.setProperty, propertyName)
        raise AttributeError(name)


class qMRMLNodeComboBox(StandIn):
    """A row of a real combo box for each node, so that Qt itself decides what is chosen when a row goes."""

    INVOKABLE = frozenset({"addAttribute", "currentNode", "setCurrentNode", "setMRMLScene"})
    SIGNALS = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = QtCore.pyqtSignal(object)

    nodeTypes = stored("QStringList", [])
    showChildNodeTypes = stored(bool, True)
    noneEnabled = stored(bool, False)
    addEnabled = stored(bool, True)
    removeEnabled = stored(bool, True)
    noneDisplay = stored(str, "None")

    # qMRMLSceneModel observes the scene with these priorities.
    _WHEN_ADDED, _WHEN_REMOVED = 10.0, -10.0

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._current = None, None
        self._attributes, self._observers = [], []
        self._box = QtWidgets.QComboBox()
        self._box.currentIndexChanged.connect(self._announce)
        fill(QtWidgets.QHBoxLayout(self), self._box)

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene, self._observers = scene, []
        self._box.clear()
        if scene is None:
            return
        if self.noneEnabled:
            self._box.addItem(self.noneDisplay, "")
        self._observers = [
            scene.AddObserver(scene.NodeAddedEvent, self._onAdded, self._WHEN_ADDED),
            scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._onRemoved, self._WHEN_REMOVED),
        ]
        for node in scene.GetNodes():
            self._list(node)

    def addAttribute(self, nodeType, name):
        self._attributes.append((nodeType, name))

    def currentNode(self):
        identifier = self._box.currentData()
        return self._scene.GetNodeByID(identifier) if identifier else None

    def setCurrentNode(self, node):
        """As in Slicer, a node that the selector does not list is taken for none, without a word."""
        row = self._list(node) if node else -1
        self._box.setCurrentIndex(max(row, 0) if self.noneEnabled else row)

    def _list(self, node):
        """The row of a node, which is added if it belongs here; or else -1."""
        if self._box.findData(node.GetID()) < 0 and self._accepts(node):
            self._box.addItem(node.GetName(), node.GetID())
        return self._box.findData(node.GetID())

    def _accepts(self, node):
        typed = any(map(node.IsA, self.nodeTypes)) if self.showChildNodeTypes else node.GetClassName() in self.nodeTypes
        marked = all(node.GetAttribute(name) is not None for kind, name in self._attributes if node.IsA(kind))
        return typed and marked and not node.GetHideFromEditors()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onAdded(self, scene, event, node):
        self._list(node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onRemoved(self, scene, event, node):
        self._box.removeItem(self._box.findData(node.GetID()))

    def _announce(self):
        if self.currentNode() is not self._current:
            self._current = self.currentNode()
            self.currentNodeChanged.emit(self._current)


class ctkCollapsibleButton(StandIn):
    """Nothing in it is visible while it is collapsed. Expanding it leaves hidden what was hidden on purpose."""

    contentsCollapsed = QtCore.pyqtSignal(bool)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._text, self._collapsed = "", False
        self._title, self._contents = QtWidgets.QPushButton(), QtWidgets.QWidget()
        self._title.setStyleSheet("text-align: left; padding: 4px")

    def enclose(self):
        """Once the .ui file has filled it."""
        self._contents.setLayout(super().layout())
        fill(QtWidgets.QVBoxLayout(self), self._title, self._contents)
        super().layout().setSpacing(0)
        self._contents.setVisible(not self._collapsed)

    def layout(self):
        return self._contents.layout()

    def _setText(self, text):
        self._text = text
        self._title.setText(f"{'▸' if self._collapsed else '▾'}  {text}")

    def _setCollapsed(self, collapsed):
        if collapsed != self._collapsed:
            self._collapsed = collapsed
            self._setText(self._text)
            self._contents.setVisible(not collapsed)
            self.contentsCollapsed.emit(collapsed)

    text = QtCore.pyqtProperty(str, lambda self: self._text, _setText)
    collapsed = QtCore.pyqtProperty(bool, lambda self: self._collapsed, _setCollapsed)


class ctkPathLineEdit(StandIn):
    Files, Readable = int(QtCore.QDir.Files), int(QtCore.QDir.Readable)
    currentPathChanged = QtCore.pyqtSignal(str)
    filters = stored(int, 0)
    nameFilters = stored("QStringList", [])

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        self._edit.textChanged.connect(self.currentPathChanged)
        fill(QtWidgets.QHBoxLayout(self), self._edit, QtWidgets.QToolButton(text="..."))

    currentPath = QtCore.pyqtProperty(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))


def release(widget):
    """Deleting a real selector removes its observers."""
    for selector in widget.findChildren(qMRMLNodeComboBox):
        selector.blockSignals(True)
        selector.setMRMLScene(None)
