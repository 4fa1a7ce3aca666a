"""The rigid motion that brings paired points together."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from .grid import affine_matrix


def nearest_rigid(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The rigid 4×4 matrix that takes points (N, 3) nearest to their partners, by least squares."""
    start, end = starts.mean(0), ends.mean(0)
    rotation = Rotation.align_vectors(ends - end, starts - start)[0].as_matrix()
    return affine_matrix(rotation, end - rotation @ start)
