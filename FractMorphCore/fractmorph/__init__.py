"""FractMorph: deformable registration of 3D medical images.

    result = fractmorph.register("fixed.nii.gz", "moving.nii.gz")
    print(result.verdict)
    result.save("out")

`help(fractmorph.register)` lists the options. A name is imported when it is first used, so importing the package is
quick and does not import torch.
"""

from __future__ import annotations

import importlib
from typing import Any

# Slicer imports this package before anything has been installed for it, so no library can do the lazy importing.
# Editors read `__init__.pyi` instead, which `docs/make_api.py` writes from these two lists.
_SUBMODULES = ("evaluation", "io", "models", "networks", "report", "spatial")
_MODULE_OF = {
    "register": "registration.pipeline",
    "apply": "applying",
    "jacobian": "volume_change",
    "evaluate": "evaluation",
    "register_batch": "batch",
    "compare": "evaluation",
    "segment": "groups.segmenting",
    "template": "groups.templates",
    "motion_correct": "series.pipeline",
    "track": "cine.pipeline",
    "train": "training.loop",
    "shipped_models": "models",
    "Result": "registration.result",
    "Cohort": "batch",
    "Labelling": "groups.labelling",
    "Template": "groups.template_folder",
    "MotionCorrection": "series.result",
    "Tracking": "cine.result",
    "ModelCard": "models",
    "Settings": "settings",
    "FractMorphError": "errors",
    "InputError": "errors",
    "Cancelled": "errors",
    "__version__": "version",
}

__all__ = [*_MODULE_OF, *_SUBMODULES]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f".{_MODULE_OF[name]}", __name__), name)
    if name in _SUBMODULES:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
