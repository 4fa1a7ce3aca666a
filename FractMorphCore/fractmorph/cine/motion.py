"""Following a series outwards from its reference frame, each frame helped by its neighbour.

`track` and `motion-correct` both run on `follow_outwards`, and differ in what they do for one frame.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from ..models.model import Model
from ..progress import Progress
from ..registration.deformable.schedule import Refinement, cine_schedule, schedule
from ..registration.deformable.solver import Problem, refine
from ..registration.prediction.blend import blend
from ..registration.prediction.predict import predict
from ..registration.scan import Scan
from ..settings import TrackingSettings
from ..spatial import fields
from ..spatial.raster import Raster

# Weights that fit a parabola through five frames: they take out jitter and keep the height of the peak.
_PARABOLA = np.array([-3, 12, 17, 12, -3]) / 35
_FEWEST_FRAMES_TO_SMOOTH = 12
# With fewer, a frame is no near start for the next, and each needs a whole registration.
_FEWEST_CLOSE_FRAMES = 8
# In slices. Over so long a step, tissue would otherwise slip into the next slice where it should contract in its own.
_ACROSS_SLICES_WIDTH = 4.0

MotionT = TypeVar("MotionT")


def follow_outwards(
    count: int,
    reference: int,
    solve: Callable[[int, MotionT | None, Progress], MotionT],
    progress: Progress,
    *,
    cyclic: bool,
) -> dict[int, MotionT]:
    """The motion of every frame but the reference, along two chains that leave it forwards and backwards in time.

    `solve` is given a frame's number and the motion of the frame before it in the chain, which is None beside the
    reference. The chains end at the first and last frames, or meet half a cycle away if the series is `cyclic`.
    """
    lengths = (count // 2, (count - 1) // 2) if cyclic else (count - 1 - reference, reference)
    solved: dict[int, MotionT] = {}
    for direction, length in zip((1, -1), lengths, strict=True):
        neighbour = None
        for distance in range(1, length + 1):
            number = (reference + direction * distance) % count
            part = progress.part(len(solved) / (count - 1), (len(solved) + 1) / (count - 1))
            neighbour = solved[number] = solve(number, neighbour, part)
    return solved


def follow(frames: Sequence[Scan], reference: int, settings: TrackingSettings, progress: Progress) -> list[Raster]:
    """A field for each frame; the reference's is zero.

    Every frame is matched with the reference itself, so that errors do not add up. The two chains that leave the
    reference forwards and backwards in time meet half a cycle away, so the cycle closes.
    """
    count = len(frames)
    grid, close = frames[reference].grid, count >= _FEWEST_CLOSE_FRAMES
    levels = cine_schedule(grid, settings.preset) if close else schedule(grid, grid, settings.preset)
    how = Refinement(
        "ncc", tuple(levels), settings.smoothness, across_slices_width=0 if close else _ACROSS_SLICES_WIDTH
    )

    def refined(number: int, start: Raster | None, part: Progress) -> Raster:
        return refine(Problem(frames[reference], frames[number], np.eye(4)), how, part, start)

    solved = follow_outwards(count, reference, refined, progress, cyclic=True)
    return _closed(solved, count, reference)


def follow_with_model(frames: Sequence[Scan], reference: int, model: Model, progress: Progress) -> list[Raster] | None:
    """The same from a model's predictions; None if it does not find its anatomy."""
    solved: dict[int, Raster] = {}
    window = None
    # The frame half a cycle away differs most from the reference, which shows best where the anatomy is.
    halfway = (reference + len(frames) // 2) % len(frames)
    for number in [halfway, *sorted(set(range(len(frames))) - {reference, halfway})]:
        part = progress.part(len(solved) / (len(frames) - 1), (len(solved) + 1) / (len(frames) - 1))
        predicted = predict(model, frames[reference], frames[number], np.eye(4), part, window)
        if predicted is None:
            return None
        window, solved[number] = predicted.window, blend(predicted, None, frames[reference].grid)
    return _closed(solved, len(frames), reference)


def _closed(solved: dict[int, Raster], count: int, reference: int) -> list[Raster]:
    """All frames on one grid, smoothed around the cycle."""
    grid = max((field.grid for field in solved.values()), key=lambda grid: grid.voxel_count)
    values = {number: fields.on_parallel(field, grid).values for number, field in solved.items()}
    still = torch.zeros_like(next(iter(values.values())))
    cycle = [values.get(number, still) for number in range(count)]
    if count >= _FEWEST_FRAMES_TO_SMOOTH:
        cycle = [
            sum((w * cycle[(n + k) % count] for k, w in enumerate(_PARABOLA.tolist(), -2)), still) for n in range(count)
        ]
        cycle[reference] = still
    return [Raster(field, grid) for field in cycle]
