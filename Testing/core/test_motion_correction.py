"""Motion correction: what it recovers, what it writes, what it doubts, and how it stops and goes on."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import fractmorph
from fractmorph import Cancelled, InputError, io
from fractmorph.cine.motion import follow_outwards
from fractmorph.cli import main
from fractmorph.io.cine import read_series
from fractmorph.progress import SILENT
from fractmorph.series.uptake import changed_region
from fractmorph.spatial import Stack, Transform, jacobian_determinant
from fractmorph.spatial.grid import apply_matrix
from nodding import nodding_head, wave
from phantoms import CENTRE, about_centre, bend, error_mm, labelled_points, phantom, phantom_grid, rotation

GRID = phantom_grid((30, 24, 34), (2.9, 2.1, 2.4), rotation(12))
POINTS = labelled_points(phantom(GRID)[1])
POSES = [about_centre(rotation(3 * n, (1, 0, 0)), (0, 0, 1.5 * n)) for n in (-1, 0, 1, 2)]
"""From frame 1 to each frame."""
RIGID = {"transform": "rigid", "reference_frame": 1}


@pytest.fixture(scope="module")
def frames():
    """The first blob becomes brighter in each frame."""
    moved = [phantom(GRID, np.linalg.inv(pose)) for pose in POSES]
    return [replace(v, array=v.array * (1 + 0.4 * n * (blobs.array == 1))) for n, (v, blobs) in enumerate(moved)]


def worst_error_mm(transforms, poses=POSES):
    return max(error_mm(t, POINTS, apply_matrix(p, POINTS)).mean() for t, p in zip(transforms, poses, strict=True))


def test_the_command_writes_the_series_transforms_table_plot_and_report(frames, tmp_path, capsys):
    series, output = tmp_path / "Pintér 患者" / "<b>.nii.gz", tmp_path / "out"
    in_hounsfield = tuple(replace(frame, array=(frame.array - 1000).astype(np.int16)) for frame in frames)
    io.write_image(Stack(in_hounsfield, frame_interval=2.5), series)
    command = ["motion-correct", str(series), "-o", str(output), "--reference-frame", "1"]
    assert main(command) == 0
    assert "Warning" not in capsys.readouterr().err
    names = {"corrected.nii.gz", "motion.csv", "motion.png", "motion.json", "report.html"}
    assert {path.name for path in output.iterdir()} == names | {f"frame_00{n}.h5" for n in range(4)}
    assert worst_error_mm([io.read_transform(output / f"frame_00{n}.h5") for n in range(4)]) < 0.3

    corrected, interval = read_series(output / "corrected.nii.gz")
    assert (interval, corrected[0].array.dtype, corrected[0].grid.matches(GRID)) == (2.5, np.int16, True)
    assert np.array_equal(corrected[1].array, in_hounsfield[1].array)
    moved = in_hounsfield[3].to_sitk()
    by_itk = sitk.Resample(moved, sitk.ReadTransform(str(output / "frame_003.h5")), sitk.sitkLinear, -1000)
    assert np.abs(corrected[3].array - sitk.GetArrayFromImage(by_itk)).max() <= 1

    with (output / "motion.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["status"] for row in rows] == ["verified", "reference", "verified", "verified"]
    assert [float(row["about_left_deg"]) for row in rows] == pytest.approx([-3, 0, 3, 6], abs=0.4)
    assert [float(row["superior_mm"]) for row in rows] == pytest.approx([-1.5, 0, 1.5, 3], abs=0.2)
    report = (output / "report.html").read_text(encoding="utf-8")
    assert "<h1>&lt;b&gt;.nii.gz</h1>" in report
    assert "Pintér" not in report

    assert main([*command, "--no-report"]) == 0
    assert "an earlier run had registered: 3" in capsys.readouterr().out
    assert not (output / "report.html").exists()
    (output / "motion.csv").write_text("my own remarks")
    assert main(command) == 1
    assert (output / "motion.csv").read_text() == "my own remarks"


def test_each_kind_of_transform_follows_what_it_can():
    stretch = about_centre(np.diag([1.08, 1, 0.95]))
    still, stretched, bent = (phantom(GRID, change)[0] for change in (None, np.linalg.inv(stretch), bend))
    affine = fractmorph.motion_correct([still, stretched], transform="affine").reference_to_frame[1]
    assert np.allclose(affine.matrix[:3, :3], stretch[:3, :3], atol=0.02)
    rigid, deformable = (fractmorph.motion_correct([bent, still], transform=kind) for kind in ("rigid", "deformable"))
    assert np.allclose(np.linalg.svd(rigid.reference_to_frame[1].matrix[:3, :3])[1], 1, atol=1e-4)
    errors = [error_mm(found.reference_to_frame[1], POINTS, bend(POINTS)).mean() for found in (rigid, deformable)]
    assert errors[1] < 0.6 * errors[0]
    assert rigid.motion["non_rigid_mm"][1] < 0.01 < 0.5 < deformable.motion["non_rigid_mm"][1]


@pytest.mark.parametrize("noise", [0, 100])
def test_a_blank_or_noisy_frame_is_warned_of_and_takes_its_neighbours_pose(frames, noise):
    lost = replace(frames[3], array=np.random.default_rng(0).normal(0, noise, GRID.shape).astype(np.float32))
    correction = fractmorph.motion_correct([*frames[:3], lost], **RIGID)
    assert correction.doubtful_frames == [3]
    assert "could not be verified: 3." in correction.warnings[0]
    assert (correction.table()[3]["status"], correction.table()[3]["matched_with"]) == ("doubtful", None)
    assert worst_error_mm(correction.reference_to_frame, [*POSES[:3], POSES[2]]) < 0.3


def test_a_frame_that_shares_nothing_with_the_reference_is_reached_through_its_neighbour():
    def pattern(seed, pose):
        rng, points = np.random.default_rng(seed), apply_matrix(np.linalg.inv(pose), GRID.points()) - CENTRE
        return np.tanh(np.sin(points @ rng.normal(0, 0.2, (3, 30)) + rng.uniform(0, 6, 30)).sum(-1) / 2)

    arrays = [
        (1 - share) * pattern(1, p) + share * pattern(2, p) for share, p in zip((0, 0.5, 1), POSES[1:], strict=True)
    ]
    volumes = [replace(phantom(GRID)[0], array=array) for array in arrays]
    correction = fractmorph.motion_correct(volumes, transform="rigid")
    assert [record.matched_with for record in correction.records] == [0, 0, 1]
    assert "corrected neighbour" in correction.notes[0]
    assert worst_error_mm(correction.reference_to_frame, POSES[1:]) < 1


def test_a_deformation_that_grows_slowly_does_not_pass_for_rigid():
    bent = [phantom(GRID, lambda p, share=share: p + share * (bend(p) - p))[0] for share in (0, 0.7, 1.4, 2.1)]
    correction = fractmorph.motion_correct(bent, transform="rigid")
    assert 3 in correction.doubtful_frames
    assert "deformable" in correction.warnings[0]


def test_a_cancelled_run_writes_no_output_and_the_next_goes_on(frames, tmp_path):
    stages = [""]
    with pytest.raises(Cancelled):
        fractmorph.motion_correct(
            frames,
            tmp_path,
            progress=lambda stage, _: stages.append(stage),
            cancel=lambda: stages[-1].startswith("Registered 2"),
            **RIGID,
        )
    assert [path.name for path in tmp_path.iterdir()] == [".fractmorph_frames"]
    # Frames 0 and 2 were done. They are known by their content, wherever they stand now.
    fractions, changed = [], [*frames[:2], frames[3], frames[2]]
    resumed = fractmorph.motion_correct(
        changed, tmp_path, report=False, progress=lambda _, done: fractions.append(done), **RIGID
    )
    assert resumed.skipped == 2
    assert worst_error_mm(resumed.reference_to_frame, [*POSES[:2], POSES[3], POSES[2]]) < 0.3
    assert np.diff(fractions).min() > -1e-9
    assert fractions[-1] == pytest.approx(1)
    assert not (tmp_path / ".fractmorph_frames").exists()
    assert fractmorph.motion_correct(frames[:2], tmp_path, report=False, transform="affine").skipped == 0
    assert len(json.loads((tmp_path / "motion.json").read_text())["frames"]) == len(list(tmp_path.glob("*.h5"))) == 2


def test_a_cluster_gives_the_same_transforms(frames):
    pytest.importorskip("distributed")
    from core.test_cluster import local_cluster

    with local_cluster(1, 2, processes=False, protocol="tcp://") as cluster:
        there = fractmorph.motion_correct(frames[:3], scheduler=cluster, **RIGID)
        done = cluster.scheduler.n_tasks
    assert done >= 2
    here = fractmorph.motion_correct(frames[:3], **RIGID)
    assert worst_error_mm(there.reference_to_frame, [t.matrix for t in here.reference_to_frame]) < 0.01


def test_what_cannot_be_corrected_is_refused(frames):
    blank = replace(frames[0], array=np.zeros(GRID.shape, np.float32))
    for series, keywords, message in (
        (frames, {"reference_frame": 4}, "no frame 4"),
        (frames[:1], {}, "at least 2 time frames"),
        ([blank, *frames], {}, "Choose another reference frame"),
    ):
        with pytest.raises(InputError, match=message):
            fractmorph.motion_correct(series, **keywords)
    with pytest.raises(InputError, match=r"fractmorph motion-correct.*fractmorph track"):
        fractmorph.register(Stack(tuple(frames)).to_sitk(), frames[0])


@pytest.mark.parametrize(
    ("cyclic", "paths"),
    [(False, {2: [2], 3: [2, 3], 4: [2, 3, 4], 0: [0]}), (True, {2: [2], 3: [2, 3], 0: [0], 4: [0, 4]})],
)
def test_only_a_cycle_is_followed_past_its_ends(cyclic, paths):
    assert follow_outwards(5, 1, lambda n, before, _: [*(before or []), n], SILENT, cyclic=cyclic) == paths


def test_breathing_is_followed(data):
    correction = fractmorph.motion_correct(data / "breathing" / "lung_4d.nii.gz", reference_frame=1)
    points = [io.read_landmarks(data / "breathing" / f"frame_{n}.csv").points for n in range(10)]
    errors = [error_mm(t, points[1], points[n]).mean() for n, t in enumerate(correction.reference_to_frame) if n != 1]
    assert np.mean(errors) < 1.6
    # Frames 3 and 8 lie between inhale and exhale, and would stay rigid if they were taken alone.
    assert correction.motion["non_rigid_mm"][[3, 8]].min() > 0.3
    assert correction.warnings == []


def test_uptake_keeps_its_volume(data):
    correction = fractmorph.motion_correct(data / "uptake" / "breast_4d.nii.gz")
    region = io.read_mask(data / "uptake" / "enhancing.nii.gz").array > 0
    for transform in correction.reference_to_frame[1:]:
        ratios = jacobian_determinant(transform, correction.reference.grid).array[region]
        assert ratios.mean() == pytest.approx(1, abs=0.02)


def test_uptake_keeps_its_volume_in_a_breast_that_deforms(data):
    before, after, _ = io.read_cine(data / "uptake" / "breast_4d.nii.gz")
    region, grid = io.read_mask(data / "uptake" / "enhancing.nii.gz").array > 0, before.grid
    left_over = fractmorph.motion_correct([before, wave(grid).warp(after, grid)]).reference_to_frame[1].then(wave(grid))
    assert jacobian_determinant(left_over, grid).array[region].mean() == pytest.approx(1, abs=0.02)
    assert error_mm(left_over, grid.points()[region], grid.points()[region]).mean() < 0.5


def test_a_gain_of_the_whole_frame_is_not_uptake():
    scan, blobs = phantom()
    assert changed_region(scan, replace(scan, array=3 * scan.array - 500)) is None
    region = changed_region(scan, replace(scan, array=3 * scan.array * np.where(blobs.array == 1, 2, 1))).array
    assert region[blobs.array == 1].all()
    assert not region[blobs.array == 3].any()


def test_a_nodding_head_with_uptake_is_recovered(data):
    scan = io.read_volume(data / "head" / "t1.nii.gz")
    frames, poses, *regions = nodding_head(Transform().warp(scan, scan.grid.coarsened(2.0)), 3, 3.0)
    for transform, pose in zip(fractmorph.motion_correct(frames).reference_to_frame, poses, strict=True):
        assert all(error_mm(transform, points, apply_matrix(pose, points)).max() < 0.5 for points in regions)
