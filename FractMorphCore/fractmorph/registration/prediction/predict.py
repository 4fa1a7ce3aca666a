"""A model's prediction on whole scans: find its anatomy, run the network there, and say whether it fits."""

from __future__ import annotations

import numpy as np

from ...models.model import Model
from ...models.placement import window_centre
from ...progress import Progress
from ...spatial import Grid
from ..scan import Scan
from .accept import does_harm, is_too_large, shows_the_anatomy
from .locate import centred_on_anatomy, places_to_look
from .predicted import Predicted, Predictor


def predict(
    model: Model, fixed: Scan, moving: Scan, fixed_to_moving: np.ndarray, progress: Progress, window: Grid | None = None
) -> Predicted | None:
    """None if the model does not fit the scans. A `window` from before saves the search."""
    if is_too_large(fixed.grid, model.card):
        return None
    predictor = Predictor(model, fixed, moving, fixed_to_moving)
    if window:
        return predictor(window)
    if model.card.label_volumes_ml:
        return _where_the_anatomy_is(predictor, progress)
    centre = window_centre(model.card.preprocessing, fixed.image, moving.image, fixed_to_moving)
    predicted = predictor(predictor.window_at(centre))
    return None if does_harm(predicted, fixed, moving, fixed_to_moving) else predicted


def _where_the_anatomy_is(predictor: Predictor, progress: Progress) -> Predicted | None:
    places = places_to_look(predictor)
    for tried, place in enumerate(places):
        progress.report(tried / len(places))
        predicted = centred_on_anatomy(predictor, place)
        if shows_the_anatomy(predicted, predictor):
            return predicted
    return None
