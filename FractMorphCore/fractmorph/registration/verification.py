"""Judging a transform by the directions of the scans' edges, which the solver does not optimise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from torch import Tensor

from ..spatial import LabelMap
from ..spatial.raster import Raster
from .blocks import match_blocks
from .evidence import MISALIGNED, UNVERIFIED, VERIFIED, Verification
from .linear.align import align
from .overlay import EdgePair, Overlay
from .scan import Scan
from .spacings import longest_side

_JUDGING_VOXELS, _FEWEST_JUDGING_VOXELS = 160_000, 25_000
_WEAKEST_MATCH, _CLEAR_GAIN = 0.3, 0.15
_BEYOND_DOUBT = 0.9
# Poses differ if they put the scan's corners further apart than this share of its length.
_OTHER_POSE_SHARE = 0.2
_NEGLIGIBLE_LOSS = 0.01
# Local agreement within this range counts ever more as a match.
_MATCHED = (0.45, 0.6)
# Harm is certain once the logarithm of the local mismatch has risen by this much.
_CERTAIN_RISE = 0.2
# Within these ranges, a fall of that logarithm and a gain in local agreement become proof of motion.
_PROVING_FALL, _PROVING_GAIN = (0.6, 0.85), (0.04, 0.08)


def judge_of(fixed: Scan, moving: Scan, pose: np.ndarray) -> EdgePair:
    """Two equalised scans at the resolution at which they are assessed and verified."""
    # Averaging two or more voxels takes out some noise, unless the scans have too few to spare.
    voxels = max(fixed.grid.voxel_count, moving.grid.voxel_count) * 0.4
    return EdgePair(fixed, moving, pose, min(max(voxels, _FEWEST_JUDGING_VOXELS), _JUDGING_VOXELS))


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
        voxel_ratio=overlay.pair.voxel_ratio,
    )
    return verification, LabelMap(labels, matches.grid, "the map of verification")


def with_rival(
    verification: Verification, judge: EdgePair, linear: np.ndarray, scans: tuple[Scan, Scan]
) -> Verification:
    """For a result whose pose was not searched for: how its `linear` part compares with a search's pose."""
    if verification.verified_share > _BEYOND_DOUBT:
        return verification
    pose = align(*scans).rigid
    if judge.grid.distance_between(pose, linear) < _OTHER_POSE_SHARE * longest_side(judge.grid):
        # A deformation makes up for so small a difference.
        return verification
    rival = judge_of(*scans, pose).overlay(pose)
    return replace(verification, pose_agreements=(judge.overlay(linear).agreement, rival.agreement))


def is_worse(after: Overlay, before: Overlay) -> bool:
    return after.agreement < before.agreement - _NEGLIGIBLE_LOSS


def local_support(after: Overlay, before: Overlay, *, needs_proof: bool) -> Raster:
    """From 0 to 1: how much of a deformation to keep at each place.

    It is taken back where the scans matched before it and match less well after. If it `needs_proof`, it is kept only
    around the places where they match clearly better.
    """
    old, new = before.local_agreement, after.local_agreement
    rise = ((1.02 - new.values) / (1.02 - old.values)).log_()
    if needs_proof:
        proof = _ramp(-rise, *_PROVING_FALL) * _ramp(new.values - old.values, *_PROVING_GAIN)
        return _widened(Raster(proof, old.grid), 3 * before.pair.spacing_mm, 8)
    harm = _ramp(rise, 0, _CERTAIN_RISE) * _ramp(old.values, *_MATCHED)
    return Raster(1 - _widened(Raster(harm, old.grid), 2 * before.pair.spacing_mm, 1.3).values, old.grid)


def _ramp(values: Tensor, start: float, stop: float) -> Tensor:
    return ((values - start) / (stop - start)).clamp_(0, 1)


def _widened(share: Raster, sigma_mm: float, gain: float) -> Raster:
    """Blurring lowers a small patch, which must still count in full."""
    return Raster((gain * share.blurred(sigma_mm).values).clamp_(max=1), share.grid)
