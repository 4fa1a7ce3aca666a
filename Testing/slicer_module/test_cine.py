import numpy as np
import pytest
import slicer

from fractmorph import InputError, io
from fractmorph.spatial.grid import affine_matrix
from phantoms import CENTRE

from . import mrml
from .cine import SCALES, beatingSequence


def test_the_browser_plays_the_motion_and_the_segments_also_after_reopening(logic, tmp_path):
    sequence, segmentation, _ = beatingSequence()
    result = logic.track(sequence, segmentation)
    curves = logic.related(result, "curves")
    cavity = np.array(mrml.column(curves, "cavity (ml)"))
    assert np.allclose(cavity / cavity[0], SCALES**2, atol=0.04)
    strain = np.array(mrml.column(curves, "Circumferential strain"))
    assert np.allclose(strain, (SCALES**2 - 1) * 15**2 / (15**2 + 23**2), atol=0.03)
    segments = logic.related(result, "ahaSegments")
    assert mrml.column(segments, "Name")[1] == "basal anteroseptal"
    assert np.allclose(mrml.column(segments, "Circumferential strain"), [strain.min()] * 16, atol=0.03)
    for role, columns in (("volumeChart", "cavity (ml)"), ("strainChart", "Radial strain")):
        series = logic.related(result, role).GetNthPlotSeriesNode(0)
        assert (series.GetTableNode(), series.GetYColumnName()) == (curves, columns)
    for _ in ("as made", "reopened"):
        result = slicer.mrmlScene.GetFirstNode("cine motion", "vtkMRMLSequenceNode")
        browser, counts = logic.related(result, "browser"), []
        for number in (0, 3):
            browser.SetSelectedItemNumber(number)
            point = (
                browser.GetProxyNode(result)
                .GetTransformToParent()
                .TransformPoint((CENTRE + np.array([15, 0, 0])) * mrml.RAS)
            )
            assert np.linalg.norm(point * mrml.RAS - CENTRE) == pytest.approx(15 * SCALES[number], abs=0.5)
            segments, image = (
                browser.GetProxyNode(logic.related(result, role)) for role in ("segmentations", "volumes")
            )
            counts.append(slicer.util.arrayFromSegmentBinaryLabelmap(segments, "cavity", image).sum())
        assert counts[1] / counts[0] == pytest.approx(SCALES[3] ** 2, abs=0.08)
        mrml.reopened(tmp_path / "cine.mrb")


def test_an_existing_browser_is_joined_and_a_parent_transform_honoured(logic):
    sequence, segmentation, _ = beatingSequence()
    browser = mrml.add("SequenceBrowser")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    shift = np.array([200.0, 0, 0])
    mrml.put(mrml.linearNode(affine_matrix(np.eye(3), shift)), browser.GetProxyNode(sequence), segmentation)
    result = logic.track(sequence, segmentation, preset="fast")
    assert logic.related(result, "browser") is browser
    browser.SetSelectedItemNumber(3)
    edge = CENTRE + shift + np.array([[15 * SCALES[3], 0, 0]])
    assert np.linalg.norm(mrml.fixedToMoving(browser.GetProxyNode(result), edge) - CENTRE - shift) == pytest.approx(
        15, abs=0.7
    )


def test_what_cannot_be_tracked_is_refused(logic):
    sequence, _, frame = beatingSequence()
    with pytest.raises(InputError, match="sequence of volumes"):
        logic.track(frame)
    with pytest.raises(InputError, match="no frame 6"):
        logic.track(sequence, reference_frame=6)


def test_the_model_needs_no_segmentation_and_its_nodes_say_so(logic, data):
    frames, sequence = io.read_cine(data / "cine" / "cine_4d.nii.gz"), mrml.add("Sequence", "cine")
    for index, number in enumerate((6, 19)):
        sequence.SetDataNodeAtValue(mrml.volumeNode(frames[number], "frame"), str(index))
    result = logic.track(sequence, model="cardiac")
    for role in ("segmentations", "curves", "ahaSegments"):
        assert "model-labelled" in logic.related(result, role).GetName()
    curves = logic.related(result, "curves")
    assert mrml.column(curves, "left cavity (ml)")[0] == pytest.approx(137.9, rel=0.05)
    assert mrml.column(curves, "Circumferential strain")[1] == 0
