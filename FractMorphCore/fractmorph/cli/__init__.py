"""The `fractmorph` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from ..errors import FractMorphError
from .parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code: 0 for success, 1 for a fault, 2 for bad usage, 130 for Ctrl-C."""
    return run_command(build_parser().parse_args(arguments))


def run_command(parsed: argparse.Namespace) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # Redirected on Windows, a stream has a code page that lacks most of the world's file names.
            stream.reconfigure(errors="backslashreplace")
    options = dict(vars(parsed))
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
