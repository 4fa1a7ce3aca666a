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
    if arguments[:1] == ["--"]:
        arguments = arguments[1:]
    try:
        return _install() if arguments == ["install"] else _run(arguments)
    except SystemExit as end:
        if {"-h", "--help"} & set(arguments):
            print(f"\nin Slicer, also:\n{additions}")
        return int(end.code or 0)
    except (FractMorphError, OSError) as error:
        _print(f"fractmorph: {error}\n", sys.stderr)
        return 1
    finally:
        WORKER.stop()


def _install() -> int:
    installed = atOnce(installPackages())
    print(f"Installed: {', '.join(installed) or 'nothing was missing'}.")
    return 0


def _run(arguments: list[str]) -> int:
    wantsScenes = "--scene" in arguments
    arguments = [argument for argument in arguments if argument != "--scene"]
    parser = build_parser()
    options = parser.parse_args(arguments)
    if wantsScenes and options.command not in ("register", "batch"):
        parser.error("--scene goes with register or batch")
    if wantsScenes and not hasattr(sys.modules.get("slicer"), "mrmlScene"):
        parser.error("--scene needs Slicer itself. Run this script with Slicer --python-script, not with PythonSlicer")

    code, output, errors = atOnce(WORKER.call("runCommand", arguments=arguments, folder=str(Path.cwd())))
    _print(output, sys.stdout)
    _print(errors, sys.stderr)
    if not wantsScenes:
        return code

    folder = options.output.absolute()
    if options.command == "batch":
        # The cases that succeeded get their scenes even if others failed.
        sceneCode = _writeScenes(sorted(folder.glob("*/")))
        return code or sceneCode
    return code or _writeScenes([folder])


def _writeScenes(resultFolders: list[Path]) -> int:
    """Goes on after a fault, and returns the exit code."""
    from .Scenes import writeScene

    code = 0
    for folder in resultFolders:
        try:
            writeScene(folder)
        except (FractMorphError, OSError) as error:
            _print(f"fractmorph: {error}\n", sys.stderr)
            code = 1
    return code


def _print(text: str, stream: TextIO) -> None:
    """A console that cannot show a patient's name must not turn success into failure."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
