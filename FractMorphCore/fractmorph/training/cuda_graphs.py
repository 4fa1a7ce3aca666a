"""Recording a function's GPU calls once, and replaying them.

A step of a small network is thousands of short calls, which Python issues several times slower than a GPU runs them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch
from torch import Tensor

Output = TypeVar("Output", Tensor, None)

# Each recording keeps its own copy of the inputs, and takes a moment to make.
_MOST_RECORDINGS = 32


@contextmanager
def recordable(device: torch.device) -> Iterator[None]:
    """All use of `CudaGraphed` belongs within this, since CUDA cannot record its default stream."""
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream(device)):
            yield
    finally:
        torch.cuda.synchronize(device)


class CudaGraphed(Generic[Output]):
    """Calls `function`, which must not wait for the GPU nor copy to it. On a CPU that is all.

    On a GPU, the second call with inputs of the same shapes is recorded, and later ones replay it.
    """

    def __init__(self, function: Callable[..., Output]) -> None:
        self._function: Callable[..., Output] = function
        self._seen: set[tuple[torch.Size, ...]] = set()
        self._recordings: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Output]] = {}

    def __call__(self, *inputs: Tensor) -> Output:
        shapes = tuple(value.shape for value in inputs)
        if shapes not in self._recordings:
            if not inputs[0].is_cuda or shapes not in self._seen or len(self._recordings) == _MOST_RECORDINGS:
                self._seen.add(shapes)
                return self._function(*inputs)
            self._record(shapes, [value.clone() for value in inputs])
        graph, slots, output = self._recordings[shapes]
        for slot, value in zip(slots, inputs, strict=True):
            slot.copy_(value)
        graph.replay()
        # The recordings share their working memory, so the next may write over this output.
        return output if output is None else output.clone()

    def _record(self, shapes: tuple[torch.Size, ...], slots: list[Tensor]) -> None:
        graph = torch.cuda.CUDAGraph()
        pool = next((earlier.pool() for earlier, _, _ in self._recordings.values()), None)
        with torch.cuda.graph(graph, pool, torch.cuda.current_stream(), capture_error_mode="thread_local"):
            self._recordings[shapes] = graph, slots, self._function(*slots)
