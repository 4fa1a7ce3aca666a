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
CMAKE, ENTRY = ROOT / "CMakeLists.txt", ROOT / "Resources" / f"{NAME}.json"


def shippedFiles() -> dict[str, Path]:
    """By their paths under qt-scripted-modules."""
    files = {}
    for base, folder in ((ROOT / NAME, ROOT / NAME), (ROOT, ROOT / "FractMorphCore" / "fractmorph")):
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


def writeArchive(folder: Path, slicerVersion: str, macRevision: str | None) -> Path:
    version = runpy.run_path(str(ROOT / "FractMorphCore" / "fractmorph" / "version.py"))["__version__"]
    top = f"{NAME}-{version}-Slicer-{slicerVersion}" + (f"-macOS-{macRevision}" if macRevision else "")
    base = f"{top}/Slicer.app/Contents/Extensions-{macRevision}/{NAME}" if macRevision else top
    share = f"{base}/share/Slicer-{slicerVersion}"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{top}.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{share}/{NAME}.s4ext", description())
        archive.write(ROOT / "LICENSE", f"{share}/LICENSE")
        for name, source in shippedFiles().items():
            archive.write(source, f"{base}/lib/Slicer-{slicerVersion}/qt-scripted-modules/{name}")
    return path


def setRepository(url: str) -> None:
    old, new = cmakeSettings()["homepage"], url.rstrip("/").removesuffix(".git")
    for path in (CMAKE, ENTRY):
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slicer", default="5.12", metavar="X.Y", help="Slicer's version. Default: %(default)s.")
    parser.add_argument("--macos-revision", metavar="N", help="For macOS: the value of slicer.app.revision.")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="FOLDER")
    parser.add_argument("--set-repository", metavar="URL", help="Only set the repository's public address.")
    options = parser.parse_args()
    if options.set_repository:
        setRepository(options.set_repository)
    else:
        print(writeArchive(options.output, options.slicer, options.macos_revision))


if __name__ == "__main__":
    main()
