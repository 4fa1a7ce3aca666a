"""What decides whether a finished case must be done again."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from ..errors import InputError
from ..files import sha256_of
from ..io import Case
from ..io.images import read_voxels
from ..io.transform_formats.detection import is_elastix_file
from ..io.transforms import files_of
from ..models import find_model
from ..settings import Settings
from ..version import __version__

_WHOLE_IN_ONE_FILE = (
    *(".nii", ".nii.gz", ".nrrd", ".mha", ".mgz", ".mgh"),
    *(".h5", ".hdf5", ".tfm", ".mat", ".txt", ".json"),
)


def content_digest(name: str, path: Path) -> str:
    """Of an input's bytes; or of the voxels and grid of an image that may span files, as DICOM and .mhd do."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if name == "initial_transform" and is_elastix_file(path):
        return " ".join(map(sha256_of, files_of(path)))
    if name.endswith(("landmarks", "model")) or path.name.lower().endswith(_WHOLE_IN_ONE_FILE):
        return sha256_of(path)
    voxels = read_voxels(path, str(path), labels=name.endswith(("labels", "mask")))
    digest = hashlib.sha256(repr((voxels.array.shape, voxels.grid.index_to_world.tolist(), voxels.header)).encode())
    digest.update(voxels.array.tobytes())
    return digest.hexdigest()


def fingerprint(case: Case, settings: Settings, digest: Callable[[str, Path], str] = content_digest) -> str:
    """Contents count, and names and dates do not, so a study can be moved or copied without being done again."""
    files = case.paths | ({"model": find_model(settings.model)} if settings.model else {})
    facts = asdict(settings) | {name: digest(name, path) for name, path in files.items()} | {"version": __version__}
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=float).encode()).hexdigest()
