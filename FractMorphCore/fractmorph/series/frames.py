"""The job of registering one frame, and what comes of it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from ..registration.evidence import Verification
from ..settings import Settings
from ..spatial import Transform, Volume
from ..version import __version__


@dataclass(frozen=True)
class FrameRecord:
    """How a frame's transform was found, and how far it can be trusted."""

    matched_with: int | None
    """The frame that it was registered to: the reference, or a corrected neighbour. None if it matched neither."""
    verification: Verification | None = None
    """Against that frame."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_still: bool = False
    """Whether the two frames, taken alone, show little or no motion beyond their alignment."""

    @property
    def is_verified(self) -> bool:
        return not self.warnings


@dataclass(frozen=True)
class FrameMotion:
    reference_to_frame: Transform
    record: FrameRecord


@dataclass(frozen=True, eq=False)
class FrameJob:
    """`frame` is registered to `target`, which shows frame number `target_number` in the reference frame's pose."""

    target: Volume
    target_number: int
    frame: Volume
    settings: Settings

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides the result."""
        facts = [asdict(self.settings), self.target_number, __version__]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
        for volume in (self.target, self.frame):
            layout = volume.array.dtype.str, volume.grid.shape, volume.grid.index_to_world.tolist()
            digest.update(repr(layout).encode())
            digest.update(np.ascontiguousarray(volume.array).data)
        return digest.hexdigest()
