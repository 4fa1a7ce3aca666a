"""Choosing where tensors live."""

from __future__ import annotations

import torch

from .errors import InputError


def choose_device(choice: str) -> torch.device:
    """'auto' is CUDA if torch can use it, and else the CPU."""
    if choice == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if choice == "cuda":
        raise InputError("This installation of torch finds no CUDA GPU. Set the device to auto or cpu.")
    return torch.device("cpu")
