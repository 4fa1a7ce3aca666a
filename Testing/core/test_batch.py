"""Batches on this machine, each with a real worker process."""

import csv
import json
import os
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk

from fractmorph import Cancelled, InputError, io
from fractmorph.batch import register_batch
from fractmorph.cli import main
from fractmorph.registration.record import read_record
from fractmorph.spatial import Landmarks, Transform
from fractmorph.spatial.grid import affine_matrix
from phantoms import CENTRE, SHIFT_MM, error_mm, phantom, phantom_grid, shifted

QUICK = {"transform": "rigid", "preset": "fast", "device": "cpu", "report": False}
PAIR = "fixed.nii.gz,moving.nii.gz"
LABELS = "fixed_labels.nii.gz,moving_labels.nii.gz"

# Any Python that opens a file called poison dies on the spot, as it would in a crashing image reader.
POISON = """
import os, sys
sys.addaudithook(lambda event, details: event == "open" and "poison.nii" in str(details[0]) and os._exit(9))
"""


@cache
def scans():
    grid = phantom_grid((20, 20, 24), (4.0, 2.0, 3.0))
    return dict(zip(("fixed", "fixed_labels", "moving", "moving_labels"), phantom(grid) + shifted(grid), strict=True))


def write_study(folder, *rows, header="id,fixed,moving,fixed_labels,moving_labels"):
    for name, image in scans().items():
        io.write_image(image, folder / f"{name}.nii.gz")
    io.write_image(scans()["moving"], folder / "poison.nii")
    (folder / "cases.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return folder / "cases.csv"


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def statuses(output):
    return [row["status"] for row in read_rows(output / "summary.csv")]


def shift_error_mm(folder):
    return error_mm(io.read_transform(folder / "transform.h5"), CENTRE, CENTRE + SHIFT_MM)


def written(folder):
    return (folder / "transform.h5").stat().st_mtime_ns


def test_bad_rows_get_errors_and_the_others_go_on(tmp_path, capsys):
    study = tmp_path / "Pintér 患者" / "a b"
    table = write_study(
        study,
        f"007,{PAIR},{LABELS}",
        "corrupt,fixed.nii.gz,broken.nii.gz",
        "absent,fixed.nii.gz,nowhere.nii.gz",
        "blank,fixed.nii.gz,",
        f"lopsided,{PAIR},fixed_labels.nii.gz",
        *(f"{name},{PAIR}" for name in ("../x", "=1+1", "CON", "summary.csv")),
    )
    (study / "broken.nii.gz").write_bytes((study / "moving.nii.gz").read_bytes()[:900])
    output = study / "new" / "out"
    assert main(["batch", str(table), "-o", str(output), "--preset", "fast", "--smoothness", "2"]) == 1
    assert "Registered: 5. Skipped as finished: 0. Failed: 4." in capsys.readouterr().out

    rows = {row["id"]: row for row in read_rows(output / "summary.csv")}
    assert list(rows) == ["007", "corrupt", "absent", "blank", "lopsided", "../x", "'=1+1", "CON", "summary.csv"]
    faults = {"corrupt": "broken.nii.gz", "absent": "does not exist", "blank": "Line 5", "lopsided": "one scan only"}
    for name, row in rows.items():
        assert row["status"] == ("error" if name in faults else "ok")
        assert faults[name] in row["error"] if name in faults else shift_error_mm(output / row["folder"]) < 0.5
    assert float(rows["007"]["dice_before"]) < 0.6 < 0.8 < float(rows["007"]["dice_after"])
    assert [(row["id"], row["segment"]) for row in read_rows(output / "segments.csv")] == [("007", n) for n in "123"]
    assert read_record(output / "007").settings.smoothness == 2
    assert [path.name for path in (study / "new").iterdir()] == ["out"]
    assert len([path for path in output.iterdir() if path.is_dir()]) == len(list(output.glob("*/report.html"))) == 5
    assert 'id="case-007"' in (output / "report.html").read_text(encoding="utf-8")
    assert 'href="../report.html#case-007"' in (output / "007" / "report.html").read_text(encoding="utf-8")


def test_a_rerun_redoes_just_what_changed_or_is_not_whole(tmp_path):
    spoilt = ("edited", "detached", "truncated", "incomplete", "unrecorded", "torn")
    own = {"edited": "fixed.nii.gz,own.nii", "detached": "fixed.nii.gz,own.mhd"}
    first = tmp_path / "first"
    table = write_study(first, *(f"{name},{own.get(name, PAIR)}" for name in ("kept", *spoilt)))
    for name in ("own.nii", "own.mhd"):
        sitk.WriteImage(scans()["moving"].to_sitk(), str(first / name))
    assert not register_batch(table, first / "out", **QUICK).failed

    study = shutil.copytree(first, tmp_path / "copy", copy_function=shutil.copyfile)
    table, output = study / "cases.csv", study / "out"
    summary = (output / "summary.csv").read_bytes()
    assert register_batch(table, output, **QUICK).skipped == 7
    assert (output / "summary.csv").read_bytes() == summary

    dated = (study / "own.nii").stat()
    sitk.WriteImage(scans()["fixed"].to_sitk(), str(study / "own.nii"))
    os.utime(study / "own.nii", ns=(dated.st_atime_ns, dated.st_mtime_ns))
    (study / "own.raw").write_bytes(scans()["fixed"].array.tobytes())
    os.truncate(output / "truncated" / "warped.nii.gz", 100)
    os.truncate(output / "torn" / "result.json", 100)
    (output / "incomplete" / "inverse.h5").unlink()
    (output / "incomplete" / ".fractmorph-draft").mkdir()
    (output / "unrecorded" / "result.json").unlink()
    before = {name: written(output / name) for name in ("kept", *spoilt)}
    assert not register_batch(table, output, **QUICK).failed
    assert tuple(name for name in before if written(output / name) != before[name]) == spoilt
    assert all(read_record(output / name) for name in before)
    assert not (output / "incomplete" / ".fractmorph-draft").exists()
    for name in own:
        assert error_mm(io.read_transform(output / name / "transform.h5"), CENTRE, CENTRE) < 0.5

    # Stopping at once shows what a run has found to do.
    for change in ({"smoothness": 2.0}, {"report": True}):
        with pytest.raises(Cancelled):
            register_batch(table, output, **QUICK | change, progress=stop_when("Registered"))
        assert statuses(output) == ["pending"] * 7
    assert register_batch(table, output, **QUICK).skipped == 7
    assert not (output / "report.html").exists()


def stop_when(words):
    def progress(stage, _):
        if stage.startswith(words):
            raise Cancelled

    return progress


def test_only_the_row_that_kills_its_worker_fails(tmp_path, monkeypatch):
    table = write_study(tmp_path, f"a,{PAIR}", "deadly,fixed.nii.gz,poison.nii", f"b,{PAIR}", f"c,{PAIR}")
    (tmp_path / "sitecustomize.py").write_text(POISON)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    (failed,) = register_batch(table, tmp_path / "out", **QUICK).failed
    assert "killed its worker" in failed.error
    assert statuses(tmp_path / "out") == ["ok", "error", "ok", "ok"]
    assert all(shift_error_mm(tmp_path / "out" / name) < 0.5 for name in "abc")


def test_a_cancelled_batch_keeps_what_it_finished_and_a_plain_script_finishes_it(tmp_path):
    table, output = write_study(tmp_path, *(f"{n},{PAIR}" for n in range(6))), tmp_path / "out"
    fractions = [0]
    with pytest.raises(Cancelled):
        register_batch(table, output, **QUICK, progress=lambda _, f: fractions.append(f), cancel=lambda: fractions[-1])
    assert set(statuses(output)) == {"ok", "pending"}
    finished = {folder: written(folder) for folder in output.iterdir() if read_record(folder)}
    script = f"""
import sys
from fractmorph.batch import register_batch
print(register_batch({str(table)!r}, {str(output)!r}, **{QUICK}).skipped, "torch" in sys.modules)
"""
    (tmp_path / "script.py").write_text(script, encoding="utf-8")
    printed = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == [str(len(finished)), "False"]
    assert statuses(output) == ["ok"] * 6
    assert finished == {folder: written(folder) for folder in finished}


def test_columns_carry_masks_landmarks_and_a_start(tmp_path):
    header = "id,fixed,moving,fixed_mask,fixed_landmarks,moving_landmarks,initial_transform"
    table = write_study(tmp_path, f"a,{PAIR},fixed_labels.nii.gz,f.mrk.json,m.mrk.json,start.tfm", header=header)
    for name, shift in (("f", 0), ("m", SHIFT_MM)):
        io.write_landmarks(Landmarks(CENTRE + shift + np.eye(3), ("p", "q", "r")), tmp_path / f"{name}.mrk.json")
    io.write_transform(Transform.linear(affine_matrix(np.eye(3), SHIFT_MM / 2)), tmp_path / "start.tfm")
    (outcome,) = register_batch(table, tmp_path / "out", **QUICK, align=False).outcomes
    assert list(outcome.record.input_paths) == header.split(",")[1:]
    assert outcome.scores["landmark_median_after_mm"] == pytest.approx(np.linalg.norm(SHIFT_MM) / 2, abs=0.01)


def test_scans_are_registered_to_an_atlas(tmp_path):
    write_study(tmp_path)
    for subject in ("s1", "s2"):
        io.write_image(scans()["moving"], tmp_path / subject / "t1.nii.gz")
    flags = ["--atlas", str(tmp_path / "fixed.nii.gz"), "--transform", "rigid", "--no-report"]
    assert main(["batch", str(tmp_path / "s*" / "t1.nii.gz"), "-o", str(tmp_path / "out"), *flags]) == 0
    assert all(shift_error_mm(tmp_path / "out" / name) < 0.5 for name in ("s1_t1", "s2_t1"))
    assert not list((tmp_path / "out").rglob("*.html"))


@pytest.mark.parametrize(
    ("rows", "keywords", "message"),
    [
        ([f"a,{PAIR}", f"A,{PAIR}"], {}, "Line 3 .* repeats the id 'A'"),
        ([f"a,{PAIR}"], {"model": "no-such-model"}, "neither a model file"),
        ([f"a,{PAIR}"], {"atlas_mask": "mask.nii"}, "need the atlas itself"),
        ([f"a,{PAIR}"], {"atlas": "nowhere.nii"}, "nowhere.nii does not exist"),
    ],
)
def test_faults_of_the_whole_batch_are_refused_before_any_work(tmp_path, rows, keywords, message):
    with pytest.raises(InputError, match=message):
        register_batch(write_study(tmp_path, *rows), tmp_path / "out", **keywords)
    assert not (tmp_path / "out").exists()


def test_a_damaged_model_stops_the_batch_once(tmp_path):
    (tmp_path / "model.safetensors").write_text("not a model")
    with pytest.raises(InputError, match=r"model\.safetensors"):
        register_batch(write_study(tmp_path, f"a,{PAIR}"), tmp_path / "out", model=tmp_path / "model.safetensors")
    assert statuses(tmp_path / "out") == ["pending"]


@pytest.mark.parametrize("name", ["summary.csv", "segments.csv", "report.html"])
def test_a_users_own_file_is_never_taken_for_an_earlier_summary(tmp_path, name):
    (tmp_path / name).write_text("id,mine")
    with pytest.raises(InputError, match="would overwrite"):
        register_batch(write_study(tmp_path, f"a,{PAIR}"), tmp_path)
    assert (tmp_path / name).read_text() == "id,mine"


def test_a_row_never_overwrites_a_users_file_or_another_rows_input(tmp_path):
    table = write_study(tmp_path, f"a,{PAIR}", f"b,{PAIR}", "c,fixed.nii.gz,out/b/warped.nii.gz,fixed_labels.nii.gz,x")
    for name in "abc":
        io.write_image(scans()["moving"], tmp_path / "out" / name / "warped.nii.gz")
    earlier = {"versions": {"fractmorph": "0"}, "files": ["warped.nii.gz"]}
    (tmp_path / "out" / "b" / "result.json").write_text(json.dumps(earlier))
    a, b, _ = register_batch(table, tmp_path / "out", **QUICK).failed
    assert "not an earlier result" in a.error
    assert "overwrite the input" in b.error
