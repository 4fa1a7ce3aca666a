"""The corrected frames, the curves and the findings that follow from each frame's motion."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..progress import SILENT, Progress
from ..registration import findings
from ..settings import MotionSettings
from ..spatial import Stack, Transform, Volume
from .frames import FrameRecord
from .measures import measure_motion, tissue_points


@dataclass(frozen=True, repr=False)
class CorrectedSeries:
    """Its lists and curves have one entry for each frame, and are worked out when asked for."""

    reference_to_frame: list[Transform]
    """Each transform maps points of the reference frame to that frame, and so pulls that frame's image back."""
    records: list[FrameRecord]
    frames: list[Volume]
    """As they were given."""
    frame_interval: float
    settings: MotionSettings
    paths: dict[str, Path]
    fingerprint: str
    """Of the frames and the settings, by which a later run knows that its work has been done."""
    seconds: float
    skipped: int = 0
    """How many frames an earlier run had registered."""
    set_aside: list[str] = field(default_factory=list)
    """A note on each earlier file that the run kept under a new name."""
    _corrected_frames: dict[int, Volume] = field(default_factory=dict)

    @property
    def reference(self) -> Volume:
        return self.frames[self.settings.reference_frame]

    @property
    def corrected(self) -> Stack:
        """Every frame in the reference frame's pose, with its own type of values."""
        return self.resampled(SILENT)

    def resampled(self, progress: Progress) -> Stack:
        """`corrected`, with progress reports."""
        cubic = self.settings.interpolation == "cubic"
        for number, (frame, transform) in enumerate(zip(self.frames, self.reference_to_frame, strict=True)):
            progress.report(number / len(self.frames))
            if number not in self._corrected_frames:
                warped = transform.warp(frame, frame.grid, outside=_background(frame), cubic=cubic)
                self._corrected_frames[number] = warped
        return Stack(tuple(self._corrected_frames.values()), frame_interval=self.frame_interval)

    @cached_property
    def motion(self) -> dict[str, np.ndarray]:
        """The curves of motion.csv, by the names of its columns."""
        return measure_motion(self.reference_to_frame, tissue_points(self.reference))

    @property
    def doubtful_frames(self) -> list[int]:
        """The numbers of the frames whose correction has a warning, counted from 0."""
        return [number for number, record in enumerate(self.records) if not record.is_verified]

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt the result, in sentences."""
        return findings.correction_warnings(self.doubtful_frames, len(self.frames), self.settings.transform)

    @property
    def notes(self) -> list[str]:
        """What concerns the whole series. Each of `records` has the notes on its own frame."""
        return list(dict.fromkeys([*self.reference.notes, *self._common_notes, *self._neighbour_notes()]))

    @cached_property
    def _common_notes(self) -> list[str]:
        registered = [record.notes for record in self.records if record.verification]
        return [note for note in registered[0] if all(note in notes for notes in registered)] if registered else []

    def _neighbour_notes(self) -> list[str]:
        direct = (self.settings.reference_frame, None)
        helped = [number for number, record in enumerate(self.records) if record.matched_with not in direct]
        return [findings.neighbour_note(helped)] if helped else []

    def table(self) -> list[dict[str, int | float | str | None]]:
        """A row for each frame: its motion, and how far that can be trusted."""
        rows = []
        for number, record in enumerate(self.records):
            status = "verified" if record.is_verified else "doubtful"
            own_notes = [note for note in record.notes if note not in self._common_notes]
            rows.append(
                {
                    "frame": number,
                    **{name: round(float(curve[number]), 4) + 0.0 for name, curve in self.motion.items()},
                    "status": "reference" if number == self.settings.reference_frame else status,
                    "matched_with": record.matched_with,
                    "verified_share": round(record.verification.verified_share, 3) if record.verification else None,
                    "remarks": " ".join([*record.warnings, *own_notes]),
                }
            )
        return rows

    def remarks(self) -> list[str]:
        """The findings, in sentences."""
        mean_mm, others = self.motion["mean_displacement_mm"], len(self.frames) - 1
        return [
            f"The tissue lay {mean_mm.sum() / others:.2f} mm from its place in frame {self.settings.reference_frame} "
            f"on average, and {mean_mm.max():.2f} mm in frame {mean_mm.argmax()}, which had moved most.",
            f"Verified frames: {others - len(self.doubtful_frames)} of the {others} besides the reference.",
        ]


def _background(frame: Volume) -> float:
    """The value for what has moved out of view: 0, or the lowest value if that is negative, as air is in CT."""
    return float(frame.array.min(where=np.isfinite(frame.array), initial=0))
