"""A network's steps on its training pairs, and its score on others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..devices import mixed_precision
from ..models import ModelCard
from ..networks import Prediction
from ..registration.prediction.accept import certainties
from .augment import Batch, make_batch
from .cuda_graphs import CudaGraphed
from .objective import loss, mismatch, overlap
from .optimiser import Optimiser
from .order import pairs_of_step, window_depths
from .pairs import TrainingPair
from .plan import TrainingPlan
from .processes import ProcessGroup
from .recipes import Variation

_CALIBRATION_PAIRS = 7
_LOWEST_CERTAINTY = 0.3


class Trainer:
    def __init__(self, plan: TrainingPlan, processes: ProcessGroup) -> None:
        self.plan, self.processes = plan, processes
        self.network, self.window = plan.model.network.to(processes.device), plan.model.card.preprocessing
        self.optimiser = Optimiser(self.network, plan.recipe.optimisation, mixed=plan.settings.mixed_precision)
        self._depths = window_depths(plan.training, self.window)
        self._differentiate, self._update = CudaGraphed(self._loss_and_gradient), CudaGraphed(self.optimiser.step)

    def step(self, number: int, done: float) -> Tensor:
        """Returns the loss. `done` is the share of the run before this step."""
        plan, settings, processes = self.plan, self.plan.settings, self.processes
        crop = plan.recipe.variation.other_scanners and self.window.thick_slices
        chosen, depth = pairs_of_step(
            self._depths, settings.batch_size * processes.size, settings.seed, number, crop=crop
        )
        places = range(processes.rank * settings.batch_size, (processes.rank + 1) * settings.batch_size)
        rngs = [np.random.default_rng([settings.seed, 1, number, place]) for place in places]
        batch = make_batch(
            [plan.training[chosen[place]] for place in places],
            rngs,
            self.window,
            plan.recipe.variation,
            plan.label_count,
            searches=bool(plan.model.card.label_volumes_ml),
            depth=depth,
        )
        # The network itself may draw, as drop path does.
        torch.manual_seed(rngs[0].integers(2**62))
        value = processes.average(self._differentiate(batch.images, batch.labels, batch.spacing_mm))
        processes.average(self.optimiser.gradient)
        self._update(self.optimiser.schedule(number, done))
        return value

    def score(self, pairs: Sequence[TrainingPair]) -> float:
        """Higher is better: the mean Dice in the window or, without labels, the negative of the images' loss."""
        scores = [
            overlap(prediction, batch)
            if self.plan.label_count
            else -mismatch(prediction, batch, self.plan.recipe.loss, self.window.thick_slices)
            for prediction, batch in map(self._unvaried, pairs)
        ]
        return float(torch.stack(scores).mean())

    def calibrated_card(self) -> ModelCard:
        """A briefly trained network is less sure of everything, so it is held to what it shows on its own kind."""
        plan, card = self.plan, self.plan.model.card
        pairs = (plan.validation + plan.training)[:_CALIBRATION_PAIRS] if card.label_volumes_ml else []
        logits = [self._unvaried(pair)[0].label_logits for pair in pairs]
        doubts = [1 - float(certainties(each.softmax(1)[:, 1:]).min()) for each in logits if each is not None]
        if not doubts:
            return card
        # It may be twice as doubtful as it usually is.
        least_certainty = np.clip(1 - 2 * np.median(doubts), _LOWEST_CERTAINTY, card.least_certainty)
        return replace(card, least_certainty=round(float(least_certainty), 3))

    def _loss_and_gradient(self, *parts: Tensor) -> Tensor:
        batch = Batch(*parts)
        value = loss(self._predict(batch), batch, self.plan.recipe.loss, self.window.thick_slices)
        self.optimiser.differentiate(value)
        return value.detach()

    def _predict(self, batch: Batch) -> Prediction:
        with mixed_precision(self.processes.device, self.plan.settings.mixed_precision):
            return self.network.predict(*batch.images.chunk(2))

    @torch.no_grad()
    def _unvaried(self, pair: TrainingPair) -> tuple[Prediction, Batch]:
        batch = make_batch([pair], [np.random.default_rng(0)], self.window, Variation(), self.plan.label_count)
        self.network.eval()
        prediction = self._predict(batch)
        self.network.train()
        return prediction, batch
