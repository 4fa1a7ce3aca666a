"""Messages between Slicer and the worker: one frame of JSON, then the bytes of its arrays in pieces.

Nothing is pickled, so the two sides may have different versions of numpy, and only the classes below are ever built.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from fractmorph import evaluation, spatial

from .SceneImage import SceneImage

_PIECE_BYTES = 1 << 20
_PUBLIC = [getattr(module, name) for module in (spatial, evaluation) for name in module.__all__]
_CLASSES = {
    kind.__name__: kind for kind in (*_PUBLIC, SceneImage) if isinstance(kind, type) and dataclasses.is_dataclass(kind)
}


def sending(connection: Any, message: Any) -> Iterator[None]:
    """Send a message, pausing after each piece so that a large scan does not hold up the caller."""
    arrays: list[np.ndarray] = []
    tree = _encoded(message, arrays)
    connection.send_bytes(json.dumps([tree, [(array.dtype.str, array.shape) for array in arrays]]).encode())
    for array in arrays:
        for piece in _pieces(np.ascontiguousarray(array)):
            connection.send_bytes(piece)
            yield


def receiving(connection: Any) -> Generator[None, None, Any]:
    """Receive a message, pausing after each piece."""
    tree, layouts = json.loads(connection.recv_bytes())
    arrays = [np.empty(shape, dtype) for dtype, shape in layouts]
    for array in arrays:
        for piece in _pieces(array):
            connection.recv_bytes_into(piece)
            yield
    return _decoded(tree, arrays)


def atOnce(work: Iterator[Any]) -> Any:
    """Run work that pauses, such as `sending` and `receiving`, to its end."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value


def _pieces(array: np.ndarray) -> Iterator[memoryview]:
    data = array.reshape(-1).view(np.uint8).data
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def _encoded(value: Any, arrays: list[np.ndarray]) -> Any:
    """Plain values stay as they are. Everything else becomes a pair of its kind and its content."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return ["array", len(arrays) - 1]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [_encoded(item, arrays) for item in value]]
    if isinstance(value, dict):
        return ["dict", {key: _encoded(item, arrays) for key, item in value.items()}]
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encoded(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return [type(value).__name__, fields]
    return value.item() if isinstance(value, np.generic) else value


def _decoded(tree: Any, arrays: list[np.ndarray]) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, content = tree
    if kind == "array":
        return arrays[content]
    if kind in ("list", "tuple"):
        items = [_decoded(item, arrays) for item in content]
        return items if kind == "list" else tuple(items)
    fields = {key: _decoded(item, arrays) for key, item in content.items()}
    return fields if kind == "dict" else _CLASSES[kind](**fields)
