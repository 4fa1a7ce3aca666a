"""Which segment of one segmentation is which of another."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..spatial import Segment, Segmentation


@dataclass(frozen=True)
class SegmentPair:
    """One side is None for a label value that only one label map holds."""

    title: str
    fixed: Segment | None
    moving: Segment | None


def pair_segments(fixed: Segmentation, moving: Segmentation) -> tuple[list[SegmentPair], list[str]]:
    """Pairs by name, then by label value; and the names of the segments that are left over.

    A plain label map cannot list a structure that is empty, so its leftover values are pairs with an empty side.
    """
    partners: dict[int, Segment] = {}
    free = list(moving.segments)
    keys: tuple[Callable[[Segment], object], ...] = (
        lambda segment: (segment.name or "").strip().casefold(),
        lambda segment: (segment.layer, segment.value),
    )
    for key in keys:
        for number, segment in enumerate(fixed.segments):
            match = next((other for other in free if key(segment) and key(other) == key(segment)), None)
            if match and number not in partners:
                partners[number] = match
                free.remove(match)
    everything: list[tuple[Segment | None, Segment | None]] = [
        (s, partners.get(n)) for n, s in enumerate(fixed.segments)
    ]
    pairs, unpaired = [], []
    for a, b in everything + [(None, segment) for segment in free]:
        sides = [side for side in (a, b) if side]
        names = {side.name.strip().casefold(): side.name for side in reversed(sides) if side.name}
        if names and len(sides) == 1:
            unpaired.append(f"{sides[0].name} ({'fixed' if a else 'moving'})")
        else:
            pairs.append(SegmentPair(" / ".join(reversed(names.values())) or sides[0].title, a, b))
    return pairs, unpaired
