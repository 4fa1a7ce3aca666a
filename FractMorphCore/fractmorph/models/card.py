"""What a model file says about itself. Reading it needs neither torch nor safetensors, which Slicer lacks."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..limits import MAX_MODEL_LABELS, MAX_WINDOW_VOXELS

FORMAT_VERSION = 2
METADATA_KEY = "fractmorph"
_LARGEST_HEADER_BYTES = 10_000_000


@dataclass(frozen=True)
class Preprocessing:
    """The window that the network works in, along (D, H, W), and the scaling of its values."""

    spacing_mm: tuple[float, ...]
    shape: tuple[int, ...]
    thick_slices: bool
    percentiles: tuple[float, ...] = (1.0, 99.0)
    hounsfield: tuple[float, ...] | None = None
    """For CT: the values that become 0 and 1, in place of each window's `percentiles`."""
    any_depth: bool = True
    """Whether a window has only as many thick slices as the scan. They then span at most `shape[0]` of the model's."""
    placement: str = "centre-of-mass"
    """Where the window lies unless the network finds its anatomy: there, or at the 'motion' between the two scans."""

    def __post_init__(self) -> None:
        voxels = [(n, mm) for n, mm in zip(self.shape, self.spacing_mm, strict=True) if n >= 1 and 0 < mm < math.inf]
        ranges = (self.percentiles, self.hounsfield or (0, 1))
        if len(voxels) != 3 or math.prod(self.shape) > MAX_WINDOW_VOXELS or any(low >= high for low, high in ranges):
            raise ValueError(f"No network can work with {self}.")
        if self.placement not in ("centre-of-mass", "motion"):
            raise ValueError(f"No window can be placed by {self.placement}.")


@dataclass(frozen=True, repr=False)
class ModelCard:
    """Everything in a model file but the weights."""

    name: str
    architecture: str
    network_options: dict[str, Any]
    preprocessing: Preprocessing
    purpose: str = ""
    training_data: str = ""
    licence: str = ""
    scores: str = ""
    limits: str = ""
    command: str = ""
    """The command line that trains it again."""
    label_volumes_ml: dict[str, float] = field(default_factory=dict)
    """The median volume of each label that the network segments, by its value. Empty if it segments none."""
    scan_volume_ml: float = 0.0
    """The volume of the largest fixed scan that it learnt from; 0 if that is not known."""
    least_certainty: float = 0.9
    """How sure of its labels the network must be for a scan to pass as its anatomy."""
    refinement: str = "everywhere"
    """What follows the network: 'everywhere', or 'around-labels' to leave its answer for the anatomy alone."""
    training: dict[str, Any] = field(default_factory=dict)
    """The settings that trained it."""

    def __post_init__(self) -> None:
        # Checked here, because building the network would allocate whatever a damaged file asks for.
        if not self.network_options.get("labels", 0) == len(self.volumes_ml) <= MAX_MODEL_LABELS:
            raise ValueError("The network's labels are not those that the card lists.")

    @property
    def volumes_ml(self) -> np.ndarray:
        """`label_volumes_ml` in the order of the network's channels."""
        return np.array(list(self.label_volumes_ml.values()), float)

    def summary(self) -> dict[str, str]:
        """What a user wants to know before choosing it, by title."""
        window = self.preprocessing
        size = " × ".join(f"{n * mm:.0f}" for n, mm in zip(window.shape[::-1], window.spacing_mm[::-1], strict=True))
        labelled = self.label_volumes_ml or self.training.get("labels_used")
        labels = "with labels, which registering does not need" if labelled else "without labels"
        size_of_batch = self.training.get("batch_size", 1) * self.training.get("processes", 1)
        pairs = f" of {size_of_batch} pairs" if size_of_batch > 1 else ""
        texts = {
            "Purpose": self.purpose,
            "Network": f"{self.architecture}, on a window of up to {size} mm",
            "Training data": self.training_data,
            "Training": f"{self.training.get('steps', 0):,} steps{pairs}, {labels}",
            "Scores": self.scores,
            "Limits": self.limits,
            "Command": self.command,
            "Licence": self.licence or "not stated",
        }
        return {title: text for title, text in texts.items() if text}

    def to_metadata(self) -> dict[str, str]:
        return {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})}

    def __repr__(self) -> str:
        return f"<ModelCard of {self.name}, a {self.architecture} network>"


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
