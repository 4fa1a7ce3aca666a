"""The record of a result, `Result.load`, and the records and batches that version 0.1 wrote."""

import json
import math
import pickle
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest

import fractmorph
from fractmorph import InputError, Result, io
from fractmorph.json_form import from_json, to_json
from fractmorph.registration.record import read_record
from fractmorph.report import write_pair_report
from known_results import known_result, write_inputs
from phantoms import CENTRE, SHIFT_MM

FIXTURES = Path(__file__).parents[1] / "fixtures"


def stored(name, folder):
    return shutil.copytree(FIXTURES / name, folder / name)


def test_a_loaded_result_is_the_saved_one_though_its_inputs_are_gone(tmp_path):
    result = known_result(**write_inputs(tmp_path / "inputs"))
    result.save(tmp_path / "out")
    shutil.rmtree(tmp_path / "inputs")
    loaded = pickle.loads(pickle.dumps(Result.load(tmp_path / "out")))
    assert replace(loaded.record, files=[], seconds=result.seconds) == result.record
    assert (loaded.scores, loaded.settings, loaded.warnings) == (result.scores, result.settings, result.warnings)
    np.testing.assert_allclose(loaded.fixed_to_moving.map_points(CENTRE), CENTRE + SHIFT_MM)
    np.testing.assert_allclose(loaded.moving_to_fixed.map_points(CENTRE), CENTRE - SHIFT_MM)
    np.testing.assert_array_equal(loaded.warped.array, result.warped.array)
    assert [segment.name for segment in loaded.warped_labels.segments] == ["upper", "middle", "lower"]
    loaded.save(tmp_path / "copy")
    assert read_record(tmp_path / "copy").files == loaded.record.files
    assert len(repr(loaded)) < 100
    with pytest.raises(InputError, match=r"fixed\.nii\.gz does not exist"):
        write_pair_report(loaded, tmp_path / "report.html")


def test_a_loaded_result_reads_its_inputs_for_a_report_or_for_a_file_that_was_removed(tmp_path):
    result = known_result(**write_inputs(tmp_path))
    result.save(tmp_path / "out")
    (tmp_path / "out" / "warped.nii.gz").unlink()
    loaded = Result.load(tmp_path / "out")
    np.testing.assert_allclose(loaded.warped.array, result.warped.array, atol=1e-3)
    write_pair_report(loaded, tmp_path / "report.html")
    assert "moving.nii.gz to fixed.nii.gz" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_edited_image_loads_with_a_note_and_another_transform_is_refused(tmp_path):
    result = known_result()
    result.save(tmp_path)
    assert Result.load(tmp_path).warped_labels is None
    io.write_image(result.inputs.moving, tmp_path / "warped.nii.gz")
    assert "warped.nii.gz has been changed" in Result.load(tmp_path).notes[-1]
    io.write_transform(result.moving_to_fixed, tmp_path / "transform.h5")
    with pytest.raises(InputError, match="is not the transform that"):
        Result.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "from a later version"),
        ({"notes": "text"}, "is damaged"),
        ({"all_scores": {"segments": [{}]}}, "is damaged"),
        ({"versions": {}}, "holds no result"),
    ],
)
def test_a_record_that_cannot_be_understood_is_refused_by_name(tmp_path, change, message):
    known_result().save(tmp_path)
    path = tmp_path / "result.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        Result.load(tmp_path)


@dataclass(frozen=True)
class Inner:
    values: tuple[float, ...]
    pair: tuple[str, int]


@dataclass(frozen=True)
class Outer:
    inner: Inner | None = None
    later: dict[str, float] = field(default_factory=dict)


def test_dataclasses_pass_through_strict_json_and_a_missing_field_takes_its_default():
    text = json.dumps(to_json(Outer(Inner((np.float32(0.5), math.inf, math.nan), ("a", 1)))), allow_nan=False)
    back = from_json(Outer, {"inner": json.loads(text)["inner"], "unknown": 1})
    np.testing.assert_array_equal(back.inner.values, (0.5, math.inf, math.nan))
    assert (back.inner.pair, back.later) == (("a", 1), {})


@pytest.mark.parametrize("name", ["result_1", "batch_1/out/a"])
def test_version_1_loads_with_every_value_and_table_that_it_stored(name, tmp_path):
    loaded, old = Result.load(FIXTURES / name), json.loads((FIXTURES / name / "result.json").read_bytes())
    new = loaded.record.to_json()
    for key in old.keys() - {"format_version", "bytes", "settings"}:
        assert new[key] == old[key], key
    assert old["settings"].items() <= new["settings"].items()
    loaded.save(tmp_path)
    for table in ("metrics.csv", "landmarks.csv"):
        assert (tmp_path / table).read_bytes() == (FIXTURES / name / table).read_bytes()


def test_version_1_keeps_its_median_landmark_error_without_its_table(tmp_path):
    folder = stored("result_1", tmp_path)
    (folder / "landmarks.csv").unlink()
    loaded = Result.load(folder)
    assert loaded.record.summary()["landmark_median_after_mm"] == pytest.approx(2.8894, abs=1e-4)
    assert "only the median" in loaded.notes[0]


def test_a_batch_of_version_1_compares_and_is_resumed_with_the_present_method(tmp_path):
    study = stored("batch_1", tmp_path)
    settings = {"transform": "rigid", "preset": "fast", "report": False}
    assert Result.load(study / "out" / "a").verdict.startswith("Not checked")
    # A cohort must not mix two methods, so a new version redoes every case once.
    runs = [fractmorph.register_batch(study / "cases.csv", study / "out", **settings) for _ in range(2)]
    assert [(run.skipped, [outcome.status for outcome in run.outcomes]) for run in runs] == [
        (n, ["ok"] * 2) for n in (0, 2)
    ]
    comparison = fractmorph.compare(FIXTURES / "batch_1" / "out", study / "out")
    assert (comparison.paired, comparison.warnings) == (["a", "b"], [])
    assert comparison.test("dice_after").count == 2
