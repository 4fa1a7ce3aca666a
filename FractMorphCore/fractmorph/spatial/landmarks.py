"""Named points, and which point of one list is which of another."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError

# A bare number, or the name that Slicer makes from a list's name and a count, such as F-3.
_AUTOMATIC_LABEL = re.compile(r"(.*-|)(\d{1,9})")
_MOST_NAMED = 10


@dataclass(frozen=True, eq=False, repr=False)
class Landmarks:
    """Named points. `points` has a row of (x, y, z) in LPS mm for each of the `labels`, and `np.asarray` gives it."""

    points: np.ndarray
    labels: tuple[str, ...]
    name: str = "the landmarks"
    unplaced: tuple[tuple[int, str], ...] = ()
    """The entries of the list that have no position: the place of each in the list, from 0, and its label."""
    labelled: bool = True
    """False if the source had no labels, so that `labels` only count the points."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of_list(cls, positions: np.ndarray, labels: Sequence[str], name: str) -> Landmarks:
        """From every entry of a list. An unplaced one has a row of NaN, and one with no label gets its number."""
        placed = ~np.isnan(positions).all(1)
        titles = [label or str(number) for number, label in enumerate(labels, 1)]
        unplaced = tuple((int(place), titles[place]) for place in np.flatnonzero(~placed))
        placed_titles = tuple(titles[place] for place in np.flatnonzero(placed))
        return cls(positions[placed], placed_titles, name, unplaced, labelled=any(labels))

    def whole_list(self) -> tuple[np.ndarray, list[str]]:
        """The positions and labels of every entry, as `of_list` takes them."""
        unplaced, labels = dict(self.unplaced), iter(self.labels)
        places = range(len(self.points) + len(unplaced))
        positions = np.full((len(places), 3), np.nan)
        positions[[place not in unplaced for place in places]] = self.points
        return positions, [unplaced[place] if place in unplaced else next(labels) for place in places]

    def paired_with(self, other: Landmarks) -> np.ndarray:
        """The partner of each of these points. Raises `InputError` if one has none; `pair_landmarks` leaves it out."""
        own, partners = pair_landmarks(self, other)
        if len(own.points) < len(self.points):
            raise InputError(f"Some points of {self.name} have no partner in {other.name}.")
        return partners.points

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.points, dtype)

    def __repr__(self) -> str:
        return f"<Landmarks: {len(self.points)} points>"


def pair_landmarks(fixed: Landmarks, moving: Landmarks) -> tuple[Landmarks, Landmarks]:
    """The points that both lists have placed, in the fixed list's order and under its labels.

    The fixed side's `notes` say what was left out. Raises `InputError` if the pairs are uncertain, or there are none.
    """
    (starts, labels), (ends, other_labels) = fixed.whole_list(), moving.whole_list()
    lists = f"{fixed.name} and {moving.name}"
    partners = _partners_by_label(labels, other_labels, lists) if fixed.labelled and moving.labelled else None
    notes = list(fixed.notes)
    if partners is None:
        if len(labels) != len(other_labels):
            raise InputError(
                f"There are {len(labels)} points in {fixed.name} and {len(other_labels)} in {moving.name}, and no "
                "labels say which belong together. Give the same landmarks in both."
            )
        partners = {place: place for place in range(len(labels))}
        if fixed.labelled and moving.labelled and not (_numbers(labels) and _numbers(other_labels)):
            notes.append("The two lists of landmarks share no label, so their points were paired in the order listed.")
    has_start, has_end = ~np.isnan(starts).any(1), ~np.isnan(ends).any(1)
    pairs = {place: other for place, other in partners.items() if has_start[place] and has_end[other]}
    if not pairs:
        raise InputError(f"No landmark is placed in both {lists}. Place the same landmarks in both.")
    left_out = [f"{label} (fixed)" for place, label in enumerate(labels) if has_start[place] and place not in pairs]
    taken = set(pairs.values())
    left_out += [f"{label} (moving)" for n, label in enumerate(other_labels) if has_end[n] and n not in taken]
    if left_out:
        more = f" and {len(left_out) - _MOST_NAMED} more" if len(left_out) > _MOST_NAMED else ""
        notes.append(f"Landmarks without a placed partner were left out: {', '.join(left_out[:_MOST_NAMED])}{more}.")
    titles = tuple(labels[place] for place in pairs)
    return (
        Landmarks(starts[list(pairs)], titles, fixed.name, notes=tuple(notes)),
        Landmarks(ends[list(pairs.values())], titles, moving.name),
    )


def _partners_by_label(fixed: list[str], moving: list[str], lists: str) -> dict[int, int] | None:
    """The place in the moving list for each place in the fixed one. None if the lists have no label in common."""
    if fixed == moving:
        return {place: place for place in range(len(fixed))}
    numbers = _numbers(fixed), _numbers(moving)
    if numbers[0] and numbers[1]:
        return _partners_by_number(numbers[0], numbers[1], lists)
    keys = [[label.strip().casefold() for label in side] for side in (fixed, moving)]
    if any(len(set(side)) < len(side) for side in keys):
        # Case may be all that tells two points apart, as it does for A and a.
        keys = [fixed, moving]
    if not set(keys[0]) & set(keys[1]):
        return None
    if any(len(set(side)) < len(side) for side in keys):
        raise InputError(f"A label is used twice, so the points of {lists} cannot be paired. Give each point its own.")
    places = {key: place for place, key in enumerate(keys[1])}
    return {place: places[key] for place, key in enumerate(keys[0]) if key in places}


def _partners_by_number(fixed: list[int], moving: list[int], lists: str) -> dict[int, int] | None:
    """A gap in the numbers may be a point that was skipped, or one that was deleted and placed again."""
    if set(fixed) == set(moving):
        places = {number: place for place, number in enumerate(moving)}
        return {place: places[number] for place, number in enumerate(fixed)}
    counted = all(side[0] <= 1 and side == list(range(side[0], side[0] + len(side))) for side in (fixed, moving))
    if counted or not set(fixed) & set(moving):
        return None
    raise InputError(
        f"The points of {lists} are numbered differently, so it is unclear which belong together. "
        "Give the same landmarks the same labels in both."
    )


def _numbers(labels: list[str]) -> list[int] | None:
    """The numbers of labels that only count their points. None for labels that a person chose."""
    matches = [match for label in labels if (match := _AUTOMATIC_LABEL.fullmatch(label.strip()))]
    numbers = [int(match[2]) for match in matches]
    only_count = len({match[1] for match in matches}) == 1 and len(set(numbers)) == len(labels)
    return numbers if only_count else None
