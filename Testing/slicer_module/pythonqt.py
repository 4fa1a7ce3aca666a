"""A `qt` module that behaves as Slicer's PythonQt does, on top of PySide6, and refuses what PythonQt would.

A Qt property hides its getter, unknown attributes cannot be set, and a signal's signature must exist. Methods that
are neither slots nor properties must be listed here as ones that PythonQt wraps.
"""

import functools
import inspect
import types

from PySide6 import QtCore, QtUiTools, QtWidgets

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
    "QUiLoader": {"load"},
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
        signal = getattr(target, name)
        (signal[bool] if signature == "clicked(bool)" else signal).connect(
            lambda *arguments: function(*map(wrap, arguments[:count]))
        )
        return True


def module(customWidgets):
    """The `qt` module, with only the classes that the extension is known to find in Slicer's."""
    qt = types.ModuleType("qt")

    def constructor(kind):
        return lambda *arguments: wrap(kind(*map(unwrap, arguments)))

    class Loader(QtUiTools.QUiLoader):
        def createWidget(self, className, parent=None, name=""):
            if className not in customWidgets:
                return super().createWidget(className, parent, name)
            widget = customWidgets[className](parent)
            widget.setObjectName(name)
            return widget

    for name in ("QCheckBox", "QComboBox", "QDoubleSpinBox", "QLabel", "QLineEdit", "QSpinBox", "QTableWidgetItem"):
        setattr(qt, name, constructor(getattr(QtWidgets, name)))
    qt.QTimer, qt.QFile, qt.QUiLoader = constructor(QtCore.QTimer), constructor(QtCore.QFile), constructor(Loader)
    qt.QFile.ReadOnly = QtCore.QFile.ReadOnly
    # In PythonQt this returns the path alone. Tests replace it with the user's answer.
    qt.QFileDialog = types.SimpleNamespace(getSaveFileName=lambda parent, caption, folder, filters: "")
    return qt
