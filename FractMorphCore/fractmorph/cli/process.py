"""The `fractmorph` program: a command in a process of its own, which starts and ends as quickly as it can.

These savings change the whole process, so `cli.main`, which other programs call, has none of them.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import sys
from contextlib import suppress
from typing import NoReturn

from . import run_command
from .parser import build_parser


def run_and_exit() -> NoReturn:
    options = build_parser().parse_args()
    # Searching for garbage among torch's objects would take 0.3 s while it loads.
    gc.set_threshold(100_000)
    code = 1
    # Taking those objects apart would take 0.6 s. Handlers that libraries register later still run, before this one.
    atexit.register(lambda: _exit_at_once(code))
    reads_images = options.command != "models"
    code = run_command(options, _import_nibabel_alone) if reads_images else run_command(options)
    sys.exit(code)


def _import_nibabel_alone() -> None:
    """It would spend 0.1 s on importing pydicom, for header extensions that we never read."""
    sys.modules["pydicom"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("nibabel")
    finally:
        del sys.modules["pydicom"]


def _exit_at_once(code: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
