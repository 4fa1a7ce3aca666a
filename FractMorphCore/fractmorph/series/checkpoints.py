"""Each frame's result is kept as soon as it is found, so that a stopped run can go on from there."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from .. import io
from ..errors import InputError
from ..json_form import from_json, to_json
from ..safe_writing import written_whole
from .frames import FrameJob, FrameMotion, FrameRecord

_FOLDER, _TRANSFORM, _RECORD = ".fractmorph_frames", "transform.h5", "record.json"


@dataclass(frozen=True)
class Checkpoints:
    """They lie in a hidden folder within `output`, under their jobs' fingerprints. With no output, nothing is kept."""

    output: Path | None

    def load(self, job: FrameJob) -> FrameMotion | None:
        """None if the job has not been done, or its files are damaged."""
        if self.output is None:
            return None
        folder = self.output / _FOLDER / job.fingerprint
        try:
            record = from_json(FrameRecord, json.loads((folder / _RECORD).read_bytes()))
            return FrameMotion(io.read_transform(folder / _TRANSFORM), record)
        except (InputError, OSError, TypeError, ValueError):
            return None

    def save(self, job: FrameJob, motion: FrameMotion) -> None:
        if self.output is None:
            return
        with written_whole(self.output / _FOLDER / job.fingerprint) as draft:
            draft.mkdir()
            io.write_transform(motion.reference_to_frame, draft / _TRANSFORM)
            (draft / _RECORD).write_text(json.dumps(to_json(motion.record)), encoding="utf-8")

    def clear(self) -> None:
        if self.output is not None:
            shutil.rmtree(self.output / _FOLDER, ignore_errors=True)
