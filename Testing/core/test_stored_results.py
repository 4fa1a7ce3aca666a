"""Folders that version 0.1 wrote. Every later release must open them: add new fixtures, and never rewrite these."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import fractmorph
from cylinder import beating_cylinder
from fractmorph import io
from fractmorph.cohort import Outcome
from fractmorph.manifest import Manifest
from fractmorph.registration.record import read_record
from fractmorph.report import write_cohort_report
from fractmorph.settings import TrackingSettings
from phantoms import CENTRE, phantom, phantom_grid, rotation, shifted

RESULT, TRACKING = (Path(__file__).parents[1] / "fixtures" / name for name in ("result_1", "tracking_1"))
GRID = phantom_grid((10, 8, 10), (8, 5, 7), rotation(10))


def test_a_stored_results_transforms_map_as_they_did_and_give_its_images_and_scores():
    points = np.add(CENTRE, [(-12, 3, 14), (13, -4, -3)])
    mapped = [(-4.1931, -16.7648, 26.0046), (21.113, -25.5981, 11.2127)]
    np.testing.assert_allclose(io.read_transform(RESULT / "transform.h5").map_points(points), mapped, atol=1e-3)
    np.testing.assert_allclose(io.read_transform(RESULT / "inverse.h5").map_points(mapped), points, atol=0.05)
    warped = fractmorph.apply(RESULT / "transform.h5", shifted(GRID)[0], reference=GRID)
    np.testing.assert_allclose(warped.array, io.read_volume(RESULT / "warped.nii.gz").array, atol=0.1)
    labels = io.read_segmentation(RESULT / "warped_labels.seg.nrrd")
    assert [segment.name for segment in labels.segments] == ["upper", "middle", "lower"]
    dice = fractmorph.evaluate(phantom(GRID)[1], labels).mean("dice_after")
    assert dice == pytest.approx(read_record(RESULT).scores.mean("dice_after"))


def test_a_stored_record_gives_its_settings_and_a_cohorts_report(tmp_path):
    record = read_record(RESULT)
    assert record.settings.smoothness == 4
    write_cohort_report([Outcome("stored", "stored", record)], tmp_path / "report.html")
    assert "0.565" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_stored_tracking_gives_its_settings_and_maps_as_it_did():
    assert TrackingSettings.of(Manifest.read(TRACKING / "tracking.json").content["settings"]).smoothness == 2
    point = np.add(CENTRE, (27, 0, 0))
    mapped = [io.read_transform(TRACKING / f"frame_00{frame}.h5").map_points(point) for frame in (0, 1)]
    np.testing.assert_allclose(mapped, [point, (36.0393, -22.963, 3.5518)], atol=1e-3)


def test_stored_folders_are_known_as_our_own_and_replaced(tmp_path):
    result, tracking = (shutil.copytree(folder, tmp_path / folder.name) for folder in (RESULT, TRACKING))
    fractmorph.register(phantom(GRID)[0], shifted(GRID)[0], refine=False).save(result)
    assert read_record(result).settings.refine is False
    assert not (result / "metrics.csv").exists()
    frames, _ = beating_cylinder(3, grid=phantom_grid((2, 16, 16), (12, 5, 5)))
    fractmorph.track(frames, preset="fast").save(tracking)
    assert "frame_002.h5" in Manifest.read(tracking / "tracking.json").files
