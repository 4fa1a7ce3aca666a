"""The processes that `torchrun` started for one training run; or this process alone."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    """Every process holds the same weights. The main process alone reads the clock and the checkpoint, and writes."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def average(self, values: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            distributed.all_reduce(values)
            values /= self.size
        return values

    def broadcast(self, values: Tensor) -> None:
        """Take the main process's values, in place."""
        if self.size > 1:
            distributed.broadcast(values, 0)

    def from_main(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        shared = torch.tensor(numbers, dtype=torch.float64, device=self.device)
        self.broadcast(shared)
        return shared.tolist()


@contextmanager
def joined(device: torch.device) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
        # Leave together: the main process writes the model after the last message, and the others must not close first.
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
