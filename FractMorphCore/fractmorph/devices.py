"""Choosing where tensors live, and in what precision networks run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from .errors import InputError

T = TypeVar("T")

_GPU_IS_FULL = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
_UNSUPPORTED_GPU = "This installation of torch cannot run on this GPU"


def choose_device(choice: str) -> torch.device:
    """'auto' is CUDA if torch can use it, and else the CPU."""
    if choice == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available() and _gpu_runs_kernels():
        return torch.device("cuda")
    if choice == "cuda":
        fault = _UNSUPPORTED_GPU if torch.cuda.is_available() else "This installation of torch finds no CUDA GPU"
        raise InputError(f"{fault}. Set the device to auto or cpu.")
    return torch.device("cpu")


def notes_on_device(choice: str) -> list[str]:
    """Says so if 'auto' passes over a GPU."""
    if choice == "auto" and torch.cuda.is_available() and not _gpu_runs_kernels():
        return [f"{_UNSUPPORTED_GPU}, so the CPU was used. To use the GPU, install a build of torch that supports it."]
    return []


def _gpu_runs_kernels() -> bool:
    """Torch finds any card that the driver does, even one that is too old or too new for the kernels in its build."""
    try:
        torch.ones(1, device="cuda").add(1).item()
    except RuntimeError as error:
        return gpu_is_full(error)
    return True


def gpu_is_full(error: RuntimeError) -> bool:
    # A GPU that others have filled fails before torch's allocator is reached, with a plain RuntimeError.
    return isinstance(error, torch.cuda.OutOfMemoryError) or any(words in str(error) for words in _GPU_IS_FULL)


def on_device_or_cpu(choice: str, work: Callable[[torch.device, list[str]], T]) -> T:
    """Work on the chosen device, and again on the CPU if the GPU runs out of memory, with a note that says so."""
    _keep_freed_memory()
    with _as_memory_error():
        try:
            return work(choose_device(choice), notes_on_device(choice))
        except RuntimeError as error:
            if not gpu_is_full(error):
                raise
        return work(torch.device("cpu"), ["The GPU ran out of memory, so the CPU was used."])


@contextmanager
def _as_memory_error() -> Iterator[None]:
    """Where the computer's own memory runs out, torch raises a plain `RuntimeError`."""
    try:
        yield
    except RuntimeError as error:
        if "DefaultCPUAllocator" in str(error):
            raise MemoryError(str(error)) from error
        raise


def _keep_freed_memory() -> None:
    """Spares Linux many page faults, and does nothing elsewhere.

    Its allocator hands freed memory back to the system, which must then clear each page for the next tensor. It keeps
    blocks as large as the largest that it has seen freed, up to 32 MB (see `man mallopt`), so it is shown one.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the processor computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # A torch that cannot tell stays in float32.
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """Within this, a network's layers run in bfloat16 where the processor has it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device), cache_enabled=False)
