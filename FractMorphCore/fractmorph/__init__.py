"""FractMorph: deformable registration of 3D medical images.

    result = fractmorph.register("fixed.nii.gz", "moving.nii.gz")
    result.save("out")

Names are imported when first used, so that importing the package costs nothing and needs no torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .errors import Cancelled, FractMorphError, InputError
from .version import __version__

if TYPE_CHECKING:
    from . import evaluation, io, networks, spatial
    from .applying import apply
    from .batch import register_batch
    from .cine.pipeline import track
    from .evaluation import compare, evaluate
    from .groups.segmenting import segment
    from .groups.templates import template
    from .models import shipped_models
    from .registration.pipeline import register
    from .registration.result import Result
    from .series.correct import motion_correct
    from .settings import Settings
    from .training.loop import train
    from .volume_change import jacobian

__all__ = [
    "Cancelled",
    "FractMorphError",
    "InputError",
    "Result",
    "Settings",
    "__version__",
    "apply",
    "compare",
    "evaluate",
    "evaluation",
    "io",
    "jacobian",
    "motion_correct",
    "networks",
    "register",
    "register_batch",
    "segment",
    "shipped_models",
    "spatial",
    "template",
    "track",
    "train",
]

_HOMES = {
    "Result": "registration.result",
    "Settings": "settings",
    "apply": "applying",
    "compare": "evaluation",
    "evaluate": "evaluation",
    "jacobian": "volume_change",
    "motion_correct": "series.correct",
    "register_batch": "batch",
    "register": "registration.pipeline",
    "segment": "groups.segmenting",
    "shipped_models": "models",
    "template": "groups.templates",
    "track": "cine.pipeline",
    "train": "training.loop",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    if name in __all__:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
