"""Turning a solver's displacement field, which is linear between its nodes, into a cubic B-spline without folds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..progress import SILENT, Progress
from .bsplines import INTERPOLATING, prefilter_matrix
from .fading import faded
from .filters import BandedMatrix, Filter
from .folds import unfold
from .grid import Grid
from .raster import Raster
from .sampling import map_vectors
from .spline import STILL_LAYERS, Spline

# With this share the spline is about as sharp as the linear field. Any sharper, and it is harder to invert.
_APPROXIMATING = 0.06
_MOST_VOXELS_PER_INTERPOLATED_NODE = 1.2


@dataclass(frozen=True)
class FittedSpline:
    spline: Spline
    field: Raster
    """The field, in its own voxels, with the changes that fading and unfolding made."""
    shrinkage: float
    """The factor by which all the motion had to shrink to lose its folds; mostly 1."""


def fit_spline(field: Raster, scan: Grid, progress: Progress = SILENT) -> FittedSpline:
    """The spline has a knot at each node of the field, and fades to zero beyond them.

    `scan` is the fixed scan's grid, with the field's order of axes. Along an axis where each voxel has a node of its
    own, as across thick slices, the spline passes through the nodes.
    """
    device, rim = field.values.device, STILL_LAYERS - 1
    values, nodes = faded(field.values.cpu().numpy(), field.grid)
    knots = nodes.region(-rim, np.add(nodes.shape, 2 * rim))
    has_every_voxel = nodes.spacing_mm < _MOST_VOXELS_PER_INTERPOLATED_NODE * scan.spacing_mm
    shares = np.where(has_every_voxel, INTERPOLATING, _APPROXIMATING).tolist()
    prefilters = [prefilter_matrix(size, share)[1:-1] for size, share in zip(nodes.shape, shares, strict=True)]
    coefficients = functional.pad(_filtered(torch.from_numpy(values).to(device), prefilters), [STILL_LAYERS] * 6)
    shrinkage = unfold(coefficients, knots.spacing_mm.tolist(), tuple(has_every_voxel.tolist()), progress)
    blurs = [_blur_matrix(size, share)[rim:-rim] for size, share in zip(knots.shape, shares, strict=True)]
    in_mm = torch.stack(map_vectors(knots.index_to_world, coefficients).unbind(), -1).cpu().numpy()
    return FittedSpline(Spline.rounded(in_mm, knots), Raster(_filtered(coefficients, blurs), nodes), shrinkage)


def _blur_matrix(size: int, share: float) -> np.ndarray:
    """The inverse of `prefilter_matrix`."""
    return (1 - 2 * share) * np.eye(size) + share * (np.eye(size, k=1) + np.eye(size, k=-1))


def _filtered(values: Tensor, matrices: list[np.ndarray]) -> Tensor:
    return Filter(tuple(BandedMatrix.of(matrix, values.device) for matrix in matrices))(values)
