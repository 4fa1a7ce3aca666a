"""The numbers that are measured from the images alone: of the aligned pair, and of the result.

An agreement is the correlation of the directions of two scans' edges: 1 for a perfect match, and 0 by chance.
Voxels are those at which the scans were compared.
"""

from __future__ import annotations

from dataclasses import dataclass

VERIFIED, UNVERIFIED, MISALIGNED = 1, 2, 3
MAP_LEGEND = {
    VERIFIED: ("Verified", "#2f9e44"),
    UNVERIFIED: ("Not verified", "#f0c419"),
    MISALIGNED: ("Misaligned", "#e03131"),
}
"""The name and colour of each label of the map of verification. It is 0 where there is no structure, or no overlap."""


@dataclass(frozen=True)
class Assessment:
    """Of a linearly aligned pair. The plan is made from it."""

    voxel_mm: float
    rigid_shift_voxels: float
    """How far the rigid alignment moved the scan from its start."""
    rigid_agreement: float
    affine_agreement: float
    deformed_agreement: float
    """The best of those two, and of the agreement after a quick, coarse search for motion."""
    polarity: float
    """From 1 if the edges in matching blocks are bright on the same side in both scans, to −1 if all are reversed."""
    sure_share: float
    """The share of blocks that have one strong, sharp match nearby."""
    typical_match: float
    """The median of the blocks' best correlations."""
    typical_offset_voxels: float
    """The median distance to their matches: how far from linear most of the anatomy is."""
    far_offset_voxels: float
    """The distance that nine in ten of the sure matches lie within."""
    largest_gain: float
    """How much correlation the few blocks that moved most gain by shifting: the evidence of local motion."""


@dataclass(frozen=True)
class Verification:
    """Of a finished transform. The shares are of the blocks that have structure where the scans overlap."""

    voxel_mm: float
    overlap: float
    """The share of the smaller scan that the other one covers."""
    agreement: float
    blocks: int
    block_agreement: float
    """Their mean correlation where the transform puts them. Unlike `agreement`, a plain outline cannot raise it."""
    verified_share: float
    """Of blocks whose best match lies within one voxel of where the transform puts them."""
    misaligned_share: float
    """Of blocks that surely match somewhere else."""
    voxel_ratio: float = 1.0
    """How many times as large the voxels of one scan are as the other's."""
    pose_agreements: tuple[float, float] | None = None
    """Under the result's linear part, and under the rigid pose that a search finds.

    They are measured only if the pose was not searched for, the result is not well verified, and the two lie apart.
    """
