"""Registration of MRML nodes. It needs only `slicer` with a scene: no Qt, no application, and it opens no dialog.

Each method blocks, and has a `start...` twin that returns a `Job` at once. All of them add new nodes, never change
their inputs, and raise `fractmorph.FractMorphError` with a sentence for the user. The work is imported when first
needed, so that the module adds nothing to Slicer's start-up.
"""

from __future__ import annotations

from typing import Any

from .Job import Job
from .Nodes import Node, Results


class RegistrationLogic:
    related = staticmethod(Results.related)
    recordOf = staticmethod(Results.recordOf)

    def register(self, fixedNode: Node, movingNode: Node, **options: Any) -> Node:
        """The transform node that maps the moving volume, from where it now shows in the scene, onto the fixed one.

        `related(transformNode, "warped")` is the registered volume. The options are:

        - `fixedSegmentation`, `movingSegmentation`, `fixedLandmarks`, `movingLandmarks`: nodes to score. A moving
          segmentation alone is only carried, to `related(transformNode, "warpedSegmentation")`;
        - `fixedMask`, `movingMask`: segmentation, label map or ROI nodes;
        - `initialTransform`: a transform node to start from, which the result includes;
        - `inverse=True` for an inverse transform node, and `flat=True` for single grid transforms;
        - every field of `fractmorph.Settings`, such as `model="cardiac"` or `transform="rigid"`.
        """
        return self.startRegister(fixedNode, movingNode, **options).wait()

    def startRegister(self, fixedNode: Node, movingNode: Node, **options: Any) -> Job:
        from .Registration import register

        return Job(register(fixedNode, movingNode, **options))

    def evaluate(
        self, fixedSegmentation: Node, movingSegmentation: Node, transformNode: Node, fixedNode: Node, **options: Any
    ) -> Node:
        """A table node with Dice and HD95 for each segment, before and after any transform node. Needs no torch.

        The options are `fixedLandmarks`, `movingLandmarks` and `hd95`. With landmarks alone the table is theirs.
        """
        return self.startEvaluate(fixedSegmentation, movingSegmentation, transformNode, fixedNode, **options).wait()

    def startEvaluate(
        self, fixedSegmentation: Node, movingSegmentation: Node, transformNode: Node, fixedNode: Node, **options: Any
    ) -> Job:
        from .Scoring import evaluate

        return Job(evaluate(fixedSegmentation, movingSegmentation, transformNode, fixedNode, **options))

    def jacobian(self, transformNode: Node, fixedNode: Node) -> Node:
        """A volume node of moving volume over fixed volume at each fixed voxel; 0 or less is a fold."""
        return self.startJacobian(transformNode, fixedNode).wait()

    def startJacobian(self, transformNode: Node, fixedNode: Node) -> Job:
        from .Scoring import jacobian

        return Job(jacobian(transformNode, fixedNode))

    def carry(self, node: Node, transformNode: Node, referenceNode: Node = None, *, to: str = "fixed") -> Node:
        """A copy of a volume, dose, label map, segmentation, markups or model node on the 'fixed' or 'moving' side.

        Whatever has voxels comes back on those of the reference volume.
        """
        return self.startCarry(node, transformNode, referenceNode, to=to).wait()

    def startCarry(self, node: Node, transformNode: Node, referenceNode: Node = None, *, to: str = "fixed") -> Job:
        from .Carrying import carry

        return Job(carry(node, transformNode, referenceNode, to=to))

    def track(self, sequenceNode: Node, segmentationNode: Node = None, **settings: Any) -> Node:
        """Follow a sequence of volumes through one heartbeat, and return the sequence of transforms.

        Each transform moves whatever lies on the reference frame, as the segmentation does, to its own frame. The
        sequence has the roles `browser`, `segmentations`, `curves`, `ahaSegments`, `volumeChart` and `strainChart` for
        `related`. The settings are the fields of `fractmorph.settings.TrackingSettings`, such as `reference_frame`.
        With `model="cardiac"` no segmentation is needed.
        """
        return self.startTrack(sequenceNode, segmentationNode, **settings).wait()

    def startTrack(self, sequenceNode: Node, segmentationNode: Node = None, **settings: Any) -> Job:
        from .Cine import track

        return Job(track(sequenceNode, segmentationNode, **settings))

    def correctMotion(self, sequenceNode: Node, **settings: Any) -> Node:
        """A new sequence of volumes, with every frame in the pose of the reference frame.

        It has the roles `transforms`, `browser`, `curves`, `translationChart`, `rotationChart` and `displacementChart`
        for `related`. Each transform moves whatever lies on its own frame to the reference frame. The settings are the
        fields of `fractmorph.settings.MotionSettings`, such as `reference_frame` and `transform`.
        """
        return self.startCorrectMotion(sequenceNode, **settings).wait()

    def startCorrectMotion(self, sequenceNode: Node, **settings: Any) -> Job:
        from .MotionCorrection import correctMotion

        return Job(correctMotion(sequenceNode, **settings))

    def segment(self, volumeNode: Node, atlases: list[tuple[Node, Node]], **settings: Any) -> Node:
        """A segmentation node for a volume, from atlases that are each a volume node and its segmentation node.

        `related(result, "agreement")` is the map of the atlases' agreement. The settings are the fields of
        `fractmorph.settings.SegmentSettings`.
        """
        return self.startSegment(volumeNode, atlases, **settings).wait()

    def startSegment(self, volumeNode: Node, atlases: list[tuple[Node, Node]], **settings: Any) -> Job:
        from .Atlases import segment

        return Job(segment(volumeNode, atlases, **settings))

    def loadDicom(self, path: str) -> list[Node]:
        """The nodes of the series, dose or structure set that a DICOM file belongs to, or of a whole study's folder.

        They have the places and values that the command line would find, with no need for SlicerRT.
        """
        return self.startLoadDicom(path).wait()

    def startLoadDicom(self, path: str) -> Job:
        from .Dicom import loadDicom

        return Job(loadDicom(path))

    def installPackages(self) -> list[str]:
        """Download what the worker lacks, other than torch, into a private folder, and name it."""
        return self.startInstallPackages().wait()

    def startInstallPackages(self) -> Job:
        from .Installing import installPackages

        return Job(installPackages())

    def startWorker(self) -> Job:
        """Load torch in the worker ahead of need. The job's result raises `PackagesMissing` if something lacks."""
        from .Process.WorkerClient import WORKER

        return Job(WORKER.call("prepare"))

    def stopWorker(self) -> None:
        """End the worker process and free its memory. The next job starts another."""
        from .Process.WorkerClient import WORKER

        WORKER.stop()
