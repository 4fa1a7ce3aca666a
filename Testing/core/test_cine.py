"""Tracking, on a cylinder with a closed-form answer and on a real heart."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import fractmorph
from cylinder import CAVITY, WALL, beating_cylinder, true_peak_strain
from dicom_files import write_slices
from fractmorph import InputError, io
from fractmorph.cine.structures import find_cavity
from fractmorph.cli import main
from fractmorph.registration.scan import prepare
from fractmorph.spatial import LabelMap, Segment, Segmentation, Stack
from phantoms import phantom_grid, rotation

FRAMES, LABELS = beating_cylinder()


@pytest.fixture(scope="module")
def tracking():
    return fractmorph.track(FRAMES, labels=LABELS)


def test_strain_and_ejection_fraction_match_the_closed_form(tracking):
    assert tracking.myocardium.value == WALL
    assert tracking.peak_strain == pytest.approx(true_peak_strain(), abs=0.03)
    assert {s.value: ef for s, ef in tracking.ejection_fraction_pct.items()} == pytest.approx({CAVITY: 45}, abs=3)
    wall_ml = tracking.volumes_ml[tracking.myocardium]
    np.testing.assert_allclose(wall_ml, wall_ml[0], rtol=0.06)


def test_the_cycle_is_smooth_and_closes(tracking):
    curve = tracking.strain["circumferential"]
    assert curve[0] == pytest.approx(0, abs=1e-9)
    assert (np.diff(curve[:7]) < 0).all()
    np.testing.assert_allclose(curve[1:], curve[:0:-1], atol=0.01)


def test_the_labels_follow_the_motion(tracking):
    cavity = [np.count_nonzero(labels.layers[0].array == CAVITY) for labels in tracking.frame_labels]
    assert cavity[0] == np.count_nonzero(LABELS.array == CAVITY)
    assert cavity[6] / cavity[0] == pytest.approx(0.55, abs=0.04)


def test_the_long_axis_is_found_in_a_tilted_isotropic_series():
    frames, labels = beating_cylinder(6, grid=phantom_grid((12, 50, 50), (2, 2, 2), rotation(60)))
    assert fractmorph.track(frames, labels=labels).peak_strain == pytest.approx(true_peak_strain(), abs=0.03)


@pytest.mark.parametrize("layout", ["one series", "a folder for each slice", "a.nii.gz", "a.nrrd"])
def test_a_series_is_read_from_any_layout(tmp_path, layout):
    frames, source = FRAMES[:4], tmp_path
    for number, frame in enumerate(frames):
        if layout == "one series":
            write_slices(frame, tmp_path, frame=number)
        elif layout.startswith("a folder"):
            for k in range(4):
                write_slices(frame, tmp_path / str(k), series=k + 1, frame=number, skip={0, 1, 2, 3} - {k})
        else:
            source = tmp_path / layout
            sitk.WriteImage(sitk.JoinSeries([frame.to_sitk() for frame in frames]), str(source))
    for read, frame in zip(io.read_cine(source), frames, strict=True):
        assert read.grid.matches(frame.grid)
        np.testing.assert_allclose(read.array, frame.array, atol=1)


def test_a_dicom_series_with_a_lost_image_is_refused(tmp_path):
    write_slices(FRAMES[0], tmp_path)
    write_slices(FRAMES[1], tmp_path, frame=1, skip=[2])
    with pytest.raises(InputError, match="from 1 to 2 frames"):
        io.read_cine(tmp_path)


def test_the_command_writes_tables_maps_and_plots_and_replaces_only_its_own(tmp_path, capsys):
    sitk.WriteImage(
        sitk.JoinSeries([frame.to_sitk() for frame in FRAMES[3::3] + FRAMES[:1]]), str(tmp_path / "cine.nii")
    )
    io.write_image(LABELS, tmp_path / "labels.nii.gz")
    out = tmp_path / "out"
    command = ["track", str(tmp_path / "cine.nii"), "--reference-frame", "3", "--preset", "fast"]
    labelled = [*command, "--labels", str(tmp_path / "labels.nii.gz")]
    assert main([*labelled, "-o", str(out)]) == 0
    assert "ejection fraction" in capsys.readouterr().out
    volumes, strain = (
        list(csv.DictReader((out / name).read_text().splitlines())) for name in ("volumes.csv", "strain.csv")
    )
    assert [(row["frame"], row["label"]) for row in volumes] == [(str(f), str(n)) for f in range(4) for n in (1, 2)]
    assert float(strain[1]["circumferential"]) < -0.1 < 0.1 < float(strain[1]["radial"])
    assert (
        sitk.ReadImage(str(out / "strain_radial.nii.gz")).GetSize()
        == sitk.ReadImage(str(out / "labels.nii.gz")).GetSize()
        == (72, 72, 4, 4)
    )
    assert {"curves.png", "strain_maps.png", "frame_003.h5"} <= {path.name for path in out.iterdir()}
    wall_point = LABELS.grid.centre + np.array((27, 0, 0))
    assert np.linalg.norm(
        sitk.ReadTransform(str(out / "frame_001.h5")).TransformPoint(wall_point) - LABELS.grid.centre
    ) == pytest.approx(22.6, abs=1)

    assert main([*command, "-o", str(out)]) == 0
    assert not (out / "curves.png").exists()
    assert main([*labelled, "-o", str(tmp_path)]) == 1
    assert "would overwrite the input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (FRAMES[:1], {}, "has 1"),
        (FRAMES, {"reference_frame": 12}, "from 0 to 11"),
        (FRAMES, {"labels": LABELS, "myocardium": "9"}, r"not among the labels \(1, 2\)"),
        (FRAMES, {"labels": LabelMap(LABELS.array, LABELS.grid.region(900, LABELS.grid.shape))}, "belong together"),
    ],
)
def test_bad_input_is_refused(frames, options, message):
    with pytest.raises(InputError, match=message):
        fractmorph.track(frames, **options)


@pytest.mark.parametrize("error", [torch.cuda.OutOfMemoryError(), RuntimeError("CUDA error: out of memory")])
def test_the_cpu_takes_over_from_a_full_gpu_and_from_no_other_fault(monkeypatch, error):
    faults = [error, RuntimeError("CUDA error: device-side assert triggered")]

    def failing_on_the_gpu(frame, device):
        if device.type == "cuda":
            raise faults.pop(0)
        return prepare(frame, device)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("fractmorph.devices._gpu_runs_kernels", lambda: True)
    monkeypatch.setattr("fractmorph.cine.pipeline.prepare", failing_on_the_gpu)
    tracking = fractmorph.track(FRAMES[::6], labels=LABELS, preset="fast")
    assert tracking.notes == ["The GPU ran out of memory, so the CPU was used."]
    assert tracking.peak_strain["circumferential"] < -0.1
    with pytest.raises(RuntimeError, match="assert"):
        fractmorph.track(FRAMES[::6])


def test_a_real_hearts_ejection_fraction_is_near_its_contours(data):
    result = fractmorph.track(
        data / "cine" / "cine_4d.nii.gz", labels=data / "cine" / "ed_labels.nii.gz", reference_frame=19
    )
    assert list(result.ejection_fraction_pct.values()) == pytest.approx([32.7], abs=4)
    assert result.strain == {}


def test_labels_of_the_whole_series_give_those_of_the_reference_frame(tmp_path):
    frames, labels = beating_cylinder(3, grid=phantom_grid((1, 24, 24), (10, 3.5, 3.5)))
    cavity, empty = (LabelMap(np.uint8(labels.array == value), labels.grid) for value in (CAVITY, -1))
    series, in_4d = Stack(tuple(frames), frame_interval=0.04), Stack((empty, cavity, empty)).to_sitk()
    with pytest.raises(InputError, match=r"Frame 0 of the labels is empty.*reference frame: 1\."):
        fractmorph.track(series, labels=in_4d)
    with pytest.raises(InputError, match="3 frames in the labels, and 2 in the series"):
        fractmorph.track(frames[:2], labels=in_4d)
    tracking = fractmorph.track(series, tmp_path, labels=in_4d, reference_frame=1, preset="fast")
    assert np.array_equal(tracking.labels, cavity)
    assert "only the labels of frame 1" in tracking.notes[0]
    assert sitk.ReadImage(tmp_path / "labels.nii.gz").GetSpacing()[3] == pytest.approx(0.04)


def test_a_segment_that_was_left_empty_does_not_hide_the_cavity():
    cavity = LabelMap(np.uint8(LABELS.array == CAVITY), LABELS.grid)
    segments = (Segment(1, name="LV"), Segment(2, name="Segment_2"))
    assert find_cavity(Segmentation((cavity,), segments), None) == segments[0]


def test_labels_that_fall_between_the_voxels_are_refused():
    speck = LabelMap(np.ones((1, 1, 1), np.uint8), LABELS.grid.region((1.4, 30.4, 30.4), (1, 1, 1), 0.1))
    with pytest.raises(InputError, match="No voxel of the series lies within the labels"):
        fractmorph.track(FRAMES, labels=speck)
