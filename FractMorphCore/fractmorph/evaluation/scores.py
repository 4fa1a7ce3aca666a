"""The scores of one registration, and their form as a table."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .. import notebook
from ..files import PathLike
from ..io.tables import write_table
from ..settings import HD95_DEFINITIONS
from .overlap import Agreement

COLUMNS = {
    "segment": "Segment",
    "dice_before": "Dice before",
    "dice_after": "Dice after",
    "hd95_before_mm": "HD95 before (mm)",
    "hd95_after_mm": "HD95 after (mm)",
    "mean_distance_before_mm": "Mean distance before (mm)",
    "mean_distance_after_mm": "Mean distance after (mm)",
    "fixed_ml": "Fixed volume (ml)",
    "moving_ml": "Moving volume (ml)",
    "warped_ml": "Warped volume (ml)",
    "note": "Note",
}
"""The columns of `Scores.rows`: their names in files, and their titles for people."""

_AVERAGED = [column for column in COLUMNS if "before" in column or "after" in column]
_MOST_DECIMALS = 9
_NOT_INDEPENDENT = "not independent: steered the result"
# Among a hundred brain regions, a few tiny ones are always absent from somebody.
_USUAL_MISSED_SHARE = 0.05
_DICE_LOSS, _LANDMARK_LOSS_MM = 0.02, 0.5


@dataclass(frozen=True)
class SegmentScores:
    name: str
    before: Agreement
    after: Agreement
    moving_ml: float
    """On its own grid, so including whatever lies beyond the fixed image."""


@dataclass(frozen=True)
class JacobianScores:
    """Over the fixed grid; the spread is within the fixed labels, if there are any."""

    folds_pct: float
    minimum: float
    maximum: float
    sd_log: float


@dataclass(frozen=True)
class LandmarkScores:
    """The distance in mm from each moving landmark to where its fixed partner is mapped."""

    labels: tuple[str, ...]
    before_mm: tuple[float, ...]
    after_mm: tuple[float, ...]
    notes: tuple[str, ...] = ()
    """How the points were paired, if some were left out or their labels did not say."""


@dataclass(frozen=True, repr=False)
class Scores:
    """What `evaluate` returns. "Before" is the images as they lie in the world, and "after" is with the transform."""

    segments: list[SegmentScores] = field(default_factory=list)
    """The overlap, surface distances and volumes of each structure that is in both images."""
    merged_dice: tuple[float, float] = (math.nan, math.nan)
    unpaired: list[str] = field(default_factory=list)
    landmarks: LandmarkScores | None = None
    """Each landmark's error, as `labels`, `before_mm` and `after_mm`. None if there were no landmarks."""
    jacobian: JacobianScores | None = None
    """The Jacobian determinant's `minimum`, `maximum` and `sd_log`, and the share of folds, `folds_pct`."""
    hd95: str = "larger"
    labels_steered: bool = False
    landmarks_steered: bool = False
    notes: list[str] = field(default_factory=list)
    """What reading the files that were scored involved."""

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt the transform: it folds, misses structures, or makes the Dice or landmark error worse."""
        summary, found = self.summary(), []
        if summary.get("folds_pct"):
            found.append(f"The deformation folds in {summary['folds_pct']:.2g}% of the voxels.")
        if (missed := summary.get("missed")) and missed > _USUAL_MISSED_SHARE * len(self.segments):
            found.append(f"Structures that only one side has: {missed} of {len(self.segments)}.")
        before, after = (summary.get(f"dice_{when}", 0) for when in ("before", "after"))
        if after < before - _DICE_LOSS:
            found.append(f"The Dice fell from {before:.2f} to {after:.2f}.")
        before, after = (summary.get(f"landmark_median_{when}_mm", 0) for when in ("before", "after"))
        if after > before + _LANDMARK_LOSS_MM:
            found.append(f"The landmark error rose from {before:.1f} to {after:.1f} mm.")
        return found

    def mean(self, column: str) -> float:
        """The mean of a column such as 'dice_after'. Missed structures count; those empty on both sides do not."""
        values = [row[column] for row in self.segment_rows() if not math.isnan(row[column])]
        return float(np.mean(values)) if values else math.nan

    def rows(self) -> list[dict[str, Any]]:
        """A row for each segment, then their mean and all of them merged. NaN means not applicable."""
        if not self.segments:
            return []
        blank = dict.fromkeys(COLUMNS, math.nan) | {"note": _NOT_INDEPENDENT if self.labels_steered else ""}
        mean = blank | {"segment": "Mean"} | {column: self.mean(column) for column in _AVERAGED}
        merged = blank | {
            "segment": "All merged",
            "dice_before": self.merged_dice[0],
            "dice_after": self.merged_dice[1],
        }
        return [*self.segment_rows(), mean, merged]

    def segment_rows(self) -> list[dict[str, Any]]:
        rows = []
        for segment in self.segments:
            before, after = segment.before, segment.after
            remarks = {"missed": after.missed, "empty": math.isnan(after.dice), _NOT_INDEPENDENT: self.labels_steered}
            values = (
                *(segment.name, before.dice, after.dice, before.hd95_mm, after.hd95_mm),
                *(before.mean_distance_mm, after.mean_distance_mm, after.fixed_ml, segment.moving_ml, after.moving_ml),
                "; ".join(remark for remark, applies in remarks.items() if applies),
            )
            rows.append(dict(zip(COLUMNS, values, strict=True)))
        return rows

    def remarks(self) -> list[str]:
        """What belongs beside the table, in sentences."""
        lines = []
        if self.segments:
            lines.append(f"HD95 is {HD95_DEFINITIONS[self.hd95]}.")
        if missed := [segment.name for segment in self.segments if segment.after.missed]:
            lines.append(f"Missed, and counted with Dice 0 and the image's diagonal as distance: {', '.join(missed)}.")
        lines += self.unpaired_remarks()
        if self.labels_steered and self.segments:
            lines.append("The labels steered this registration, so their scores are not independent.")
        if self.landmarks:
            before, after = self.landmarks.before_mm, self.landmarks.after_mm
            lines.append(
                f"Landmark error over {len(after)} points: median {np.median(before):.2f} mm before and "
                f"{np.median(after):.2f} mm after; largest {max(after):.2f} mm."
            )
            lines += self.landmarks.notes
            if self.landmarks_steered:
                lines.append("The landmarks steered this registration, so their error is not independent.")
        if jacobian := self.jacobian:
            lines.append(
                f"Folds: {jacobian.folds_pct:.3g}% of voxels. Jacobian determinant from {jacobian.minimum:.2f} to "
                f"{jacobian.maximum:.2f}; SD of its logarithm {jacobian.sd_log:.2f}."
            )
        return lines + [f"Note: {note}" for note in self.notes]

    def unpaired_remarks(self) -> list[str]:
        if not self.unpaired:
            return []
        return [f"Without a partner of the same name, and not scored: {', '.join(self.unpaired)}."]

    def summary(self) -> dict[str, Any]:
        """One number for each kind of score. Those that do not apply are left out."""
        numbers: dict[str, Any] = {column: self.mean(column) for column in _AVERAGED}
        numbers |= {"merged_dice_before": self.merged_dice[0], "merged_dice_after": self.merged_dice[1]}
        if self.segments:
            numbers |= {"missed": sum(segment.after.missed for segment in self.segments), "hd95_definition": self.hd95}
            numbers["labels_independent"] = not self.labels_steered
        if self.landmarks:
            numbers["landmark_median_before_mm"] = float(np.median(self.landmarks.before_mm))
            numbers["landmark_median_after_mm"] = float(np.median(self.landmarks.after_mm))
            numbers["landmarks_independent"] = not self.landmarks_steered
        if self.jacobian:
            jacobian = asdict(self.jacobian)
            numbers["folds_pct"] = jacobian.pop("folds_pct")
            numbers |= {f"jacobian_{key}": value for key, value in jacobian.items()}
        return {key: value for key, value in numbers.items() if not _is_nan(value)}

    def write_metrics(self, path: PathLike) -> None:
        """Write the rows as a CSV file, with empty cells where a score does not apply."""
        rows = ([None if _is_nan(cell) else cell for cell in row.values()] + [self.hd95] for row in self.rows())
        write_table(Path(path), [*COLUMNS, "hd95_definition"], rows)

    def write_landmark_errors(self, path: PathLike) -> None:
        """Write each landmark's error before and after as a CSV file."""
        errors = self.landmarks or LandmarkScores((), (), ())
        note = _NOT_INDEPENDENT if self.landmarks_steered else ""
        rows = ((*row, note) for row in zip(errors.labels, errors.before_mm, errors.after_mm, strict=True))
        write_table(Path(path), ("landmark", "error_before_mm", "error_after_mm", "note"), rows)

    def __repr__(self) -> str:
        findings = []
        if self.segments:
            findings.append(f"mean Dice {self.mean('dice_before'):.3f} before and {self.mean('dice_after'):.3f} after")
        if self.landmarks:
            before, after = np.median(self.landmarks.before_mm), np.median(self.landmarks.after_mm)
            findings.append(f"median landmark error {before:.2f} mm before and {after:.2f} mm after")
        if self.jacobian:
            findings.append(f"folds at {self.jacobian.folds_pct:.3g}% of voxels")
        doubts = f". Warning: {' '.join(self.warnings)}" if self.warnings else ""
        return f"<Scores: {'; '.join(findings) or 'none'}{doubts}>"

    def _repr_png_(self) -> bytes | None:
        if self.segments:
            dice = [(segment.before.dice, segment.after.dice) for segment in self.segments]
            names = [segment.name for segment in self.segments]
            return notebook.paired_png(repr(self), ("Dice before", "Dice after"), dice, names)
        if self.landmarks:
            errors = list(zip(self.landmarks.before_mm, self.landmarks.after_mm, strict=True))
            axes = ("Error before (mm)", "Error after (mm)")
            return notebook.paired_png(repr(self), axes, errors, self.landmarks.labels)
        return None


def decimals_for(sizes: Iterable[float], *, at_least: int) -> int:
    """How many decimals show two digits of the largest of these volumes or distances, even in a mouse."""
    largest = max((size for size in sizes if 0 < size < math.inf), default=1)
    return min(max(at_least, 1 - math.floor(math.log10(largest))), _MOST_DECIMALS)


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)
