"""The picture of a run's loss and validation score."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..output_folders import OutputFolder, any_of
from .checkpoints import History

_POINTS = 200
_SIGNATURE = {"Software": "FractMorph training curves"}


def curves_folder(path: Path) -> OutputFolder:
    """The owner of the picture at `path`. A long run must go on, so an edited picture is set aside."""
    manifest = f".fractmorph_{path.stem}.json"
    return OutputFolder(path.parent, manifest, any_of(path.name), keep_changed=True, seems_ours=_is_signed)


def plot_curves(history: History, path: Path, *, labels: bool) -> None:
    """`labels` says whether the score is Dice."""
    figure = Figure((9 if history.scores else 5, 3.4), layout="constrained")
    panels = figure.subplots(1, 2 if history.scores else 1, squeeze=False)[0]
    stretches = np.array_split(
        np.column_stack([np.arange(history.step) + 1, history.losses]), min(_POINTS, history.step)
    )
    panels[0].plot(*np.transpose([stretch.mean(0) for stretch in stretches]), marker="." * (history.step == 1))
    panels[0].set(ylabel="Training loss")
    if history.scores:
        sign = 1 if labels else -1
        steps, scores = np.transpose(history.scores)
        panels[1].plot(steps, sign * scores, "o-", markersize=3)
        panels[1].plot(history.best[0], sign * history.best[1], "*", markersize=12, label="Kept")
        panels[1].set(ylabel="Validation Dice" if labels else "Validation image loss")
        panels[1].legend(frameon=False)
    for axes in panels:
        axes.set(xlabel="Step")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")

    def write(draft: Path) -> dict[str, Any]:
        figure.savefig(draft / path.name, dpi=130, metadata=_SIGNATURE)
        return {}

    curves_folder(path).save(write)


def _is_signed(path: Path) -> bool:
    """Only a run that is under way has a manifest of its picture."""
    try:
        with Image.open(path) as picture:
            return _SIGNATURE.items() <= picture.info.items()
    except OSError:
        return False
