"""What a run has done so far, and the checkpoint that keeps it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError
from ..models.model import Model, read_model
from .trainer import Trainer

_BEST = "best/"


@dataclass
class History:
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)
    """Of each step."""
    scores: list[tuple[int, float]] = field(default_factory=list)
    """Of each validation, after its step."""
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def best(self) -> tuple[int, float]:
        return max(self.scores, key=lambda entry: entry[1], default=(self.step, -math.inf))

    def add_score(self, score: float, network: torch.nn.Module) -> None:
        if score > self.best[1]:
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}
        self.scores.append((self.step, score))


def write_checkpoint(path: Path, trainer: Trainer, history: History) -> None:
    """A model file with the latest weights, and all else that the run needs to continue."""
    extra = trainer.optimiser.state | {_BEST + name: value for name, value in history.best_weights.items()}
    extra["scans"] = _brightness(trainer)
    extra["losses"] = torch.tensor(history.losses)
    extra["scores"] = torch.tensor(history.scores, dtype=torch.float64).view(-1, 2)
    extra["seconds"] = torch.tensor(history.seconds, dtype=torch.float64)
    Model(trainer.calibrated_card(), trainer.network).save(path, extra)


def resume(path: Path, trainer: Trainer) -> History:
    """Bring the trainer to where the main process's checkpoint was written, if it has one."""
    history, processes = History(), trainer.processes
    if processes.is_main and path.exists():
        history = _read_checkpoint(path, trainer)
    for values in (*trainer.network.state_dict().values(), *trainer.optimiser.state.values()):
        processes.broadcast(values)
    history.step = int(processes.from_main(history.step)[0])
    return history


def _brightness(trainer: Trainer) -> Tensor:
    """Of both scans of every pair. It tells other data apart, and unlike a digest it survives rounding."""
    return torch.tensor([[pair.fixed.brightness, pair.moving.brightness] for pair in trainer.plan.training])


def _read_checkpoint(path: Path, trainer: Trainer) -> History:
    stored, extra = read_model(path)
    earlier, now, brightness = stored.card, trainer.plan.model.card, _brightness(trainer)
    changed = [name for name, value in earlier.training.items() if now.training.get(name, value) != value]
    same_scans = (
        "scans" in extra and extra["scans"].shape == brightness.shape and extra["scans"].allclose(brightness, 1e-3)
    )
    if changed or not same_scans or earlier.preprocessing != now.preprocessing:
        what = f"other settings ({', '.join(changed)})" if changed else "other scans"
        raise InputError(f"{path} is from a run with {what}. Choose another name, or continue it: {earlier.command}")
    trainer.network.load_state_dict(stored.network.state_dict())
    try:
        for name, value in trainer.optimiser.state.items():
            value.copy_(extra[name])
        losses, scores = extra["losses"].tolist(), [(int(step), score) for step, score in extra["scores"].tolist()]
        best = {name.removeprefix(_BEST): value for name, value in extra.items() if name.startswith(_BEST)}
        return History(len(losses), float(extra["seconds"]), losses, scores, best)
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} is damaged as a checkpoint. Rename it, and fine-tune from it.") from error
