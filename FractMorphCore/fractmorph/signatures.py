"""Gives a public function its settings as keywords that `help()` and notebooks show, from the one list of settings.

Editors do not run code. They read `__init__.pyi`, which `docs/make_api.py` writes from these same signatures.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar, cast

from .setting_specs import BaseSettings, SettingSpec, check_names

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_INPUT_TYPES = {
    "labels": "io.LabelsSource | None",
    "mask": "io.LabelsSource | None",
    "landmarks": "io.LandmarksSource | None",
    "transform": "io.TransformSource | None",
}
"""By the last word of an optional input's name."""

_AFTER_ARGUMENTS = "\n\nReturns:"


def takes_settings(
    settings: type[BaseSettings], optional_inputs: Mapping[str, str] | None = None
) -> Callable[[FunctionT], FunctionT]:
    """Decorates a function whose last parameter, `**keywords`, takes these settings and optional inputs.

    Each is added to the function's signature, and to the end of the `Args` of its docstring. Any other keyword raises
    `InputError`.
    """
    descriptions = dict(optional_inputs or {})
    added = [_keyword(name, None, _INPUT_TYPES[name.split("_")[-1]]) for name in descriptions]
    for spec, field in zip(settings.specs(), fields(settings), strict=True):
        added.append(_keyword(spec.name, spec.default, _annotation(spec, str(field.type))))
        descriptions[spec.name] = _description(spec)
    arguments = "".join(f"\n    {name}: {description}" for name, description in descriptions.items())

    def decorate(function: FunctionT) -> FunctionT:
        written = inspect.signature(function)
        *own, _keywords = written.parameters.values()
        signature = written.replace(parameters=[*own, *added])

        @functools.wraps(function)
        def checked(*values: Any, **keywords: Any) -> Any:
            check_names(keywords, list(signature.parameters))
            return function(*values, **keywords)

        vars(checked)["__signature__"] = signature
        checked.__doc__ = (inspect.getdoc(function) or "").replace(_AFTER_ARGUMENTS, arguments + _AFTER_ARGUMENTS)
        return cast(FunctionT, checked)

    return decorate


def _keyword(name: str, default: Any, annotation: str) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _annotation(spec: SettingSpec, declared: str) -> str:
    """The declared type, with its choices spelt out so that editors offer them."""
    if spec.choices:
        return declared.replace("str", f"Literal{list(spec.choices)}")
    return declared.replace("str", "PathLike") if spec.may_be_path else declared


def _description(spec: SettingSpec) -> str:
    if spec.choices:
        return f"{spec.description} One of {', '.join(f'`{choice!r}`' for choice in spec.choices)}."
    if spec.limits:
        return f"{spec.description} From {spec.limits[0]:,} to {spec.limits[1]:,}."
    return spec.description
