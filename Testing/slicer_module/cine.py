"""A beating ring as a volume sequence."""

import numpy as np
import slicer

from fractmorph.spatial import Volume
from phantoms import CENTRE, phantom_grid, rotation

from . import mrml

SCALES = 1 - 0.15 * np.sin(np.pi * np.arange(6) / 6) ** 2
"""Of each frame, across the ring's axis. They are the cavity's; the wall around it keeps its area."""


def beatingSequence():
    """The sequence, a segmentation of its frame 0, and that frame's volume node."""
    grid = phantom_grid((6, 48, 52), (8, 1.5, 1.5), rotation(20, (0, 0, 1)))
    sequence = mrml.add("Sequence", "cine")
    for number in reversed(range(len(SCALES))):
        x, y, _ = np.moveaxis(grid.points() - CENTRE, -1, 0)
        growth = np.minimum(SCALES[number] ** -2, 1 + 15**2 * (1 - SCALES[number] ** 2) / (x**2 + y**2 + 1e-9))
        x, y = x * np.sqrt(growth), y * np.sqrt(growth)
        radius = np.hypot(x, y)
        values = 300 + 500 / (1 + np.exp(radius - 15)) - 200 / (1 + np.exp(radius - 23))
        frame = mrml.volumeNode(Volume((values + 40 * np.sin(x / 3) * np.cos(y / 4)).astype(np.float32), grid), "frame")
        sequence.SetDataNodeAtValue(frame, str(40 * number))
        if number:
            slicer.mrmlScene.RemoveNode(frame)
    masks = {"cavity": radius < 15, "wall": (radius >= 15) & (radius < 23)}
    return sequence, mrml.segmentationNode(masks, frame, "contours"), frame
