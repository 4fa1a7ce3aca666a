"""Write the archive for "Install from file" in Slicer's Extensions Manager. Needs no Slicer build and no packages."""

from __future__ import annotations

import argparse
import json
import re
import runpy
import zipfile
from pathlib import Path

NAME = "FractMorphRegistration"
ROOT = Path(__file__).resolve().parents[1]
CORE = ROOT / "FractMorphCore" / "fractmorph"
CMAKE = ROOT / "CMakeLists.txt"
ENTRY = ROOT / "Resources" / f"{NAME}.json"

SLICER_VERSIONS = ["5.10", "5.11", "5.12", "5.13"]
STABLE_SLICER = "5.12"
# Slicer unpacks this deep within its own folder, and Windows allows a path only 260 characters, so it is short.
TOP_FOLDER = "FractMorph"


def filesUnder(folder: Path, base: Path) -> dict[str, Path]:
    """Those that are shipped, by their paths from `base`."""
    files = {}
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(base)
        if path.is_file() and not any(part.startswith((".", "__pycache__", "CMake")) for part in relative.parts):
            files[relative.as_posix()] = path
    return files


def cmakeSettings() -> dict[str, str]:
    found = re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)', CMAKE.read_text("utf-8"), re.MULTILINE)
    return {key.lower(): value for key, value in found}


def description() -> str:
    """The .s4ext file."""
    entry = json.loads(ENTRY.read_bytes())
    fields = {"scm": "git", "scmurl": entry["scm_url"], "scmrevision": entry["scm_revision"]}
    fields |= {key: entry[key] for key in ("build_subdirectory", "category")} | cmakeSettings() | {"enabled": "1"}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def archiveName(slicerVersions: list[str], macRevision: str | None) -> str:
    version = runpy.run_path(str(CORE / "version.py"))["__version__"]
    served = slicerVersions[0] if len(slicerVersions) == 1 else f"{slicerVersions[0]}-to-{slicerVersions[-1]}"
    system = f"-macOS-{macRevision}" if macRevision else ""
    return f"{NAME}-{version}-Slicer-{served}{system}.zip"


def writeArchive(folder: Path, slicerVersions: list[str], macRevision: str | None) -> Path:
    """Slicer looks only in the folders that are named after its own version, so the module is in each of them."""
    base = f"{TOP_FOLDER}/Slicer.app/Contents/Extensions-{macRevision}/{NAME}" if macRevision else TOP_FOLDER
    versionWithCore = STABLE_SLICER if STABLE_SLICER in slicerVersions else slicerVersions[0]
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / archiveName(slicerVersions, macRevision)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for version in slicerVersions:
            archive.writestr(f"{base}/share/Slicer-{version}/{NAME}.s4ext", description())
            archive.write(ROOT / "LICENSE", f"{base}/share/Slicer-{version}/LICENSE")
            files = filesUnder(ROOT / NAME, base=ROOT / NAME)
            if version == versionWithCore:
                files |= filesUnder(CORE, base=ROOT)
            for name, source in files.items():
                archive.write(source, f"{base}/lib/Slicer-{version}/qt-scripted-modules/{name}")
    return path


def setRepository(url: str) -> None:
    old, new = cmakeSettings()["homepage"], url.rstrip("/").removesuffix(".git")
    for path in (CMAKE, ENTRY):
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slicer", metavar="X.Y", help=f"Slicer's version. Default: {', '.join(SLICER_VERSIONS)}.")
    parser.add_argument("--macos-revision", metavar="N", help="For macOS: the value of slicer.app.revision.")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="FOLDER")
    parser.add_argument("--set-repository", metavar="URL", help="Only set the repository's public address.")
    options = parser.parse_args()
    if options.set_repository:
        setRepository(options.set_repository)
    else:
        versions = [options.slicer] if options.slicer else SLICER_VERSIONS
        print(writeArchive(options.output, versions, options.macos_revision))


if __name__ == "__main__":
    main()
