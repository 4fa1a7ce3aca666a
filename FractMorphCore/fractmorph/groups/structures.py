"""One list of structures for atlases that may name, number and order their segments differently."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

from ..evaluation.pairing import name_key, pair_segments
from ..spatial import Segment, Segmentation


@dataclass
class Structures:
    """Segments are the same structure if they would pair in scoring: by name, and by value if one has no name."""

    segments: list[Segment] = field(default_factory=list)
    """Each has the value, layer and colour that the first atlas gave it."""
    atlas_counts: list[int] = field(default_factory=list)
    """How many atlases have each of them."""

    def add(self, labels: Segmentation) -> dict[Segment, int]:
        """Take in an atlas's segments, and give the place of each in the list."""
        pairs, _ = pair_segments(replace(labels, segments=tuple(self.segments)), labels)
        places = {pair.moving: self.segments.index(pair.fixed) for pair in pairs if pair.fixed and pair.moving}
        for segment in labels.segments:
            if segment not in places:
                places[segment] = len(self.segments)
                self.segments.append(self._made_distinct(segment))
                self.atlas_counts.append(0)
            known = self.segments[places[segment]]
            if name_key(segment) and not name_key(known):
                self.segments[places[segment]] = replace(
                    self._made_distinct(segment), value=known.value, layer=known.layer
                )
            self.atlas_counts[places[segment]] += 1
        return places

    def _made_distinct(self, segment: Segment) -> Segment:
        """With a value and a Slicer ID that no other structure has."""
        taken = {other.value for other in self.segments if other.layer == segment.layer}
        value = segment.value if segment.value not in taken else next(n for n in itertools.count(1) if n not in taken)
        properties = dict(segment.properties)
        identifiers = {other.properties.get("ID") for other in self.segments}
        while "ID" in properties and properties["ID"] in identifiers:
            properties["ID"] += "_"
        return replace(segment, value=value, properties=properties)
