"""Volume nodes to and from the core's volumes and label maps, in the node's own coordinates."""

from __future__ import annotations

import slicer
import vtk

from fractmorph.errors import InputError
from fractmorph.io.images import Voxels
from fractmorph.limits import check_size
from fractmorph.spatial import Grid, Image, LabelMap, Volume

from . import Node
from .Geometry import arrayOf, fillImage, gridOf, ijkToRAS


def title(node: Node) -> str:
    """How messages name a node."""
    return f"'{node.GetName()}'"


def volumeGrid(node: Node) -> Grid:
    if not node.IsA("vtkMRMLVolumeNode"):
        raise InputError(f"{title(node)} is not a volume. Choose a volume.")
    image = node.GetImageData()
    if image is None or not image.GetNumberOfPoints() or image.GetPointData().GetScalars() is None:
        raise InputError(f"There is no image in {title(node)}. Choose another volume.")
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return gridOf(matrix, image.GetExtent())


def readVolume(node: Node) -> Volume:
    """Shares the node's voxels."""
    grid, array = volumeGrid(node), arrayOf(node.GetImageData())
    check_size(array.shape[2::-1], title(node))
    return Voxels(array, grid, title(node), has_channels=True).volume()


def setVolume(node: Node, image: Image) -> None:
    node.SetIJKToRASMatrix(ijkToRAS(image.grid))
    node.SetAndObserveImageData(fillImage(vtk.vtkImageData(), image.array))


def addVolume(image: Image, name: str, like: Node = None) -> Node:
    """A volume or label map node, shown as `like` is."""
    scene = slicer.mrmlScene
    kind = "LabelMap" if isinstance(image, LabelMap) else "Scalar"
    node = scene.AddNewNodeByClass(f"vtkMRML{kind}VolumeNode", scene.GenerateUniqueName(name))
    setVolume(node, image)
    node.CreateDefaultDisplayNodes()
    if like and like.GetClassName() == node.GetClassName():
        copyMeaning(like, node)
    return node


def copyMeaning(source: Node, node: Node) -> None:
    """Units, colours and window. Attributes stay behind, as most of them identify the source's DICOM files."""
    node.SetVoxelValueQuantity(_copied(source.GetVoxelValueQuantity()))
    node.SetVoxelValueUnits(_copied(source.GetVoxelValueUnits()))
    if source.GetAttribute("DicomRtImport.DoseVolume"):
        node.SetAttribute("DicomRtImport.DoseVolume", "1")
    if original := source.GetDisplayNode():
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID(original.GetColorNodeID() or display.GetColorNodeID())
        if display.IsA("vtkMRMLScalarVolumeDisplayNode"):
            display.SetAutoWindowLevel(False)
            display.SetWindowLevel(original.GetWindow(), original.GetLevel())


def _copied(code: object) -> object:
    if code is None:
        return None
    copy = slicer.vtkCodedEntry()
    copy.Copy(code)
    return copy
