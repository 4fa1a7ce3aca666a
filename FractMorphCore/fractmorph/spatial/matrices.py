"""Many 3×3 matrices at once. Each is given by its columns a, b and c, which are arrays or tensors (3, ...)."""

from __future__ import annotations

from typing import Any

import numpy as np


def determinant(a: Any, b: Any, c: Any) -> Any:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0])


def solve(columns: np.ndarray, vectors: np.ndarray, least_determinant: float) -> np.ndarray:
    """The vectors (3, N) that matrices (3, 3, N) map to `vectors`, by Cramer's rule. LAPACK takes ten times as long."""
    a, b, c = columns
    minors = np.stack([determinant(vectors, b, c), determinant(a, vectors, c), determinant(a, b, vectors)])
    return minors / np.maximum(determinant(a, b, c), least_determinant)
