"""batch.py, run as Slicer runs it."""

import csv
import re
import runpy
import sys
import zipfile
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest
import slicer

from fractmorph import InputError, cli, io
from FractMorphRegistrationLib.Scenes import writeScene
from known_results import known_result, write_inputs
from phantoms import CENTRE, SHIFT_MM, labelled_points, phantom, shifted

from . import mrml, processes

SCRIPT = processes.MODULE_FOLDER / "FractMorphRegistrationLib" / "batch.py"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "Pintér 患者" / "a b").mkdir(parents=True)
    for side, images in {"fixed": phantom(), "moving": shifted()}.items():
        for image, name in zip(images, (side, f"{side}_labels"), strict=True):
            io.write_image(image, folder / f"{name}.nii.gz")
    monkeypatch.chdir(folder)
    return folder


def exitCode(*arguments):
    """It must be told to the application, and raised too."""
    with (
        mock.patch.object(sys, "argv", [str(SCRIPT), *arguments]),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.object(slicer, "app", create=True) as application,
        pytest.raises(SystemExit) as end,
    ):
        runpy.run_path(str(SCRIPT), run_name="__main__")
    application.exit.assert_called_once_with(end.value.code)
    return end.value.code


def test_one_pair_gives_the_command_lines_files_and_a_scene(folder, logic, capsys):
    flags = ["register", "fixed.nii.gz", "moving.nii.gz", "--no-report"]
    flags += ["--fixed-labels", "fixed_labels.nii.gz", "--moving-labels", "moving_labels.nii.gz"]
    assert exitCode("--", *flags, "-o", "slicer", "--scene") == 0
    assert "Dice" in capsys.readouterr().out
    assert cli.main([*flags, "-o", "plain"]) == 0
    names = {kind: {path.name for path in (folder / kind).iterdir()} for kind in ("slicer", "plain")}
    assert names["slicer"] == names["plain"] | {"scene.mrb", ".fractmorph_scene.json"}
    slicer.mrmlScene.Clear()
    assert slicer.mrmlScene.ReadFromMRB(str(folder / "slicer" / "scene.mrb"), True)
    result, points = slicer.util.getNode("moving to fixed"), labelled_points(phantom()[1])[::40]
    assert np.abs(mrml.fixedToMoving(result, points) - points - SHIFT_MM).mean() < 0.5
    with (folder / "plain" / "metrics.csv").open() as table:
        expected = [float(row["dice_after"]) for row in csv.DictReader(table)][:3]
    assert mrml.column(logic.related(result, "scores"), "Dice after") == pytest.approx(expected, abs=0.01)


def test_a_scene_shows_the_images_in_three_fitted_views_and_has_the_landmark_errors(folder, logic):
    known_result(**write_inputs(folder / "small")).save(folder / "out")
    writeScene(folder / "out")
    # The file itself is read, since a view that another test left in the scene could stand in for a saved one.
    with zipfile.ZipFile(folder / "out" / "scene.mrb") as archive:
        saved = ElementTree.fromstring(archive.read(next(n for n in archive.namelist() if n.endswith(".mrml"))))
    volumes = {node.get("id"): node.get("name") for node in saved.iter("Volume")}
    layers = [dict(re.findall(r"(\w+):(\w+);", node.get("references"))) for node in saved.iter("SliceComposite")]
    shown = [(volumes[view["backgroundVolume"]], volumes[view["foregroundVolume"]]) for view in layers]
    assert shown == [("fixed", "moving registered")] * 3
    assert {view.get("orientation") for view in saved.iter("Slice")} == {"Axial", "Coronal", "Sagittal"}
    for view in saved.iter("Slice"):
        centre = np.array(view.get("sliceToRAS").split(), float)[3:12:4]
        assert np.linalg.norm(centre * mrml.RAS - CENTRE) < 8
        assert 40 < min(map(float, view.get("fieldOfView").split()[:2])) < 120
    errors = logic.related(slicer.util.getNode("moving to fixed"), "landmarkErrors")
    assert mrml.column(errors, "Error before (mm)") == pytest.approx([np.linalg.norm(SHIFT_MM)] * 3)


