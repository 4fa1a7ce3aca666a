"""Measuring an aligned pair. This returns numbers, and decides nothing."""

from __future__ import annotations

import numpy as np

from .blocks import match_blocks
from .deformable.discrete import discrete_search
from .evidence import Assessment
from .linear.align import Alignment
from .overlay import EdgePair

_SEARCH_VOXELS, _SEARCH_SHARE, _SEARCH_REACH_VOXELS = 20_000, 1 / 8, 3
# A search on coarse voxels cannot improve on scans that agree this well.
_TOO_CLOSE_TO_SEARCH = 0.75
_EXCELLENT_MATCH = 0.65
_GOOD_MATCH, _FEW_BLOCKS, _CHANCE_BLOCKS = 0.5, 8, 3


def assess(pair: EdgePair, alignment: Alignment) -> Assessment:
    rigid, affine = pair.overlay(alignment.rigid), pair.overlay(alignment.affine)
    linear = deformed = max(rigid, affine, key=lambda overlay: overlay.agreement)
    if linear.agreement < _TOO_CLOSE_TO_SEARCH:
        voxels = min(_SEARCH_VOXELS, _SEARCH_SHARE * pair.grid.voxel_count)
        coarse = EdgePair(pair.fixed, pair.moving, alignment.affine, voxels).overlay(alignment.affine)
        deformed = pair.overlay(alignment.affine, discrete_search(coarse, _SEARCH_REACH_VOXELS))
    matches = match_blocks(linear)
    good = matches.best > _GOOD_MATCH
    gains = matches.best - matches.in_place
    good_gains = np.sort(gains * good)
    excellent_gains = np.sort(gains * (matches.sure & (matches.best > _EXCELLENT_MATCH)))
    # A few blocks find a reversed edge by chance.
    polarities = np.sort(matches.polarity[good])[min(_CHANCE_BLOCKS, good.sum() // 4) :]
    return Assessment(
        voxel_mm=pair.spacing_mm,
        rigid_shift_voxels=pair.grid.distance_between(alignment.rigid, alignment.start) / pair.spacing_mm,
        rigid_agreement=rigid.agreement,
        affine_agreement=affine.agreement,
        deformed_agreement=max(deformed.agreement, linear.agreement),
        polarity=float(polarities.mean()) if len(polarities) else 0.0,
        sure_share=float(matches.sure.mean()),
        typical_match=float(np.median(matches.best)),
        typical_offset_voxels=float(np.median(matches.offset_voxels[good] if good.any() else matches.offset_voxels)),
        far_offset_voxels=float(
            np.percentile(matches.offset_voxels[matches.sure] if matches.sure.any() else matches.offset_voxels, 90)
        ),
        largest_gain=float(max(good_gains[-_FEW_BLOCKS:].mean(), excellent_gains[-2:].mean())),
    )
