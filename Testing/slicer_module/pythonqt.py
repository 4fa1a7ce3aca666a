"""A `qt` module that behaves as Slicer's PythonQt does, on top of PyQt5, and refuses what PythonQt would.

A Qt property hides its getter, unknown attributes cannot be set, and a signal's signature must exist. Methods that
are neither slots nor properties must be listed here as ones that PythonQt wraps.
"""

import functools
import inspect
import sys
import types

from PyQt5 import QtCore, QtWidgets, uic

from . import standins

WRAPPED_METHODS = {
    "QObject": {"children", "parent"},
    "QWidget": {"layout", "setFixedHeight", "setLayout"},
    "QLayout": {"addWidget"},
    "QFormLayout": {"addRow"},
    "QComboBox": {"addItems", "itemText"},
    "QSpinBox": {"setRange"},
    "QDoubleSpinBox": {"setRange"},
    "QTableView": {"horizontalHeader", "verticalHeader"},
    "QTableWidget": {"item", "setHorizontalHeaderLabels", "setItem"},
    "QFile": {"exists", "open"},
}


@functools.cache
def callables(kind):
    meta = kind.staticMetaObject
    slots = {bytes(meta.method(n).name()).decode() for n in range(meta.methodCount())}
    wrapped = {method for base in kind.__mro__ for method in WRAPPED_METHODS.get(base.__name__, ())}
    return slots | wrapped | getattr(kind, "INVOKABLE", set())


def wrap(value):
    if isinstance(value, QtCore.QObject):
        return Proxy(value)
    return tuple(map(wrap, value)) if isinstance(value, list) else value


def unwrap(value):
    return object.__getattribute__(value, "_object") if isinstance(value, Proxy) else value


class Proxy:
    def __init__(self, target):
        object.__setattr__(self, "_object", target)

    def className(self):
        return self._object.staticMetaObject.className()

    def __getattr__(self, name):
        target, name = self._object, "objectName" if name == "name" else name
        meta = target.staticMetaObject
        if meta.indexOfProperty(name) >= 0:
            return wrap(target.property(name))
        if name not in callables(type(target)):
            raise AttributeError(f"{self.className()} has no attribute named '{name}'")
        return lambda *arguments: wrap(getattr(target, name)(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        target = self._object
        found = target.staticMetaObject.property(target.staticMetaObject.indexOfProperty(name))
        if not found.isWritable():
            raise AttributeError(f"'{name}' does not exist on {self.className()}, or is read-only")
        if value is None or not found.write(target, value):
            raise AttributeError(f"Property '{name}' of {self.className()} does not accept {value!r}")

    def connect(self, signature, function):
        """PythonQt only prints a line for a signal that does not exist, which a test must not miss."""
        target = self._object
        name, _, parameters = signature.rstrip(")").partition("(")
        if signature not in getattr(target, "SIGNALS", ()) and target.staticMetaObject.indexOfSignal(signature) < 0:
            raise AttributeError(f"{self.className()} has no signal {signature}")
        count = len(parameters.split(",")) if parameters else 0
        if isinstance(function, types.FunctionType | types.MethodType):
            code = function.__code__
            if not code.co_flags & inspect.CO_VARARGS:
                count = min(count, code.co_argcount - isinstance(function, types.MethodType))
        getattr(target, name).connect(lambda *arguments: function(*map(wrap, arguments[:count])))
        return True


class QUiLoader:
    """PyQt5 has none. Its own loader imports each custom widget from a module that is named after its header."""

    def load(self, file):
        for kind in standins.StandIn.__subclasses__():
            sys.modules[kind.__name__] = standins
        widget = uic.loadUi(unwrap(file).fileName())
        for section in widget.findChildren(standins.ctkCollapsibleButton):
            section.enclose()
        return wrap(widget)


class QFileDialog:
    """In PythonQt each of these returns the path alone, and empty text for Cancel. Tests put in the user's answer."""

    getSaveFileName = staticmethod(lambda parent, caption, folder, filters: "")
    getOpenFileName = staticmethod(lambda parent, caption: "")
    getExistingDirectory = staticmethod(lambda parent, caption: "")


def constructor(kind):
    return lambda *arguments: wrap(kind(*map(unwrap, arguments)))


qt = types.ModuleType("qt", "It has only the classes that the extension is known to find in Slicer's.")
for name in ("QCheckBox", "QComboBox", "QDoubleSpinBox", "QLabel", "QLineEdit", "QSpinBox", "QTableWidgetItem"):
    setattr(qt, name, constructor(getattr(QtWidgets, name)))
qt.QTimer = constructor(QtCore.QTimer)
qt.QFile = constructor(QtCore.QFile)
qt.QFile.ReadOnly = QtCore.QFile.ReadOnly
qt.QUiLoader = QUiLoader
qt.QFileDialog = QFileDialog
qt.Qt = types.SimpleNamespace(WaitCursor=None)
