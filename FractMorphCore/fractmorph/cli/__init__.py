"""The `fractmorph` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

from __future__ import annotations

import atexit
import gc
import importlib
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from ..errors import FractMorphError
from .parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code: 0 for success, 1 for a fault, 2 for bad usage, 130 for Ctrl-C."""
    if arguments is None:
        # The process is ours. Searching torch's objects for garbage takes 0.3 s as it loads, and 0.5 s at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # Redirected on Windows, a stream has a code page that lacks most of the world's file names.
            stream.reconfigure(errors="backslashreplace")
    options = vars(build_parser().parse_args(arguments))
    command = importlib.import_module("." + options.pop("command").replace("-", "_"), __name__)
    try:
        return command.run(**options) or 0
    except (FractMorphError, OSError) as error:
        print(f"fractmorph: {error}", file=sys.stderr)
    except MemoryError:
        print("fractmorph: There is not enough memory. Close other programs, or crop the images.", file=sys.stderr)
    except KeyboardInterrupt:
        print("fractmorph: Stopped.", file=sys.stderr)
        return 130
    return 1
