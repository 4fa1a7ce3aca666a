"""The card of a model that is about to be trained."""

from __future__ import annotations

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..models import ModelCard, Preprocessing
from ..settings import TrainingSettings
from .choices import Choices
from .dataset import LABEL_NAMES, Dataset
from .sources import Member

_CARD_TEXTS = ("purpose", "training_data", "limits", "licence")
# These do not change what is learnt, so a stopped run may continue with others.
_FREE_SETTINGS = ("device", "checkpoint_seconds")


def first_card(
    name: str, command: str, choices: Choices, dataset: Dataset, window: Preprocessing, processes: int
) -> ModelCard:
    options = dict(choices.switches)
    volumes_ml = {}
    if choices.network.compact:
        volumes_ml = _label_volumes_ml(dataset)
        options |= {"thick_slices": window.thick_slices, "labels": len(volumes_ml)}
    largest_scan_mm3 = max(dataset.subjects[fixed].scan.grid.extent_mm.prod() for fixed, _ in dataset.training)
    training = _stored_settings(choices.settings) | {
        "recipe": choices.recipe_name,
        "labels_used": bool(dataset.label_values),
        "pairs": len(dataset.training),
        "validation_pairs": len(dataset.validation),
        "processes": processes,
    }
    if dataset.label_names:
        training[LABEL_NAMES] = dataset.label_names
    return ModelCard(
        name,
        choices.architecture,
        options,
        window,
        purpose=choices.settings.purpose,
        training_data=_training_data(choices, dataset),
        licence=_licence(choices),
        limits=choices.settings.limits,
        command=command,
        label_volumes_ml=volumes_ml,
        scan_volume_ml=round(float(largest_scan_mm3) / 1000, 1),
        refinement="around-labels" if volumes_ml else "everywhere",
        training=training,
    )


def command_line(source: Path, atlas: Member | None, name: str, settings: TrainingSettings) -> str:
    """The command that trains the model again."""
    words = ["fractmorph", "train", source.resolve().name, "-o", f"{name}.safetensors"]
    if atlas:
        words += ["--atlas", atlas.image.name]
    if atlas and atlas.labels:
        words += ["--atlas-labels", atlas.labels.name]
    stored = _stored_settings(settings)
    for spec in TrainingSettings.specs():
        value, flag = stored.get(spec.name, spec.default), spec.name.replace("_", "-")
        if value != spec.default:
            words += [f"--no-{flag}"] if value is False else [f"--{flag}", str(value)]
    return shlex.join(words)


def _stored_settings(settings: TrainingSettings) -> dict[str, Any]:
    stored = {name: value for name, value in asdict(settings).items() if name not in _CARD_TEXTS + _FREE_SETTINGS}
    if settings.start_from:
        # A card travels with its model, so it names no folder of the machine that trained it.
        stored["start_from"] = Path(settings.start_from).name
    return stored


def _label_volumes_ml(dataset: Dataset) -> dict[str, float]:
    """The median volume of each label in the scans that are learnt from."""
    maps = [subject.labels for subject in dataset.training_subjects() if subject.labels]
    volumes_ml = {}
    for value in dataset.label_values:
        volumes_mm3 = [(labels.array == value).sum() * labels.grid.voxel_volume_mm3 for labels in maps]
        volumes_ml[str(value)] = float(np.median(volumes_mm3) / 1000)
    return volumes_ml


def _training_data(choices: Choices, dataset: Dataset) -> str:
    text = choices.settings.training_data or f"{len(dataset.training)} pairs from {dataset.name}"
    if dataset.model_labelled:
        text += ", model-labelled, so that any validation Dice is only agreement with that model"
    if choices.parent:
        text += f"; fine-tuned from '{choices.parent.card.name}': {choices.parent.card.training_data}"
    return text


def _licence(choices: Choices) -> str:
    """A fine-tuned model stays under the licence of the one that it started from."""
    if not choices.parent:
        return choices.settings.licence
    parent = choices.parent.card
    licence = choices.settings.licence or parent.licence
    return licence if parent.licence in licence else f"{licence}, within that of '{parent.name}': {parent.licence}"
