"""What every call into SimpleITK's readers and writers needs around it."""

from __future__ import annotations

import locale
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import SimpleITK as sitk

from ..errors import InputError
from ..limits import check_size

if sys.platform == "win32":
    # SimpleITK hands paths to the C library as UTF-8, which Windows would read in its own code page.
    with suppress(locale.Error):
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")


@contextmanager
def failing_with(message: str) -> Iterator[None]:
    """Replace ITK's pages of warnings and its exceptions by one sentence."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    except RuntimeError as error:
        if "Failed to allocate" in str(error) or "bad_alloc" in str(error):
            raise MemoryError(str(error)) from error
        raise InputError(message) from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)


def read_header(path: Path | str) -> sitk.ImageFileReader:
    """Of an image within the limits. Its `Execute` reads the voxels."""
    header = sitk.ImageFileReader()
    header.SetFileName(str(path))
    header.ReadImageInformation()
    check_size(size_with_channels(header.GetSize(), header.GetNumberOfComponents()), str(path))
    return header


def check_limits(path: Path) -> None:
    """Refuse an image file that is too large, for callers that would take long to get to reading it."""
    # Asked about a folder, ITK's HDF5 reader prints a page of errors.
    if not path.is_file():
        return
    with failing_with(f"{path} cannot be read."), suppress(RuntimeError):
        read_header(path)


def size_with_channels(size: Sequence[int], channels: int) -> tuple[int, ...]:
    return (*size, *[1] * (3 - len(size)), channels) if channels > 1 else tuple(size)
