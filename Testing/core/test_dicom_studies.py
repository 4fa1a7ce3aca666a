"""Radiotherapy's whole task from DICOM: register two studies, score their contours, and carry contours and dose."""

import pytest

from dicom_objects import ring, write_structure_set
from dicom_studies import NAMES, assert_is_planned_dose, write_studies
from fractmorph import io
from fractmorph.batch.fingerprint import content_digest
from interfaces import CommandLine, Python
from phantoms import phantom_grid


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return write_studies(tmp_path_factory.mktemp("studies") / "Pintér 患者")


def test_two_studies_are_registered_scored_and_carried(studies, tmp_path):
    (planning, later), terminal, transform = studies, CommandLine(tmp_path), tmp_path / "out" / "transform.h5"
    result = terminal.register(planning, later, fixed_labels=planning, moving_labels=later, transform="rigid")
    assert ({segment.name for segment in result.warped_labels.segments}, result.notes) == (set(NAMES), "")
    for interface in (terminal, Python()):
        scores = interface.evaluate(planning / "RS.dcm", later / "RS.dcm", transform)
        assert set(scores) == set(NAMES)
        assert all(before < 0.7 and after > 0.93 for before, after, *_ in scores.values())

    terminal.run("apply", transform, later / "RD.dcm", reference=planning / "RD.dcm", output=tmp_path / "dose.nrrd")
    assert_is_planned_dose(io.read_volume(tmp_path / "dose.nrrd"))
    assert_is_planned_dose(Python().apply(transform, later / "RD.dcm", planning))
    terminal.run("apply", transform, later / "RS.dcm", reference=planning, output=tmp_path / "carried.seg.nrrd")
    assert all(dice > 0.93 for dice, *_ in Python().evaluate(planning, tmp_path / "carried.seg.nrrd").values())


def test_a_batch_sees_that_a_studys_contours_have_changed(tmp_path):
    folder, grid = write_studies(tmp_path)[0], phantom_grid()
    before = {name: content_digest(name, folder) for name in ("fixed", "fixed_labels")}
    write_structure_set(folder / "RS.dcm", {"GTV": [ring(grid, k, (20, 20), 5) for k in (3, 4)]})
    assert [content_digest(name, folder) == digest for name, digest in before.items()] == [True, False]
