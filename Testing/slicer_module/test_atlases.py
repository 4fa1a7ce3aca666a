"""Labelling a volume from atlases, through the panel."""

import slicer

from . import application
from .application import press


def test_the_panel_labels_a_volume_from_its_list_of_atlases(pair, logic):
    pair.movingSegmentation.GetSegmentation().GetSegment("b").SetColor(0.25, 0.5, 0.75)
    with application.running() as module, application.opened(module) as widget:
        ui = widget.ui
        ui.unlabelledSelector.setCurrentNode(pair.fixed)
        assert ui.atlasSection.collapsed
        assert not ui.segmentButton.enabled
        ui.atlasVolumeSelector.setCurrentNode(pair.moving)
        ui.atlasSegmentationSelector.setCurrentNode(pair.movingSegmentation)
        ui.addAtlasButton.click()
        assert ui.atlasListLabel.text == "moving, with moving segments"
        press(widget, ui.segmentButton)
        assert "3 structures from 1 of 1 atlases" in ui.statusLabel.text
        ui.atlasVolumeSelector.setCurrentNode(None)
        slicer.mrmlScene.RemoveNode(pair.moving)
        assert (ui.atlasListLabel.text, ui.segmentButton.enabled) == ("No atlases yet.", False)
    result = slicer.util.getNode("fixed segments_1")
    found, truth = (
        slicer.util.arrayFromSegmentBinaryLabelmap(node, "b", pair.fixed) for node in (result, pair.fixedSegmentation)
    )
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.88
    assert result.GetSegmentation().GetSegment("b").GetColor() == (0.25, 0.5, 0.75)
    assert slicer.util.arrayFromVolume(logic.related(result, "agreement")).shape == truth.shape
