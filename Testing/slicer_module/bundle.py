"""A Python that has only what Slicer bundles, and a folder of wheels for it, both made from the installed packages."""

import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

BUNDLED = ("numpy", "scipy", "SimpleITK", "pillow", "pydicom", "packaging", "pip", "vtk", "slicer-core")


def withDependencies(*names):
    found, waiting = {}, list(names)
    while waiting:
        distribution = metadata.distribution(waiting.pop())
        if found.setdefault(distribution.name, distribution) is distribution:
            needs = map(Requirement, distribution.requires or ())
            waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return list(found.values())


def filesOf(distribution):
    return [file for file in distribution.files if not {"..", "__pycache__"} & set(file.parts)]


class SlicerPython:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        paths = sysconfig.get_paths("venv", {"base": str(folder), "platbase": str(folder)})
        self.executable, self.packages = Path(paths["scripts"], "python"), Path(paths["purelib"])
        self.add(map(metadata.distribution, BUNDLED))

    def add(self, distributions):
        for distribution in distributions:
            for top in {file.parts[0] for file in filesOf(distribution)}:
                if not (self.packages / top).exists():
                    (self.packages / top).symlink_to(distribution.locate_file(top))

    def contents(self):
        return {path.name: path.resolve() for path in self.packages.iterdir() if path.name != "__pycache__"}


def writeWheels(distributions, folder):
    """So that pip can install them with no network."""
    folder.mkdir()
    for distribution in distributions:
        tag = distribution.read_text("WHEEL").rpartition("Tag: ")[2].split()[0]
        name = f"{distribution.name.replace('-', '_')}-{distribution.version}-{tag}.whl"
        with zipfile.ZipFile(folder / name, "w", strict_timestamps=False) as wheel:
            for file in filesOf(distribution):
                wheel.write(file.locate(), str(file))
