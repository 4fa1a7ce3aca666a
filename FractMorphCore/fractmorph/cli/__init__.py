"""The `fractmorph` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable, Sequence
from io import TextIOWrapper

from ..errors import NOT_ENOUGH_MEMORY, FractMorphError
from .parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code: 0 for success, 1 for a fault, 2 for bad usage, 130 for Ctrl-C."""
    return run_command(build_parser().parse_args(arguments))


def run_command(parsed: argparse.Namespace, prepare: Callable[[], None] = lambda: None) -> int:
    """`prepare` is called first, and may be interrupted just as the command may."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # Redirected on Windows, a stream has a code page that lacks most of the world's file names.
            stream.reconfigure(errors="backslashreplace")
    options = dict(vars(parsed))
    module_name = options.pop("command").replace("-", "_")
    try:
        prepare()
        return importlib.import_module(f".{module_name}", __name__).run(**options) or 0
    except (FractMorphError, OSError) as error:
        print(f"fractmorph: {error}", file=sys.stderr)
    except MemoryError:
        print(f"fractmorph: {NOT_ENOUGH_MEMORY}", file=sys.stderr)
    except KeyboardInterrupt:
        print("fractmorph: Stopped.", file=sys.stderr)
        return 130
    return 1
