"""A network with its card, stored as one safetensors file. Loading one never runs code from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from .. import networks
from ..errors import InputError
from ..safe_writing import written_whole
from .card import ModelCard, read_card

_EXTRA = "extra/"


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: networks.RegistrationNetwork

    @classmethod
    def untrained(cls, card: ModelCard) -> Model:
        return cls(card, networks.build(card.architecture, card.preprocessing.shape, **card.network_options))

    def save(self, path: Path, extra: dict[str, Tensor] | None = None) -> None:
        """Write the file. `extra` tensors, such as an optimiser's, make it a checkpoint; it still loads as a model."""
        tensors = self.network.state_dict() | {_EXTRA + name: value for name, value in (extra or {}).items()}
        plain = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
        with written_whole(path) as draft:
            draft.write_bytes(safetensors.torch.save(plain, self.card.to_metadata()))


def read_model(path: Path) -> tuple[Model, dict[str, Tensor]]:
    """A model on the CPU, and the extra tensors that were saved with it."""
    card = read_card(path)
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        extra = {name.removeprefix(_EXTRA): tensors.pop(name) for name in list(tensors) if name.startswith(_EXTRA)}
        # Building a network draws random numbers, which must not disturb the caller's.
        with torch.random.fork_rng(devices=[]):
            model = Model.untrained(card)
        model.network.load_state_dict(tensors)
    except (safetensors.SafetensorError, InputError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"The weights in {path} are damaged. Copy or train the model again.") from error
    if not all(value.isfinite().all() for value in tensors.values()):
        raise InputError(f"The weights in {path} are not all finite. Copy or train the model again.")
    return model, extra


def load_model(path: Path, device: torch.device) -> Model:
    """A model ready to predict. It is kept in memory until its file changes."""
    return _load_model(path.resolve(), path.stat().st_mtime_ns, device)


@lru_cache(maxsize=2)
@torch.inference_mode(False)
def _load_model(path: Path, _modified_ns: int, device: torch.device) -> Model:
    model, _ = read_model(path)
    model.network.to(device).eval().requires_grad_(False)
    return model
