"""Which segment of one segmentation is which of another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from ..spatial import Segment, Segmentation


@dataclass(frozen=True)
class SegmentPair:
    """One side is None for a label value that only one label map holds."""

    title: str
    fixed: Segment | None
    moving: Segment | None


def structure_title(name: str) -> str:
    """For a sentence or a table, where a bare label value would read as a number."""
    return f"Label {name}" if name.isdecimal() else name


def name_key(segment: Segment) -> str:
    """What a segment's name is matched by. Empty if it has none, or just its label value as one."""
    name = (segment.name or "").strip().casefold()
    return "" if name == str(segment.value) else name


def pair_segments(fixed: Segmentation, moving: Segmentation) -> tuple[list[SegmentPair], list[str]]:
    """The pairs, and the names of the segments that are left over.

    Segments pair by name, and by label value only if one of the two has no name. A plain label map cannot list a
    structure that is empty, so its leftover values are pairs with an empty side.
    """
    free_fixed, free_moving = dict(enumerate(fixed.segments)), dict(enumerate(moving.segments))
    partners: dict[int, Segment] = {}
    for key in (_name_and_value, name_key, _value):
        others = _unique(free_moving, key)
        for shared, place in _unique(free_fixed, key).items():
            if shared in others and not _have_unlike_names(free_fixed[place], free_moving[others[shared]]):
                partners[place] = free_moving.pop(others[shared])
                del free_fixed[place]
    everything: list[tuple[Segment | None, Segment | None]] = [
        (segment, partners.get(place)) for place, segment in enumerate(fixed.segments)
    ]
    pairs, unpaired = [], []
    for a, b in everything + [(None, segment) for segment in free_moving.values()]:
        sides = [side for side in (a, b) if side]
        named = [side for side in sides if name_key(side)]
        if named and len(sides) == 1:
            unpaired.append(f"{sides[0].name} ({'fixed' if a else 'moving'})")
        else:
            pairs.append(SegmentPair((named or sides)[0].title, a, b))
    return pairs, unpaired


def _value(segment: Segment) -> tuple[int, int]:
    return segment.layer, segment.value


def _name_and_value(segment: Segment) -> tuple[str, int, int] | None:
    """Tells apart segments that share a name, as Slicer lets them."""
    return (name_key(segment), *_value(segment)) if name_key(segment) else None


def _have_unlike_names(a: Segment, b: Segment) -> bool:
    return bool(name_key(a) and name_key(b)) and name_key(a) != name_key(b)


def _unique(segments: dict[int, Segment], key: Callable[[Segment], object]) -> dict[object, int]:
    """The place of each segment that has a key which no other has."""
    places = defaultdict(list)
    for place, segment in segments.items():
        places[key(segment)].append(place)
    return {shared: found[0] for shared, found in places.items() if shared and len(found) == 1}
