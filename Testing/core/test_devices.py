"""Choosing a device, with a stand-in for a card that torch finds and has no kernels for."""

import pytest
import torch

from fractmorph import InputError
from fractmorph.devices import choose_device, on_device_or_cpu


def pretend_gpu(monkeypatch, fault):
    def ones(*_, device):
        if fault:
            raise RuntimeError(f"CUDA error: {fault}")
        return torch.zeros(1)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)


def test_auto_passes_over_a_card_without_kernels(monkeypatch):
    pretend_gpu(monkeypatch, "no kernel image is available for execution on the device")
    device, (note,) = on_device_or_cpu("auto", lambda *given: given)
    assert device.type == "cpu"
    assert "cannot run on this GPU, so the CPU was used" in note
    assert on_device_or_cpu("cpu", lambda _, notes: notes) == []
    with pytest.raises(InputError, match="cannot run on this GPU"):
        choose_device("cuda")


@pytest.mark.parametrize("fault", [None, "out of memory"])
def test_a_card_that_works_or_is_only_full_is_chosen(monkeypatch, fault):
    pretend_gpu(monkeypatch, fault)
    assert on_device_or_cpu("auto", lambda device, notes: (device.type, notes)) == ("cuda", [])


def test_a_tensor_that_does_not_fit_in_memory_is_a_memory_error():
    with pytest.raises(MemoryError):
        on_device_or_cpu("cpu", lambda device, notes: torch.empty(2**60, dtype=torch.uint8))
