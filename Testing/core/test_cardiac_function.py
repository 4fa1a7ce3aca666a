"""The wall's volume, its AHA segments, cut labels and a model's labels, mostly on motion with a closed form."""

import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk

import fractmorph
from cylinder import beating_cylinder
from fractmorph import io
from fractmorph.cine.incompressibility import keeping_volume
from fractmorph.cine.result import Tracking
from fractmorph.cli import main
from fractmorph.evaluation.strain import Wall
from fractmorph.progress import SILENT
from fractmorph.settings import TrackingSettings
from fractmorph.spatial import (
    DisplacementField,
    Grid,
    LabelMap,
    Segment,
    Segmentation,
    Transform,
    Volume,
    jacobian_determinant,
)
from fractmorph.spatial.grid import affine_matrix
from phantoms import phantom_grid

RIGHT, WALL, CAVITY = 1, 2, 3
# A heart as it lies in a patient, in LPS. Seen from the apex with the septum on the left, anterior is up.
APEX = np.array([2.0, -2, -1]) / 3
SEPTUM = np.array([-1.0, -1, 0]) / np.sqrt(2)
ANTERIOR = np.array([1.0, -1, 4]) / np.sqrt(18)


def heart_grid(signs=(1, 1, 1)):
    return Grid.centred((6, 71, 75), np.stack([8 * APEX, 1.5 * ANTERIOR, 1.4 * SEPTUM], 1) * signs, (0, 0, 0))


def radius_of(points):
    return np.hypot(points @ SEPTUM, points @ ANTERIOR)


def heart_labels(grid, *, right=True):
    points = grid.points()
    depth = radius_of(points) - (22 - 0.2 * points @ APEX)
    beside = right & (depth < 18) & (points @ SEPTUM > np.abs(points @ ANTERIOR))
    return LabelMap(np.select([depth < 0, depth < 9, beside], [CAVITY, WALL, RIGHT]).astype(np.uint8), grid)


def scaling(across):
    return Transform.linear(affine_matrix(across * np.eye(3) + (1 - across) * np.outer(APEX, APEX)))


def tracking_of(labels, transforms, image=None):
    segmentation = Segmentation.of(labels)
    wall = next((segment for segment in segmentation.segments if segment.value == WALL), None)
    image = image or Volume(labels.array.astype(np.float32), labels.grid)
    return Tracking([Transform(), *transforms], image, segmentation, wall, TrackingSettings(), [], [])


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("across", [0.85, 1.15])
@pytest.mark.parametrize("learnt", [True, False])
def test_a_wall_that_was_scaled_with_its_cavity_gets_its_volume_back(across, learnt):
    labels = heart_labels(heart_grid())
    wall = Wall.of(labels.array == WALL, labels.grid)
    (corrected,) = keeping_volume([scaling(across)], wall, SILENT, learnt=learnt)
    jacobian = jacobian_determinant(corrected, labels.grid).array
    assert jacobian.min() > 0
    assert np.median(jacobian[wall.mask]) == pytest.approx(1, abs=0.02)
    # The endocardium moves at least as far as it did, and less than the epicardium alone would have it.
    (endocardium_mm,) = radius_of(corrected.map_points([22 * ANTERIOR]))
    by_epicardium_mm = np.sqrt((across * 31) ** 2 - 31**2 + 22**2)
    assert 0 < (endocardium_mm - across * 22) / (by_epicardium_mm - across * 22) < 1


def test_slices_that_drifted_together_are_parted_and_the_motion_within_them_is_kept():
    labels = heart_labels(heart_grid())
    drift = Transform.linear(affine_matrix(np.eye(3) - 0.15 * np.outer(APEX, APEX)))
    (corrected,) = keeping_volume([drift], Wall.of(labels.array == WALL, labels.grid), SILENT, learnt=False)
    points = labels.grid.points()[labels.array == WALL]
    np.testing.assert_allclose(corrected.map_points(points), points, atol=0.5)


def test_strain_is_that_of_the_scaling_everywhere_and_is_drawn_at_end_systole():
    tracking = tracking_of(heart_labels(heart_grid()), [scaling(0.9), scaling(0.8), scaling(1.3)])
    assert (tracking.end_diastole, tracking.end_systole, tracking.pictured_frame) == (3, 2, 2)
    for name in ("radial", "circumferential"):
        np.testing.assert_allclose(tracking.strain[name], [0, -0.095, -0.18, 0.345], atol=1e-6)
        np.testing.assert_allclose(tracking.segment_strain[name][2], np.full(16, -0.18), atol=1e-6)


@pytest.mark.parametrize(("signs", "right"), [((1, 1, 1), True), ((-1, 1, 1), True), ((1, -1, 1), False)])
@pytest.mark.parametrize(
    ("height_mm", "degrees", "name"),
    [(-16, 0, "basal anterior"), (0, 120, "mid inferoseptal"), (16, 270, "apical lateral")],
)
def test_a_local_contraction_shows_in_its_own_segment(signs, right, height_mm, degrees, name):
    """`degrees` turn from the anterior wall towards the septum."""
    grid = heart_grid(signs)
    points, angle = grid.points(), np.radians(degrees)
    towards = np.cos(angle) * ANTERIOR + np.sin(angle) * SEPTUM
    along = np.cross(APEX, towards)
    near = (np.abs(points @ APEX - height_mm) < 8) & (points @ towards > 0)
    squeeze = -0.3 * (points @ along) * np.exp(-np.square(points @ along / 15)) * near
    motion = Transform((DisplacementField(squeeze[..., None] * along, grid),))
    tracking = tracking_of(heart_labels(grid, right=right), [motion])
    assert min(tracking.segment_rows(), key=lambda row: row[3])[1] == name
    assert any("patient's directions" in line for line in tracking.remarks()) != right


