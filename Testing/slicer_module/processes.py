"""Slicer-like processes: a script run with a scene, and a launcher like PythonSlicer."""

import os
import subprocess
import sys
from pathlib import Path

TESTING = Path(__file__).resolve().parents[1]
MODULE_FOLDER = TESTING.parent / "FractMorphRegistration"

_START = """
import sys
sys.path[:0] = sys.argv[1:3]
del sys.argv[1:3]
from slicer_module import mrml
mrml.boot()
import slicer
"""


def withScene(script, *arguments, python=sys.executable, modules=MODULE_FOLDER):
    """The command that runs a script's text with `slicer` booted and only the module's folder added to the path."""
    return [str(python), "-c", _START + script, str(modules), str(TESTING), *map(str, arguments)]


def launcherPath(folder):
    """A PATH with a PythonSlicer that, like the real one, leaves Python running if it is killed."""
    folder.mkdir(exist_ok=True)
    launcher = folder / "PythonSlicer"
    launcher.write_text(
        f"#!{sys.executable}\nimport subprocess, sys\ncode = subprocess.call([sys.executable, *sys.argv[1:]])\n"
        "sys.exit('error: [python-real] exit abnormally - Report the problem.' if code < 0 else code)\n"
    )
    launcher.chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def run(command, **options):
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
