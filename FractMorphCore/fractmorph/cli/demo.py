"""`fractmorph demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..output_folders import OutputFolder, any_of
from ..phantom import heart_phantom
from ..registration.pipeline import register
from ..registration.result_files import result_folder
from ..report import write_pair_report
from ..spatial import Image
from . import terminal
from .register import show_result


def run(output: Path | None) -> None:
    phantom = heart_phantom()
    images = {name: getattr(phantom, name) for name in ("fixed", "moving", "fixed_labels", "moving_labels")}
    if output:
        result_folder(output).check()
        _save_phantom(output / "phantom", images)
    terminal.say("Registering a heart-like phantom in systole to the same heart in diastole.")
    with terminal.progress_bar() as bar:
        result = register(**images, progress=bar)
    show_result(result.record)
    points = phantom.fixed.grid.points()[phantom.fixed_labels.array == phantom.MYOCARDIUM]
    truth = phantom.fixed_to_moving(points)
    before, after = (
        np.linalg.norm(p - truth, axis=1).mean() for p in (points, result.fixed_to_moving.map_points(points))
    )
    terminal.say(
        f"Mean error against the known deformation, in the myocardium: {before:.2f} mm before, {after:.2f} mm after."
    )
    if output:
        terminal.note(result.save(output, write_report=write_pair_report))
        terminal.say(f"The results are in {output}, and the phantom in {output / 'phantom'}.")


def _save_phantom(folder: Path, images: dict[str, Image]) -> None:
    files = {f"{name}.nii.gz": image for name, image in images.items()}

    def write(draft: Path) -> dict[str, Any]:
        for name, image in files.items():
            io.write_image(image, draft / name)
        return {}

    OutputFolder(folder, ".fractmorph_phantom.json", any_of(*files)).save(write)
