"""The command line and the files that it writes."""

import csv
import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

import fractmorph
from dicom_files import PATIENT, write_slices
from fractmorph import io
from fractmorph.cli import main
from fractmorph.spatial import LabelMap, Segment, Segmentation, Volume
from phantoms import CENTRE, SHIFT_MM, labelled_points, oblique_grid, phantom, phantom_grid, shifted

FIXED, FIXED_LABELS = phantom()
MOVING, MOVING_LABELS = shifted()
POINTS = labelled_points(FIXED_LABELS)[::50]


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A DICOM series, a NIfTI file, their labels, and their registration in `out`."""
    folder = tmp_path_factory.mktemp("study") / "Pintér 患者" / "a b"
    write_slices(FIXED, folder / "fixed")
    for name, image in {"moving": MOVING, "fixed_labels": FIXED_LABELS, "moving_labels": MOVING_LABELS}.items():
        io.write_image(image, folder / f"{name}.nii.gz")
    assert run("register", folder / "fixed", folder / "moving.nii.gz", "-o", folder / "out", *labels(folder)) == 0
    return folder


def labels(folder):
    return "--fixed-labels", folder / "fixed_labels.nii.gz", "--moving-labels", folder / "moving_labels.nii.gz"


def test_simpleitk_reads_the_transforms_and_reproduces_the_warped_image(study):
    there, back = (sitk.ReadTransform(str(study / "out" / name)) for name in ("transform.h5", "inverse.h5"))
    mapped = [there.TransformPoint(point) for point in POINTS.tolist()]
    assert np.linalg.norm(mapped - POINTS - SHIFT_MM, axis=1).mean() < 0.5
    np.testing.assert_allclose([back.TransformPoint(point) for point in mapped], POINTS, atol=0.1)
    warped = sitk.ReadImage(str(study / "out" / "warped.nii.gz"))
    np.testing.assert_allclose(
        sitk.GetArrayFromImage(warped),
        sitk.GetArrayFromImage(sitk.Resample(MOVING.to_sitk(), warped, there)),
        atol=0.05,
    )


def test_the_record_says_what_was_done_and_no_output_names_the_patient(study):
    record = json.loads((study / "out" / "result.json").read_bytes())
    assert (record["format_version"], record["settings"]["preset"]) == (2, "balanced")
    assert {"align", "assess", "verify"} <= set(record["seconds"])
    assert (record["plan"]["motion"], record["verdict"].split(":")[0]) == ("still", "Verified")
    assert record["scores"]["dice_after"] > 0.9
    assert {"metrics.csv", "warped_labels.nii.gz"} <= set(record["files"])
    assert all(PATIENT.encode() in path.read_bytes() for path in (study / "fixed").iterdir())
    for path in (study / "out").iterdir():
        assert PATIENT.encode() not in (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes())


def test_evaluate_repeats_the_scores_of_register(study, tmp_path, capsys):
    assert run("evaluate", study / "out" / "transform.h5", *labels(study), "-o", tmp_path / "m.csv") == 0
    assert "HD95 is the larger" in capsys.readouterr().out
    again, first = (
        [float(row["dice_after"]) for row in csv.DictReader(path.read_text().splitlines())]
        for path in (tmp_path / "m.csv", study / "out" / "metrics.csv")
    )
    assert again == pytest.approx(first, abs=1e-3)


@pytest.mark.parametrize(
    ("to", "source", "target"), [("fixed", "moving", FIXED_LABELS), ("moving", "fixed", MOVING_LABELS)]
)
def test_apply_carries_labels_both_ways_without_blending_them(study, tmp_path, to, source, target):
    assert (
        run(
            "apply",
            study / "out" / "transform.h5",
            study / f"{source}_labels.nii.gz",
            "--to",
            to,
            "-o",
            tmp_path / "l.nrrd",
        )
        == 0
    )
    assert fractmorph.evaluate(target, tmp_path / "l.nrrd").mean("dice_after") > 0.9


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_apply_keeps_a_doses_values_on_its_own_voxel_size(study, tmp_path, dtype):
    grid = phantom_grid((13, 11, 15), (4, 4, 4))

    def dose(points):
        return 6012.5 * np.exp(-np.square((points - CENTRE) / 40).sum(-1))

    io.write_image(Volume(dose(grid.points()).astype(dtype), grid), tmp_path / "dose.nrrd")
    assert run("apply", study / "out" / "transform.h5", tmp_path / "dose.nrrd", "-o", tmp_path / "d.nrrd") == 0
    carried, inner = io.read_volume(tmp_path / "d.nrrd"), (slice(3, -3),) * 3
    np.testing.assert_allclose(carried.grid.voxel_vectors, grid.voxel_vectors)
    grid = carried.grid
    assert carried.array.dtype == dtype
    np.testing.assert_allclose(carried.array[inner], dose(grid.points() + SHIFT_MM)[inner], rtol=0.02)


def test_apply_exports_one_flat_field(study, tmp_path):
    assert run("apply", study / "out" / "transform.h5", "--reference", study / "fixed", "-o", tmp_path / "f.nrrd") == 0
    field = sitk.ReadImage(str(tmp_path / "f.nrrd"))
    assert field.GetSize() == FIXED.to_sitk().GetSize()
    np.testing.assert_allclose(sitk.GetArrayFromImage(field)[FIXED_LABELS.array > 0].mean(0), (-4, 3, 5), atol=0.3)


def test_evaluate_prints_the_jacobian_of_a_known_growth(tmp_path, capsys):
    grid = oblique_grid()
    io.write_image(grid.sitk_image(0.1 * grid.points()), tmp_path / "growth.nrrd")
    assert run("evaluate", tmp_path / "growth.nrrd", "--fixed", tmp_path / "growth.nrrd") == 0
    assert "Jacobian determinant from 1.33 to 1.33" in capsys.readouterr().out


def test_a_mouses_volumes_are_not_printed_as_zero(tmp_path, capsys):
    array = np.zeros((8, 8, 8), np.uint8)
    array[1:6, 1:6, 1:6] = 1
    io.write_image(LabelMap(array, phantom_grid(array.shape, (0.15, 0.15, 0.15))), tmp_path / "labels.nrrd")
    assert run("evaluate", "--fixed-labels", tmp_path / "labels.nrrd", "--moving-labels", tmp_path / "labels.nrrd") == 0
    assert "0.00042 -> 0.00042" in capsys.readouterr().out


def test_evaluate_warns_of_a_transform_that_makes_things_worse(study, capsys):
    assert run("evaluate", study / "out" / "transform.h5", *labels(study)) == 0
    assert not capsys.readouterr().err
    assert run("evaluate", study / "out" / "inverse.h5", *labels(study)) == 0
    assert "Warning: The Dice fell from" in capsys.readouterr().err


def test_no_input_or_foreign_file_is_overwritten(study, tmp_path, capsys):
    moving, transform = study / "moving.nii.gz", study / "out" / "transform.h5"
    (tmp_path / "transform.h5").write_text("from elastix")
    for arguments, message in (
        (("register", moving, moving, "-o", tmp_path), "not an earlier result"),
        (("register", moving, study / "out" / "warped.nii.gz", "-o", study / "out"), "overwrite the input"),
        (("apply", transform, moving, "-o", moving, "--overwrite"), "also an input"),
        (("apply", transform, "-o", tmp_path / "transform.h5"), "exists already"),
    ):
        assert run(*arguments) == 1
        assert message in capsys.readouterr().err
    assert (tmp_path / "transform.h5").read_text() == "from elastix"


def test_a_failed_save_leaves_the_earlier_result_and_a_good_one_leaves_nothing_stale(tmp_path, monkeypatch):
    fractmorph.register(FIXED, MOVING, refine=False, fixed_labels=FIXED_LABELS, moving_labels=MOVING_LABELS).save(
        tmp_path
    )
    earlier, second = {path: path.read_bytes() for path in tmp_path.iterdir()}, fractmorph.register(FIXED, FIXED)

    def disk_full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sitk, "WriteImage", disk_full)
        with pytest.raises(OSError, match="No space"):
            second.save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier
    second.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "transform.h5",
        "inverse.h5",
        "warped.nii.gz",
        "verified.nii.gz",
        "result.json",
    }


def test_a_fault_is_one_line_with_exit_code_1(tmp_path):
    (tmp_path / "broken.nii").write_text("not a scan")
    command = [sys.executable, "-m", "fractmorph", "register", "broken.nii", "broken.nii", "-o", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "broken.nii is damaged" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("module", ["nibabel", "SimpleITK"])
def test_ctrl_c_while_the_program_starts_is_one_line_with_exit_code_130(tmp_path, module):
    program = f"""
