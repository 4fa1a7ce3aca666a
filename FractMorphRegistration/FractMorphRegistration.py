"""The classes that Slicer looks for. The work is in FractMorphRegistrationLib."""

import sys
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# Slicer 5.8 has Python 3.9, which cannot import the rest. The module must still load there, in order to say so.
SUPPORTED = sys.version_info >= (3, 10)
if SUPPORTED:
    from FractMorphRegistrationLib.Logic import RegistrationLogic
else:
    RegistrationLogic = object  # type: ignore[assignment, misc]


class FractMorphRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "FractMorph Registration"
        parent.categories = ["Registration"]
        # Not PyTorchUtils: without it the module would fail to load, where it should say what is needed.
        parent.dependencies = []
        parent.contributors = ["The FractMorph project"]
        parent.helpText = (
            "Deformable registration of 3D images. Choose a fixed and a moving volume and press Register. "
            "With segmentations of both, the result is scored by Dice and HD95, as any other transform can be. "
            "This is research software, not a medical device."
        )
        parent.acknowledgementText = (
            "The networks follow two papers: 'FractMorph: A Fractional Fourier-Based Multi-Domain Transformer for "
            "Deformable Image Registration' by Kebriti, Nabavi and Gooya, and 'RFR-WWANet' by Ma et al. The cardiac "
            "and abdomen models are for non-commercial use only (CC BY-NC-SA 4.0). The hippocampus model is CC BY-SA "
            "4.0. Each model's card names its training data."
        )


class FractMorphRegistrationLogic(ScriptedLoadableModuleLogic, RegistrationLogic):
    """`RegistrationLogic`, with the module's parameter node."""


class FractMorphRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        if not SUPPORTED:
            import qt

            self.layout.addWidget(qt.QLabel("FractMorph Registration needs Slicer 5.10 or later."))
            return
        from FractMorphRegistrationLib.Panel.Panel import Panel

        self.logic = FractMorphRegistrationLogic()
        self.panel = Panel(self.resourcePath("UI/FractMorphRegistration.ui"), self.logic)
        self.ui = self.panel.ui
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        if SUPPORTED:
            self.panel.banner.check()

    def cleanup(self) -> None:
        if SUPPORTED:
            self.panel.close()
            self.logic.stopWorker()


class FractMorphRegistrationTest(ScriptedLoadableModuleTest):
    """Runs on a generated phantom, and downloads nothing."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def runTest(self) -> None:
        self.setUp()
        self.test_phantom()

    def test_phantom(self) -> None:
        import numpy as np

        from fractmorph.phantom import HeartPhantom
        from FractMorphRegistrationLib import Views
        from FractMorphRegistrationLib.Nodes.Geometry import mapPoints
        from FractMorphRegistrationLib.Nodes.Tables import columnsOf
        from FractMorphRegistrationLib.Phantom import addPhantom

        self.delayDisplay("Registering a generated heart")
        logic = FractMorphRegistrationLogic()
        nodes = addPhantom()
        transform = logic.register(nodes.pop("fixed"), nodes.pop("moving"), **nodes)
        Views.show(transform)

        scores = columnsOf(logic.related(transform, "scores"))
        assert max(scores["Dice before"]) < 0.8 < min(scores["Dice after"]), scores
        ring = 26 * np.array([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
        misses = mapPoints(transform.GetTransformFromParent(), ring) - HeartPhantom.fixed_to_moving(ring)
        assert np.linalg.norm(misses, axis=1).mean() < 2, misses
        self.delayDisplay("Test passed")
