"""Draws the pictures in docs/images. From Testing/: python -m slicer_module.screenshots [CINE_FOLDER]

The panel is the real widget on stand-ins. The slices are drawn by Slicer's own slice logic and displayable managers.
"""

import sys
from pathlib import Path

import slicer
import vtk
from PIL import Image, ImageDraw, ImageFont
from PyQt5 import QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

from fractmorph import io

from . import application, mrml, pythonqt

IMAGES = application.MODULE_FOLDER.parent / "docs" / "images"


class SliceView:
    def __init__(self):
        self.logic = slicer.app.layoutManager().mrmlSliceLogics().GetItemAsObject(0)
        self.window, renderer = vtk.vtkRenderWindow(), vtk.vtkRenderer()
        self.window.SetOffScreenRendering(True)
        self.window.SetSize(self.logic.GetSliceNode().GetDimensions()[:2])
        self.window.AddRenderer(renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor(render_window=self.window)
        self.mapper = vtk.vtkImageMapper(color_window=255, color_level=127.5)
        renderer.AddViewProp(vtk.vtkActor2D(mapper=self.mapper))
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.SetRenderer(renderer)
        for kind in (slicer.vtkMRMLSegmentationsDisplayableManager2D, slicer.vtkMRMLTransformsDisplayableManager2D):
            manager = kind()
            manager.SetMRMLApplicationLogic(mrml.boot())
            self.managers.AddDisplayableManager(manager)
        self.managers.SetMRMLDisplayableNode(self.logic.GetSliceNode())

    def zoom(self, widthMm):
        width, height, _ = self.logic.GetSliceNode().GetDimensions()
        self.logic.GetSliceNode().SetFieldOfView(widthMm, widthMm * height / width, 1)
        self.logic.SnapSliceOffsetToIJK()

    def picture(self, caption):
        self.logic.UpdatePipeline()
        self.mapper.SetInputConnection(self.logic.GetImageDataConnection())
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter(input=self.window, read_front_buffer=False)
        grab.Update()
        pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(*self.window.GetSize()[::-1], 3)
        image = Image.fromarray(pixels[::-1].copy())
        ImageDraw.Draw(image).text(
            (8, 5), caption, font=ImageFont.load_default(20), stroke_width=2, stroke_fill="black"
        )
        return image


def saveSideBySide(pictures, name, background="black"):
    gap = 2
    size = sum(picture.width + gap for picture in pictures) - gap, max(picture.height for picture in pictures)
    row, left = Image.new("RGB", size, background), 0
    for picture in pictures:
        row.paste(picture, (left, 0))
        left += picture.width + gap
    row.save(IMAGES / name, optimize=True)


def panelPicture(widget):
    window = pythonqt.unwrap(widget.parent)
    for _ in range(5):
        QtWidgets.QApplication.processEvents()
        height = window.layout().heightForWidth(460)
        window.resize(460, height if height > 0 else window.sizeHint().height())
    grabbed = window.grab().toImage().convertToFormat(QtGui.QImage.Format_RGBA8888)
    return Image.frombytes("RGBA", (grabbed.width(), grabbed.height()), grabbed.bits().asstring(grabbed.byteCount()))


def registration(widget, view):
    from FractMorphRegistrationLib.Phantom import addPhantom

    ui, nodes = widget.ui, addPhantom()
    panelPicture(widget).save(IMAGES / "slicer-start.png", optimize=True)
    for role, node in nodes.items():
        getattr(ui, f"{role}Selector").setCurrentNode(node)
    widget.logic.startWorker().wait()
    application.press(widget, ui.registerButton)
    panelPicture(widget).save(IMAGES / "slicer-panel.png", optimize=True)
    view.zoom(150)
    nodes["movingSegmentation"].SetDisplayVisibility(False)
    nodes["fixedSegmentation"].GetDisplayNode().SetOpacity2DFill(0)
    pictures = []
    for name in ("Before", "After"):
        application.press(widget, getattr(ui, f"{name.lower()}Button"))
        pictures.append(view.picture(name))
    nodes["fixedSegmentation"].SetDisplayVisibility(False)
    application.press(widget, ui.jacobianButton)
    ui.gridCheckBox.click()
    saveSideBySide([*pictures, view.picture("Jacobian and deformed grid")], "slicer-views.png")
    ui.gridCheckBox.click()
    ui.resultSection.collapsed = True
    ui.optionsSection.collapsed = ui.advancedSection.collapsed = False
    options = panelPicture(widget)
    ui.tasksSection.collapsed = ui.dicomSection.collapsed = ui.atlasSection.collapsed = ui.cineSection.collapsed = False
    saveSideBySide([options, panelPicture(widget)], "slicer-options.png", "white")


def cine(widget, view, folder):
    ui, sequence = widget.ui, mrml.add("Sequence", "Cine")
    for number, frame in enumerate(io.read_cine(folder / "cine_4d.nii.gz")):
        sequence.SetDataNodeAtValue(node := mrml.volumeNode(frame, "frame"), str(number))
    cavity = io.read_segmentation(folder / "ed_labels.nii.gz").layers[0].array > 0
    contours = mrml.segmentationNode({"Left cavity": cavity}, node, "Contours")
    contours.GetSegmentation().GetSegment("Left cavity").SetColor(1, 0.4, 0.3)
    contours.SetDisplayVisibility(False)
    ui.sequenceSelector.setCurrentNode(sequence)
    ui.cineSegmentationSelector.setCurrentNode(contours)
    ui.cine_reference_frame.value = 19
    application.press(widget, ui.trackButton)
    print(ui.statusLabel.text, ui.cineLabel.text)
    browser = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode")
    view.logic.GetSliceNode().SetOrientation("Sagittal")
    view.logic.GetSliceNode().RotateToVolumePlane(node)
    view.logic.FitSliceToBackground()
    view.zoom(130)
    pictures = []
    for number, caption in ((19, "Frame 19: the given contour"), (3, "Frame 3"), (6, "Frame 6: end-systole")):
        browser.SetSelectedItemNumber(number)
        pictures.append(view.picture(caption))
    saveSideBySide(pictures, "slicer-cine.png")


if __name__ == "__main__":
    sys.path.insert(0, str(application.MODULE_FOLDER))
    application.qtApplication().setFont(QtGui.QFont("Sans Serif", 9))
    with application.running() as module, application.opened(module) as opened:
        sliceView = SliceView()
        registration(opened, sliceView)
        if sys.argv[1:]:
            cine(opened, sliceView, Path(sys.argv[1]))
