"""The real widget class and its .ui file, under the PythonQt-style adapter."""

import json
import runpy
import sys
import types
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
import slicer
from packaging.specifiers import SpecifierSet
from PyQt5 import QtCore, QtDesigner, QtWidgets

from dicom_objects import write_ct
from fractmorph.setting_specs import setting
from fractmorph.settings import Settings
from fractmorph.spatial.grid import affine_matrix
from FractMorphRegistrationLib.Job import Job
from FractMorphRegistrationLib.Nodes.Results import registrationRecord
from FractMorphRegistrationLib.Process.Errors import PackagesMissing, TorchMissing
from phantoms import SHIFT_MM, oblique_grid, phantom

from . import application, mrml, pythonqt, standins
from .application import press, processEventsUntil
from .cine import beatingSequence


@pytest.fixture(scope="module")
def module():
    with application.running() as imported:
        yield imported


@pytest.fixture
def widget(module):
    with application.opened(module) as opened:
        yield opened


@pytest.fixture
def ui(widget, pair):
    for role in ("fixed", "moving", "fixedSegmentation", "movingSegmentation"):
        getattr(widget.ui, f"{role}Selector").setCurrentNode(getattr(pair, role))
    return widget.ui


def layers():
    node = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    volumes = map(
        slicer.mrmlScene.GetNodeByID, (node.GetBackgroundVolumeID() or "", node.GetForegroundVolumeID() or "")
    )
    return [volume and volume.GetName() for volume in volumes]


def cells(ui):
    table = ui.tableWidget
    return [[table.item(row, column).text() for column in range(table.columnCount)] for row in range(table.rowCount)]


def test_the_adapter_refuses_what_pythonqt_would(widget):
    button = widget.ui.registerButton
    with pytest.raises(TypeError):
        button.text()
    with pytest.raises(AttributeError):
        button.enabeld = True
    with pytest.raises(AttributeError):
        button.connect("clicked(int)", print)
    with pytest.raises(AttributeError):
        widget.ui.fixedSelector.currentNodeName()


def test_module_class_and_its_own_test(module):
    parent = types.SimpleNamespace()
    module.FractMorphRegistration(parent)
    assert (parent.title, parent.categories) == ("FractMorph Registration", ["Registration"])
    module.FractMorphRegistrationTest().runTest()


def test_qt_itself_reads_the_ui_file():
    """The other tests read it with PyQt's own parser, which Slicer does not have."""
    application.qtApplication()
    file = QtCore.QFile(str(application.MODULE_FOLDER / "Resources" / "UI" / "FractMorphRegistration.ui"))
    file.open(QtCore.QFile.ReadOnly)
    loaded = QtDesigner.QFormBuilder().load(file)
    assert QtCore.qVersion().startswith("5.15.")
    assert loaded.findChild(QtWidgets.QPushButton, "trackButton").text() == "Track"


def test_a_newcomer_sees_two_volumes_and_register(widget):
    kinds = (QtWidgets.QAbstractButton, QtWidgets.QAbstractSpinBox, QtWidgets.QComboBox, QtWidgets.QLabel)
    children = pythonqt.unwrap(widget.parent).findChildren((*kinds, standins.StandIn))
    assert {child.objectName() for child in children if child.isVisible() and child.objectName()} == {
        *("fixedSelectorTitle", "fixedSelector", "movingSelectorTitle", "movingSelector", "registerButton"),
        *("optionsSection", "resultSection", "tasksSection"),
    }


def test_collapsed_options_say_how_many_are_set_and_make_room_for_other_tasks(widget, pair):
    ui = widget.ui
    ui.cineModelComboBox.currentText = "cardiac"
    assert ui.optionsSection.text == "Options"
    ui.fixedMaskSelector.setCurrentNode(pair.fixedSegmentation)
    ui.setting_smoothness.value = 2
    assert ui.optionsSection.text == "Options (2 set)"
    ui.optionsSection.collapsed = False
    ui.tasksSection.collapsed = False
    assert ui.optionsSection.collapsed


def test_each_task_has_its_own_model_but_in_a_scene_of_version_0_1(module, scene):
    with application.opened(module) as widget:
        widget.ui.modelComboBox.currentText = "abdomen"
    with application.opened(module) as widget:
        assert widget.ui.cineModelComboBox.currentText == "Any anatomy"
        widget.logic.getParameterNode().UnsetParameter("cineModel")
    with application.opened(module) as widget:
        assert widget.ui.cineModelComboBox.currentText == "abdomen"


def test_register_waits_for_two_volumes(widget, pair):
    assert not widget.ui.registerButton.enabled
    widget.ui.fixedSelector.setCurrentNode(pair.fixed)
    widget.ui.movingSelector.setCurrentNode(pair.moving)
    assert widget.ui.registerButton.enabled
    slicer.mrmlScene.RemoveNode(pair.moving)
    assert not widget.ui.registerButton.enabled


