"""What batch.py does: the core's command line in the worker, and then a scene for each case if asked."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TextIO

from fractmorph.cli.parser import build_parser
from fractmorph.errors import FractMorphError

from .Installing import installPackages
from .Process.Messages import atOnce
from .Process.WorkerClient import WORKER


def main(arguments: list[str], additions: str = "") -> int:
    """Returns the exit code: 0 for success, 1 for a fault, 2 for bad usage. `additions` ends the help."""
    arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
    try:
        if arguments == ["install"]:
            print(f"Installed: {', '.join(atOnce(installPackages())) or 'nothing was missing'}.")
            return 0
        return _run([argument for argument in arguments if argument != "--scene"], "--scene" in arguments)
    except SystemExit as end:
        if {"-h", "--help"} & set(arguments):
            print(f"\nin Slicer, also:\n{additions}")
        return int(end.code or 0)
    except (FractMorphError, OSError) as error:
        _print(f"fractmorph: {error}\n", sys.stderr)
        return 1
    finally:
        WORKER.stop()


def _run(arguments: list[str], scenes: bool) -> int:
    parser = build_parser()
    options = parser.parse_args(arguments)
    if scenes and options.command not in ("register", "batch"):
        parser.error("--scene goes with register or batch")
    code, output, errors = atOnce(WORKER.call("run", arguments=arguments, folder=str(Path.cwd())))
    _print(output, sys.stdout)
    _print(errors, sys.stderr)
    if scenes:
        from .Scenes import writeScene

        folder = options.output.absolute()
        for case in sorted(folder.glob("*/")) if options.command == "batch" else [] if code else [folder]:
            try:
                writeScene(case)
            except (FractMorphError, OSError) as error:
                _print(f"fractmorph: {error}\n", sys.stderr)
                code = code or 1
    return code


def _print(text: str, stream: TextIO) -> None:
    """A console that cannot show a patient's name must not turn success into failure."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
