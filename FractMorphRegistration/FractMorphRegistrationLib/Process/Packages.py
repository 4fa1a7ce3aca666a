"""What the worker needs beyond Slicer's own packages, and a private folder for it that Slicer never imports from."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

import numpy as np
from packaging.specifiers import SpecifierSet

from fractmorph.errors import FractMorphError
from fractmorph.progress import Progress
from fractmorph.safe_writing import written_whole

from .Errors import PackagesMissing, TorchMissing

NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)

TORCH_VERSIONS = ">=2.2"
TORCH_IS_PRIVATE = sys.platform == "darwin"
"""Slicer for macOS can only have torch 2.2, for which the PyTorch extension would downgrade Slicer's numpy."""

FOR_REGISTERING = {"safetensors": "safetensors>=0.4.4"}
FOR_FILES = {
    "h5py": "h5py>=3.7",
    "nibabel": "nibabel>=5",
    "pydicom": "pydicom>=3.0.1",
    "rich": "rich>=13",
    "matplotlib": "matplotlib>=3.7",
    "jinja2": "Jinja2>=3",
}

_REMEDY = "Press Install in the FractMorph Registration module, or run batch.py with the one argument 'install'."


def privateFolder() -> Path:
    """One for each Slicer installation, as it holds just what that one lacks."""
    installation = hashlib.sha256(f"{np.__file__} {sys.version}".encode()).hexdigest()[:12]
    default = Path.home() / ".fractmorph" / "slicer-packages"
    return Path(os.environ.get("FRACTMORPH_SLICER_PACKAGES", default)) / installation


def torchVersionsToInstall() -> str:
    """Torch 2.13 has files whose paths, within Slicer's usual folder, are longer than Windows allows."""
    return f"{TORCH_VERSIONS},!=2.13.*" if sys.platform == "win32" else TORCH_VERSIONS


def require(modules: dict[str, str]) -> None:
    """In the worker: load torch, and raise `PackagesMissing` if it or one of the modules cannot be used."""
    try:
        import torch

        if not SpecifierSet(TORCH_VERSIONS).contains(str(torch.__version__), prereleases=True):
            raise ImportError(f"version {torch.__version__} is too old")
    except Exception as error:
        fault = f"does not work ({error})" if importlib.util.find_spec("torch") else "is not installed"
        remedy = _REMEDY if TORCH_IS_PRIVATE else "Press Install in the FractMorph Registration module."
        raise TorchMissing(f"FractMorph needs PyTorch {TORCH_VERSIONS}, which {fault}. {remedy}") from error
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    try:
        torch.from_numpy(np.zeros(1))
    except RuntimeError:
        missing.append("an older numpy")
    if missing:
        raise PackagesMissing(f"FractMorph also needs {', '.join(missing)}. {_REMEDY}")


def requireDicom() -> None:
    """In the worker: raise `PackagesMissing` unless it has pydicom 3. An older Slicer bundles version 2."""
    if not (importlib.util.find_spec("pydicom") and importlib.util.find_spec("pydicom.pixels")):
        raise PackagesMissing(f"FractMorph needs {FOR_FILES['pydicom']} for DICOM files. {_REMEDY}")


def install(progress: Progress, folder: str) -> list[str]:
    """In a worker that does not use the folder: fill it with what this Python lacks, and name those packages."""
    wanted = [*FOR_REGISTERING.values(), *FOR_FILES.values()]
    torchVersion = next((found.version for found in metadata.distributions(name="torch")), "")
    if TORCH_IS_PRIVATE or torchVersion.startswith("2.2."):
        wanted += [f"torch{TORCH_VERSIONS}", "numpy<2", "scipy>=1.11"]
    with written_whole(Path(folder)) as draft, tempfile.TemporaryDirectory() as reports:
        # `--target` alone ignores what is installed, and would fetch a second numpy. So pip is first asked what lacks.
        report = Path(reports, "report.json")
        _pip(progress.part(0, 0.4, "Finding packages"), "--dry-run", "--report", str(report), *wanted)
        found = [item["metadata"] for item in json.loads(report.read_bytes())["install"]]
        lacking = [f"{item['name']}=={item['version']}" for item in found]
        draft.mkdir()
        if lacking:
            _pip(progress.part(0.4, 1, "Installing packages"), "--no-deps", "--target", str(draft), *lacking)
    return lacking


def _pip(progress: Progress, *arguments: str) -> None:
    command = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--prefer-binary"]
    with tempfile.TemporaryFile() as log:
        pip = subprocess.Popen([*command, *arguments], stdout=log, stderr=log, creationflags=NO_CONSOLE)
        try:
            while pip.poll() is None:
                progress.report(0)
                time.sleep(0.1)
        finally:
            pip.kill()
            pip.wait()
        if pip.returncode:
            log.seek(0)
            last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise FractMorphError(f"The packages could not be installed. Check the internet connection. ({last})")
