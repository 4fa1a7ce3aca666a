"""The files in a result's folder: their names, and how each is written and read back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .. import io
from ..errors import InputError
from ..manifest import Manifest, State
from ..output_folders import OutputFolder, any_of
from ..progress import Progress
from ..spatial import LabelMap, Segmentation
from .record import RECORD

REPORT = "report.html"
SCENE_MANIFEST = ".fractmorph_scene.json"
"""Lists the Slicer scene that was made from a result, and names the result that it shows."""
TRANSFORM, _METRICS, _LANDMARKS = "transform.h5", "metrics.csv", "landmarks.csv"


@dataclass(frozen=True)
class _Output:
    """A file that holds an attribute of a result. There is no file if the attribute is None, or is not `wanted`."""

    attribute: str
    write: Callable[[Any, Path], None]
    read: Callable[[Path], Any]
    wanted: Callable[[Any], bool] = lambda value: True


def _write_label_map(labels: Segmentation, path: Path) -> None:
    io.write_image(labels.flattened(), path)


def _read_label_map(path: Path) -> LabelMap:
    return io.read_segmentation(path).flattened()


def _needs_more_than_a_label_map(labels: Segmentation) -> bool:
    return len(labels.layers) > 1 or any(segment.name for segment in labels.segments)


_OUTPUTS = {
    TRANSFORM: _Output("fixed_to_moving", io.write_transform, io.read_transform),
    "inverse.h5": _Output("moving_to_fixed", io.write_transform, io.read_transform),
    "warped.nii.gz": _Output("warped", io.write_image, io.read_volume),
    "verified.nii.gz": _Output("verified", io.write_image, _read_label_map),
    "warped_labels.nii.gz": _Output("warped_labels", _write_label_map, io.read_segmentation),
    "warped_labels.seg.nrrd": _Output(
        "warped_labels", io.write_segmentation, io.read_segmentation, _needs_more_than_a_label_map
    ),
}
"""Saving and loading both follow this list. Where two files hold one attribute, the later one is loaded."""


def result_folder(path: Path, inputs: Collection[Path] = ()) -> OutputFolder:
    return OutputFolder(
        path, RECORD, any_of(*_OUTPUTS, _METRICS, _LANDMARKS, REPORT), inputs, dependents=(SCENE_MANIFEST,)
    )


def file_writers(result: Any, progress: Progress) -> Iterator[tuple[str, Callable[[Path], None]]]:
    """The name of each file of a `Result` and what writes it, as soon as its content has been worked out."""
    for done, (name, output) in enumerate(_OUTPUTS.items()):
        progress.report(done / len(_OUTPUTS))
        value = getattr(result, output.attribute)
        if value is not None and output.wanted(value):
            yield name, partial(output.write, value)
    scores = result.scores
    if scores.segments or scores.unpaired or "fixed_labels" in result.inputs.paths:
        yield _METRICS, scores.write_metrics
    if scores.landmarks:
        yield _LANDMARKS, scores.write_landmark_errors


def read_outputs(manifest: Manifest) -> tuple[dict[str, Any], list[str]]:
    """The attributes that the files hold, and a note on each file that has been edited.

    An attribute that had no file is None. One whose file has been removed is left out.
    """
    attributes: dict[str, Any] = dict.fromkeys(output.attribute for output in _OUTPUTS.values())
    notes = []
    for name, output in _OUTPUTS.items():
        path = manifest.path.with_name(name)
        state = manifest.state_of(path)
        if name == TRANSFORM and state in (State.CHANGED, State.FOREIGN):
            raise InputError(f"{path} is missing, or is not the transform that {RECORD} describes. Register again.")
        if state is not State.FOREIGN:
            attributes[output.attribute] = output.read(path)
        elif name in manifest.files and attributes.get(output.attribute) is None:
            attributes.pop(output.attribute, None)
        if state is State.CHANGED:
            notes.append(f"{name} has been changed since it was saved. The scores are those from before that.")
    return attributes, notes
