"""What every call into SimpleITK's readers and writers needs around it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import SimpleITK as sitk

from ..errors import InputError


@contextmanager
def failing_with(message: str) -> Iterator[None]:
    """Replace ITK's pages of warnings and its exceptions by one sentence."""
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield
    except RuntimeError as error:
        raise InputError(message) from error
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)
