"""What decides whether a finished case must be done again."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import sha256_of
from ..io import Case, ImageSource
from ..io.images import Voxels, read_voxels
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
    return _voxels_digest(read_voxels(path, str(path), labels=name.endswith(("labels", "mask"))))


def image_digest(source: ImageSource) -> str:
    """Of a scan in a file, or in memory."""
    if isinstance(source, str | os.PathLike):
        return content_digest("image", Path(source))
    return _voxels_digest(read_voxels(source, "the image"))


def _voxels_digest(voxels: Voxels) -> str:
    digest = hashlib.sha256(repr((voxels.array.shape, voxels.grid.index_to_world.tolist(), voxels.header)).encode())
    digest.update(voxels.array.tobytes())
    return digest.hexdigest()


def fingerprint(case: Case, settings: Settings, digest: Callable[[str, Path], str] = content_digest) -> str:
    """Contents count, and names and dates do not, so a study can be moved or copied without being done again."""
    return fingerprint_of({name: digest(name, path) for name, path in case.paths.items()}, settings, digest)


def fingerprint_of(
    inputs: dict[str, Any], settings: Settings, digest: Callable[[str, Path], str] = content_digest
) -> str:
    """`inputs` holds the digests of the inputs, and whatever else decides the result."""
    model = {"model": digest("model", find_model(settings.model))} if settings.model else {}
    facts = asdict(settings) | inputs | model | {"version": __version__}
    return hashlib.sha256(json.dumps(facts, sort_keys=True, default=float).encode()).hexdigest()