def test_a_registration_is_shown_scored_and_saved(widget, ui, pair, tmp_path):
    widget.enter()
    stages = set()
    ui.progressBar.connect("valueChanged(int)", lambda: stages.add(ui.progressBar.format.split()[0]))
    assert press(widget, ui.registerButton) > 1
    assert stages & {"Aligning", "Assessing", "Refining", "Verifying"}
    assert not ui.progressRow.visible
    assert not ui.statusLabel.text
    result = ui.transformSelector.currentNode()
    assert np.abs(mrml.fixedToMoving(result, pair.points) - pair.points - SHIFT_MM).mean() < 0.5
    assert [row[0] for row in cells(ui)] == ["a", "b", "c"]
    assert all(float(row[1]) < 0.6 < 0.85 < float(row[2]) for row in cells(ui))
    assert "HD95 is the larger" in ui.remarksLabel.text
    assert (layers(), ui.afterButton.checked) == (["fixed", "moving registered"], True)
    press(widget, ui.beforeButton)
    assert (layers(), ui.afterButton.checked) == (["fixed", "moving"], False)
    press(widget, ui.jacobianButton)
    assert (layers(), ui.jacobianButton.checked) == (["fixed", "moving to fixed Jacobian"], True)
    assert (ui.verdictLabel.text.split(":")[0], ui.warningsLabel.visible) == ("Verified", False)
    press(widget, ui.verifiedButton)
    composite = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    shown = slicer.mrmlScene.GetNodeByID(composite.GetLabelVolumeID())
    assert (shown.GetDisplayNode().GetColorNode().GetColorName(1), ui.verifiedButton.checked) == ("Verified", True)
    assert np.bincount(slicer.util.arrayFromVolume(shown).ravel())[1:].argmax() == 0
    press(widget, ui.afterButton)
    assert (composite.GetLabelVolumeID(), ui.verifiedButton.checked) == (None, False)
    ui.gridCheckBox.click()
    assert result.GetDisplayNode().GetVisibility2D()
    with mock.patch.object(pythonqt.QFileDialog, "getSaveFileName", return_value=str(tmp_path / "患者.csv")):
        ui.saveButton.click()
    assert (tmp_path / "患者.csv").read_text().startswith("Segment,Dice before,Dice after,HD95 before (mm)")


def test_cancel_leaves_the_scene_as_it_was(widget, ui):
    before = mrml.nodeIDs(), layers()
    ui.setting_preset.currentText = "best"
    ui.registerButton.click()
    assert not ui.registerButton.enabled
    processEventsUntil(lambda: ui.progressBar.value > 0)
    ui.cancelButton.click()
    assert (ui.statusLabel.text, ui.registerButton.enabled) == ("Cancelled.", True)
    assert (mrml.nodeIDs(), layers()) == before


def test_closing_the_scene_mid_run_resets_the_panel(widget, ui):
    ui.registerButton.click()
    slicer.mrmlScene.Clear()
    processEventsUntil(lambda: not widget.panel.progress.busy)
    assert ui.statusLabel.text == "Cancelled."
    assert not slicer.mrmlScene.GetFirstNodeByName("moving to fixed")


def test_settings_and_results_survive_saving_the_scene(widget, ui, pair, tmp_path):
    pair.movingSegmentation.GetSegmentation().GetSegment("a").SetName('<b>"é;1:%3B')
    ui.setting_smoothness.value, ui.setting_preset.currentText, ui.inverseCheckBox.checked = 2.5, "fast", True
    press(widget, ui.registerButton)
    press(widget, ui.jacobianButton)
    shown, ends = (cells(ui), ui.remarksLabel.text), mrml.fixedToMoving(ui.transformSelector.currentNode(), pair.points)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    ui.resultSection.collapsed = True
    assert (ui.setting_smoothness.value, ui.inverseCheckBox.checked, cells(ui)) == (1, False, [])
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert (ui.setting_smoothness.value, ui.setting_preset.currentText, ui.inverseCheckBox.checked) == (
        2.5,
        "fast",
        True,
    )
    assert ui.movingSelector.currentNode().GetName() == "moving"
    assert (cells(ui), ui.remarksLabel.text) == shown
    assert ui.tableWidget.visible
    result = ui.transformSelector.currentNode()
    assert np.abs(mrml.fixedToMoving(result, pair.points) - ends).max() < 0.3
    assert widget.logic.recordOf(result)["settings"]["smoothness"] == 2.5
    assert widget.logic.related(result, "inverse").GetName() == "fixed to moving"
    assert widget.logic.related(result, "jacobian").GetDisplayNode().GetColorNode().GetName() == "Jacobian colours"
    press(widget, ui.beforeButton)
    assert layers() == ["fixed", "moving"]
    assert widget.logic.related(result, "verified").GetDisplayNode().GetColorNode().GetColorName(1) == "Verified"
    slicer.mrmlScene.RemoveNode(widget.logic.related(result, "warped"))
    assert not ui.afterButton.enabled


