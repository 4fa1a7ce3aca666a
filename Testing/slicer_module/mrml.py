"""A real MRML scene without the Slicer application, and nodes made without the extension's own conversions."""

import tempfile
import types

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

RAS = np.array([-1.0, -1.0, 1.0])
_LOGICS = {
    "Colors": "vtkMRMLColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Sequences": "vtkSlicerSequencesLogic",
}


def boot():
    """Give `slicer` a scene and the modules' logics, once. Returns the application logic."""
    if not hasattr(slicer, "applicationLogicOfTests"):
        scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        application.SetMRMLScene(scene)
        folder, cache, files = tempfile.TemporaryDirectory(), slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(folder.name)
        files.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(files)
        slicer.mrmlScene, slicer.applicationLogicOfTests = scene, application
        slicer.modules = types.SimpleNamespace(cacheFolder=folder)
        for name, kind in _LOGICS.items():
            addLogic(name, kind)
    return slicer.applicationLogicOfTests


def addLogic(name, kind):
    logic, application = getattr(slicer, kind)(), slicer.applicationLogicOfTests
    logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(slicer.mrmlScene)
    application.SetModuleLogic(name, logic)
    setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda: logic))


def add(kind, name=""):
    return slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node", name)


def volumeNode(image, name, kind="ScalarVolume"):
    matrix = (np.append(RAS, 1)[:, None] * image.grid.index_to_world)[:, [2, 1, 0, 3]]
    return slicer.util.addVolumeFromArray(image.array, matrix, name, f"vtkMRML{kind}Node")


def segmentationNode(masks, volume, name):
    """From a mask on a volume node's voxels for each segment's name."""
    node = add("Segmentation", name)
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for title, mask in masks.items():
        identifier = node.GetSegmentation().AddEmptySegment(title, title)
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), node, identifier, volume)
    return node


def pointsNode(points, name):
    """From LPS points."""
    node = add("MarkupsFiducial", name)
    for number, point in enumerate(points):
        node.AddControlPoint(*(point * RAS), f"P{number}")
    return node


def linearNode(matrix, name="linear"):
    """That moves what is under it by an LPS matrix."""
    node, flip = add("LinearTransform", name), np.diag([*RAS, 1])
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(flip @ matrix @ flip))
    return node


def gridNode(fromParent, centre, name="grid"):
    """Whose FromParent is a function of LPS points, within 90 mm of a centre."""
    origin = centre * RAS - 90
    points = origin + 3.0 * np.moveaxis(np.indices((61, 61, 61))[::-1], 0, -1)
    image, transform = vtk.vtkImageData(), slicer.vtkOrientedGridTransform()
    image.SetDimensions(61, 61, 61)
    image.SetSpacing(3, 3, 3)
    image.SetOrigin(origin)
    image.GetPointData().SetScalars(numpy_to_vtk((fromParent(points * RAS) * RAS - points).reshape(-1, 3), deep=True))
    transform.SetDisplacementGridData(image)
    node = add("GridTransform", name)
    node.SetAndObserveTransformFromParent(transform)
    return node


def put(parent, *nodes):
    for node in nodes:
        node.SetAndObserveTransformNodeID(parent.GetID())


def fixedToMoving(node, points):
    """LPS points through a transform node, by Slicer."""
    return np.array([node.GetTransformFromParent().TransformPoint(point) for point in points * RAS]) * RAS


def column(table, name):
    cells = table.GetTable().GetColumnByName(name)
    return [cells.GetValue(row) for row in range(table.GetNumberOfRows())]


def nodeIDs():
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


def reopened(path):
    """Save the scene, close it and open it again."""
    assert slicer.mrmlScene.WriteToMRB(str(path))
    slicer.mrmlScene.Clear()
    assert slicer.mrmlScene.ReadFromMRB(str(path), True)
