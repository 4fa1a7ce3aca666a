"""Motion correction from the logic, the panel and batch.py."""

import numpy as np
import pytest
import slicer

from fractmorph import io
from fractmorph.spatial import Stack
from fractmorph.spatial.grid import affine_matrix
from FractMorphRegistrationLib.Nodes.Sequences import browserFor
from phantoms import SHIFT_MM, labelled_points, phantom, phantom_grid, shifted

from . import application, mrml
from .test_batch import exitCode

GRID = phantom_grid((28, 22, 32), (3.0, 2.2, 2.5))
STILL, MOVED = phantom(GRID)[0], shifted(GRID)[0]


@pytest.fixture
def sequence():
    node = mrml.add("Sequence", "series")
    for number, volume in enumerate((STILL, MOVED)):
        frame = mrml.volumeNode(volume, "frame")
        node.SetDataNodeAtValue(frame, str(2.5 * number))
        slicer.mrmlScene.RemoveNode(frame)
    return node


def test_the_corrected_series_plays_with_its_transforms_also_after_reopening(logic, sequence, tmp_path):
    away = np.array([200.0, 0, 0])
    browser = browserFor(sequence)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    mrml.put(mrml.linearNode(affine_matrix(np.eye(3), away)), browser.GetProxyNode(sequence))
    logic.correctMotion(sequence)
    points = labelled_points(phantom(GRID)[1])[::20] + away
    for _ in ("as made", "reopened"):
        result = slicer.mrmlScene.GetFirstNode("series corrected", "vtkMRMLSequenceNode")
        browser, table = logic.related(result, "browser"), logic.related(result, "curves")
        browser.SetSelectedItemNumber(1)
        transform = browser.GetProxyNode(logic.related(result, "transforms"))
        assert np.abs(mrml.fixedToMoving(transform, points) - points - SHIFT_MM).mean() < 0.3
        after, before = (
            np.abs(slicer.util.arrayFromVolume(browser.GetProxyNode(node)) - STILL.array).mean()
            for node in (result, logic.related(result, "uncorrected"))
        )
        assert after < 0.2 * before
        assert mrml.column(table, "superior_mm") == pytest.approx([0, SHIFT_MM[2]], abs=0.3)
        assert logic.related(result, "rotationChart").GetNthPlotSeriesNode(0).GetYColumnName() == "about_left_deg"
        mrml.reopened(tmp_path / "series.mrb")


def test_the_panel_corrects_a_sequence_and_shows_it(sequence):
    with application.running() as module, application.opened(module) as widget:
        ui = widget.ui
        assert ui.motionSection.collapsed
        assert not ui.correctMotionButton.enabled
        ui.motionSequenceSelector.setCurrentNode(sequence)
        ui.motion_reference_frame.value = 1
        application.press(widget, ui.correctMotionButton)
        assert "from its place in frame 1" in ui.motionLabel.text
        composite = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
        shown = slicer.util.arrayFromVolume(slicer.mrmlScene.GetNodeByID(composite.GetBackgroundVolumeID()))
        assert np.abs(shown - MOVED.array).mean() < 0.2 * np.abs(shown - STILL.array).mean()


def test_the_script_corrects_a_file(tmp_path):
    io.write_image(Stack((STILL, MOVED)), tmp_path / "series.nrrd")
    assert exitCode("--", "motion-correct", str(tmp_path / "series.nrrd"), "-o", str(tmp_path), "--no-report") == 0
    assert io.read_transform(tmp_path / "frame_001.h5").map_points(GRID.centre) - GRID.centre == pytest.approx(
        SHIFT_MM, abs=0.3
    )
