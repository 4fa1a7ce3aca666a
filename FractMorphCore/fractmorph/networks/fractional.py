"""The discrete fractional Fourier transform: exact, centred and unitary."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


@lru_cache(maxsize=64)
def _hermite_basis(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal eigenvectors of the centred DFT as columns, and the Hermite order of each.

    They are those of a discrete harmonic oscillator, which commutes with the DFT. Its even and odd vectors are
    found apart, because an even and an odd one can share an eigenvalue and would then mix.
    """
    identity, n = np.eye(size), np.arange(size)
    oscillator = np.roll(identity, 1, 0) + np.roll(identity, -1, 0) + np.diag(2 * np.cos(2 * np.pi * n / size))
    parity, by_parity = np.linalg.eigh(identity[-n % size])
    vectors, orders = [], []
    for lowest, subspace in enumerate((by_parity[:, parity > 0], by_parity[:, parity < 0])):
        _, rotation = np.linalg.eigh(-subspace.T @ oscillator @ subspace)
        vectors.append(subspace @ rotation)
        orders.append(lowest + 2 * np.arange(subspace.shape[1]))
    return np.fft.fftshift(np.hstack(vectors), axes=0), np.concatenate(orders)


@lru_cache(maxsize=256)
def _matrix(size: int, order: float) -> np.ndarray:
    vectors, hermite_orders = _hermite_basis(size)
    return (vectors * np.exp(-0.5j * np.pi * order * hermite_orders)) @ vectors.T


def frft(x: Tensor, order: float) -> Tensor:
    """The fractional Fourier transform over the last three axes, as a complex tensor.

    Order 0 is the identity and order 1 the centred orthonormal FFT. Orders add, so `-order` inverts.
    """
    x = x.to(torch.complex128 if x.dtype in (torch.float64, torch.complex128) else torch.complex64)
    for _ in range(3):
        # The matrix is symmetric. Three turns of the axes bring each one last, and then all back in place.
        x = (x @ x.new_tensor(_matrix(x.shape[-1], float(order)))).movedim(-1, -3)
    return x
