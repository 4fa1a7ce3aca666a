"""Training a model on a cases table, resumably."""

from __future__ import annotations

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import io, networks
from ..devices import choose_device
from ..errors import FractMorphError, InputError
from ..files import PathLike
from ..models import ModelCard, read_card
from ..models.model import Model, read_model
from ..progress import CancelCallback, Progress, ProgressCallback
from ..settings import TrainingSettings
from .augment import random_example
from .objective import loss_terms
from .optimiser import Optimiser
from .pairs import TrainingSet, load_training_set

_CHECKPOINT_SECONDS = 60
_WARM_UP_STEPS = 30
_DECAYING_SHARE = 0.8
_CARD_TEXTS = ("purpose", "training_data", "licence")


def train(
    cases: PathLike,
    output: PathLike,
    *,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> ModelCard:
    """Train a model and write it to `output`. The keywords are the fields of `TrainingSettings`.

    A checkpoint lies beside the output until the run ends. The same call, made again, continues from it exactly.
    """
    settings, output, whole = TrainingSettings.of(keywords), Path(output), Progress(progress, cancel)
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or choose another name for the model.")
    networks.check_architecture(settings.architecture)
    output.parent.mkdir(parents=True, exist_ok=True)
    device, rows = choose_device(settings.device), io.read_cases(cases)
    data = load_training_set(rows, labels=settings.labels, align=settings.align, progress=whole.part(0, 0, "Reading"))
    card = _card(output.stem, Path(cases), data, settings)
    checkpoint = output.with_name(f"{output.stem}.checkpoint.safetensors")
    model, optimiser, done = _start(card, checkpoint, settings.seed, device)
    saved_at, mean_loss = time.monotonic(), None
    for step in range(done + 1, settings.steps + 1):
        loss = _take_step(model, optimiser, data, settings, step)
        mean_loss = loss if mean_loss is None else mean_loss + (loss - mean_loss) / min(step - done, 100)
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS or (cancel and cancel()):
            model.save(checkpoint, optimiser.state | {"step": torch.tensor(step)})
            saved_at = time.monotonic()
        whole.part(0, 1, f"Step {step} of {settings.steps}, loss {mean_loss:.3f}").report(step / settings.steps)
    model.save(output)
    checkpoint.unlink(missing_ok=True)
    return card


def _card(name: str, table: Path, data: TrainingSet, settings: TrainingSettings) -> ModelCard:
    training: dict[str, Any] = asdict(settings) | {"table": table.name, "pairs": len(data.pairs)}
    del training["device"]
    texts = {key: training.pop(key) for key in _CARD_TEXTS}
    texts["training_data"] = texts["training_data"] or f"{len(data.pairs)} pairs from {table.name}"
    return ModelCard(
        name=name,
        architecture=training.pop("architecture"),
        network_options={"thick_slices": data.window.thick_slices, "labels": len(data.label_volumes_ml)},
        preprocessing=data.window,
        label_volumes_ml=data.label_volumes_ml,
        refinement="around-labels" if data.label_volumes_ml else "everywhere",
        training=training,
        **texts,
    )


def _start(card: ModelCard, checkpoint: Path, seed: int, device: torch.device) -> tuple[Model, Optimiser, int]:
    """A new network, or the checkpoint's; and the number of steps already taken."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = Model.untrained(card)
    optimiser = Optimiser(model.network.to(device))
    if not checkpoint.exists():
        return model, optimiser, 0
    if read_card(checkpoint) != card:
        raise InputError(f"{checkpoint} is from a run with other data or settings. Repeat those, or remove it.")
    stored, extra = read_model(checkpoint)
    model.network.load_state_dict(stored.network.state_dict())
    for name, value in optimiser.state.items():
        value.copy_(extra[name])
    return model, optimiser, int(extra["step"])


def _take_step(model: Model, optimiser: Optimiser, data: TrainingSet, settings: TrainingSettings, step: int) -> float:
    # Every random choice follows from the step's number, so a checkpoint needs no random state.
    epoch, place = divmod(step - 1, len(data.pairs))
    pair = data.pairs[np.random.default_rng([settings.seed, 0, epoch]).permutation(len(data.pairs))[place]]
    example = random_example(
        pair, data.window, len(data.label_volumes_ml), np.random.default_rng([settings.seed, 1, step])
    )
    example = example.to(next(model.network.parameters()).device)
    loss = torch.stack(list(loss_terms(model.network.predict(*example.images.chunk(2)), example).values())).sum()
    loss.backward()
    if not torch.nn.utils.clip_grad_norm_(model.network.parameters(), 1.0).isfinite():
        raise FractMorphError(f"Training diverged at step {step}. Start again with a lower learning rate.")
    left = (settings.steps + 1 - step) / settings.steps
    optimiser.step(step, settings.learning_rate * min(step / _WARM_UP_STEPS, left / _DECAYING_SHARE, 1))
    return loss.item()
