"""A user's edits are never lost, two runs never mix, and a write error names its path."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from fractmorph import InputError, Result, Settings, io, register_batch
from fractmorph.batch.fingerprint import fingerprint
from fractmorph.batch.folders import case_folder
from fractmorph.cli import main
from fractmorph.errors import WriteError
from fractmorph.output_folders import OutputFolder
from fractmorph.registration.record import read_record
from known_results import known_result, write_inputs
from phantoms import CENTRE

FIXTURES = Path(__file__).parents[1] / "fixtures"
REGISTER = ["register", "fixed.nii.gz", "moving.nii.gz", "--no-report", "--no-refine", "-o"]
posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has neither these permissions nor these limits")


@pytest.fixture
def result(tmp_path, monkeypatch):
    """Saved in out/, beside its inputs in the working folder."""
    monkeypatch.chdir(tmp_path)
    result = known_result(**write_inputs(tmp_path))
    result.save("out")
    return result


@pytest.fixture
def batch(result):
    """Runs a batch whose one case is finished, so that it needs no worker."""
    Path("cases.csv").write_text("id,fixed,moving\na,fixed.nii.gz,moving.nii.gz")
    result.save("cohort/a", fingerprint=fingerprint(io.read_cases("cases.csv")[0], Settings()))
    return lambda: main(["batch", "cases.csv", "-o", "cohort", "--no-report"])


def contents(folder):
    return {path.name: path.read_bytes() if path.is_file() else None for path in Path(folder).iterdir()}


def edit(path, old=b"upper", new=b"Upper"):
    """With the same size and the same time, so that only the content tells."""
    path = Path(path)
    before, content = path.stat(), path.read_bytes()
    assert old in content
    path.write_bytes(edited := content.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return edited


@pytest.mark.parametrize("name", ["metrics.csv", "result.json"])
def test_one_changed_letter_stops_a_rerun_and_a_batch_sets_it_aside(result, name, capsys):
    edited, earlier = edit(Path("out", name)), contents("out")
    with pytest.raises(InputError, match=f"{name}, which has been changed"):
        result.save("out")
    assert main([*REGISTER, "out"]) == 1
    assert f"{name}, which has been changed" in capsys.readouterr().err
    assert (contents("out"), read_record(Path("out"))) == (earlier, None)

    (note,) = result.save(case_folder(Path("out"), ()))
    (kept,) = Path("out").glob(f"changed_*_{name}")
    assert (kept.read_bytes(), kept.name in note) == (edited, True)
    assert read_record(Path("out"))


def test_a_column_added_to_the_summary_is_kept_by_every_rerun(batch, capsys, monkeypatch):
    monkeypatch.setattr(time, "strftime", lambda _: "the same second")
    summary, edits = Path("cohort/summary.csv"), set()
    assert batch() == batch() == 0
    assert "Note" not in capsys.readouterr().out
    for column in ("reader", "grade"):
        summary.write_text("".join(f"{column},{line}\n" for line in summary.read_text().splitlines()))
        edits.add(summary.read_bytes())
        assert batch() == 0
        assert "summary.csv had been changed, so it is kept as changed_" in capsys.readouterr().out
    assert {path.read_bytes() for path in Path("cohort").glob("changed_*_summary.csv")} == edits
    assert summary.read_text().startswith("id,status")


def test_edits_are_kept_in_folders_of_version_0_1_which_listed_only_sizes(result, monkeypatch):
    monkeypatch.setattr("fractmorph.batch.fingerprint.__version__", "0.1.0")
    old, study = (Path(shutil.copytree(FIXTURES / name, name)) for name in ("result_1", "batch_1"))
    edits = [edit(old / "metrics.csv"), edit(study / "out" / "summary.csv", b"larger", b"LARGER")]
    result.save(old)
    cohort = register_batch(study / "cases.csv", study / "out", transform="rigid", preset="fast", report=False)
    kept = [*old.glob("earlier_*_metrics.csv"), *study.glob("out/earlier_*_summary.csv")]
    assert [path.read_bytes() for path in kept] == edits
    assert kept[1].name in " ".join(cohort.set_aside)


def test_runs_that_save_at_once_leave_one_whole_result(result, monkeypatch):
    shifts, replace = (1.0, 2.0, 3.0), Path.replace
    drafted = threading.Barrier(len(shifts))

    def slowly(source, target):
        time.sleep(0.002)
        return replace(source, target)

    def save(shift):
        def report(_, path):
            path.write_text(str(shift))
            drafted.wait(30)

        known_result(shift).save("out", write_report=report, fingerprint=str(shift))

    monkeypatch.setattr(Path, "replace", slowly)
    with ThreadPoolExecutor(len(shifts)) as pool:
        runs = []
        for shift in shifts:
            # ITK's writers are not safe in threads, so only the moves into the folder overlap.
            while drafted.n_waiting < len(runs) and not runs[-1].done():
                time.sleep(0.001)
            runs.append(pool.submit(save, shift))
    assert [run.exception() for run in runs] == [None] * len(shifts)
    record, loaded = read_record(Path("out")), Result.load("out")
    shift = float(record.fingerprint)
    assert sorted(contents("out")) == sorted([*record.files, "result.json"])
    assert Path("out/report.html").read_text() == str(shift)
    np.testing.assert_allclose(loaded.fixed_to_moving.map_points(CENTRE), CENTRE + shift)
    np.testing.assert_allclose(loaded.moving_to_fixed.map_points(CENTRE), CENTRE - shift)


def test_a_result_that_is_replaced_while_it_is_loaded_is_refused(result, monkeypatch):
    from fractmorph.registration import result as module

    def interrupted(manifest, read=module.read_outputs):
        outputs = read(manifest)
        known_result(1.0).save("out")
        return outputs

    monkeypatch.setattr(module, "read_outputs", interrupted)
    with pytest.raises(InputError, match="Another run replaced"):
        Result.load("out")


SAVING_FOR_EVER = """
import pathlib
from fractmorph.output_folders import OutputFolder
folder = OutputFolder(pathlib.Path("cohort"), "other.json", "other.txt")
def write(draft):
    (draft / "other.txt").write_text("half")
    print(flush=True)
    input()
