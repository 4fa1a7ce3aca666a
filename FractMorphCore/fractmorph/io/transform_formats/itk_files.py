"""ITK's transform files, as ANTs, Slicer and FractMorph write them: text (`.tfm`), HDF5 (`.h5`) and MATLAB (`.mat`)."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...limits import MAX_VOXELS
from ...spatial import Transform
from .itk_parameters import damaged, from_parameters, is_supported

_TYPE = re.compile(r"(?P<name>\w+?)_(?:double|float)_(?P<dimension>\d)_\d(?:_(?P<order>[0-3]))?")


@dataclass
class _Entry:
    """One transform in a file. Its `type` is such as 'Euler3DTransform_double_3_3'."""

    type: str
    parameters: np.ndarray | None = None
    fixed: np.ndarray | None = None


def is_itk_text(text: str) -> bool:
    return bool(re.search(r"^(#Insight Transform File|\s*Transform\s*:)", text, re.M))


def read_itk_text(path: Path, text: str) -> Transform:
    entries: list[_Entry] = []
    for key, value in re.findall(r"^[ \t]*(Transform|Parameters|FixedParameters)[ \t]*:(.*)", text, re.M):
        if key == "Transform":
            entries.append(_Entry(value.strip()))
            continue
        try:
            setattr(entries[-1], "parameters" if key == "Parameters" else "fixed", np.array(value.split(), float))
        except (ValueError, IndexError) as error:
            raise damaged(path, f"its line of {key} cannot be read") from error
    return _combined(path, entries)


def read_itk_hdf5(path: Path) -> Transform:
    import h5py

    try:
        with h5py.File(path, locking=False) as file:
            if "TransformGroup" not in file:
                raise InputError(f"{path} is an HDF5 file with no ITK transform in it. Export it in ITK's format.")
            groups = file["TransformGroup"]
            entries = [_hdf5_entry(path, groups[str(number)]) for number in range(len(groups))]
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise damaged(path, "its transforms cannot be read") from error
    return _combined(path, entries)


def _hdf5_entry(path: Path, group: Any) -> _Entry:
    lists = []
    for name in ("Parameters", "FixedParameters"):
        # Older versions of ITK misspelt these names.
        dataset = group.get(f"Transform{name}", group.get(f"Tranform{name}"))
        if dataset is not None and dataset.size > MAX_VOXELS:
            raise InputError(f"{path} claims {dataset.size:,} numbers, and the limit is {MAX_VOXELS:,}.")
        lists.append(None if dataset is None else _floats(dataset[()]))
    return _Entry(np.ravel(group["TransformType"].asstr()[()])[0], *lists)


def _floats(numbers: np.ndarray) -> np.ndarray:
    """Single precision stays, which halves a field's memory."""
    return np.ravel(numbers).astype(np.float32 if numbers.dtype == np.float32 else np.float64, copy=False)


def read_itk_matlab(path: Path) -> Transform:
    """The file holds two variables for each transform: one named as its type, and one named 'fixed'."""
    from scipy.io import matlab

    try:
        types = [name for name, _, _ in matlab.whosmat(str(path)) if name != "fixed"]
        variables = {name: np.ravel(value).astype(float) for name, value in matlab.loadmat(str(path)).items()}
    except (matlab.MatReadError, OSError, ValueError, TypeError, KeyError, IndexError) as error:
        raise damaged(path, "its numbers cannot be read") from error
    return _combined(path, [_Entry(name, variables[name], variables.get("fixed")) for name in types])


def _combined(path: Path, entries: list[_Entry]) -> Transform:
    is_composite = bool(entries) and entries[0].type.startswith("CompositeTransform_")
    if is_composite:
        entries = entries[1:]
    if not entries:
        raise damaged(path, "it holds no transform")
    parts = [_transform(path, entry) for entry in entries]
    if len(parts) > 1 and not is_composite:
        raise InputError(
            f"{path} lists {len(parts)} transforms and does not say how they combine. "
            "Save each in a file of its own, and chain them with --then."
        )
    # ITK applies a composite from its last transform to its first.
    return functools.reduce(Transform.then, reversed(parts))


def _transform(path: Path, entry: _Entry) -> Transform:
    match = _TYPE.fullmatch(entry.type)
    if match is None:
        raise damaged(path, "the type of a transform in it cannot be read")
    kind, dimension = match["name"].replace("Transform", ""), int(match["dimension"])
    if not is_supported(kind) or dimension not in (2, 3):
        raise InputError(
            f"{path} holds ITK's {dimension}D {match['name']}, which FractMorph cannot read. "
            "If Slicer opens it, convert it to a grid transform there."
        )
    if entry.parameters is None or entry.fixed is None:
        raise damaged(path, "a transform in it lacks its numbers")
    return from_parameters(path, kind, dimension, entry.parameters, entry.fixed, int(match["order"] or 3))
