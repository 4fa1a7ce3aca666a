"""Stand-ins for the CTK and qMRML widgets. Each has only members that its C++ header offers to Python."""

import vtk
from PySide6 import QtCore, QtGui, QtWidgets


def stored(kind, default):
    """A Qt property that only keeps its value."""
    key = object()
    return QtCore.Property(
        kind, lambda self: vars(self).get(str(key), default), lambda self, value: vars(self).update({str(key): value})
    )


def filled(widget, *children):
    layout = QtWidgets.QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    INVOKABLE = frozenset({"addAttribute", "currentNode", "nodeCount", "setCurrentNode", "setMRMLScene"})
    SIGNALS = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = QtCore.Signal(object)

    nodeTypes = stored("QStringList", [])
    showChildNodeTypes = stored(bool, True)
    noneEnabled = stored(bool, False)
    addEnabled = stored(bool, True)
    removeEnabled = stored(bool, True)
    noneDisplay = stored(str, "None")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._box, self._scene, self._current = QtWidgets.QComboBox(), None, None
        self._attributes, self._observers = [], []
        filled(self, self._box)

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        events = (scene.NodeAddedEvent, scene.NodeAboutToBeRemovedEvent) if scene else ()
        self._scene, self._observers = scene, [scene.AddObserver(event, self._onNodes) for event in events]
        self.setCurrentNode(self._current)

    def addAttribute(self, nodeType, name):
        self._attributes.append((nodeType, name))

    def _nodes(self):
        return [node for node in (self._scene.GetNodes() if self._scene else ()) if self._accepts(node)]

    def _accepts(self, node):
        typed = any(node.IsA(t) if self.showChildNodeTypes else node.GetClassName() == t for t in self.nodeTypes)
        marked = all(node.GetAttribute(name) is not None for kind, name in self._attributes if node.IsA(kind))
        return typed and marked and not node.GetHideFromEditors()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodes(self, scene, event, node):
        if node is self._current:
            # As in any QComboBox whose current row is removed, a neighbour takes its place: the next, or else the last.
            nodes = self._nodes()
            place = nodes.index(node) if node in nodes else 0
            others = nodes[:place] + nodes[place + 1 :]
            self.setCurrentNode(others[min(place, len(others) - 1)] if others else None)
        elif self._current is None and not self.noneEnabled:
            self.setCurrentNode(None)

    def nodeCount(self):
        return len(self._nodes())

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        nodes = self._nodes()
        if node not in nodes:
            node = nodes[0] if nodes and not self.noneEnabled else None
        self._box.clear()
        self._box.addItem(node.GetName() if node else self.noneDisplay)
        if node is not self._current:
            self._current = node
            self.currentNodeChanged.emit(node)


class ctkCollapsibleButton(QtWidgets.QWidget):
    """Expanding it leaves hidden what was hidden on purpose, as the real one does."""

    _TITLE_HEIGHT = 24
    text = stored(str, "")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._collapsed = False
        self.setContentsMargins(0, self._TITLE_HEIGHT, 0, 0)

    def _collapse(self, collapsed):
        self._collapsed = collapsed
        self.setMaximumHeight(self._TITLE_HEIGHT if collapsed else 2**24 - 1)
        self.setMinimumHeight(self._TITLE_HEIGHT if collapsed else 0)

    collapsed = QtCore.Property(bool, lambda self: self._collapsed, _collapse)

    def paintEvent(self, event):
        painter, title = QtGui.QPainter(self), QtCore.QRect(0, 0, self.width(), self._TITLE_HEIGHT)
        painter.fillRect(title, self.palette().mid().color().lighter(118))
        painter.drawText(title, QtCore.Qt.AlignVCenter, f"  {'▸' if self._collapsed else '▾'}  {self.text}")


class ctkPathLineEdit(QtWidgets.QWidget):
    currentPathChanged = QtCore.Signal(str)
    nameFilters = stored("QStringList", [])

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        self._edit.textChanged.connect(self.currentPathChanged)
        filled(self, self._edit, QtWidgets.QToolButton(text="..."))

    currentPath = QtCore.Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))


WIDGETS = {kind.__name__: kind for kind in (qMRMLNodeComboBox, ctkCollapsibleButton, ctkPathLineEdit)}


def release(widget):
    """Deleting a real selector removes its observers."""
    for selector in widget.findChildren(qMRMLNodeComboBox):
        selector.blockSignals(True)
        selector.setMRMLScene(None)