import signal, sys
from fractmorph.cli.process import run_and_exit
def interrupt(event, details):
    if event == "import" and details[0].startswith("{module}"):
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt)
run_and_exit()
"""
    command = [sys.executable, "-c", program, "register", "a.nii", "b.nii", "-o", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "fractmorph: Stopped.\n")


def test_the_program_reads_dicom_and_nifti_and_delivers_all_its_output_to_a_pipe(study, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    flags = ["--reference", study / "fixed", "-o", study / "carried.nrrd"]
    command = [sys.executable, "-m", "fractmorph", "apply", study / "out" / "transform.h5", study / "moving.nii.gz"]
    assert subprocess.check_output([*command, *flags]).strip().endswith(b"carried.nrrd.")
    assert io.read_volume(study / "carried.nrrd").grid.matches(FIXED.grid)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from fractmorph.cli.parser import build_parser; build_parser()", {"torch", "numpy", "SimpleITK", "rich"}),
        (
            "import fractmorph; fractmorph.shipped_models(); fractmorph.evaluate; fractmorph.apply",
            {"torch", "safetensors", "nibabel"},
        ),
    ],
)
def test_light_work_imports_nothing_heavy(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_the_demo_recovers_its_known_deformation(tmp_path, capsys):
    assert run("demo", "-o", tmp_path) == 0
    words = next(line for line in capsys.readouterr().out.splitlines() if "known deformation" in line).split()
    assert float(words[-3]) < float(words[-6]) / 4
    assert json.loads((tmp_path / "result.json").read_bytes())["scores"]["dice_after"] > 0.95
    assert (tmp_path / "phantom" / "moving_labels.nii.gz").exists()


@pytest.mark.parametrize("values", [(0, 1, 7, 614454277), (0, 50, 1, 1), (-1, 0, 3, 9), tuple(range(0, 400, 4))])
def test_apply_tells_labels_by_their_values(values):
    patches = np.digitize(FIXED.grid.points()[..., :2] // 9 @ (1, 10) % 100, np.linspace(0, 100, len(values) + 1)) - 1
    labels = FIXED.grid.sitk_image(np.array(values, np.int32)[patches * 37 % len(values)])
    carried = fractmorph.apply(sitk.TranslationTransform(3, (0.7, 0.4, 1.1)), labels)
    assert set(np.unique(carried.layers[0].array)) <= {0, *values}


def test_apply_keeps_the_names_of_segments_in_a_plain_nrrd_file(tmp_path):
    segments = tuple(Segment(layer + 1, layer, name) for layer, name in enumerate(("a", "b", "c")))
    io.write_segmentation(Segmentation((FIXED_LABELS,) * 3, segments), tmp_path / "labels.nrrd")
    assert fractmorph.apply(sitk.TranslationTransform(3), tmp_path / "labels.nrrd").segments == segments


def test_apply_interpolates_a_scan_with_a_constant_background_and_keeps_its_gaps_small():
    shift = sitk.TranslationTransform(3, (0.3, 0.2, 0.5))
    carried = fractmorph.apply(shift, FIXED.grid.sitk_image(FIXED.array.clip(24).astype(np.uint16)))
    assert isinstance(carried, Volume)
    gaps = np.random.default_rng(0).random(FIXED.grid.shape) < 0.05
    assert (
        0.02
        < np.isnan(fractmorph.apply(shift, Volume(np.where(gaps, np.nan, FIXED.array), FIXED.grid)).array).mean()
        < 0.06
    )
    carried = fractmorph.apply(sitk.TranslationTransform(3, (9, 0, 0)), FIXED, reference=FIXED, outside=-1000)
    assert carried.array[0, 0, -1] == -1000
