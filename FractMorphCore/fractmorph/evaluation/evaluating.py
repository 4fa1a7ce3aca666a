"""Scoring a transform, from FractMorph or from any other program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import io
from ..errors import InputError
from ..io.arrays import place_arrays
from ..settings import HD95_DEFINITIONS
from ..spatial import Grid, Image, Landmarks, Segmentation, Transform, jacobian_determinant
from ..spatial.landmarks import pair_landmarks
from ..threads import map_in_threads
from .overlap import Shapes, agreements, dice
from .pairing import SegmentPair, pair_segments
from .scores import JacobianScores, LandmarkScores, Scores, SegmentScores

_SMALLEST_LOGGED_DETERMINANT = 1e-3


def evaluate(
    fixed_labels: io.LabelsSource | None = None,
    moving_labels: io.LabelsSource | None = None,
    transform: io.TransformSource | None = None,
    *,
    fixed: io.ImageSource | Grid | None = None,
    moving: io.ImageSource | Grid | None = None,
    fixed_landmarks: io.LandmarksSource | None = None,
    moving_landmarks: io.LandmarksSource | None = None,
    hd95: str = "larger",
    warped_labels: io.LabelsSource | None = None,
    spacing_mm: io.SpacingMm | None = None,
) -> Scores:
    """Score any program's transform against labels, landmarks or both, before and after, and look for folds.

    Args:
        fixed_labels: A label map or segmentation of the fixed image.
        moving_labels: The same structures in the moving image. They pair by name, or else by value.
        transform: A fixed-to-moving transform, in any form that `apply` takes. With none, they are scored as they lie.
        fixed: The fixed image, on whose grid labels and folds are measured. With none, that of the fixed labels serves.
        moving: The moving image. Only DICOM structures, FSL's transforms and landmarks in voxel indices need it.
        fixed_landmarks: Points in the fixed image: a file, or rows of (x, y, z) in LPS mm.
        moving_landmarks: The same points in the moving image.
        hd95: `'larger'` takes the larger of the two directed 95th percentiles, and `'slicerrt'` takes their mean.
        warped_labels: The moving labels after the transform, on that grid. If you have them already, this saves time.
        spacing_mm: The size of the voxels, (z, y, x), if the labels and images are arrays or tensors.

    Returns:
        The overlap, distances and volumes of each structure, the error of each landmark, and the range of the Jacobian.

    Raises:
        InputError: An input cannot be used, or there is nothing to score.
    """
    if hd95 not in HD95_DEFINITIONS:
        raise InputError(f"The definition of HD95 must be one of {', '.join(HD95_DEFINITIONS)}, not {hd95!r}.")
    both_or_neither(fixed_labels, moving_labels, "labels")
    both_or_neither(fixed_landmarks, moving_landmarks, "landmarks")
    if fixed_labels is None and fixed_landmarks is None and fixed is None:
        raise InputError("There is nothing to score. Give labels, landmarks or the fixed image.")
    images = {"the fixed image": fixed, "the moving image": moving}
    labels = {"the fixed labels": fixed_labels, "the moving labels": moving_labels, "the warped labels": warped_labels}
    fixed, moving, fixed_labels, moving_labels, warped_labels = place_arrays(images | labels, spacing_mm)
    mapping = Transform() if transform is None else io.read_transform(transform, fixed=fixed, moving=moving)
    grid, notes = _grid_and_notes(fixed)
    moving_grid, moving_notes = _grid_and_notes(moving)
    notes += moving_notes
    scores, region = Scores(hd95=hd95), None
    if fixed_labels is not None:
        targets = io.read_segmentation(fixed_labels, "the fixed labels", grid)
        sources = io.read_segmentation(moving_labels, "the moving labels", moving_grid)
        # Whoever has read the labels already has also shown their notes.
        if targets is not fixed_labels:
            notes += targets.notes
        if sources is not moving_labels:
            notes += sources.notes
        grid = grid or targets.grid
        io.check_lie_on(targets, grid, "the fixed image", may_be_empty=True)
        on_grid = Transform().warp_segmentation(targets, grid)
        if warped_labels is None:
            warped = mapping.warp_segmentation(sources, grid)
        else:
            warped = io.read_segmentation(warped_labels)
        scores, region = _score_labels(on_grid, sources, warped, hd95)
    if fixed_landmarks is not None:
        starts = io.read_landmarks(fixed_landmarks, "the fixed landmarks", grid)
        ends = io.read_landmarks(moving_landmarks, "the moving landmarks", moving_grid)
        scores = replace(scores, landmarks=score_landmarks(starts, ends, mapping.map_points))
    jacobian = None if grid is None else _score_jacobian(mapping, grid, region)
    return replace(scores, jacobian=jacobian, notes=list(dict.fromkeys(notes)))


def _grid_and_notes(image: io.ImageSource | Grid | None) -> tuple[Grid | None, list[str]]:
    """Whoever has read an image already has also shown its notes."""
    if image is None:
        return None, []
    return (image.grid, []) if isinstance(image, Image) else io.read_reference(image)


def both_or_neither(fixed: object, moving: object, what: str) -> None:
    if (fixed is None) != (moving is None):
        raise InputError(f"There are {what} for only one of the two images. Give both the fixed and the moving {what}.")


def _score_labels(
    targets: Segmentation, sources: Segmentation, warped: Segmentation, hd95: str
) -> tuple[Scores, np.ndarray]:
    """The scores, and the mask of all the fixed labels."""
    pairs, unpaired = pair_segments(targets, sources)
    grid = targets.grid
    fixed, own, after = Shapes(targets), Shapes(sources), Shapes(warped)
    before = own if sources.grid.matches(grid) else Shapes(Transform().warp_segmentation(sources, grid))

    def score(pair: SegmentPair) -> SegmentScores:
        moving = before.of(pair.moving), after.of(pair.moving)
        agreement_before, agreement_after = agreements(fixed.of(pair.fixed), moving, hd95)
        return SegmentScores(pair.title, agreement_before, agreement_after, own.of(pair.moving).volume_ml)

    segments = map_in_threads(score, pairs)
    all_fixed = fixed.merged(pair.fixed for pair in pairs)
    dice_before, dice_after = (dice(all_fixed, side.merged(pair.moving for pair in pairs)) for side in (before, after))
    return Scores(segments, (dice_before, dice_after), unpaired, hd95=hd95), all_fixed.mask


def score_landmarks(
    fixed: Landmarks, moving: Landmarks, fixed_to_moving: Callable[[np.ndarray], np.ndarray]
) -> LandmarkScores:
    """`fixed_to_moving` maps points (N, 3) in LPS mm."""
    starts, goals = pair_landmarks(fixed, moving)
    before = np.linalg.norm(starts.points - goals.points, axis=1)
    after = np.linalg.norm(fixed_to_moving(starts.points) - goals.points, axis=1)
    # Notes that came with the points have been shown by whoever paired them first.
    notes = starts.notes[len(fixed.notes) :]
    return LandmarkScores(starts.labels, tuple(before.tolist()), tuple(after.tolist()), notes)


def _score_jacobian(mapping: Transform, grid: Grid, region: np.ndarray | None) -> JacobianScores:
    determinant = jacobian_determinant(mapping, grid).array
    folds_pct = 100 * np.count_nonzero(determinant <= 0) / determinant.size
    least, most = float(determinant.min()), float(determinant.max())
    within = determinant[region] if region is not None and region.any() else determinant
    # In place, since a large scan's determinants take hundreds of MB.
    logarithms = np.log(within.clip(_SMALLEST_LOGGED_DETERMINANT, out=within), out=within)
    return JacobianScores(float(folds_pct), least, most, float(logarithms.std()))
