"""Ways to train: our two, and each paper's."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..settings import TrainingSettings

_WARM_UP_STEPS = 30
_FINE_TUNING_RATE = 0.3


@dataclass(frozen=True)
class Variation:
    """How a pair is varied each time that it is used. The defaults leave it as it is."""

    mirrored: tuple[bool, bool, bool] = (False, False, False)
    """Along D, H and W."""
    turn_degrees: float = 0.0
    """About each axis; thick slices turn only in their plane."""
    any_turn: bool = False
    """Whether it also turns by any angle within its slices."""
    zoom: float = 0.0
    """The largest change of size, as a logarithm."""
    other_scanners: bool = False
    """Whether place, shape, shading, contrast, sharpness and noise vary, and some windows show other things."""


@dataclass(frozen=True, kw_only=True)
class Loss:
    """The weight of each term of the loss, and how the term is worked out."""

    squared_difference: float = 0.0
    correlation: float = 0.0
    correlation_box: tuple[int, int, int] = (5, 5, 5)
    thick_slice_correlation_box: tuple[int, int, int] = (1, 9, 9)
    diffusion: float
    diffusion_in_voxels: bool = False
    """As in the papers: a mean over the axes, whatever the voxels' shape. Otherwise it is a sum, in mm."""
    folding: float = 0.0
    dice: float = 0.0
    volume: float = 0.0
    gradient_smoothing: float = 0.0
    """The share of the window's width over which the pull of the images and labels on the motion is spread."""


@dataclass(frozen=True, kw_only=True)
class Optimisation:
    learning_rate: float
    large_network_factor: float = 1.0
    """Multiplies the rate for a network that is not compact."""
    transformer_factor: float = 1.0
    """Multiplies the rate outside the network's convolutional part. Below 1, those layers are left to Adam."""
    muon: bool = False
    narrow_layer_factor: float = 1.0
    """Multiplies the rate of biases, and of layers that are too narrow for Muon."""
    square_decay: float = 0.999
    """Adam's second beta."""
    longest_gradient: float | None = None
    decaying_share: float | None = None
    """After a warm-up, the rate falls to 0 over this last share of the run. With None it is constant."""

    def rate(self, step: int, done: float) -> float:
        """At a step, numbered from 1, before which this share of the run is done."""
        if self.decaying_share is None:
            return self.learning_rate
        return self.learning_rate * min(step / _WARM_UP_STEPS, (1 - done) / self.decaying_share, 1)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    architecture: str
    """Unless another is asked for."""
    steps: int = 0
    epochs: int = 0
    """Passes over the pairs, where they and not `steps` give the length."""
    validations: int = 20
    loss: Loss
    loss_for_series: Loss | None = None
    """Takes its place if most pairs are frames of one series, in which a tissue keeps its brightness."""
    loss_with_labels: Loss | None = None
    """Takes the place of both if there are labels. None if the recipe uses none."""
    optimisation: Optimisation
    variation: Variation = Variation()
    follows_poses: bool = False
    """Whether the setting `poses` adds to the variation."""
    hounsfield: tuple[float, float] | None = None
    small_window: bool = False
    """Whether the window is one of few voxels, which lies where frames of one series differ."""
    quick_first_weights: bool = False
    """Whether the network starts from `initialise_for_quick_learning`."""


RECIPES = {
    "default": Recipe(
        architecture="fractmorph-compact",
        steps=6000,
        loss=Loss(correlation=0.5, diffusion=0.15, folding=10.0),
        loss_with_labels=Loss(squared_difference=2.0, diffusion=0.15, folding=10.0, dice=1.0, volume=0.1),
        optimisation=Optimisation(
            learning_rate=3e-3,
            # At the full rate, most ReLUs of FractMorph's head die.
            large_network_factor=0.1,
            muon=True,
            square_decay=0.99,
            longest_gradient=1.0,
            decaying_share=0.8,
        ),
        variation=Variation(turn_degrees=10, zoom=0.17, other_scanners=True),
        follows_poses=True,
    ),
    "quick": Recipe(
        architecture="fractmorph-light",
        steps=3000,
        validations=4,
        loss=Loss(correlation=0.1, diffusion=0.012, folding=0.5, gradient_smoothing=0.14),
        loss_for_series=Loss(squared_difference=1.0, diffusion=0.01, folding=0.1, gradient_smoothing=0.14),
        loss_with_labels=Loss(squared_difference=0.3, dice=0.1, diffusion=0.003, folding=0.1, gradient_smoothing=0.06),
        optimisation=Optimisation(
            learning_rate=4e-3,
            transformer_factor=0.03,
            muon=True,
            narrow_layer_factor=0.25,
            square_decay=0.99,
            decaying_share=0.6,
        ),
        variation=Variation(turn_degrees=5, zoom=0.1),
        follows_poses=True,
        small_window=True,
        quick_first_weights=True,
    ),
    "fractmorph": Recipe(
        architecture="fractmorph",
        steps=400 * 200,
        loss=Loss(
            correlation=1.0,
            correlation_box=(9, 9, 9),
            thick_slice_correlation_box=(9, 9, 9),
            diffusion=1.0,
            diffusion_in_voxels=True,
        ),
        optimisation=Optimisation(learning_rate=1e-4),
        variation=Variation(mirrored=(True, True, True), turn_degrees=5, zoom=0.1),
    ),
    "rfr-wwanet": Recipe(
        architecture="rfr-wwanet",
        epochs=300,
        loss=Loss(squared_difference=1.0, diffusion=0.04, diffusion_in_voxels=True),
        optimisation=Optimisation(learning_rate=1e-4),
        hounsfield=(-200.0, 300.0),
    ),
}


def fitted_recipe(
    recipe: Recipe,
    settings: TrainingSettings,
    *,
    compact: bool,
    thick_slices: bool,
    series: bool,
    labels: bool,
    epoch_steps: float,
) -> Recipe:
    """A recipe with the settings' changes, whose `loss` is the one to use. With only a time budget, `steps` is 0."""
    loss = recipe.loss
    if labels and recipe.loss_with_labels:
        loss = recipe.loss_with_labels
    elif series and recipe.loss_for_series:
        loss = recipe.loss_for_series
    usual_steps = 0 if settings.minutes else recipe.steps or math.ceil(recipe.epochs * epoch_steps)
    usual_rate = recipe.optimisation.learning_rate
    if settings.start_from:
        usual_rate *= _FINE_TUNING_RATE
    if not compact:
        usual_rate *= recipe.optimisation.large_network_factor
    return replace(
        recipe,
        steps=settings.steps or usual_steps,
        loss=replace(loss, diffusion=loss.diffusion * settings.smoothness),
        optimisation=replace(recipe.optimisation, learning_rate=settings.learning_rate or usual_rate),
        variation=_fitted_variation(recipe, settings, thick_slices),
    )


def _fitted_variation(recipe: Recipe, settings: TrainingSettings, thick_slices: bool) -> Variation:
    if not settings.augment:
        return Variation()
    if not recipe.follows_poses:
        return recipe.variation
    # Thick slices are planned by hand, so they come in every pose.
    if settings.poses == "any" or (settings.poses == "auto" and thick_slices):
        return replace(recipe.variation, mirrored=(True, True, True), any_turn=True)
    if settings.poses == "mirrored":
        return replace(recipe.variation, mirrored=(False, False, True))
    return recipe.variation
