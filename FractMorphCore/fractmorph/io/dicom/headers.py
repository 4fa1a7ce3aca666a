"""Finding DICOM files, and reading their headers with pydicom."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.filereader import data_element_generator, read_preamble
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import UID, ExplicitVRLittleEndian, ImplicitVRLittleEndian

from ... import limits
from ...errors import FractMorphError, InputError
from . import is_dicom

# Longer values, the pixels above all, are read only when they are asked for.
_DEFERRED_BYTES = 2048
_META_GROUP = 2
_UNDEFINED_LENGTH = 0xFFFFFFFF
_SUFFIXES = (".dcm", ".ima")


@contextmanager
def undamaged(name: object) -> Iterator[None]:
    """Replace pydicom's exceptions by one sentence, and hide its warnings on harmless departures from the standard."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (FractMorphError, MemoryError, PermissionError):
        raise
    except Exception as error:
        # pydicom parses a value when it is first used, and a bad one can raise almost anything.
        raise InputError(f"The DICOM data in {name} is damaged or incomplete. Export it again.") from error


class Header:
    """The attributes of one DICOM file. Raises `InputError` if it cannot be read.

    Making a pydicom `Dataset` of a slice takes as long as ITK needs for all of it. So pydicom only splits the file into
    its elements, and a value is converted once for all the slices that share it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.syntax, self._elements = _split(path)
        if _tag("SOPClassUID") not in self._elements:
            self.syntax, self._elements = self.dataset.file_meta.TransferSyntaxUID, dict(self.dataset.items())

    @cached_property
    def dataset(self) -> Dataset:
        with undamaged(self.path):
            dataset = pydicom.dcmread(str(self.path), defer_size=_DEFERRED_BYTES, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            is_implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
        return dataset

    def __contains__(self, keyword: str) -> bool:
        return _tag(keyword) in self._elements

    def is_cut_short(self) -> bool:
        """Whether the file ends within a value of a stated length. pydicom would return what there is of it."""
        if self.syntax.is_deflated:
            return False
        raw = (element for element in self._elements.values() if isinstance(element, RawDataElement))
        ends = [element.value_tell + element.length for element in raw if element.length != _UNDEFINED_LENGTH]
        return max(ends, default=0) > self.path.stat().st_size

    def element(self, keyword: str) -> Any:
        """As pydicom found it, with its length and its place in the file."""
        return self._elements.get(_tag(keyword))

    def get(self, keyword: str) -> Any:
        """The value of an attribute; None if it is absent."""
        element = self.element(keyword)
        if not isinstance(element, RawDataElement):
            return element and element.value
        if element.value is None or not _is_plain(keyword):
            return self.dataset.get(keyword) if element.length else None
        return _converted(keyword, element.VR, element.value, element.is_little_endian)


_tag = cache(tag_for_keyword)


@cache
def _is_plain(keyword: str) -> bool:
    """Whether its value depends on nothing else in the file, such as the character set."""
    return dictionary_VR(keyword) in ("CS", "DA", "DS", "IS", "TM", "UI", "US")


@lru_cache(maxsize=1024)
def _converted(keyword: str, kind: str | None, stored: bytes, is_little_endian: bool) -> Any:
    element = RawDataElement(Tag(keyword), kind, len(stored), stored, 0, kind is None, is_little_endian)
    value = convert_raw_data_element(element).value
    return list(value) if isinstance(value, MultiValue) else value


def _split(path: Path) -> tuple[UID, dict[Any, Any]]:
    """The transfer syntax and the elements by tag, of an ordinary file. None of them, for any other file."""
    with path.open("rb") as file, suppress(Exception):
        read_preamble(file, force=False)
        meta = data_element_generator(file, False, True, stop_when=lambda tag, *_: tag >> 16 != _META_GROUP)
        (stored,) = (element.value for element in meta if int(element.tag) == _tag("TransferSyntaxUID"))
        syntax = _converted("TransferSyntaxUID", "UI", stored, True)
        if syntax.is_little_endian and not syntax.is_deflated:
            elements = data_element_generator(file, syntax.is_implicit_VR, True, defer_size=_DEFERRED_BYTES)
            return syntax, {int(element.tag): element for element in elements}
    return ImplicitVRLittleEndian, {}


def files_in(folder: Path, *, below: bool = False) -> list[Path]:
    """Those that are not hidden. With `below`, those of its subfolders too."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if below and not name.startswith("."))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        if len(files) > limits.MAX_DICOM_IMAGES:
            raise InputError(
                f"There are over {limits.MAX_DICOM_IMAGES:,} files in {folder}. Give the folder of one study or series."
            )
    return files


def read_headers(files: Iterable[Path]) -> tuple[list[Header], list[Path]]:
    """Of those files that are DICOM; and the files that seem meant to be, but cannot be read."""
    headers, damaged = [], []
    for file in files:
        try:
            if is_dicom(file):
                headers.append(Header(file))
            elif file.suffix.lower() in _SUFFIXES:
                damaged.append(file)
        except (InputError, OSError):
            damaged.append(file)
    return headers, damaged


def numbers(value: Any) -> tuple[float, ...]:
    """The values of a numeric attribute; none if it is absent or empty."""
    if isinstance(value, list | MultiValue):
        return tuple(map(float, value))
    return () if value is None or (isinstance(value, str) and not value) else (float(value),)


def number(value: Any, default: float = 0.0) -> float:
    """The first value of a numeric attribute."""
    return next(iter(numbers(value)), default)


def text(value: Any) -> str:
    """Of a text attribute, on one line. pydicom splits it at backslashes, which are put back."""
    whole = "\\".join(map(str, value)) if isinstance(value, MultiValue | list) else str(value or "")
    return " ".join("".join(letter if letter.isprintable() else " " for letter in whole).split())
