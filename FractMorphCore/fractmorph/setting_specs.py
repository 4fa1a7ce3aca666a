"""Dataclasses of settings that describe themselves, so that flags and panels are built from one list."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from .errors import InputError

SettingsT = TypeVar("SettingsT", bound="BaseSettings")


@dataclass(frozen=True)
class SettingSpec:
    """One setting. A default of None makes it optional."""

    name: str
    default: Any
    description: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None
    may_be_path: bool = False

    @property
    def kind(self) -> type:
        """The type of its default; for an optional one, that of its limits, or else text."""
        if self.default is not None:
            return type(self.default)
        return type(self.limits[0]) if self.limits else str

    def check(self, value: Any) -> None:
        if value is None and self.default is None:
            return
        if self.choices and value not in self.choices:
            raise InputError(f"The setting {self.name} must be one of {', '.join(self.choices)}, not {value!r}.")
        if isinstance(self.default, bool) and value not in (True, False):
            raise InputError(f"The setting {self.name} must be True or False, not {value!r}.")
        if self.limits:
            low, high = self.limits
            kind, noun = (numbers.Integral, "whole number") if self.kind is int else (numbers.Real, "number")
            if not (isinstance(value, kind) and low <= float(value) <= high):
                raise InputError(f"The setting {self.name} must be a {noun} from {low} to {high}, not {value!r}.")


def check_names(given: Iterable[str], known: Sequence[str]) -> None:
    """Raises `InputError` for a keyword that is not known, and suggests the one that is spelt most like it."""
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, 1)
            remedy = f"Did you mean {nearest[0]}?" if nearest else f"The names are {', '.join(known)}."
            raise InputError(f"There is no setting called {name}. {remedy}")


def setting(default: Any, description: str, **constraints: Any) -> Any:
    """A dataclass field that becomes a `SettingSpec`."""
    return field(default=default, metadata={"description": description, **constraints})


@dataclass(frozen=True)
class BaseSettings:
    """Base of settings whose fields are made with `setting`. They are valid once built."""

    @classmethod
    def specs(cls) -> list[SettingSpec]:
        return [SettingSpec(item.name, item.default, **item.metadata) for item in fields(cls)]

    @classmethod
    def of(cls: type[SettingsT], keywords: dict[str, Any]) -> SettingsT:
        """From a caller's keywords. Raises `InputError` for one that is not a setting."""
        check_names(keywords, [item.name for item in fields(cls)])
        return cls(**keywords)

    @classmethod
    def shared(cls, name: str) -> Any:
        """A field like one of these, for other settings in which it means the same."""
        original = cls.__dataclass_fields__[name]
        return field(default=original.default, metadata=original.metadata)

    def __post_init__(self) -> None:
        for item in self.specs():
            value = getattr(self, item.name)
            item.check(value)
            # Paths and numpy's numbers become plain values, which JSON can store.
            if value is not None:
                object.__setattr__(self, item.name, item.kind(value))
