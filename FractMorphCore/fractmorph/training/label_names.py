"""One label value for each named structure, in whatever order the segments of each file were made."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..evaluation.pairing import name_key
from ..spatial import LabelMap, Segmentation


def values_by_name(segmentations: Iterable[Segmentation], known: Mapping[str, int]) -> dict[str, int]:
    """A name keeps its `known` value, or the first that a file gives it, unless another name has that already.

    Raises `InputError` if the files disagree while some have no names, since their values could then mean anything.
    """
    values, plain, disagreeing = dict(known), None, None
    for segmentation in segmentations:
        for segment in segmentation.segments:
            name = name_key(segment)
            if not name:
                plain = plain or segmentation
                continue
            if name not in values:
                taken = set(values.values())
                values[name] = next(v for v in itertools.chain([segment.value], itertools.count(1)) if v not in taken)
            if values[name] != segment.value:
                disagreeing = disagreeing or segmentation
    if plain and disagreeing:
        raise InputError(
            f"{plain.name} has labels without names, and {disagreeing.name} numbers its named segments differently "
            "from the others. Name the segments in every file, or give each structure one value in all of them."
        )
    return values


def renumbered(segmentation: Segmentation, values: Mapping[str, int]) -> LabelMap:
    """The one layer of a segmentation, with each named segment at the value of its name."""
    (layer,) = segmentation.layers
    wanted = {segment.value: values.get(name_key(segment), segment.value) for segment in segmentation.segments}
    if all(old == new for old, new in wanted.items()):
        return layer
    array = np.zeros(layer.array.shape, np.min_scalar_type(max(wanted.values())))
    for old, new in wanted.items():
        array[layer.array == old] = new
    return replace(layer, array=array)
