"""The library behind the FractMorphRegistration module. Importing it makes the extension's own core importable."""

import sys
from collections.abc import Iterator
from pathlib import Path


def _placesOfCore() -> Iterator[Path]:
    moduleFolder = Path(__file__).resolve().parents[1]
    # Once installed, it is beside the module. In a checkout, it is one folder higher.
    yield moduleFolder
    yield moduleFolder.parent
    # The zip has the module once for each version of Slicer, and the core, with its models, in only one of those.
    yield from moduleFolder.parent.parent.glob("Slicer-*/qt-scripted-modules")


def _coreFolder() -> Path:
    """The folder that holds `fractmorph` and nothing else."""
    for place in _placesOfCore():
        if (place / "FractMorphCore" / "fractmorph").is_dir():
            return place / "FractMorphCore"
    raise ImportError("The folder FractMorphCore is missing from the FractMorph extension. Install it again.")


CORE_FOLDER = _coreFolder()
if str(CORE_FOLDER) not in sys.path:
    sys.path.insert(0, str(CORE_FOLDER))
