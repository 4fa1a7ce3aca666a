"""Loading DICOM as the command line reads it."""

from __future__ import annotations

import qt
import slicer

from ..Nodes import Node
from .Section import Section


class DicomSection(Section):
    """It has two buttons, since a file dialog offers either files or folders, and never both."""

    def setup(self) -> None:
        self.ui.loadDicomFolderButton.connect("clicked()", self._chooseFolder)
        self.ui.loadDicomFileButton.connect("clicked()", self._chooseFile)

    def update(self) -> None:
        self.enableWhenIdle(self.ui.loadDicomFolderButton)
        self.enableWhenIdle(self.ui.loadDicomFileButton)

    def _chooseFolder(self) -> None:
        self._load(qt.QFileDialog.getExistingDirectory(self.ui.dicomSection, "Load a DICOM series or study"))

    def _chooseFile(self) -> None:
        self._load(qt.QFileDialog.getOpenFileName(self.ui.dicomSection, "Load a DICOM file"))

    def _load(self, path: str) -> None:
        if path:
            self.progress.run(lambda: self.logic.startLoadDicom(path), self._show)

    def _show(self, nodes: list[Node]) -> None:
        if nodes[0].IsA("vtkMRMLScalarVolumeNode"):
            slicer.util.setSliceViewerLayers(background=nodes[0], fit=True)
        names = ", ".join(node.GetName() for node in nodes)
        notes = [node.GetDescription() for node in nodes if node.GetDescription()]
        self.progress.say(" ".join([f"Loaded {names}.", *notes]))
