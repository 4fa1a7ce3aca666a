"""A registration that is one step of a larger task, and so keeps only its transform and its findings."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import io
from ..errors import Cancelled, WriteError
from ..json_form import from_json, to_json
from ..manifest import Manifest
from ..output_folders import OutputFolder, any_of
from ..progress import SILENT, Progress
from ..registration.inputs import Inputs
from ..settings import Settings
from ..spatial import Transform
from .job import fault_of, in_turn

TRANSFORM = "transform.h5"
_MANIFEST = "registration.json"


@dataclass(frozen=True)
class LightOutcome:
    id: str
    error: str = ""
    """Why there is no transform."""
    verdict: str = ""
    similarity: float | None = None
    """After registration, as in `Result`."""
    same_contrast: bool = True
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def fault(self) -> str:
        """Why it is not trusted."""
        return self.error or " ".join(self.warnings)

    @property
    def is_trusted(self) -> bool:
        return not (self.error or self.warnings)


@dataclass(frozen=True, eq=False)
class LightJob:
    id: str
    fixed: io.ImageSource
    moving: io.ImageSource
    folder: Path
    settings: Settings
    fingerprint: str

    def outcome(self, *, error: str) -> LightOutcome:
        return LightOutcome(self.id, error)

    def earlier_outcome(self) -> LightOutcome | None:
        """None unless the folder holds the whole result of this very job."""
        manifest = Manifest.read(self.folder / _MANIFEST)
        if manifest and manifest.content.get("fingerprint") == self.fingerprint and manifest.is_whole():
            return replace(from_json(LightOutcome, manifest.content["outcome"]), id=self.id)
        return None

    def transform(self) -> Transform:
        """From fixed to moving, once the job is done."""
        return io.read_transform(self.folder / TRANSFORM)

    def run(self, progress: Progress) -> LightOutcome:
        """A fault of the pair becomes the outcome's error. One of the output folder is raised."""
        try:
            return self._register(progress)
        except (Cancelled, WriteError):
            raise
        except Exception as error:
            return self.outcome(error=fault_of(error))

    def _register(self, progress: Progress) -> LightOutcome:
        from ..registration.pipeline import register_inputs

        # Many jobs share the fixed image, so the notes on it are left to the task as a whole.
        fixed = replace(io.read_volume(self.fixed), notes=(), gaps=0)
        result = register_inputs(Inputs.read(fixed, self.moving), self.settings, progress)
        outcome = LightOutcome(
            self.id,
            verdict=result.verdict,
            similarity=result.similarity[1],
            same_contrast=result.plan is None or result.plan.same_contrast,
            warnings=result.warnings,
            notes=result.notes,
        )

        def write(draft: Path) -> dict[str, Any]:
            io.write_transform(result.fixed_to_moving, draft / TRANSFORM)
            return {"fingerprint": self.fingerprint, "outcome": to_json(outcome)}

        folder = OutputFolder(self.folder, _MANIFEST, any_of(TRANSFORM), keep_changed=True, seems_ours=lambda _: True)
        return replace(outcome, notes=outcome.notes + folder.save(write))


def run_on_worker(job: LightJob) -> LightOutcome:
    return in_turn(job.run, SILENT)
