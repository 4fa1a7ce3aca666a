"""Training a model, resumably."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..devices import choose_device, gpu_is_full
from ..errors import Cancelled, FractMorphError, InputError
from ..files import PathLike
from ..models import ModelCard
from ..models.model import Model
from ..progress import CancelCallback, Progress, ProgressCallback
from ..settings import TrainingSettings
from ..signatures import takes_settings
from .checkpoints import History, resume, write_checkpoint
from .choices import choose
from .cuda_graphs import recordable
from .curves import curves_folder, plot_curves
from .plan import plan_training
from .processes import joined
from .sources import Member
from .trainer import Trainer

_FEWEST_STEPS_BETWEEN_VALIDATIONS = 25
# Reading a loss makes Python wait for the GPU, so it is done only now and then.
_STEPS_BETWEEN_READINGS = 10


@takes_settings(TrainingSettings)
def train(
    cases: PathLike,
    output: PathLike,
    *,
    atlas: PathLike | None = None,
    atlas_labels: PathLike | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> ModelCard:
    """Train a model on your own scans, and write it with a plot of its training curves beside it.

    A checkpoint lies beside the output until the run ends, and the same call continues from it.

    Args:
        cases: A cases table, a folder of scans, or the ACDC download.
        output: The model file to write. Its name ends in `.safetensors`.
        atlas: The fixed image of every pair, for a model that registers scans to one atlas.
        atlas_labels: Its labels.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.

    Returns:
        The new model's card.

    Raises:
        InputError: The scans or a setting cannot be used, or the output exists already.
    """
    settings, output = TrainingSettings.of(keywords), Path(output)
    if atlas_labels and not atlas:
        raise InputError("There are labels for an atlas, but no atlas. Give both.")
    reference = None
    if atlas:
        reference = Member(Path(atlas).absolute(), Path(atlas_labels).absolute() if atlas_labels else None)
    _check_outputs(output)
    started = time.monotonic()
    with _memory_advice(), joined(choose_device(settings.device)) as processes:
        whole = Progress(progress, cancel) if processes.is_main else Progress()
        # Training seeds torch, which must not disturb the caller's random numbers.
        gpus = [processes.device] if processes.device.type == "cuda" else []
        with torch.random.fork_rng(gpus), recordable(processes.device):
            choices = choose(settings, checkpoint_path(output))
            plan = plan_training(Path(cases), reference, output.stem, choices, processes, whole.part(0, 0))
            trainer = Trainer(plan, processes)
            return _Run(trainer, output, whole, preparation_seconds=time.monotonic() - started).finish()


def checkpoint_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.checkpoint.safetensors")


def curves_path(output: Path) -> Path:
    return output.with_name(f"{output.stem}.curves.png")


@contextmanager
def _memory_advice() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not (gpu_is_full(error) or "DefaultCPUAllocator" in str(error)):
            raise
        raise FractMorphError("There is not enough memory. Train with a smaller batch size or shape.") from error


def _check_outputs(output: Path) -> None:
    if output.suffix.lower() != ".safetensors":
        raise InputError(f"Cannot write the model {output}. End its name in .safetensors.")
    # A folder that cannot be written to must show now, not hours later.
    curves_folder(curves_path(output)).check()
    if output.exists():
        raise InputError(f"{output} exists already. Remove it, or choose another name for the model.")


class _Run:
    def __init__(self, trainer: Trainer, output: Path, progress: Progress, *, preparation_seconds: float) -> None:
        self.trainer, self.plan, self.processes = trainer, trainer.plan, trainer.processes
        self.output, self.progress = output, progress
        self.history: History = resume(checkpoint_path(output), trainer)
        self.unread: list[Tensor] = []
        budget_seconds = 60 * (self.plan.settings.minutes or math.inf)
        # Reading and aligning count against the budget, but leave at least half of it for learning.
        self.learning_seconds = max(budget_seconds - preparation_seconds, budget_seconds / 2)

    def finish(self) -> ModelCard:
        history, saved_at = self.history, time.monotonic()
        started = saved_at - history.seconds
        (done,) = self.processes.from_main(self._share_done())
        while done < 1:
            history.step += 1
            self.unread.append(self.trainer.step(history.step, done))
            history.seconds = time.monotonic() - started
            done_before = done
            asked_to_stop = bool(self.progress.cancel and self.progress.cancel())
            done, stopping = self.processes.from_main(self._share_done(), asked_to_stop)

            validating = self._validation_is_due(done_before, done)
            saving = stopping or time.monotonic() - saved_at > self.plan.settings.checkpoint_seconds
            if validating or saving or done >= 1 or history.step % _STEPS_BETWEEN_READINGS == 1:
                self._read_losses()
            if self.processes.is_main and validating:
                history.add_score(self.trainer.score(self.plan.validation), self.trainer.network)
            if self.processes.is_main and saving:
                write_checkpoint(checkpoint_path(self.output), self.trainer, history)
                self._plot()
                saved_at = time.monotonic()
            if stopping:
                raise Cancelled("Cancelled. The same call continues from here.")
            Progress(self.progress.callback, stage=self._status()).report(done)
        return self._write_model() if self.processes.is_main else self.plan.model.card

    def _share_done(self) -> float:
        steps = self.plan.recipe.steps or math.inf
        return min(1, max(self.history.step / steps, self.history.seconds / self.learning_seconds))

    def _validation_is_due(self, before: float, done: float) -> bool:
        last = self.history.scores[-1][0] if self.history.scores else 0
        marks = self.plan.recipe.validations
        passed_a_mark = int(done * marks) > int(before * marks)
        due = done >= 1 or (passed_a_mark and self.history.step - last >= _FEWEST_STEPS_BETWEEN_VALIDATIONS)
        return due and bool(self.plan.validation)

    def _read_losses(self) -> None:
        """Nothing is scored or written without this check just before."""
        losses, self.unread = torch.stack(self.unread).tolist(), []
        weights = torch.stack([value.detach().norm() for value in self.trainer.network.parameters()])
        if not (np.isfinite(losses).all() and weights.isfinite().all()):
            checkpoint = checkpoint_path(self.output)
            kept = f" {checkpoint} is from before that: rename it to fine-tune from it." if checkpoint.exists() else ""
            raise FractMorphError(f"Training diverged by step {self.history.step}. Use a lower learning rate.{kept}")
        self.history.losses += losses

    def _status(self) -> str:
        history, steps = self.history, self.plan.recipe.steps
        status = f"Step {history.step}" + (f" of {steps}" if steps else "")
        if history.losses:
            status += f", loss {np.mean(history.losses[-100:]):.3g}"
        return status + (f", {self._scored(history.scores[-1][1])}" if history.scores else "")

    def _scored(self, score: float) -> str:
        return f"validation Dice {100 * score:.1f}" if self.plan.label_count else f"validation image loss {-score:.3g}"

    def _plot(self) -> None:
        # On Windows, a viewer that shows the picture may lock it.
        with suppress(PermissionError):
            plot_curves(self.history, curves_path(self.output), labels=bool(self.plan.label_count))

    def _write_model(self) -> ModelCard:
        history, scores = self.history, ""
        if self.output.exists():
            write_checkpoint(checkpoint_path(self.output), self.trainer, history)
            raise InputError(f"{self.output} appeared during training. Move it away, and repeat the command to finish.")
        if history.best_weights:
            self.trainer.network.load_state_dict(history.best_weights)
            step, score = history.best
            pairs = len(self.plan.validation)
            scores = f"In its window, on {pairs} held-out pairs, which picked step {step:,}: {self._scored(score)}"
        card = self.trainer.calibrated_card()
        card = replace(card, scores=scores, training=card.training | {"steps": history.step})
        Model(card, self.trainer.network).save(self.output)
        self._plot()
        checkpoint_path(self.output).unlink(missing_ok=True)
        curves_folder(curves_path(self.output)).disown()
        return card
