"""Dataclasses to JSON's plain values and back, guided by their type annotations."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_annotations = cache(typing.get_type_hints)


def to_json(value: Any) -> Any:
    """JSON has no NaN and no infinity, so they become null and text."""
    if dataclasses.is_dataclass(value):
        return {field.name: to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return to_json(value.tolist())
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, Enum):
        return value.value
    return str(value) if isinstance(value, Path) else value


def from_json(kind: Any, value: Any) -> Any:
    """Build a value of the type `kind`. Raises `TypeError` or `ValueError` if it has another form.

    A dataclass takes its defaults for the fields that are missing, and ignores keys that it does not know.
    """
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        (other,) = set(parts) - {type(None)}
        return None if value is None else from_json(other, value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        stored = _checked(value, dict)
        names = [field.name for field in dataclasses.fields(kind) if field.name in stored]
        return kind(**{name: from_json(_annotations(kind)[name], stored[name]) for name in names})
    if origin is dict:
        return {parts[0](key): from_json(parts[1], item) for key, item in _checked(value, dict).items()}
    if origin is tuple and Ellipsis not in parts:
        return tuple(from_json(part, item) for part, item in zip(parts, _checked(value, list), strict=True))
    if origin in (list, tuple):
        return origin(from_json(parts[0], item) for item in _checked(value, list))
    if kind is float:
        return math.nan if value is None else float(value)
    if kind in (str, int, bool):
        return _checked(value, kind)
    if kind is np.ndarray:
        return np.array(value, float)
    return value if kind is Any or origin is typing.Literal else kind(value)


def _checked(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"Expected {kind.__name__}, but found {value!r}.")
    return value
