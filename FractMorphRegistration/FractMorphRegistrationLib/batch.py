"""Slicer --no-main-window --python-script batch.py -- COMMAND ...

COMMAND and its flags are those of the `fractmorph` command line. Two things are added:

    --scene    with register or batch: also write a Slicer scene, scene.mrb, for each case
    install    as the only argument: download the Python packages that FractMorph lacks, other than torch

Slicer reads this file in the system's own encoding, so it must stay ASCII.
"""

import contextlib
import sys
import traceback
from pathlib import Path

if __name__ == "__main__":
    code = 1
    # Slicer would stay open for ever after an error, so nothing may get past this.
    try:
        sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
        from FractMorphRegistrationLib.Headless import main

        code = main(sys.argv[1:], __doc__.split("\n\n")[2])
    except BaseException:
        traceback.print_exc()
    # Under --testing, Slicer keeps only a code that it is told this way.
    with contextlib.suppress(ImportError, AttributeError, KeyError):
        sys.modules["slicer"].util.exit(code)
    sys.exit(code)
