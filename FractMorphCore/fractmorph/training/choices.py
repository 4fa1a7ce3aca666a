"""What the settings choose before any scan is read: the network, the recipe, and the model to start from."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..limits import MAX_WINDOW_VOXELS
from ..models import find_model, read_card
from ..models.model import Model, read_model
from ..networks import ARCHITECTURES, RegistrationNetwork
from ..settings import TrainingSettings
from .recipes import RECIPES, Recipe


@dataclass(frozen=True)
class Choices:
    settings: TrainingSettings
    parent: Model | None
    """The model that is fine-tuned."""
    architecture: str
    switches: dict[str, Any]
    """The network's keywords that do not follow from the scans."""
    recipe_name: str
    shape: np.ndarray | None
    spacing_mm: np.ndarray | None
    """Of the window, like `shape`. Each is None if the scans are to decide."""

    @property
    def network(self) -> type[RegistrationNetwork]:
        return ARCHITECTURES[self.architecture]

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.recipe_name]

    @property
    def uses_labels(self) -> bool:
        return self.settings.labels and self.recipe.loss_with_labels is not None


def choose(settings: TrainingSettings, checkpoint: Path) -> Choices:
    """Raises `InputError` for settings that make no sense together."""
    parent = read_model(find_model(settings.start_from))[0] if settings.start_from else None
    architecture, switches = _parents_network(settings, parent) if parent else _new_network(settings)
    recipe_name = settings.recipe if settings.recipe != "auto" else _automatic_recipe(architecture, checkpoint)
    if parent and parent.card.label_volumes_ml and RECIPES[recipe_name].loss_with_labels is None:
        raise InputError("A model that finds its anatomy would lose that by a paper's recipe. Use the default one.")
    shape = _three_numbers(settings.shape, "shape", "16x128x128")
    if shape is not None:
        check_window_shape(shape)
    spacing_mm = _three_numbers(settings.spacing, "spacing", "10x1.8x1.8")
    return Choices(settings, parent, architecture, switches, recipe_name, shape, spacing_mm)


def check_window_shape(shape: np.ndarray) -> None:
    if (shape % 1).any() or shape.prod() > MAX_WINDOW_VOXELS:
        raise InputError(f"The window must be whole voxels, at most {MAX_WINDOW_VOXELS:,}. Give another shape.")


def _parents_network(settings: TrainingSettings, parent: Model) -> tuple[str, dict[str, Any]]:
    own = parent.card.architecture
    if settings.architecture not in (None, own) or settings.without or settings.shape or settings.spacing:
        raise InputError(f"Fine-tuning keeps the {own} network and the window of '{parent.card.name}'. Set neither.")
    return own, parent.card.network_options


def _new_network(settings: TrainingSettings) -> tuple[str, dict[str, Any]]:
    architecture = settings.architecture or RECIPES.get(settings.recipe, RECIPES["default"]).architecture
    switches = ARCHITECTURES[architecture].switches
    switched_off = re.findall(r"\w+", settings.without.replace("-", "_"))
    if unknown := [name for name in switched_off if name not in switches]:
        raise InputError(f"{architecture} has no part called {unknown[0]}. Choose from: {', '.join(switches)}.")
    return architecture, dict.fromkeys(switched_off, False)


def _automatic_recipe(architecture: str, checkpoint: Path) -> str:
    """A stopped run goes on by the recipe that was chosen for it, even if today's choice would be another."""
    if checkpoint.exists():
        stopped = read_card(checkpoint)
        was_automatic = "--recipe" not in stopped.command.split()
        if was_automatic and stopped.architecture == architecture and stopped.training.get("recipe") in RECIPES:
            return stopped.training["recipe"]
    return "default" if ARCHITECTURES[architecture].compact else "quick"


def _three_numbers(text: str | None, name: str, example: str) -> np.ndarray | None:
    if text is None:
        return None
    numbers = np.array(re.findall(r"-?\d*\.?\d+", text), float)
    if len(numbers) != 3 or numbers.min() < 0.001:
        raise InputError(f"The setting {name} must be three positive numbers, such as {example}, not {text!r}.")
    return numbers
