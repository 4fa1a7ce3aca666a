"""Draws the README's picture from the demo's phantom: python Resources/demo_picture.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fractmorph
from fractmorph.phantom import heart_phantom

SLICE, CROP = 12, np.s_[14:92, 22:100]

phantom = heart_phantom()
result = fractmorph.register(
    phantom.fixed, phantom.moving, fixed_labels=phantom.fixed_labels, moving_labels=phantom.moving_labels
)
panels = {
    "Fixed": phantom.fixed,
    f"Moving: Dice {result.scores.mean('dice_before'):.2f}": phantom.moving,
    f"Registered: Dice {result.scores.mean('dice_after'):.2f}": result.warped,
    "Deformation": phantom.moving,
}
figure = Figure((11, 3.05), layout="constrained")
for axes, (title, volume) in zip(figure.subplots(1, 4), panels.items(), strict=True):
    axes.imshow(volume.array[SLICE][CROP], cmap="gray", vmin=0, vmax=950, interpolation="bicubic")
    axes.set_title(title)
    axes.set_axis_off()
    if title == "Deformation":
        back = result.moving_to_fixed.map_points(volume.grid.points()[SLICE][CROP])
        for coordinate in (back[..., 0], back[..., 1]):
            axes.contour(coordinate, np.arange(-120, 120, 6), colors="#5fd0ff", linewidths=0.7, linestyles="solid")
    else:
        axes.contour(phantom.fixed_labels.array[SLICE][CROP], (0.5, 2.5), colors="#ffb000", linewidths=1)
figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "demo.png", dpi=100)
