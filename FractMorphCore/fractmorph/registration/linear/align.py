"""Aligning two scans: rival poses are fitted from coarse to fine, and the best one is kept."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ...progress import SILENT, Progress
from ...spatial.grid import affine_matrix
from ...spatial.raster import Raster
from ..cropping import around
from ..filling import clear_of_filling
from ..scan import Scan
from ..spacings import shared_spacing
from ..steering import PointPairs
from .fit import PoseLevel, pose_scores
from .search import rough_poses

# For each level: the voxels of the smaller scan, and how many of them are compared.
_COARSE, _MIDDLE, _FINE = (4_000, 1_500), (30_000, 4_000), (160_000, 10_000)
_VOXELS_PER_POINT = 20
# The fine level is left out unless its voxels are this many times smaller than the middle one's.
_WORTHWHILE_REFINING = 1.35
_SEARCH_VOXELS, _SEARCHED_POSES, _RETRIED_STARTS, _FINALISTS = 1_000, 8, 5, 2
# The most steps of a fit, and the step in voxels that ends it. The winner converges, so its start leaves no trace.
_ROUGH, _COMPETING, _CONVERGING, _POLISHING = (8, 0.05), (20, 0.04), (30, 0.003), (8, 0.01)
# In a level's voxels: two poses are the same within the first distance, and variants within the second.
_SAME_POSE, _NEARBY_POSE = 0.5, 3
# A distant rival must score this much more than the headers' pose; and a turned one than an upright one.
_LEAD_OVER_HEADERS, _LEAD_OVER_UPRIGHT = 0.02, 0.06
# Different poses of one anatomy do not both score this well, so a start that does needs no rivals.
_UNBEATABLE = 0.8
# A turn of more than this is undone if this share of the score remains without it.
_NOTABLE_TURN_DEGREES, _AS_GOOD = 10, 0.93
# Leaving out the edge of a scan's filling must raise the correlation by this much.
_LEAD_WITHOUT_FILLING = 0.04


@dataclass(frozen=True)
class Alignment:
    """Fixed-to-moving matrices. The fits include the start, so `rigid` stretches if the start did."""

    start: np.ndarray
    rigid: np.ndarray
    affine: np.ndarray
    cut_off: tuple[bool, bool] = (False, False)
    """Whether the fixed scan, and the moving one, match better without the edge of their filling."""

    def of(self, kind: str) -> np.ndarray:
        """The matrix that a plan names."""
        halfway = (self.rigid + self.affine) / 2
        return {"start": self.start, "rigid": self.rigid, "half-affine": halfway, "affine": self.affine}[kind]


def align(
    fixed: Scan,
    moving: Scan,
    start: np.ndarray | None = None,
    point_pairs: PointPairs | None = None,
    progress: Progress = SILENT,
) -> Alignment:
    """Of two equalised scans. A `start` is trusted to be roughly right; with none, poses are searched."""
    if moving.grid.extent_mm.prod() < 0.99 * fixed.grid.extent_mm.prod():
        # All of the smaller scan can overlap, so the points are taken there.
        backwards = None if start is None else np.linalg.inv(start)
        swapped = point_pairs and PointPairs(point_pairs.moving, point_pairs.fixed)
        found = align(moving, fixed, backwards, swapped, progress)
        first, rigid, affine = np.linalg.inv([found.start, found.rigid, found.affine])
        return Alignment(first, rigid, affine, found.cut_off[::-1])

    first = np.eye(4) if start is None else start
    middle = _level(fixed, moving, _MIDDLE)
    progress.report(0.1)
    is_close = not point_pairs and middle.scores(first[None])[0] >= _UNBEATABLE
    levels = [middle] if is_close else [_level(middle.small, middle.large, _COARSE), middle]
    if start is None and not is_close:
        finalists, handicaps = _finalists(*levels)
        poses, cut_off = _winner(finalists, handicaps, middle, (fixed, moving))
        poses = middle.fit(poses, *_CONVERGING, rigid=True)
    else:
        poses = _through(levels, first[None], point_pairs, rigid=True)
        poses, cut_off = _winner(poses, np.zeros(1), middle, (fixed, moving))
    progress.report(0.6)

    fine = _finest_level(fixed, moving, poses[0], middle)
    rigid = fine.fit(poses, *_POLISHING, rigid=True, point_pairs=point_pairs)
    rigid = rigid if point_pairs else _without_needless_turn(rigid, first, fine)
    progress.report(0.8)
    affine = _through([levels[0], fine], rigid, point_pairs, rigid=False)
    affine = affine if point_pairs else _without_needless_turn(affine, first, fine)
    return Alignment(first, rigid[0], affine[0], cut_off)


def _finest_level(small: Scan, large: Scan, pose: np.ndarray, middle: PoseLevel) -> PoseLevel:
    """On the part of the larger scan that a pose reaches. It is the middle level again if the scans have no more."""
    nearby = around(large, small.grid, np.linalg.inv(pose))
    is_finer = _WORTHWHILE_REFINING * shared_spacing(small.grid, nearby.grid, _FINE[0]) < middle.spacing_mm
    return _level(small, nearby, _FINE) if is_finer else middle


def _level(small: Scan, large: Scan, size: tuple[int, int]) -> PoseLevel:
    voxels, points = size
    # Neighbouring points tell much the same, so a small scan needs fewer.
    points = min(points, max(small.grid.voxel_count // _VOXELS_PER_POINT, _COARSE[1]))
    return PoseLevel(small, large, shared_spacing(small.grid, large.grid, voxels), points)


def _through(levels: list[PoseLevel], poses: np.ndarray, point_pairs: PointPairs | None, *, rigid: bool) -> np.ndarray:
    for level in levels:
        poses = level.fit(poses, *_ROUGH, rigid=rigid, point_pairs=point_pairs)
    return poses


def _without_needless_turn(poses: np.ndarray, start: np.ndarray, level: PoseLevel) -> np.ndarray:
    """One pose (1, 4, 4), turned back to the start if that scores as well. A round shape fits at any angle."""
    left, _, right = np.linalg.svd(np.linalg.solve(start, poses[0])[:3, :3])
    turn = left @ right
    if (np.trace(turn) - 1) / 2 > np.cos(np.radians(_NOTABLE_TURN_DEGREES)):
        return poses
    centre = level.centre_of_edges()
    unturned = poses @ affine_matrix(turn.T, centre - turn.T @ centre)
    found, plain = level.scores(np.r_[poses, unturned])
    return unturned if plain > _AS_GOOD * found else poses


def _finalists(coarse: PoseLevel, middle: PoseLevel) -> tuple[np.ndarray, np.ndarray]:
    """The best fits from the headers' pose, the scans' centres and the search's poses; and their handicaps."""
    small, large = middle.small, middle.large
    found, scores = rough_poses(small, large, shared_spacing(small.grid, large.grid, _SEARCH_VOXELS))
    centred = affine_matrix(np.eye(3), large.grid.centre - small.grid.centre)
    starts = np.array([np.eye(4), centred, *found[np.argsort(_handicaps(found) - scores)[:_SEARCHED_POSES]]])
    finalists = _distinct(_through([coarse], starts, None, rigid=True), coarse, _SEARCHED_POSES)
    if len(finalists) > _FINALISTS:
        # With so many optima, the coarse level may have drawn good starts away from the best, so they get another try.
        retried = _through([middle], np.r_[finalists, starts[:_RETRIED_STARTS]], None, rigid=True)
        finalists = _distinct(retried, middle, _FINALISTS)
    finalists = middle.fit(finalists, *_COMPETING, rigid=True)
    distant = coarse.distances_voxels(finalists, finalists[0]) > _NEARBY_POSE
    return finalists, _handicaps(finalists) + _LEAD_OVER_HEADERS * distant


