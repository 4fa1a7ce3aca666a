"""What a registration returns. `result_files` lists the files that it is saved as."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import numpy as np

from .. import notebook
from ..errors import InputError
from ..evaluation import Scores, evaluate
from ..files import PathLike
from ..manifest import Manifest
from ..output_folders import OutputFolder
from ..progress import SILENT, Progress
from ..settings import Settings
from ..spatial import LabelMap, Segmentation, Transform, Volume
from ..threads import in_background
from ..version import __version__
from . import findings
from .evidence import Assessment, Verification
from .inputs import Inputs, InputsOnDisk
from .plan import Plan
from .record import RECORD, Record
from .result_files import REPORT, TRANSFORM, file_writers, read_outputs, result_folder


@dataclass(frozen=True, repr=False)
class Result:
    """What `register` returns. The inverse, the warped images and the scores are worked out when first asked for."""

    fixed_to_moving: Transform
    """The transform. It maps fixed points to moving points, and so pulls the moving image onto the fixed one."""
    inputs: Inputs
    settings: Settings
    """The settings that were used, with their defaults filled in."""
    measure: str
    """That of refinement: 'ncc', 'ncc-squared', 'mse', 'mind' or 'mi'. With none, it is the alignment's: 'ngf'."""
    device: str
    similarity: tuple[float, float]
    """Mean squared local correlation on a coarse grid, from 0 to 1, before and after."""
    notes: list[str]
    """What was done with the inputs and settings, in sentences. A note is no reason for doubt."""
    image_warnings: list[str]
    """The part of `warnings` that needs no labels or landmarks."""
    seconds: dict[str, float]
    """How long each stage took."""
    assessment: Assessment | None = None
    plan: Plan | None = None
    """What was decided from the images, such as how freely to deform. None in a result of 0.1."""
    verification: Verification | None = None
    verified: LabelMap | None = None
    """A coarse map: 1 is verified, 2 is not, 3 is misaligned, and 0 has no structure. None in a result of 0.1."""

    def __post_init__(self) -> None:
        # A loaded result has its transform as it was saved, and must not need its images for that.
        is_loaded = not isinstance(self.inputs, Inputs)
        if not is_loaded and self.inputs.fixed.grid.dimension == self.inputs.moving.grid.dimension == 2:
            object.__setattr__(self, "fixed_to_moving", self.fixed_to_moving.in_plane())

    @cached_property
    def moving_to_fixed(self) -> Transform:
        """The inverse of the transform. It pulls the fixed image onto the moving one."""
        return self.fixed_to_moving.inverse()

    @cached_property
    def warped(self) -> Volume:
        """The moving image on the fixed grid, with its own type of values; 0 where it has none."""
        return self.fixed_to_moving.warp(self.inputs.moving, self.inputs.fixed.grid)

    @cached_property
    def warped_labels(self) -> Segmentation | None:
        """The moving labels on the fixed grid, or None if none were given."""
        labels = self.inputs.moving_labels
        return labels and self.fixed_to_moving.warp_segmentation(labels, self.inputs.fixed.grid)

    @cached_property
    def scores(self) -> Scores:
        """Folds and the Jacobian; and overlap and landmark error, if labels and landmarks were given."""
        given, settings = self.inputs, self.settings
        scores = evaluate(
            given.fixed_labels,
            given.fixed_labels and given.moving_labels,
            self.fixed_to_moving,
            fixed=given.fixed,
            fixed_landmarks=given.fixed_landmarks,
            moving_landmarks=given.moving_landmarks,
            hd95=settings.hd95,
            warped_labels=self.warped_labels,
        )
        return replace(
            scores, labels_steered=settings.steer_with_labels, landmarks_steered=settings.steer_with_landmarks
        )

    @cached_property
    def warnings(self) -> list[str]:
        """Reasons to doubt the result. Any labels and landmarks are scored for them."""
        given = self.inputs
        # Without these there is nothing to score but folds, which only an initial transform can bring.
        worth_scoring = given.fixed_labels or given.fixed_landmarks or given.initial_transform
        return self.image_warnings + (self.scores.warnings if worth_scoring else [])

    @property
    def verdict(self) -> str:
        """One line on how far the result can be trusted."""
        return findings.verdict(self.verification, self.warnings)

    @cached_property
    def record(self) -> Record:
        """The description that result.json holds, and that batches, reports and Slicer show."""
        return self.record_with(self.scores)

    def record_with(self, scores: Scores) -> Record:
        """For a caller that needs no scores, and gives empty ones to save the time that they take."""
        versions = {"fractmorph": __version__} | {name: metadata.version(name) for name in ("torch", "numpy")}
        shared = _shared_fields(self)
        shared["seconds"] = {stage: round(seconds, 3) for stage, seconds in self.seconds.items()}
        return Record(versions=versions, input_paths=self.inputs.paths, scores=scores, warnings=self.warnings, **shared)

    def __repr__(self) -> str:
        return f"<Result, {self.settings.transform}. {self.verdict}>"

    def _repr_png_(self) -> bytes:
        try:
            fixed, moving = self.inputs.fixed, self.inputs.moving
        except InputError:
            # The inputs of a loaded result may be gone.
            return notebook.views_png(self.verdict, {"Warped": notebook.in_grey(self.warped.views())})
        unmoved = Transform().warp(moving, fixed.grid, outside=np.nan, dtype=np.float32)
        moved = self.fixed_to_moving.warp(moving, fixed.grid, outside=np.nan, dtype=np.float32)
        return notebook.before_and_after_png(self.verdict, fixed.views(), unmoved.views(), moved.views())

    def save(
        self,
        folder: PathLike | OutputFolder,
        progress: Progress = SILENT,
        *,
        write_report: Callable[[Result, Path], None] | None = None,
        fingerprint: str | None = None,
    ) -> list[str]:
        """Write every output into a folder, or none. An earlier result there is replaced; other files never are.

        With `write_report=fractmorph.report.write_pair_report` there is a report.html too; an earlier one never
        stays. A `fingerprint` of the inputs and settings is kept in result.json, for batches to recognise.
        Returns a note on each earlier file that was kept under a new name.
        """
        if not isinstance(folder, OutputFolder):
            folder = result_folder(Path(folder), list(self.inputs.paths.values()))
        started = time.perf_counter()

        def write(draft: Path) -> dict[str, Any]:
            # Compressing a file takes one core, so that goes on while the next output is worked out.
            with in_background() as start:
                for name, write_file in file_writers(self, progress.part(0, 0.8)):
                    start(write_file, draft / name)
                if write_report:
                    write_report(self, draft / REPORT)
            progress.report(1)
            seconds = self.record.seconds | {"save": round(time.perf_counter() - started, 3)}
            return replace(self.record, seconds=seconds, fingerprint=fingerprint).to_json()

        return folder.save(write)

    @classmethod
    def load(cls, folder: PathLike) -> Result:
        """Read back a folder that `save`, `fractmorph register` or a batch wrote, in this or an earlier version.

        The inputs need not exist any more. They are read from their recorded paths only for what needs them, such as
        a report. An image that has been edited is read as it is now, with a note. Raises `InputError` if there is no
        result, or if its transform is not the one that was saved.
        """
        folder = Path(folder)
        manifest = Manifest.read(folder / RECORD)
        if manifest is None:
            raise InputError(f"{folder} holds no result. Give the folder with {RECORD} and {TRANSFORM} in it.")
        record = Record.of(manifest)
        attributes, notes = read_outputs(manifest)
        if Manifest.read(manifest.path) != manifest:
            raise InputError(f"Another run replaced the result in {folder} while it was being read. Load it again.")
        record = replace(record, notes=[*record.notes, *notes])
        attributes |= _shared_fields(record) | {"inputs": cast(Inputs, InputsOnDisk(record.input_paths))}
        attributes["image_warnings"] = [warning for warning in record.warnings if warning not in record.scores.warnings]
        result = cls(**{field.name: attributes[field.name] for field in fields(cls) if field.name in attributes})
        # This fills the cached properties, so that nothing that was saved is worked out again.
        vars(result).update(attributes, scores=record.scores, warnings=record.warnings, record=record)
        return result


def _shared_fields(source: Result | Record) -> dict[str, Any]:
    """The values of the fields that a result and its record both have."""
    names = {field.name for field in fields(Result)} & {field.name for field in fields(Record)}
    return {name: getattr(source, name) for name in names}
