"""Telling which segments are the myocardium, the cavity within it and the right ventricle beside it."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..evaluation.strain import enclosed_by
from ..spatial import Segment, Segmentation
from ..spatial.grid import apply_matrix

# A ventricle's wall encloses far more than this share of its own volume; a cavity with a papillary hole, far less.
_LEAST_ENCLOSED = 0.15
_NAMES_RIGHT_VENTRICLE = re.compile(r"right.?vent|(?<![a-z])rv(?![a-z])", re.IGNORECASE)
_NAMES_MYOCARDIUM = re.compile(r"myo[ck]|(?<![a-z])(myo|lvm|wall)(?![a-z])", re.IGNORECASE)
# Contours that were drawn one by one may leave a gap between them.
_TOUCHING_VOXELS = 2


def find_myocardium(labels: Segmentation | None, choice: str | None) -> Segment | None:
    """The segment with this name or value; with no choice, the one that is most like a ring, if any is."""
    segments = labels.segments if labels else ()
    if choice is not None:
        named = [s for s in segments if s.title.casefold() == choice.casefold()]
        for segment in named or [s for s in segments if str(s.value) == choice]:
            if labels and labels.mask(segment).any():
                return segment
        known = ", ".join(segment.title for segment in segments) or "none were given"
        raise InputError(f"The myocardium '{choice}' is empty, or is not among the labels ({known}).")
    best, largest = None, _LEAST_ENCLOSED
    for segment in segments:
        assert labels
        mask = labels.mask(segment)
        if (share := enclosed_by(mask, labels.grid).sum() / (mask.sum() or 1)) > largest:
            best, largest = segment, share
    return best


def is_muscle(segment: Segment, myocardium: Segment | None) -> bool:
    """Whether it is the myocardium, or is named as one. A wall that is open, as in a long-axis view, forms no ring."""
    return segment == myocardium or bool(_NAMES_MYOCARDIUM.search(segment.title))


def find_cavity(labels: Segmentation, myocardium: Segment | None) -> Segment | None:
    """The segment that fills most of what the myocardium encloses. With no myocardium, the only one that could be."""
    others = [segment for segment in labels.segments if segment != myocardium and labels.mask(segment).any()]
    if myocardium is None:
        chambers = [segment for segment in others if not is_muscle(segment, None)]
        return chambers[0] if len(chambers) == 1 else None
    enclosed = enclosed_by(labels.mask(myocardium), labels.grid)
    return next((s for s in others if 2 * np.count_nonzero(labels.mask(s) & enclosed) > enclosed.sum()), None)


def find_right_ventricle(labels: Segmentation, myocardium: Segment) -> Segment | None:
    """The one segment that touches the wall from outside, or of several the one that is named so."""
    cavity, around = find_cavity(labels, myocardium), _around(labels, myocardium)
    touching = [s for s in labels.segments if s not in (myocardium, cavity) and (labels.mask(s) & around).any()]
    if len(touching) > 1:
        touching = [segment for segment in touching if _NAMES_RIGHT_VENTRICLE.search(segment.title)]
    return touching[0] if touching else None


def septum_points(labels: Segmentation, myocardium: Segment) -> np.ndarray:
    """(N, 3) in world mm: where the right ventricle meets the wall. Empty if it is not labelled."""
    ventricle = find_right_ventricle(labels, myocardium)
    if ventricle is None:
        return np.empty((0, 3))
    return apply_matrix(labels.grid.index_to_world, np.argwhere(labels.mask(ventricle) & _around(labels, myocardium)))


def _around(labels: Segmentation, myocardium: Segment) -> np.ndarray:
    """The voxels just outside the wall, within its own slices if they are thick."""
    grid, wall = labels.grid, labels.mask(myocardium)
    reach = np.rint(_TOUCHING_VOXELS * grid.spacing_mm.min() / grid.spacing_mm).astype(int)
    return ndimage.maximum_filter(wall, 2 * reach + 1) & ~wall & ~enclosed_by(wall, grid)


def with_heart_names(labels: Segmentation) -> Segmentation:
    """A model's numbered labels, with a name and a colour for each that is a part of a heart."""
    myocardium = find_myocardium(labels, None)
    if myocardium is None:
        return labels
    parts = {
        myocardium: ("myocardium", "0.3 0.7 0.4"),
        find_cavity(labels, myocardium): ("left cavity", "0.85 0.25 0.25"),
        find_right_ventricle(labels, myocardium): ("right ventricle", "0.25 0.45 0.85"),
    }
    named = (
        replace(s, name=parts[s][0], properties={"Color": parts[s][1]}) if s in parts else s for s in labels.segments
    )
    return replace(labels, segments=tuple(named))
