"""Through every command: outputs are whole or absent, replace only their own kind, and name no patient."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import SimpleITK as sitk

import fractmorph
from cylinder import beating_cylinder
from dicom_files import PATIENT, write_slices
from fractmorph import io
from fractmorph.cli import main
from fractmorph.registration.record import read_record
from fractmorph.spatial import DisplacementField, Transform
from phantoms import oblique_grid, phantom, phantom_grid, shifted

LABELS = "--fixed-labels ../fixed_labels.seg.nrrd --moving-labels ../moving_labels.seg.nrrd"
COMMANDS = {
    "register": f"register ../fixed ../moving.nrrd {LABELS} --preset fast -o out",
    "batch": "batch ../cases.csv --transform rigid --preset fast -o out",
    "track": "track ../cine --labels ../cine_labels.nrrd --preset fast -o out",
    "apply": "apply ../shift.tfm ../moving.nrrd --reference ../fixed -o out/carried.nrrd --overwrite",
    "apply to labels": "apply ../shift.tfm ../moving_labels.seg.nrrd -o out/carried.seg.nrrd --overwrite",
    "apply to DICOM": "apply ../shift.tfm ../fixed -o out/carried.nii.gz --overwrite",
    "evaluate": f"evaluate ../shift.tfm {LABELS} --fixed ../fixed -o out/metrics.csv --overwrite",
}


def run(name):
    return main(COMMANDS[name].split())


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Scans and labels, each of which names the patient in its header."""
    folder, grid = tmp_path_factory.mktemp("study"), phantom_grid((16, 16, 20), (5.0, 2.5, 3.6))
    (fixed, fixed_labels), (moving, moving_labels) = phantom(grid), shifted(grid)
    frames, cine_labels = beating_cylinder(3, grid=phantom_grid((3, 36, 36), (8, 2.5, 2.5)))
    write_slices(fixed, folder / "fixed")
    for number, frame in enumerate(frames):
        write_slices(frame, folder / "cine", frame=number)
    images = {"moving": moving, "cine_labels": cine_labels}
    for name, image in (images | {"fixed_labels.seg": fixed_labels, "moving_labels.seg": moving_labels}).items():
        tagged = image.to_sitk()
        header = dict.fromkeys(("0010|0010", "DICOM_0010_0010", "PatientName", "descrip"), PATIENT)
        if name.endswith(".seg"):
            header |= {"Segment0_Name": "liver", "Segment0_LabelValue": "1", "Segment0_Layer": "0"}
        for key, text in header.items():
            tagged.SetMetaData(key, text)
        sitk.WriteImage(tagged, str(folder / f"{name}.nrrd"))
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 2, 3)), str(folder / "shift.tfm"))
    row = "a,fixed,moving.nrrd,fixed_labels.seg.nrrd,moving_labels.seg.nrrd"
    (folder / "cases.csv").write_text(f"id,fixed,moving,fixed_labels,moving_labels,patient\n{row},{PATIENT}")
    return folder


@pytest.fixture(autouse=True)
def _beside_the_study(study, tmp_path, monkeypatch):
    (study / tmp_path.name).mkdir()
    monkeypatch.chdir(study / tmp_path.name)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_output_names_the_patient_no_input_changes_and_no_open_file_is_moved(name, capfd, monkeypatch):
    def as_on_windows(source, target, replace=Path.replace):
        assert not {source.resolve(), target.resolve()} & {Path(file.path) for file in psutil.Process().open_files()}
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    inputs = {path: content for path, content in contents("..").items() if "out" not in path.parts}
    assert sum(PATIENT.encode() in content for content in inputs.values()) > 20
    assert run(name) == 0
    outputs = [gzip.decompress(content) if path.suffix == ".gz" else content for path, content in contents().items()]
    assert outputs
    assert not any(PATIENT.encode() in content for content in [*outputs, "".join(capfd.readouterr()).encode()])
    assert all(path.read_bytes() == content for path, content in inputs.items())


@pytest.mark.parametrize(
    ("name", "held"), [("register", "metrics.csv"), ("track", "volumes.csv"), ("evaluate", "metrics.csv")]
)
def test_a_file_that_a_spreadsheet_holds_open_costs_no_earlier_output(name, held, monkeypatch, capsys):
    assert run(name) == 0
    earlier, replace = contents(), Path.replace

    def as_on_windows(source, target):
        if Path("out", held) in (source, target):
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert run(name) == 1
    assert f"{held} cannot be replaced. If a program has it open" in capsys.readouterr().err
    assert contents() == earlier


