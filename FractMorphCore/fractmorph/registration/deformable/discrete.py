"""A discrete search for motion that is too large for the solver to follow.

Every cell of the fixed scan is tried at every shift within reach. Each then takes the mean of its likely shifts, and is
coupled ever more tightly to its neighbours. This is the coupled convex search of Heinrich et al. (WBIR 2014), with a
soft choice in place of the best shift.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ...progress import SILENT, Progress
from ...spatial.filters import Filter
from ...spatial.raster import Raster
from ..blocks import Tiling
from ..overlay import Overlay

_CELL_VOXELS = 3
# A cell with less than this share of the mean edge energy has little say.
_FAINT = 0.1
# In cells: the Gaussians that smooth the scores, and the shifts.
_SCORE_WIDTH, _SHIFT_WIDTH = 0.7, 0.5
# What a squared voxel between a cell's shift and its neighbours' costs, in each round.
_COUPLINGS = np.geomspace(0.0005, 0.03, 6).tolist()
# A shift that scores this much less than another is e times less likely.
_TEMPERATURE = 0.012
# Four likelihoods are multiplied. Lower exponents would give denormal numbers, which are very slow.
_LEAST_EXPONENT = -20.0


def discrete_search(overlay: Overlay, reach_voxels: float, progress: Progress = SILENT) -> Raster:
    """A rough field, in its own voxels, that precedes the overlay's linear transform."""
    tiling = Tiling(overlay.pair, _CELL_VOXELS, reach_voxels)
    cells, cell_mm = tiling.grid, _CELL_VOXELS * overlay.pair.spacing_mm
    scores = _correlations(overlay, tiling)
    pool, smooth = (Filter.between(cells, cells, scores.device, w * cell_mm) for w in (_SCORE_WIDTH, _SHIFT_WIDTH))
    scores = _across_cells(scores, pool, cells.shape)
    best = scores.amax(1, keepdim=True)
    lead = best[:, 0] - scores.mean(1)
    likelihoods = scores.sub_(best).div_(_TEMPERATURE).clamp_(min=_LEAST_EXPONENT).exp_().unflatten(1, tiling.shape)
    axes = [
        scores.new_tensor(np.arange(-n, n + 1) * step)
        for n, step in zip(tiling.reach, tiling.steps_voxels, strict=True)
    ]
    field = scores.new_zeros(3, len(scores))
    for done, coupling in enumerate(_COUPLINGS):
        progress.report(done / len(_COUPLINGS))
        shifts, evidence = _mean_shifts(likelihoods, axes, field, coupling / _TEMPERATURE)
        # A cell counts by how much better than usual it scores near its neighbours' shift.
        confidence = (lead + _TEMPERATURE * evidence.log()).clamp_(min=0.02).square_()
        sums = smooth(torch.cat([shifts * confidence, confidence[None]]).unflatten(1, cells.shape)).flatten(1)
        field = sums[:3] / sums[3]
    field *= field.new_tensor(overlay.pair.spacing_mm / cells.spacing_mm)[:, None]
    return Raster(field.unflatten(1, cells.shape), cells)


def _correlations(overlay: Overlay, tiling: Tiling) -> Tensor:
    """(cells, shifts): how well the orientations agree."""
    cells = tiling.blocks(overlay.pair.orientations * overlay.shared_weight).flatten(0, 2)
    places = cells.new_ones(tiling.grid.shape).nonzero()
    own = cells.square().flatten(1).sum(1, keepdim=True)
    faint = _FAINT * own.mean() + 1e-9
    products = tiling.products(
        cells * (own + faint).rsqrt()[..., None, None, None], overlay.orientations * overlay.weight, places
    )
    other = tiling.sums(overlay.energy[None]).reshape(products.shape)
    return products.mul_(other.add(faint).rsqrt_())


def _across_cells(scores: Tensor, smooth: Filter, shape: tuple[int, ...]) -> Tensor:
    """Filters (cells, shifts) along its first axis, without the cost of transposing it."""
    values = scores.unflatten(0, shape)
    for axis, matrix in enumerate(smooth.matrices, -4):
        values = matrix.along(values, axis) if matrix else values
    return values.flatten(0, 2)


def _mean_shifts(likelihoods: Tensor, axes: list[Tensor], centres: Tensor, precision: float) -> tuple[Tensor, Tensor]:
    """Each cell's expected shift (3, N) under a Gaussian prior around its centre; and its total likelihood (N,).

    The prior is separable, so the sums go over one axis of `likelihoods` (N, *shifts) after the other.
    """
    moments = likelihoods
    for shifts, centre in zip(axes, centres, strict=True):
        prior = (shifts - centre[:, None]).square_().mul_(-precision).clamp_(min=_LEAST_EXPONENT).exp_()
        summed = torch.stack([prior, prior * shifts], 1) @ moments.reshape(len(prior), len(shifts), -1)
        moments = summed.transpose(1, 2)
    moments = moments.reshape(-1, 2, 2, 2)
    total = moments[:, 0, 0, 0]
    return torch.stack([moments[:, 1, 0, 0], moments[:, 0, 1, 0], moments[:, 0, 0, 1]]) / total, total