def _distinct(poses: np.ndarray, level: PoseLevel, count: int) -> np.ndarray:
    """The first pose, which came from the headers, and up to `count` of the best others that lie apart."""
    kept = poses[:1]
    for pose in poses[np.argsort(_handicaps(poses) - level.scores(poses))]:
        if len(kept) <= count and level.distances_voxels(kept, pose).min() > _SAME_POSE:
            kept = np.r_[kept, pose[None]]
    return kept


def _winner(
    poses: np.ndarray, handicaps: np.ndarray, middle: PoseLevel, scans: tuple[Scan, Scan]
) -> tuple[np.ndarray, tuple[bool, bool]]:
    """The best pose (1, 4, 4), judged with and without each scan's filling; and which it does better without."""
    variants: list[dict[bool, Scan]] = []
    for scan, coarse in zip(scans, (middle.small, middle.large), strict=True):
        variants.append({False: coarse})
        if clear := clear_of_filling(scan, coarse.grid, middle.spacing_mm):
            variants[-1][True] = replace(coarse, weight=Raster(clear.values * coarse.voxel_weights(), clear.grid))
    correlations, scores = {}, []
    for (small_cut, small), (large_cut, large) in product(*(variant.items() for variant in variants)):
        correlation, overlap = middle.agreements(poses, small, large)
        correlation -= _LEAD_WITHOUT_FILLING * (small_cut + large_cut)
        correlations[small_cut, large_cut] = correlation
        scores.append(pose_scores(correlation, overlap) - handicaps)
    best = int(np.max(scores, 0).argmax())
    return poses[[best]], max(correlations, key=lambda cuts: correlations[cuts][best])


def _handicaps(poses: np.ndarray) -> np.ndarray:
    """Scanners mostly agree about which way is up, so a pose that is turned by over 45° needs a clear lead."""
    cosines = (np.trace(poses[:, :3, :3], axis1=1, axis2=2) - 1) / 2
    return np.where(cosines < 0.5**0.5, _LEAD_OVER_UPRIGHT, 0)