def test_a_scene_leaves_with_the_result_that_it_shows(folder):
    result = known_result(**write_inputs(folder / "small"))
    result.save(folder / "out")
    writeScene(folder / "out")
    assert len(list(folder.glob("out/*scene*"))) == 2
    result.save(folder / "out")
    assert not list(folder.glob("out/*scene*"))


def test_a_scene_follows_its_result_and_one_that_a_user_saved_is_kept(folder):
    assert cli.main(["register", "fixed.nii.gz", "moving.nii.gz", "-o", "out", "--no-report", "--no-refine"]) == 0
    out, written = folder / "out", []
    for addition in ("", "", "\n"):
        with (out / "result.json").open("a") as record:
            record.write(addition)
        writeScene(out)
        written.append((out / "scene.mrb").stat().st_mtime_ns)
    assert written[0] == written[1] != written[2]

    (out / "scene.mrb").write_text("with my own measurements")
    assert cli.main(["register", "moving.nii.gz", "fixed.nii.gz", "-o", "out", "--no-report", "--no-refine"]) == 0
    with pytest.raises(InputError, match=r"scene\.mrb, which has been changed"):
        writeScene(out)
    (out / ".fractmorph_scene.json").unlink()
    with pytest.raises(InputError, match=r"scene\.mrb, which is not an earlier result"):
        writeScene(out)
    assert (out / "scene.mrb").read_text() == "with my own measurements"


def test_a_spreadsheets_table_with_a_bad_row_goes_on_and_says_so(folder):
    (folder / "corrupt.nii.gz").write_text("Not a scan.")
    rows = [
        "My study;;",
        "ID;Fixed ;Moving;Moving labels",
        "007;.\\fixed.nii.gz;moving.nii.gz;moving_labels.nii.gz",
        ";;",
    ]
    rows += ["bad;fixed.nii.gz;corrupt.nii.gz", "last;moving.nii.gz;fixed.nii.gz"]
    (folder / "cases.csv").write_text("\n".join(rows), "utf-8-sig")
    assert exitCode("batch", "cases.csv", "-o", "out", "--scene", "--no-report", "--preset", "fast") == 1
    with (folder / "out" / "summary.csv").open(encoding="utf-8-sig") as table:
        assert {row["id"]: bool(row["error"]) for row in csv.DictReader(table)} == {
            "007": False,
            "bad": True,
            "last": False,
        }
    assert sorted(path.parent.name for path in folder.glob("out/*/scene.mrb")) == ["007", "last"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ((), 2, "COMMAND"),
        (("--", "--help"), 0, "--scene"),
        (("models", "--scene"), 2, "--scene goes with"),
        (("register", "absent.nii", "moving.nii.gz", "-o", "out"), 1, "absent.nii does not exist"),
    ],
)
def test_it_always_exits_with_a_true_code(folder, capsys, arguments, code, words):
    assert exitCode(*arguments) == code
    assert words in "".join(capsys.readouterr())


def test_a_scene_is_refused_at_once_without_slicer_itself(folder, capsys, monkeypatch):
    with monkeypatch.context() as pythonSlicer:
        pythonSlicer.delattr(slicer, "mrmlScene")
        assert exitCode("register", "fixed.nii.gz", "moving.nii.gz", "-o", "out", "--scene") == 2
    assert "--scene needs Slicer itself" in capsys.readouterr().err
    assert not (folder / "out").exists()


def test_it_exits_after_a_fault_of_its_own_and_is_ascii():
    with mock.patch("FractMorphRegistrationLib.Headless.main", side_effect=RuntimeError):
        assert exitCode("models") == 1
    assert SCRIPT.read_bytes().isascii()
