"""Judging a transform by the directions of the scans' edges, which the solver does not climb."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..spatial import LabelMap
from ..spatial.raster import Raster
from .blocks import match_blocks
from .evidence import MISALIGNED, UNVERIFIED, VERIFIED, Verification
from .linear.align import align
from .overlay import EdgePair, Overlay
from .scan import Scan

_JUDGING_VOXELS, _FEWEST_JUDGING_VOXELS = 160_000, 25_000
_WEAKEST_MATCH, _CLEAR_GAIN = 0.3, 0.15
_BEYOND_DOUBT = 0.9
_NEGLIGIBLE_LOSS = 0.01
# Local agreement within this range counts ever more as a match.
_MATCHED_FROM, _MATCHED_FULLY = 0.45, 0.6
# Harm is certain once the logarithm of the local mismatch has risen by this much.
_CERTAIN_RISE = 0.2


def judge_of(fixed: Scan, moving: Scan, pose: np.ndarray) -> EdgePair:
    """Two equalised scans at the resolution at which they are assessed and verified."""
    # Averaging two or more voxels takes out some noise, unless the scans have too few to spare.
    spare = max(fixed.grid.voxel_count, moving.grid.voxel_count) * 0.4
    return EdgePair(fixed, moving, pose, min(max(spare, _FEWEST_JUDGING_VOXELS), _JUDGING_VOXELS))


def verify(overlay: Overlay) -> tuple[Verification, LabelMap]:
    """The figures, and the map of where the overlay could be verified, which has a voxel for each block."""
    matches = match_blocks(overlay)
    verified = (matches.offset_voxels < 1) & (matches.best > _WEAKEST_MATCH)
    misaligned = matches.sure & ~verified & (matches.best - matches.in_place > _CLEAR_GAIN)
    labels = np.zeros(matches.grid.shape, np.uint8)
    if overlay.overlap:
        labels[tuple(matches.places.T)] = np.select([verified, misaligned], [VERIFIED, MISALIGNED], UNVERIFIED)
    verification = Verification(
        voxel_mm=overlay.pair.spacing_mm,
        overlap=overlay.overlap,
        agreement=overlay.agreement,
        blocks=len(verified),
        block_agreement=float(matches.in_place.mean()),
        verified_share=float(verified.mean()),
        misaligned_share=float(misaligned.mean()),
    )
    return verification, LabelMap(labels, matches.grid, "the map of verification")


def with_rival(verification: Verification, fixed: Scan, moving: Scan) -> Verification:
    """For a result whose pose was not searched for: how well two equalised scans agree under the one that is."""
    if verification.verified_share > _BEYOND_DOUBT:
        return verification
    pose = align(fixed, moving).rigid
    return replace(verification, rival_agreement=judge_of(fixed, moving, pose).overlay(pose).agreement)


def is_worse(after: Overlay, before: Overlay) -> bool:
    return after.agreement < before.agreement - _NEGLIGIBLE_LOSS


def local_harm(after: Overlay, before: Overlay) -> Raster:
    """From 0 to 1: how surely the scans matched at a place before a deformation, and match less well after it."""
    old, new = before.local_agreement, after.local_agreement
    rise = ((1.02 - new.values) / (1.02 - old.values)).log_()
    worse = rise.div_(_CERTAIN_RISE).clamp_(0, 1)
    matched = ((old.values - _MATCHED_FROM) / (_MATCHED_FULLY - _MATCHED_FROM)).clamp_(0, 1)
    spread = Raster(worse * matched, old.grid).blurred(2 * before.pair.spacing_mm)
    # Blurring lowers a small patch, which must still count in full.
    return Raster((1.3 * spread.values).clamp_(max=1), old.grid)
