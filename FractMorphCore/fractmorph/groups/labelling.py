"""What `segment` returns, and the folder that it is saved as."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import io, notebook
from ..batch.light_job import LightOutcome
from ..files import PathLike
from ..io.tables import write_table
from ..json_form import to_json
from ..output_folders import OutputFolder, any_of
from ..registration.result_files import REPORT
from ..settings import SegmentSettings
from ..spatial import Segmentation, Volume
from .reports import write_labelling_report

_LABELS, _SEGMENTS, _AGREEMENT, _VOLUMES = "labels.nii.gz", "labels.seg.nrrd", "agreement.nii.gz", "volumes.csv"


def labelling_folder(path: Path, inputs: Collection[Path] = ()) -> OutputFolder:
    return OutputFolder(path, "segmentation.json", any_of(_LABELS, _SEGMENTS, _AGREEMENT, _VOLUMES, REPORT), inputs)


@dataclass(frozen=True, repr=False)
class Labelling:
    """What `segment` returns."""

    labels: Segmentation
    """The structures on the scan's grid, with the atlases' names and colours."""
    agreement: Volume
    """From 0 to 1: the share of the weighted votes that each voxel's label won."""
    scan: Volume
    atlases: list[LightOutcome]
    settings: SegmentSettings
    notes: list[str]
    """What was done with the inputs, in sentences."""
    warnings: list[str]
    """Reasons to doubt the result, in sentences."""

    @property
    def summary(self) -> str:
        voters = sum(atlas.is_trusted for atlas in self.atlases)
        return f"Labelled {len(self.labels.segments)} structures from {voters} of {len(self.atlases)} atlases."

    def __repr__(self) -> str:
        return f"<Labelling. {self.summary}>"

    def _repr_png_(self) -> bytes:
        labels = self.labels.flattened()
        middle = labels.middle()
        return notebook.views_png(self.summary, {"": notebook.in_colour(labels.views(middle), self.scan.views(middle))})

    def structures(self) -> list[tuple[str, int, float, float | None]]:
        """Each structure's name, its value in the flat label map, its volume in ml, and its mean agreement."""
        rows = []
        for number, segment in enumerate(self.labels.segments, 1):
            shares = self.agreement.array[self.labels.mask(segment)]
            value = segment.value if len(self.labels.layers) == 1 else number
            volume_ml = shares.size * self.labels.grid.voxel_volume_mm3 / 1000
            rows.append((segment.title, value, volume_ml, float(shares.mean()) if shares.size else None))
        return rows

    def save(self, folder: PathLike | OutputFolder, *, report: bool = True) -> list[str]:
        """Write every output, or none. Returns a note on each earlier file that was kept under a new name."""

        def write(draft: Path) -> dict[str, Any]:
            io.write_image(self.labels.flattened(), draft / _LABELS)
            io.write_segmentation(self.labels, draft / _SEGMENTS)
            io.write_image(self.agreement, draft / _AGREEMENT)
            write_table(draft / _VOLUMES, ("segment", "label", "volume_ml", "agreement"), self.structures())
            if report:
                write_labelling_report(self, draft / REPORT)
            return to_json({name: getattr(self, name) for name in ("settings", "atlases", "notes", "warnings")})

        return (folder if isinstance(folder, OutputFolder) else labelling_folder(Path(folder))).save(write)
