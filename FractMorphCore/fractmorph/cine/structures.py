"""Telling which segment is the myocardium."""

from __future__ import annotations

from ..errors import InputError
from ..evaluation.strain import enclosed_by
from ..spatial import Segment, Segmentation

# A ventricle's wall encloses far more than this share of its own volume; a cavity with a papillary hole, far less.
_LEAST_ENCLOSED = 0.15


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
