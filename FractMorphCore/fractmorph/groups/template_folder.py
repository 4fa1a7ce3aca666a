"""What `template` returns, and the folders that it fills."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .. import io, notebook
from ..batch.folders import folder_name
from ..batch.light_job import TRANSFORM, LightOutcome
from ..errors import InputError
from ..json_form import to_json
from ..manifest import Manifest
from ..output_folders import OutputFolder, any_of
from ..registration import findings
from ..registration.result_files import REPORT
from ..spatial import Transform, Volume
from .averaging import Average
from .members import Member
from .reports import write_template_report

TEMPLATE, LOG_JACOBIAN, WARPED = "template.nii.gz", "log_jacobian.nii.gz", "warped.nii.gz"
_MANIFEST, _SCAN_MANIFEST = "template.json", "scan.json"


@dataclass(frozen=True, repr=False)
class Template:
    """What `template` returns. A scan's id is the name of its folder; scans in memory are '1', '2' and so on."""

    image: Volume
    """The template itself."""
    folder: Path
    scans: list[LightOutcome]
    """In the order in which they were given."""
    notes: list[str]
    """What was done with the inputs, in sentences."""
    warnings: list[str]
    """Reasons to doubt the result, in sentences."""

    def transform(self, scan_id: str | int) -> Transform:
        """The transform from the template, which is the fixed image, to a scan."""
        return io.read_transform(self._folder_of(scan_id) / TRANSFORM)

    def log_jacobian(self, scan_id: str | int) -> Volume:
        """The natural logarithm of the volume that tissue has in a scan over the volume that it has in the template."""
        return io.read_volume(self._folder_of(scan_id) / LOG_JACOBIAN)

    def _folder_of(self, scan_id: str | int) -> Path:
        ids = [scan.id for scan in self.scans]
        if str(scan_id) not in ids:
            raise InputError(f"The template has no scan with the id {scan_id}. The ids are {', '.join(ids)}.")
        return self.folder / folder_name(str(scan_id))

    def __repr__(self) -> str:
        return f"<Template of {len(self.scans)} scans, in {self.folder}>"

    def _repr_png_(self) -> bytes:
        return notebook.views_png(repr(self), {"": notebook.in_grey(self.image.views())})


class TemplateFolder:
    """All the work is done in a hidden folder, so an earlier template stays whole until the new one is ready."""

    def __init__(self, path: Path, members: list[Member]) -> None:
        self._inputs = [path for member in members for path in member.paths]
        self._names = [folder_name(member.id) for member in members]
        self.top = OutputFolder(path, _MANIFEST, any_of(TEMPLATE, REPORT), self._inputs)
        self.work = path / ".fractmorph_rounds"
        self.drafts = self.work / "drafts"

    @staticmethod
    def leaves_out(scans: list[LightOutcome]) -> bool:
        """Whether doubtful scans stay out of the average. If they are half or more, the others are not the group."""
        return 2 * sum(scan.is_trusted for scan in scans) > len(scans)

    def check(self) -> None:
        if taken := {TEMPLATE, _MANIFEST} & {name.lower() for name in self._names}:
            raise InputError(f"A scan cannot have the id {taken.pop()}, which is the name of an output. Rename it.")
        for folder in (self.top, *map(self._of_scan, self._names)):
            folder.check()

    def publish(
        self, average: Average, scans: list[LightOutcome], settings: dict[str, Any], *, report: bool
    ) -> Template:
        """The earlier template leaves first and the new one arrives last, so neither lies beside the other's scans."""
        self.check()
        image, doubtful = average.image(), [scan for scan in scans if not scan.is_trusted]
        warnings = findings.group_warnings(len(doubtful), len(scans), "scans")
        warnings += [findings.doubtful_scan_warning(s.id, s.fault, left_out=self.leaves_out(scans)) for s in doubtful]
        notes = list(dict.fromkeys(note for scan in scans for note in scan.notes))
        files = self.work / "top"
        io.write_image(image, files / TEMPLATE)
        (files / REPORT).unlink(missing_ok=True)
        if report:
            write_template_report(image, average.spread(), scans, warnings, notes, files / REPORT)
        earlier = Manifest.read(self.top.path / _MANIFEST)
        earlier_names = earlier.content.get("folders", []) if earlier else []
        set_aside = self.top.save(lambda _: {"folders": [*earlier_names, *self._names]})
        for path in sorted(self.top.path.iterdir()):
            if path.name in earlier_names and path.name not in self._names:
                set_aside += self._retire(path.name)
        for name, scan in zip(self._names, scans, strict=True):
            set_aside += self._of_scan(name).save(partial(_move_in, self.drafts / name, to_json(scan)))
        record = {"settings": settings, "folders": self._names, "scans": scans, "notes": notes, "warnings": warnings}
        set_aside += self.top.save(partial(_move_in, files, to_json(record)))
        return Template(image, self.top.path, scans, notes + set_aside, warnings)

    def _of_scan(self, name: str) -> OutputFolder:
        outputs = any_of(TRANSFORM, LOG_JACOBIAN, WARPED)
        return OutputFolder(self.top.path / name, _SCAN_MANIFEST, outputs, self._inputs, keep_changed=True)

    def _retire(self, name: str) -> list[str]:
        """Of a scan that has left the group: its maps belong to a template that is gone."""
        folder = self._of_scan(name)
        set_aside = folder.save(lambda _: {})
        folder.disown()
        with suppress(OSError):
            folder.path.rmdir()
        return set_aside


def _move_in(source: Path, description: dict[str, Any], draft: Path) -> dict[str, Any]:
    for path in source.glob("[!.]*"):
        path.replace(draft / path.name)
    return description