def test_another_programs_transform_is_scored_and_carries_nodes(widget, ui, pair):
    ui.transformSelector.setCurrentNode(mrml.linearNode(affine_matrix(np.eye(3), -SHIFT_MM), "elastix"))
    assert not ui.afterButton.enabled
    ui.setting_hd95.currentText = "slicerrt"
    press(widget, ui.scoreButton)
    assert all(float(row[2]) > 0.9 for row in cells(ui))
    assert "SlicerRT" in ui.remarksLabel.text
    assert not ui.warningsLabel.text
    ui.carriedSelector.setCurrentNode(pair.moving)
    press(widget, ui.carryToFixedButton)
    assert ui.statusLabel.text == "Created 'moving on fixed'."
    ui.transformSelector.setCurrentNode(mrml.linearNode(affine_matrix(np.eye(3), SHIFT_MM), "backwards"))
    press(widget, ui.scoreButton)
    assert "The Dice fell from" in ui.warningsLabel.text


def test_a_setting_that_the_core_gains_appears_and_is_passed_on(module, pair):
    @dataclass(frozen=True, kw_only=True)
    class Later(Settings):
        step_mm: float = setting(0.005, "A new setting.", limits=(0.001, 1.0))

    with (
        mock.patch("FractMorphRegistrationLib.Panel.RegisterSection.Settings", Later),
        application.opened(module) as widget,
    ):
        widget.ui.fixedSelector.setCurrentNode(pair.fixed)
        widget.ui.movingSelector.setCurrentNode(pair.moving)
        with mock.patch.object(widget.logic, "startRegister", side_effect=PackagesMissing("Stop here.")) as start:
            widget.ui.registerButton.click()
    assert vars(Later()).items() <= start.call_args.kwargs.items()


def test_models_are_described_and_a_bad_file_is_named(widget, ui, tmp_path):
    ui.optionsSection.collapsed = False
    assert (ui.modelComboBox.currentText, ui.modelPathEdit.visible) == ("Any anatomy", False)
    ui.modelComboBox.currentText = "cardiac"
    assert all(entry in ui.modelLabel.text for entry in ("Licence: CC", "Scores:", "Limits:", "Command:"))
    (tmp_path / "bad.safetensors").write_text("Not a model.")
    ui.modelComboBox.currentIndex = ui.modelComboBox.count - 1
    ui.modelPathEdit.currentPath = str(tmp_path / "bad.safetensors")
    assert ui.modelPathEdit.visible
    assert "bad.safetensors is not a FractMorph model" in ui.modelLabel.text
    press(widget, ui.registerButton)
    assert "bad.safetensors is not a FractMorph model" in ui.statusLabel.text


def test_a_warning_is_shown(widget, ui, pair):
    voxels = slicer.util.arrayFromVolume(pair.moving)
    voxels[:] = np.random.default_rng(0).random(voxels.shape)
    press(widget, ui.registerButton)
    assert ui.warningsLabel.visible
    assert "Check" in ui.warningsLabel.text


def outcome(error=None):
    def steps():
        yield "Working", 0.5
        if error:
            raise error

    return Job(steps())


@pytest.mark.parametrize("hasExtension", [False, True])
def test_missing_torch_is_explained_and_installed_only_on_request(widget, hasExtension):
    extension, logic, ui = mock.Mock(), widget.logic, widget.ui
    installTorch = extension.PyTorchUtilsLogic().installTorch
    clickable = []
    installTorch.side_effect = lambda **options: clickable.append(ui.installButton.enabled or ui.registerButton.enabled)
    logic.stopWorker, logic.startInstallPackages = mock.Mock(), mock.Mock(side_effect=outcome)
    logic.startWorker = lambda: outcome(None if installTorch.called else TorchMissing("PyTorch is not installed."))
    widget.enter()
    processEventsUntil(lambda: ui.setupBanner.visible)
    assert ui.setupLabel.text == "PyTorch is not installed."
    slicer.app.openExtensionsManagerDialog.reset_mock()
    for agrees in (False, True):
        with (
            mock.patch.dict(sys.modules, PyTorchUtils=extension if hasExtension else None),
            mock.patch("slicer.util.confirmOkCancelDisplay", return_value=agrees),
        ):
            press(widget, ui.installButton)
        assert installTorch.called == logic.startInstallPackages.called == (agrees and hasExtension)
        assert slicer.app.openExtensionsManagerDialog.called == (agrees and not hasExtension)
    processEventsUntil(lambda: ui.setupBanner.visible != hasExtension)
    assert (clickable, widget.panel.widget.enabled) == ([False] * hasExtension, True)