with folder.reserved():
    folder.save(write)
"""


def test_a_live_runs_scratch_and_folder_are_respected_and_a_killed_runs_are_cleared(batch, result, capsys):
    with subprocess.Popen(
        [sys.executable, "-c", SAVING_FOR_EVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        try:
            run.stdout.readline()
            assert batch() == 1
            assert "Another run is using" in capsys.readouterr().err
            result.scores.write_metrics("cohort/mine.csv")
            assert len(list(Path("cohort").glob(".fractmorph-*/other.txt"))) == 1
        finally:
            run.kill()
    assert batch() == 0
    assert sorted(contents("cohort")) == [".fractmorph_batch.json", "a", "mine.csv", "segments.csv", "summary.csv"]


@contextmanager
def as_an_ordinary_user():
    """Root may write anywhere."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@posix_only
def test_a_read_only_folder_is_named_before_any_work(result, tmp_path, capsys, monkeypatch):
    from fractmorph.cli import batch, evaluate, register, track  # noqa: F401  The user below may not read them.

    monkeypatch.setattr("fractmorph.registration.inputs.Inputs.read", lambda *paths, **more: result.inputs)
    monkeypatch.setattr("fractmorph.batch.run._read_rows", lambda *sources: [])
    tmp_path.chmod(0o755)
    Path("out").chmod(0o555)
    with as_an_ordinary_user():
        for command, path in [
            (REGISTER, "out"),
            (["track", "cine.nii", "-o"], "out"),
            (["batch", "cases.csv", "-o"], "out"),
            (["evaluate", "--fixed", "fixed.nii.gz", "-o"], "out/new.csv"),
        ]:
            assert main([*command, path]) == 1
            assert f"{Path(path)}: Permission denied. Choose a folder that you can" in capsys.readouterr().err
    Path("out").chmod(0o755)


@posix_only
@pytest.mark.parametrize(("limit", "report_bytes", "name"), [(100, 50, "transform.h5"), (20_000, 30_000, "")])
def test_a_write_that_runs_out_of_room_names_its_place_and_leaves_the_earlier_result(result, limit, report_bytes, name):
    import resource

    earlier, unlimited = contents("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
    try:
        with pytest.raises((WriteError, InputError)) as failure:
            result.save("out", write_report=lambda _, path: path.write_bytes(bytes(report_bytes)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    assert str(failure.value).startswith(f"Could not write {Path('out', name)}")
    assert ".fractmorph" not in str(failure.value)
    assert contents("out") == earlier


def test_a_full_disk_and_a_file_in_the_way_each_get_a_sentence(result):
    def full(draft):
        raise OSError(errno.ENOSPC, "No space left on device", str(draft))

    with pytest.raises(OSError, match=r"^Could not write out: No space left on device\. Free some space") as failure:
        OutputFolder(Path("out"), "other.json", "other").save(full)
    assert failure.value.errno == errno.ENOSPC
    with pytest.raises(WriteError, match=r"fixed\.csv.results: a file is in the way"):
        result.save("fixed.csv/results")


def test_a_manifest_cannot_make_a_run_remove_a_file_elsewhere(result):
    manifest = json.loads(Path("out/result.json").read_bytes())
    manifest["files"].append("../fixed.csv")
    Path("out/result.json").write_text(json.dumps(manifest))
    result.save(case_folder(Path("out"), ()))
    assert Path("fixed.csv").exists()


def test_writing_a_file_spares_a_users_folder_with_a_name_like_our_scratch(result):
    for name in (".fractmorph-backup", ".fractmorph-0123456789ab"):
        Path(name).mkdir()
    result.scores.write_metrics("mine.csv")
    assert [path.name for path in Path().glob(".fractmorph-*")] == [".fractmorph-backup"]
