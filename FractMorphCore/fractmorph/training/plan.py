"""Everything that is settled before the first step: the pairs, the recipe, and the model with its card."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch

from ..models import ModelCard
from ..models.model import Model
from ..progress import Progress
from ..settings import TrainingSettings
from .cards import command_line, first_card
from .choices import Choices
from .dataset import load_dataset
from .pairs import TrainingPair, training_pairs
from .preprocessing import preprocessing_for
from .processes import ProcessGroup
from .recipes import Recipe, fitted_recipe
from .sources import Member


@dataclass(frozen=True)
class TrainingPlan:
    settings: TrainingSettings
    recipe: Recipe
    model: Model
    training: list[TrainingPair]
    validation: list[TrainingPair]
    label_count: int


def plan_training(
    source: Path, atlas: Member | None, name: str, choices: Choices, processes: ProcessGroup, progress: Progress
) -> TrainingPlan:
    settings = choices.settings
    dataset = load_dataset(source, atlas, choices, progress)
    window = choices.parent.card.preprocessing if choices.parent else preprocessing_for(dataset, choices)
    card = first_card(name, command_line(source, atlas, name, settings), choices, dataset, window, processes.size)
    pairs = training_pairs(dataset, card, processes.device)
    recipe = fitted_recipe(
        choices.recipe,
        settings,
        compact=choices.network.compact,
        thick_slices=window.thick_slices,
        series=dataset.is_of_series,
        labels=bool(dataset.label_values),
        epoch_steps=len(dataset.training) / (settings.batch_size * processes.size),
    )
    return TrainingPlan(
        settings,
        recipe,
        _first_model(card, choices),
        training=[pairs[pair] for pair in dataset.training],
        validation=[pairs[pair] for pair in dataset.validation],
        label_count=len(dataset.label_values),
    )


def _first_model(card: ModelCard, choices: Choices) -> Model:
    torch.manual_seed(choices.settings.seed)
    model = Model.untrained(card)
    if parent := choices.parent:
        weights = parent.network.state_dict()
        if list(parent.card.label_volumes_ml) != list(card.label_volumes_ml):
            # The layer that names the labels starts afresh.
            weights = {name: value for name, value in weights.items() if not name.startswith("segmenter")}
        model.network.load_state_dict(weights, strict=False)
    elif choices.recipe.quick_first_weights:
        model.network.initialise_for_quick_learning(thick_slices=card.preprocessing.thick_slices)
    return model