def test_ctrl_c_during_any_move_leaves_the_earlier_result_and_a_kill_leaves_a_folder_that_can_be_reused(monkeypatch):
    result, replace, folder = fractmorph.register("../fixed", "../moving.nrrd", refine=False), Path.replace, Path("out")
    result.save(folder)
    earlier = contents()
    for stop in range(2 * len(earlier)):
        moves = []

        def interrupted(source, target, moves=moves, stop=stop):
            if folder in (source.parent, target.parent):
                present = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
                assert not present or "result.json" in present
                moves.append(source)
                if len(moves) == stop + 1:
                    raise KeyboardInterrupt
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            result.save(folder)
        assert contents() == earlier


@pytest.mark.parametrize(("name", "edited"), [("register", "warped_labels.seg.nrrd"), ("track", "labels.nii.gz")])
def test_an_output_that_a_user_has_corrected_is_not_overwritten(name, edited, capsys):
    assert run(name) == 0
    Path("out", edited).write_text("corrected by hand")
    earlier = contents()
    assert run(name) == 1
    assert f"{edited}, which has been changed" in capsys.readouterr().err
    assert contents() == earlier


def test_a_batch_that_redoes_a_case_keeps_what_a_user_corrected():
    assert run("batch") == 0
    Path("out/a/warped_labels.seg.nrrd").write_text("corrected by hand")
    assert run("batch") == 0
    assert read_record(Path("out/a"))
    assert [path.read_text() for path in Path("out/a").glob("changed_*")] == ["corrected by hand"]


def test_the_demo_replaces_its_own_phantom_and_no_other_scan(capsys):
    assert main(["demo", "-o", "out"]) == main(["demo", "-o", "out"]) == 0
    io.write_image(phantom()[0], "out/phantom/moving.nii.gz")
    earlier = contents()
    assert main(["demo", "-o", "out"]) == 1
    assert "moving.nii.gz, which has been changed" in capsys.readouterr().err
    assert contents() == earlier


# A limit on the size of files makes writes fail as they do on a full disk. It would stop pytest's own too.
FULL_DISK = """
import contextlib, pathlib, resource, numpy as np
from fractmorph import InputError, io, spatial
grid, noise = spatial.Grid((20, 20, 20), np.eye(4)), np.random.default_rng(0).random((20, 20, 20, 3)) / 10
image, field = spatial.Volume(noise[..., 0], grid), spatial.Transform((spatial.DisplacementField(noise, grid),))
cases = [(io.write_image, image, suffix) for suffix in (".nii", ".nii.gz", ".nrrd", ".mha")]
cases += [(io.write_transform, field, suffix) for suffix in (".h5", ".tfm")]
cases += [(io.write_transform, spatial.Transform.linear(np.eye(4) * 0.9), suffix) for suffix in (".h5", ".tfm", ".mat")]
unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
for number, (write, content, suffix) in enumerate(cases):
    write(content, whole := pathlib.Path(f"whole/{number}{suffix}"))
    for limit in (whole.stat().st_size // 2, whole.stat().st_size - 40):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, unlimited[1]))
        with contextlib.suppress(InputError, OSError):
            write(content, f"cut/{number}_{limit}{suffix}")
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on the size of files")
def test_a_full_disk_leaves_no_part_of_a_file_in_any_format():
    subprocess.run([sys.executable, "-c", FULL_DISK], check=True, capture_output=True)
    assert len(contents("whole")) == 9
    assert not list(Path("cut").iterdir())


@pytest.mark.parametrize("order", [2, 3])
def test_an_h5_file_holds_what_simpleitk_would_write_with_the_field_in_single_precision(order):
    grid, rng = oblique_grid(left_handed=True), np.random.default_rng(0)
    spline = sitk.BSplineTransformInitializer(grid.sitk_image(np.zeros(grid.shape)), [2, 3, 2], order)
    spline.SetParameters(rng.normal(0, 1, spline.GetNumberOfParameters()).tolist())
    field = DisplacementField(rng.random((*grid.shape, 3), np.float32) / 10, grid)
    transform = Transform((field,)).then(io.read_transform(spline)).then(io.read_transform("../shift.tfm"))
    io.write_transform(transform, "ours.h5")
    sitk.WriteTransform(transform.to_sitk(), "itk.h5")
    with h5py.File("ours.h5") as ours, h5py.File("itk.h5") as theirs:
        assert list(ours["TransformGroup"]) == list(theirs["TransformGroup"])
        for group in theirs["TransformGroup"].values():
            for numbers in group.values():
                np.testing.assert_array_equal(ours[numbers.name], numbers)
        assert ours["TransformGroup/3/TransformParameters"].dtype == np.float32