def test_the_right_ventricle_places_the_septum_whatever_the_header_says():
    labels = heart_labels(heart_grid())
    turned = LabelMap(labels.array, heart_grid((1, -1, -1)))
    squeeze = -0.2 * (turned.grid.points() @ SEPTUM).clip(max=0)[..., None] * SEPTUM
    rows = tracking_of(turned, [Transform((DisplacementField(squeeze, turned.grid),))]).segment_rows()
    radial = {name: strain for _, name, strain, _ in rows}
    assert radial["apical septal"] < -0.1
    assert radial["apical lateral"] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_descending_base_empties_its_slice_only_if_the_ventricle_ends_there(goes_on):
    whole = heart_labels(heart_grid(), right=False)
    image, cavity = (whole.array == CAVITY).astype(np.float32), (whole.array == CAVITY).astype(np.uint8)
    cavity[0] = 0
    if not goes_on:
        image[0] = np.roll(image[0], 15, 0)
    descent = Transform.linear(affine_matrix(np.eye(3), 8 * APEX))
    tracking = tracking_of(LabelMap(cavity, whole.grid), [descent], Volume(image, whole.grid))
    assert tracking.frame_labels[1].layers[0].array.any((1, 2))[:3].tolist() == [False, goes_on, True]
    np.testing.assert_array_equal(tracking.frame_labels[0].layers[0].array, cavity)
    assert any("beyond the labelled slices" in line for line in tracking.remarks()) == goes_on


@pytest.mark.parametrize("model", [[], ["--model", "cardiac"]])
def test_without_labels_or_a_model_that_fits_there_are_no_tables_and_a_reason(tmp_path, capsys, model):
    frames, _ = beating_cylinder(2, grid=phantom_grid((2, 16, 16), (12, 1, 1)))
    sitk.WriteImage(sitk.JoinSeries([frame.to_sitk() for frame in frames]), str(tmp_path / "cine.nii"))
    assert main(["track", str(tmp_path / "cine.nii"), *model, "-o", str(tmp_path / "out")]) == 0
    assert "need labels" in capsys.readouterr().out
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"frame_000.h5", "frame_001.h5", "tracking.json"}


def test_the_model_labels_a_real_heart_finds_its_phases_and_says_so(data, tmp_path):
    frames = io.read_cine(data / "cine" / "cine_4d.nii.gz")
    tracking = fractmorph.track([frames[n] for n in (6, 12, 19)], model="cardiac")
    assert (tracking.reference_frame, tracking.end_diastole, tracking.end_systole) == (2, 2, 0)
    assert (tracking.cavity.value, tracking.cavity.name) == (3, "left cavity")
    drawn = io.read_segmentation(data / "cine" / "es_labels.nii.gz").layers[0].array > 0
    found = tracking.frame_labels[0].mask(tracking.cavity)
    assert 2 * (drawn & found).sum() / (drawn.sum() + found.sum()) > 0.88
    jacobian = jacobian_determinant(tracking.reference_to_frame[0], frames[0].grid).array
    assert jacobian[tracking.wall.mask].mean() == pytest.approx(1, abs=0.05)
    assert "model-labelled" in tracking.remarks()[0]

    tracking.save(tmp_path)
    assert json.loads((tmp_path / "tracking.json").read_text())["labels"] == "model-labelled"
    for name in ("volumes", "ejection_fraction", "strain", "aha_segments"):
        assert {row["source"] for row in rows_of(tmp_path / f"{name}.csv")} == {"model-labelled"}
    segments = rows_of(tmp_path / "aha_segments.csv")
    assert [(row["segment"], row["frame"]) for row in segments] == [(str(n), "0") for n in range(1, 17)]
    assert all(float(row["circumferential"]) < -0.05 for row in segments[:6])
    assert (tmp_path / "bulls_eye.png").stat().st_size > 10_000


@pytest.mark.parametrize("names", [["Myocardium"], ["LV_myo", "Blood pool"]])
def test_a_wall_that_forms_no_ring_has_no_ejection_fraction_and_is_not_the_cavity(names):
    grid = heart_grid()
    values = heart_labels(grid, right=False).array * (grid.points() @ SEPTUM > 0)
    segments = tuple(Segment(value, 0, name) for value, name in zip((WALL, CAVITY), names, strict=False))
    labels = Segmentation((LabelMap(values, grid),), segments)
    image = Volume(values.astype(np.float32), grid)
    tracking = Tracking([Transform(), scaling(0.85)], image, labels, None, TrackingSettings(), [], [])
    assert [segment.name for segment in tracking.ejection_fraction_pct] == names[1:]
    assert tracking.cavity == (segments[1] if names[1:] else None)
    assert not any(line.startswith(names[0]) for line in tracking.remarks())
