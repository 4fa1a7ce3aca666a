"""What a model file says about itself. Reading it needs neither torch nor safetensors, which Slicer lacks."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

FORMAT_VERSION = 1
METADATA_KEY = "fractmorph"
_LARGEST_HEADER_BYTES = 10_000_000


@dataclass(frozen=True)
class Preprocessing:
    """The window that the network works in. With thick slices, `shape[0]` is the most slices that it takes."""

    spacing_mm: tuple[float, ...]
    shape: tuple[int, ...]
    thick_slices: bool
    percentiles: tuple[float, ...] = (1.0, 99.0)


@dataclass(frozen=True)
class ModelCard:
    """Everything in a model file but the weights."""

    name: str
    architecture: str
    network_options: dict[str, Any]
    preprocessing: Preprocessing
    purpose: str = ""
    training_data: str = ""
    licence: str = ""
    label_volumes_ml: dict[str, float] = field(default_factory=dict)
    """The median volume of each training label, by its value. Empty if no labels were used."""
    refinement: str = "everywhere"
    """What follows the network: 'everywhere', or 'around-labels' to leave its answer for the anatomy alone."""
    training: dict[str, Any] = field(default_factory=dict)
    """The settings that trained it."""

    @property
    def volumes_ml(self) -> np.ndarray:
        """`label_volumes_ml` in the order of the network's channels."""
        return np.array(list(self.label_volumes_ml.values()))

    def summary(self) -> dict[str, str]:
        """What a user wants to know before choosing it, by title."""
        window = self.preprocessing
        size = " × ".join(f"{n * mm:.0f}" for n, mm in zip(window.shape[::-1], window.spacing_mm[::-1], strict=True))
        labels = "with labels, which registering does not need" if self.label_volumes_ml else "without labels"
        texts = {
            "Purpose": self.purpose,
            "Network": f"{self.architecture}, on a window of up to {size} mm",
            "Training data": self.training_data,
            "Training": f"{self.training.get('steps', 0):,} steps, {labels}",
            "Licence": self.licence or "not stated",
        }
        return {title: text for title, text in texts.items() if text}

    def to_metadata(self) -> dict[str, str]:
        return {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})}


def read_card(path: Path) -> ModelCard:
    """The card of a model file. Raises `InputError` if it is damaged, not a model, or of a newer format."""
    try:
        with path.open("rb") as file:
            length = min(int.from_bytes(file.read(8), "little"), _LARGEST_HEADER_BYTES)
            stored = json.loads(json.loads(file.read(length))["__metadata__"][METADATA_KEY])
        version = stored.pop("format_version")
        if version <= FORMAT_VERSION:
            window: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in stored.pop("preprocessing").items()
            }
            return ModelCard(preprocessing=Preprocessing(**window), **stored)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a FractMorph model, or is damaged. Copy or train it again.") from error
    raise InputError(f"{path} has model format {version}, which is newer than this FractMorph. Update FractMorph.")
