"""Reading every scan and label map of a training run, and reporting all that is wrong with them at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from .. import io
from ..errors import InputError
from ..evaluation.pairing import name_key
from ..limits import MAX_MODEL_LABELS
from ..progress import Progress
from ..registration.scan import Scan, prepare
from ..spatial import LabelMap, Segmentation, Transform
from ..spatial.grid import Grid
from .label_names import renumbered, values_by_name
from .sources import Listing, Member

# Only CT has air, or lung, this far below zero.
_AIR = -800


@dataclass(frozen=True)
class Subject:
    """A scan in standard order, and its labels on the same grid."""

    scan: Scan
    labels: LabelMap | None


def read_subjects(
    listing: Listing, progress: Progress, *, labels: bool, known_names: Mapping[str, int]
) -> tuple[dict[Member, Subject], dict[str, int]]:
    """The subjects, and the label value that each named structure has in all of them.

    With `labels`, all scans must have them or none. Raises one `InputError` with a line for each fault.
    """
    members = list(dict.fromkeys(member for pair in listing.pairs for member in pair))
    labels = labels and any(member.labels for member in members)
    scans, segmentations, faults = {}, {}, list(listing.faults)
    for done, member in enumerate(members):
        progress.report(done / len(members))
        scan, grid = None, None
        try:
            volume = io.read_volume(member.image)
            scan, grid = prepare(volume), volume.grid
        except InputError as error:
            faults.append(str(error))
        try:
            segmentation = _read_labels(member, scan, grid) if labels else None
        except InputError as error:
            faults.append(str(error))
        if scan and not faults:
            scans[member] = scan
            if segmentation:
                segmentations[member] = segmentation
    faults = faults or _unlike_pairs(listing, segmentations)
    if faults:
        raise InputError("\n".join(dict.fromkeys(faults)))
    values = values_by_name(segmentations.values(), known_names) if segmentations else dict(known_names)
    layers = {member: renumbered(segmentations.pop(member), values) for member in list(segmentations)}
    return {member: Subject(scan, layers.get(member)) for member, scan in scans.items()}, values


def _unlike_pairs(listing: Listing, segmentations: dict[Member, Segmentation]) -> list[str]:
    """A fault for each pair whose segments all have names, and none the same. Its labels could teach nothing."""
    names = {member: set(map(name_key, labels.segments)) for member, labels in segmentations.items()}
    return [
        f"No segment of {fixed.labels} has the name of one in {moving.labels}. Give each structure one name."
        for fixed, moving in listing.pairs
        if names and "" not in names[fixed] | names[moving] and not names[fixed] & names[moving]
    ]


def are_ct(subjects: Iterable[Subject]) -> bool:
    return all(subject.scan.value_range[0] < _AIR for subject in subjects)


def label_values(subjects: dict[Member, Subject]) -> list[int]:
    values = sorted({value for subject in subjects.values() if subject.labels for value in subject.labels.values()})
    if len(values) > MAX_MODEL_LABELS:
        raise InputError(
            f"The label maps hold {len(values)} different labels. Training takes up to {MAX_MODEL_LABELS}."
        )
    return values


def _read_labels(member: Member, scan: Scan | None, image_grid: Grid | None) -> Segmentation | None:
    """On the scan's grid. `image_grid` is that of its file, on which DICOM contours were drawn."""
    if member.labels is None:
        raise InputError(
            f"{member.image} has no labels, as other scans do. "
            "Add them (for an atlas, with --atlas-labels), or train without labels."
        )
    labels = io.read_segmentation(member.labels, image_grid=image_grid)
    if len(labels.layers) > 1:
        raise InputError(f"The segments of {member.labels} overlap. Training needs a plain label map.")
    if scan is None:
        return None
    layer = Transform().warp(labels.layers[0], scan.grid)
    if not layer.array.any():
        io.check_lie_on(labels, scan.grid, str(member.image), may_be_empty=True)
        raise InputError(f"{member.labels} is empty, or labels no whole voxel of its scan. Leave that scan out.")
    return replace(labels, layers=(layer,))
