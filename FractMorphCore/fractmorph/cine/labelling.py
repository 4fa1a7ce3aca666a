"""Labels for a series that came without any: a model segments its frames."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from ..models.model import Model
from ..progress import Progress
from ..registration.prediction.predict import predict
from ..registration.scan import Scan
from ..spatial import Grid, LabelMap, Segment, Segmentation
from ..spatial.raster import Raster
from .structures import find_cavity, find_myocardium, with_heart_names


def segment_frames(scans: Sequence[Scan], grid: Grid, model: Model, progress: Progress) -> list[Segmentation]:
    """The model's labels for each frame, on `grid`. Empty if it segments nothing, or does not find its anatomy."""
    values = [int(value) for value in model.card.label_volumes_ml]
    if not values:
        return []
    labelled, window = {}, None
    # The network segments two frames at once. It learnt from frames that are about half a cycle apart.
    half = len(scans) // 2
    for first in range(len(scans) - half):
        part = progress.part(first / (len(scans) - half), (first + 1) / (len(scans) - half))
        part.report(0)
        predicted = predict(model, scans[first], scans[first + half], np.eye(4), part, window)
        if predicted is None:
            return []
        assert predicted.probabilities is not None
        window = predicted.window
        for number, probabilities in zip((first, first + half), predicted.probabilities, strict=True):
            labelled[number] = _label_map(Raster(probabilities, window), values, grid)
    segments = with_heart_names(Segmentation((labelled[0],), tuple(map(Segment, values)))).segments
    return [Segmentation((labelled[number],), segments) for number in range(len(scans))]


def fullest_frame(frames: Sequence[Segmentation]) -> int:
    """End-diastole: the frame with the largest left cavity, or with the most labelled voxels if there is none."""
    cavity = find_cavity(frames[0], find_myocardium(frames[0], None))
    return int(np.argmax([np.count_nonzero(f.mask(cavity) if cavity else f.layers[0].array) for f in frames]))


def _label_map(probabilities: Raster, values: list[int], grid: Grid) -> LabelMap:
    """The likeliest label at each voxel, without islands that lie apart from the rest of the anatomy."""
    on_grid = probabilities.resampled(grid, zero_outside=True).values
    highest, likeliest = on_grid.max(0)
    channels = torch.where(highest > 1 - on_grid.sum(0), likeliest + 1, 0).cpu().numpy()
    pieces, count = ndimage.label(channels)
    if count > 1:
        channels[pieces != np.bincount(pieces.ravel())[1:].argmax() + 1] = 0
    return LabelMap(np.array([0, *values], np.min_scalar_type(max(values)))[channels], grid, "the model's labels")