@pytest.mark.parametrize(
    ("system", "allowed"), [("win32", ["2.12.1", "2.14.1"]), ("linux", ["2.12.1", "2.13.0+cpu", "2.14.1"])]
)
def test_the_torch_whose_paths_are_too_long_is_not_installed_on_windows(widget, system, allowed):
    extension = mock.Mock()
    widget.logic.stopWorker, widget.logic.startWorker = mock.Mock(), outcome
    widget.panel.progress.onMissing(TorchMissing("PyTorch is not installed."))
    with (
        mock.patch.dict(sys.modules, PyTorchUtils=extension),
        mock.patch("FractMorphRegistrationLib.Process.Packages.sys", platform=system),
        mock.patch("slicer.util.confirmOkCancelDisplay", side_effect=[True, False]),
    ):
        press(widget, widget.ui.installButton)
    asked = extension.PyTorchUtilsLogic().installTorch.call_args.kwargs["torchVersionRequirement"]
    assert list(SpecifierSet(asked).filter(["2.1.2", "2.12.1", "2.13.0+cpu", "2.14.1"])) == allowed


def test_deleting_a_chosen_node_does_not_choose_its_neighbour(widget):
    first, _ = (mrml.linearNode(np.eye(4), name) for name in ("start", "another"))
    widget.ui.initialTransformSelector.setCurrentNode(first)
    slicer.mrmlScene.RemoveNode(first)
    assert widget.panel.form["initialTransform"] is None
    assert widget.logic.getParameterNode().GetNodeReference("initialTransform") is None


def test_a_result_in_a_scene_of_version_0_1_is_shown_and_known_as_steered(widget):
    transform = mrml.linearNode(np.eye(4))
    stored = {"version": "0.1.0", "settings": {"steer_with_labels": True}, "measure": "ncc", "device": "cuda"}
    transform.SetAttribute(
        "FractMorph.Record", json.dumps(stored | {"seconds": 2.5, "notes": ["A."], "warnings": ["B."]})
    )
    widget.ui.transformSelector.setCurrentNode(transform)
    assert (widget.ui.warningsLabel.text, widget.ui.remarksLabel.text) == (
        "Doubtful: b.",
        "A.\nRegistered in 2.5 s on the GPU.",
    )
    assert registrationRecord(transform).settings.steer_with_labels


def test_a_slicer_that_is_too_old_is_told_so(module):
    window = QtWidgets.QWidget()
    QtWidgets.QVBoxLayout(window)
    unimportable = {"FractMorphRegistrationLib.Logic": None, "fractmorph": None}
    with mock.patch.object(sys, "version_info", (3, 9, 10)), mock.patch.dict(sys.modules, unimportable):
        widget = runpy.run_path(module.__file__)["FractMorphRegistrationWidget"](pythonqt.wrap(window))
        widget.setup()
    widget.enter()
    widget.cleanup()
    assert "needs Slicer 5.10 or later" in window.findChild(QtWidgets.QLabel).text()


def test_a_cine_series_is_tracked_and_shown(widget):
    sequence, segmentation, _ = beatingSequence()
    widget.ui.sequenceSelector.setCurrentNode(sequence)
    widget.ui.cineSegmentationSelector.setCurrentNode(segmentation)
    press(widget, widget.ui.trackButton)
    assert "ejection fraction" in widget.ui.cineLabel.text
    assert widget.ui.cine_reference_frame.text == "Automatic"
    (browser,) = slicer.modules.sequences.showSequenceBrowser.call_args.args
    assert layers() == [browser.GetProxyNode(sequence).GetName(), None]


def test_a_dicom_series_is_loaded_and_several_are_listed(widget, tmp_path):
    ui, scan = widget.ui, phantom(oblique_grid())[0]
    write_ct(scan, tmp_path / "a", 1, slices=[0, 1, 3])
    write_ct(scan, tmp_path / "b", 2)
    press(widget, ui.loadDicomFolderButton)
    assert not ui.statusLabel.text
    for path, said in ((tmp_path, "holds 2 DICOM series"), (tmp_path / "a", "missing slices")):
        with mock.patch.object(pythonqt.QFileDialog, "getExistingDirectory", return_value=str(path)):
            press(widget, ui.loadDicomFolderButton)
        assert said in ui.statusLabel.text
    assert layers()[0] == "a"
    assert slicer.util.arrayFromVolume(slicer.util.getNode("a")).shape == (4, 17, 19)
    with mock.patch.object(pythonqt.QFileDialog, "getOpenFileName", return_value=str(next(tmp_path.glob("b/*")))):
        press(widget, ui.loadDicomFileButton)
    assert slicer.util.arrayFromVolume(slicer.util.getNode(layers()[0])).size == scan.array.size
