"""The library behind the FractMorphRegistration module. Importing it makes the extension's own core importable."""

import sys
from pathlib import Path


def _coreFolder() -> Path:
    """The folder that holds `fractmorph` and nothing else: beside this library once installed, higher in a checkout."""
    # A list, since the Python of Slicer 5.8 cannot slice parents, and must get far enough to say that it is too old.
    for parent in list(Path(__file__).resolve().parents)[1:3]:
        if (parent / "FractMorphCore" / "fractmorph").is_dir():
            return parent / "FractMorphCore"
    raise ImportError("The folder FractMorphCore is missing from the FractMorph extension. Install it again.")


CORE_FOLDER = _coreFolder()
if str(CORE_FOLDER) not in sys.path:
    sys.path.insert(0, str(CORE_FOLDER))
