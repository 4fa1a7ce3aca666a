"""The CMake files, the catalogue entry and the archive; and its first use with only Slicer's packages."""

import json
import os
import shutil
import sys
import zipfile

import pytest
import slicer
from PIL import Image

from . import bundle, processes

ROOT, NAME = processes.TESTING.parent, "FractMorphRegistration"
MODULES = "lib/Slicer-5.12/qt-scripted-modules"

SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/nothing.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    configure_file(${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_BINARY_DIR}/shipped/${file} COPYONLY)
  endforeach()
endfunction()
"""

FIRST_USE = """
from FractMorphRegistrationLib.Logic import RegistrationLogic
from FractMorphRegistrationLib.Phantom import addPhantom
from FractMorphRegistrationLib.Process.Errors import PackagesMissing
# All that runs in Slicer's own process must import with its packages alone.
sys.modules["qt"] = type(sys)("qt")
import FractMorphRegistrationLib.Panel.Panel
from FractMorphRegistrationLib import Atlases, Cine, Dicom, Headless, MotionCorrection, Scenes
logic, nodes = RegistrationLogic(), addPhantom()
def dice(transform):
    table = logic.evaluate(nodes["fixedSegmentation"], nodes["movingSegmentation"], transform, nodes["fixed"])
    return min(mrml.column(table, "Dice after"))
print(dice(None) < 0.8)
try:
    logic.register(nodes["fixed"], nodes["moving"])
except PackagesMissing as error:
    print(error)
if sys.argv[1:]:
    logic.installPackages()
    print(dice(logic.register(nodes["fixed"], nodes["moving"])) > 0.8)
    print(sys.modules["fractmorph"].__file__, {"torch", "safetensors"} & set(sys.modules))
"""


def package(*arguments, root=ROOT):
    """Without site-packages, as it needs only the standard library."""
    finished = processes.run([sys.executable, "-S", root / "Resources" / "package.py", *arguments], check=True)
    return finished.stdout.strip()


def filesIn(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path.as_posix() for path in paths if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    archive = package("-o", folder)
    assert slicer.vtkArchive.ListArchive(archive, [])
    shutil.unpack_archive(archive, folder / "Pintér 患者" / "a b")
    (top,) = (folder / "Pintér 患者" / "a b").iterdir()
    return top


def test_cmake_the_archive_and_the_tree_agree(unpacked, tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "nothing.cmake").touch()
    configured = processes.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"])
    assert configured.returncode == 0, configured.stderr
    core = {f"FractMorphCore/fractmorph/{name}" for name in filesIn(ROOT / "FractMorphCore" / "fractmorph")}
    tree = core | filesIn(ROOT / NAME) - {"CMakeLists.txt"}
    assert filesIn(tmp_path / "build" / "shipped") == filesIn(unpacked / MODULES) == tree
    onSharedPath = {name.partition("/")[0] for name in tree}
    assert onSharedPath == {f"{NAME}.py", f"{NAME}Lib", "FractMorphCore", "Resources"}


def test_the_archive_has_the_module_for_each_version_of_slicer_and_the_core_once(unpacked):
    for version in ("5.10", "5.11", "5.13"):
        assert filesIn(unpacked / MODULES.replace("5.12", version)) == filesIn(ROOT / NAME) - {"CMakeLists.txt"}
        assert (unpacked / "share" / f"Slicer-{version}" / f"{NAME}.s4ext").is_file()


def test_the_description_and_the_catalogue_entry_agree(unpacked):
    lines = (unpacked / "share" / "Slicer-5.12" / f"{NAME}.s4ext").read_text().splitlines()
    fields, entry = (
        dict(line.split(" ", 1) for line in lines),
        json.loads((ROOT / "Resources" / f"{NAME}.json").read_text()),
    )
    assert f"project({NAME})" in (ROOT / "CMakeLists.txt").read_text()
    assert (fields["homepage"] + ".git", [fields["depends"]]) == (entry["scm_url"], entry["build_dependencies"])
    icon, screenshot = (
        ROOT / fields[key].removeprefix(f"{fields['homepage']}/raw/main/") for key in ("iconurl", "screenshoturls")
    )
    assert Image.open(icon).size == Image.open(ROOT / NAME / "Resources" / "Icons" / f"{NAME}.png").size == (128, 128)
    assert screenshot.is_file()


def test_one_command_sets_the_repository(tmp_path):
    shutil.copytree(ROOT / "Resources", tmp_path / "Resources")
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    package("--set-repository", "https://example.com/new.git", root=tmp_path)
    assert (tmp_path / "CMakeLists.txt").read_text().count('"https://example.com/new') == 3
    assert json.loads((tmp_path / "Resources" / f"{NAME}.json").read_text())["scm_url"] == "https://example.com/new.git"


def test_the_macos_archive_has_its_own_layout(tmp_path):
    with zipfile.ZipFile(package("-o", tmp_path, "--slicer", "5.10", "--macos-revision", "123")) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
    assert f"Slicer.app/Contents/Extensions-123/{NAME}/lib/Slicer-5.10/qt-scripted-modules/{NAME}.py" in names


def test_first_use_from_the_archive_with_only_slicers_packages(unpacked, tmp_path):
    python, private = bundle.SlicerPython(tmp_path / "Slicer"), tmp_path / "private"
    # This copy of the module must find the core in the folder of another version.
    modules = unpacked / MODULES.replace("5.12", "5.13")
    wanted = bundle.withDependencies("safetensors", "h5py", "nibabel", "rich", "matplotlib", "Jinja2")
    bundle.writeWheels([item for item in wanted if item.name not in bundle.BUNDLED], tmp_path / "wheels")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"} | {
        "FRACTMORPH_SLICER_PACKAGES": str(private),
        "TMPDIR": str(unpacked.parent),
        "PIP_NO_INDEX": "1",
        "PIP_COMPILE": "0",
        "PIP_FIND_LINKS": str(tmp_path / "wheels"),
    }

    def printed(command):
        finished = processes.run(command, env=environment, cwd=tmp_path)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout.splitlines()

    firstUse = processes.withScene(FIRST_USE, python=python.executable, modules=modules)
    scored, refusal = printed(firstUse)
    assert scored == "True"
    assert "PyTorch >=2.2, which is not installed" in refusal

    python.add(bundle.withDependencies("torch"))
    before = python.contents()
    _, refusal, registered, loaded = printed([*firstUse, "install"])
    assert "also needs safetensors" in refusal
    assert (registered, loaded) == (
        "True",
        f"{unpacked / MODULES / 'FractMorphCore' / 'fractmorph' / '__init__.py'} set()",
    )
    assert python.contents() == before
    installed = {path.name for path in private.glob("*/*")}
    assert {"safetensors", "nibabel"} <= installed
    assert not installed & {"numpy", "scipy", "SimpleITK", "torch"}

    printed([python.executable, modules / f"{NAME}Lib" / "batch.py", "--", "demo", "-o", "demo"])
    assert (tmp_path / "demo" / "transform.h5").is_file()
