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
from .curves import curves_folder, plot_curves
from .plan import make_plan
from .record import Record, resume, write_checkpoint
from .replay import recordable
from .sources import Member
from .team import joined
from .trainer import Trainer

_VALIDATIONS = 20
_FEWEST_STEPS_BETWEEN_VALIDATIONS = 25
# Reading a loss makes Python wait for the GPU, so it is done only now and then.
_STEPS_BETWEEN_READINGS = 10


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
    """Train a model and write it to `output`, with a plot of its curves beside it.

    `cases` is a cases table, a folder of scans, or the ACDC download. The keywords are the fields of
    `TrainingSettings`. A checkpoint lies beside the output until the run ends, and the same call continues from it.
    """
    settings, output = TrainingSettings.of(keywords), Path(output)
    if atlas_labels and not atlas:
        raise InputError("There are labels for an atlas, but no atlas. Give both.")
    reference = (
        Member(Path(atlas).absolute(), Path(atlas_labels).absolute() if atlas_labels else None) if atlas else None
    )
    _check_outputs(output)
    with _memory_advice(), joined(choose_device(settings.device)) as team:
        whole = Progress(progress, cancel) if team.leads else Progress()
        # Training seeds torch, which must not disturb the caller's random numbers.
        with torch.random.fork_rng([team.device] if team.device.type == "cuda" else []), recordable(team.device):
            plan = make_plan(Path(cases), reference, output.stem, settings, team, whole.part(0, 0))
            return _Run(Trainer(plan, team), output, whole).finish()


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
    def __init__(self, trainer: Trainer, output: Path, progress: Progress) -> None:
        self.trainer, self.plan, self.team = trainer, trainer.plan, trainer.team
        self.output, self.progress = output, progress
        self.record: Record = resume(checkpoint_path(output), trainer)
        self.unread: list[Tensor] = []

    def finish(self) -> ModelCard:
        record, team, saved_at = self.record, self.team, time.monotonic()
        started, (done,) = saved_at - record.seconds, team.leaders(self._share_done())
        while done < 1:
            record.step += 1
            self.unread.append(self.trainer.step(record.step, done))
            record.seconds, before = time.monotonic() - started, done
            stopping = bool(self.progress.cancel and self.progress.cancel())
            done, stop = team.leaders(self._share_done(), stopping)
            validating = self._validation_is_due(before, done)
            saving = stop or time.monotonic() - saved_at > self.plan.settings.checkpoint_seconds
            if validating or saving or done >= 1 or record.step % _STEPS_BETWEEN_READINGS == 1:
                self._read_losses()
            if team.leads and validating:
                record.add_score(self.trainer.score(self.plan.validation), self.trainer.network)
            if team.leads and saving:
                write_checkpoint(checkpoint_path(self.output), self.trainer, record)
                self._plot()
                saved_at = time.monotonic()
            if stop:
                raise Cancelled("Cancelled. The same call continues from here.")
            Progress(self.progress.callback, stage=self._status()).report(done)
        return self._write_model() if team.leads else self.plan.model.card

    def _share_done(self) -> float:
        steps, minutes = self.plan.recipe.steps or math.inf, self.plan.settings.minutes or math.inf
        return min(1, max(self.record.step / steps, self.record.seconds / 60 / minutes))

    def _validation_is_due(self, before: float, done: float) -> bool:
        last = self.record.scores[-1][0] if self.record.scores else 0
        passed_a_mark = int(done * _VALIDATIONS) > int(before * _VALIDATIONS)
        due = done >= 1 or (passed_a_mark and self.record.step - last >= _FEWEST_STEPS_BETWEEN_VALIDATIONS)
        return due and bool(self.plan.validation)

    def _read_losses(self) -> None:
        """Nothing is scored or written without this check just before."""
        losses, self.unread = torch.stack(self.unread).tolist(), []
        weights = torch.stack([value.detach().norm() for value in self.trainer.network.parameters()])
        if not (np.isfinite(losses).all() and weights.isfinite().all()):
            checkpoint = checkpoint_path(self.output)
            kept = f" {checkpoint} is from before that: rename it to fine-tune from it." if checkpoint.exists() else ""
            raise FractMorphError(f"Training diverged by step {self.record.step}. Use a lower learning rate.{kept}")
        self.record.losses += losses

    def _status(self) -> str:
        record, steps = self.record, self.plan.recipe.steps
        status = f"Step {record.step}" + (f" of {steps}" if steps else "")
        if record.losses:
            status += f", loss {np.mean(record.losses[-100:]):.3g}"
        return status + (f", {self._scored(record.scores[-1][1])}" if record.scores else "")

    def _scored(self, score: float) -> str:
        return f"validation Dice {100 * score:.1f}" if self.plan.label_count else f"validation image loss {-score:.3g}"

    def _plot(self) -> None:
        # On Windows, a viewer that shows the picture may lock it.
        with suppress(PermissionError):
            plot_curves(self.record, curves_path(self.output), labels=bool(self.plan.label_count))

    def _write_model(self) -> ModelCard:
        record, scores = self.record, ""
        if self.output.exists():
            write_checkpoint(checkpoint_path(self.output), self.trainer, record)
            raise InputError(f"{self.output} appeared during training. Move it away, and repeat the command to finish.")
        if record.best_weights:
            self.trainer.network.load_state_dict(record.best_weights)
            (step, score), pairs = record.best, len(self.plan.validation)
            scores = f"In its window, on {pairs} held-out pairs, which picked step {step:,}: {self._scored(score)}"
        card = self.trainer.calibrated_card()
        card = replace(card, scores=scores, training=card.training | {"steps": record.step})
        Model(card, self.trainer.network).save(self.output)
        self._plot()
        checkpoint_path(self.output).unlink(missing_ok=True)
        curves_folder(curves_path(self.output)).disown()
        return card
