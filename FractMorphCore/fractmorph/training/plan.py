"""Everything that is settled before the first step: the pairs, the split, the recipe, the model and its card."""

from __future__ import annotations

import re
import shlex
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..models import ModelCard, find_model
from ..models.model import Model, read_model
from ..networks import ARCHITECTURES
from ..progress import Progress
from ..settings import TrainingSettings
from .pairs import TrainingPair, alignments, labelled_by, source_of
from .preprocessing import are_ct, preprocessing_for
from .processes import ProcessGroup
from .reading import Subject, label_values, read_subjects
from .recipes import RECIPES, Recipe, own_recipe, recipe_for
from .sources import Member, list_pairs
from .split import split_by_subject

_CARD_TEXTS = ("purpose", "training_data", "limits", "licence")
# These do not change what is learnt, so a stopped run may continue with others.
_FREE_SETTINGS = ("device", "checkpoint_seconds")
_MOST_VALIDATION_PAIRS = 40
# A card keeps the value of each named structure, so that fine-tuning gives it the same one.
_LABEL_NAMES = "label_names"


@dataclass(frozen=True)
class Plan:
    settings: TrainingSettings
    recipe: Recipe
    model: Model
    training: list[TrainingPair]
    validation: list[TrainingPair]
    label_count: int


def make_plan(
    source: Path,
    atlas: Member | None,
    name: str,
    settings: TrainingSettings,
    processes: ProcessGroup,
    progress: Progress,
) -> Plan:
    """Raises `InputError` for anything that cannot be used, before the slow alignment of the pairs."""
    parent = read_model(find_model(settings.start_from))[0] if settings.start_from else None
    command = _command(source, atlas, name, settings)
    if settings.recipe == "auto":
        settings = replace(settings, recipe=own_recipe(parent.card.architecture if parent else settings.architecture))
    architecture, switches = _network_choice(settings, parent)
    network, published = ARCHITECTURES[architecture], RECIPES[settings.recipe].published
    labels, segments = settings.labels and not published, bool(parent and parent.card.label_volumes_ml)
    if segments and published:
        raise InputError("A model that finds its anatomy would lose that by a paper's recipe. Use the default one.")
    listing = list_pairs(source, atlas, labels=labels)
    known_names = parent.card.training.get(_LABEL_NAMES, {}) if parent else {}
    subjects, names = read_subjects(listing, progress.part(0, 0.3, "Reading"), labels=labels, known_names=known_names)
    if parent and parent.card.preprocessing.hounsfield and not are_ct(list(subjects.values())):
        raise InputError(f"'{parent.card.name}' is a model for CT, and not all of these scans are CT. Train a new one.")
    model_labelled = segments and not label_values(subjects)
    if parent and model_labelled:
        subjects = labelled_by(parent, subjects, progress.part(0.3, 0.3, "Finding the anatomy"))
    values = label_values(subjects)
    training, validation = split_by_subject(listing.pairs, settings.validation, settings.seed)
    validation = validation[:: len(validation) // (_MOST_VALIDATION_PAIRS + 1) + 1]
    learnt = [subjects[member] for member in dict.fromkeys(m for n in training for m in listing.pairs[n])]
    window = parent.card.preprocessing if parent else preprocessing_for(learnt, network, settings)
    volumes = _label_volumes_ml(learnt, values) if network.compact else {}
    options = switches | ({"thick_slices": window.thick_slices, "labels": len(volumes)} if network.compact else {})
    facts = {"labels_used": bool(values), "pairs": len(training), "validation_pairs": len(validation)}
    card = ModelCard(
        name,
        architecture,
        options,
        window,
        command=command,
        label_volumes_ml=volumes,
        scan_volume_ml=round(
            max(float(subjects[listing.pairs[n][0]].scan.grid.extent_mm.prod()) for n in training) / 1000, 1
        ),
        refinement="around-labels" if volumes else "everywhere",
        training=_training_record(settings)
        | facts
        | {"processes": processes.size}
        | ({_LABEL_NAMES: names} if names else {}),
        **_texts(settings, f"{len(training)} pairs from {source.resolve().name}", parent, model_labelled),
    )
    model = _first_model(card, parent, settings.seed)
    used = [listing.pairs[n] for n in training + validation]
    aligned = settings.align and not listing.one_series
    matrices = alignments(used, subjects, progress.part(0.3, 1, "Aligning")) if aligned else [np.eye(4)] * len(used)
    sources = {
        m: source_of(subjects.pop(m), window, values, processes.device, found=bool(volumes)) for m in list(subjects)
    }
    pairs = [TrainingPair(sources[f], sources[m], matrix) for (f, m), matrix in zip(used, matrices, strict=True)]
    epoch_steps = len(training) / (settings.batch_size * processes.size)
    recipe = recipe_for(
        settings,
        compact=network.compact,
        thick_slices=window.thick_slices,
        labels=bool(values),
        epoch_steps=epoch_steps,
    )
    return Plan(settings, recipe, model, pairs[: len(training)], pairs[len(training) :], len(values))


def _network_choice(settings: TrainingSettings, parent: Model | None) -> tuple[str, dict[str, object]]:
    """The architecture, and its keywords that do not follow from the scans."""
    if parent:
        own = parent.card.architecture
        if settings.architecture not in (None, own) or settings.without or settings.shape or settings.spacing:
            raise InputError(
                f"Fine-tuning keeps the {own} network and the window of '{parent.card.name}'. Set neither."
            )
        return own, parent.card.network_options
    architecture = settings.architecture or RECIPES[settings.recipe].architecture
    switches, off = ARCHITECTURES[architecture].switches, re.findall(r"\w+", settings.without.replace("-", "_"))
    if unknown := [name for name in off if name not in switches]:
        raise InputError(f"{architecture} has no part called {unknown[0]}. Choose from: {', '.join(switches)}.")
    return architecture, dict.fromkeys(off, False)


def _label_volumes_ml(subjects: list[Subject], values: list[int]) -> dict[str, float]:
    maps = [subject.labels for subject in subjects if subject.labels]
    return {
        str(value): float(np.median([(m.array == value).sum() * m.grid.voxel_volume_mm3 for m in maps]) / 1000)
        for value in values
    }


def _training_record(settings: TrainingSettings) -> dict[str, object]:
    """A card travels with its model, so it names no folder of the machine that trained it."""
    record = {name: value for name, value in asdict(settings).items() if name not in _CARD_TEXTS + _FREE_SETTINGS}
    return record | {"start_from": settings.start_from and Path(settings.start_from).name}


def _texts(settings: TrainingSettings, data: str, parent: Model | None, model_labelled: bool) -> dict[str, Any]:
    texts = {name: getattr(settings, name) for name in _CARD_TEXTS}
    if not parent:
        return texts | {"training_data": settings.training_data or data}
    own, inherited = settings.training_data or data, parent.card.licence
    own += ", model-labelled, so that any validation Dice is only agreement with that model" * model_labelled
    licence = settings.licence or inherited
    return texts | {
        "training_data": f"{own}; fine-tuned from '{parent.card.name}': {parent.card.training_data}",
        "licence": licence if inherited in licence else f"{licence}, within that of '{parent.card.name}': {inherited}",
    }


def _command(source: Path, atlas: Member | None, name: str, settings: TrainingSettings) -> str:
    words = ["fractmorph", "train", source.resolve().name, "-o", f"{name}.safetensors"]
    for flag, path in (("--atlas", atlas and atlas.image), ("--atlas-labels", atlas and atlas.labels)):
        words += [flag, path.name] if path else []
    record = _training_record(settings)
    for item in TrainingSettings.specs():
        value, flag = record.get(item.name, item.default), item.name.replace("_", "-")
        if value != item.default:
            words += [f"--no-{flag}"] if value is False else [f"--{flag}", str(value)]
    return shlex.join(words)


def _first_model(card: ModelCard, parent: Model | None, seed: int) -> Model:
    torch.manual_seed(seed)
    model = Model.untrained(card)
    if parent:
        # The layer that names the labels starts afresh if they are other labels.
        same_labels = list(parent.card.label_volumes_ml) == list(card.label_volumes_ml)
        weights = {n: v for n, v in parent.network.state_dict().items() if same_labels or not n.startswith("segmenter")}
        model.network.load_state_dict(weights, strict=False)
    return model
