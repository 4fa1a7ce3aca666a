"""What tracking returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..evaluation.strain import Wall
from ..files import PathLike
from ..progress import SILENT, Progress
from ..settings import TrackingSettings
from ..spatial import Segment, Segmentation, Transform, Volume

_FARTHEST_MOTION_MM = 30.0


@dataclass(frozen=True)
class Tracking:
    """Lists and curves have one entry for each frame. All but `reference_to_frame` is worked out when asked for."""

    reference_to_frame: list[Transform]
    """Each maps points of the reference frame to where they are in that frame, and so pulls that frame's image back."""
    reference: Volume
    labels: Segmentation | None
    """Of the reference frame, on its grid."""
    myocardium: Segment | None
    settings: TrackingSettings
    paths: dict[str, Path]
    notes: list[str]
    warnings: list[str]
    seconds: float

    @cached_property
    def frame_to_reference(self) -> list[Transform]:
        """The inverses, which pull the reference frame and its labels onto each frame."""
        return [transform.inverse(subdivide=False) for transform in self.reference_to_frame]

    @cached_property
    def frame_labels(self) -> list[Segmentation]:
        labels = self.labels
        return (
            [transform.warp_segmentation(labels, labels.grid) for transform in self.frame_to_reference]
            if labels
            else []
        )

    @cached_property
    def volumes_ml(self) -> dict[Segment, np.ndarray]:
        """Each structure's volume as it is carried, counted on finer voxels so that small motion shows too."""
        if not self.labels:
            return {}
        grid, everything = self.labels.grid, np.argwhere(self.labels.flattened().array)
        margin = np.ceil(_FARTHEST_MOTION_MM / grid.spacing_mm).astype(int)
        start, stop = np.maximum(everything.min(0) - margin, 0), np.minimum(everything.max(0) + margin + 1, grid.shape)
        # Thick slices stay whole, as they do when a heart is contoured.
        finer = np.where(grid.spacing_mm > 2 * grid.spacing_mm.min(), 1, 2)
        fine = grid.region(start, stop - start).resized((stop - start) * finer)
        carried = (transform.warp_segmentation(self.labels, fine) for transform in self.frame_to_reference)
        counts = np.array([[np.count_nonzero(frame.mask(s)) for s in frame.segments] for frame in carried])
        return dict(zip(self.labels.segments, counts.T * fine.voxel_volume_mm3 / 1000, strict=True))

    @property
    def ejection_fraction_pct(self) -> dict[Segment, float]:
        """From the largest and smallest volume of every structure but the myocardium."""
        curves = {segment: ml for segment, ml in self.volumes_ml.items() if segment != self.myocardium and ml.any()}
        return {segment: float(100 * (1 - ml.min() / ml.max())) for segment, ml in curves.items()}

    @cached_property
    def wall(self) -> Wall | None:
        return Wall.of(self.labels.mask(self.myocardium), self.labels.grid) if self.labels and self.myocardium else None

    @cached_property
    def _strain_at_points(self) -> dict[str, np.ndarray]:
        frames = [self.wall.strain(transform) for transform in self.reference_to_frame] if self.wall else [{}]
        return {name: np.stack([frame[name] for frame in frames]) for name in frames[0]}

    @property
    def strain(self) -> dict[str, np.ndarray]:
        """The 'radial' and 'circumferential' curves of Green-Lagrange strain against the reference frame, as means over
        the myocardium. Empty if there is none."""
        return {name: values.mean(1) for name, values in self._strain_at_points.items()}

    @property
    def peak_strain(self) -> dict[str, float]:
        """The value of each curve that is farthest from zero."""
        return {name: float(curve[np.abs(curve).argmax()]) for name, curve in self.strain.items()}

    def strain_maps(self, name: str) -> np.ndarray:
        """(frames, D, H, W) on the reference frame's grid; 0 outside the myocardium."""
        assert self.wall
        maps = np.zeros((len(self.reference_to_frame), *self.wall.grid.shape), np.float32)
        maps[:, self.wall.mask] = self._strain_at_points[name]
        return maps

    def remarks(self) -> list[str]:
        """The findings, in sentences."""
        lines = []
        for segment, percent in self.ejection_fraction_pct.items():
            ml = self.volumes_ml[segment]
            lines.append(
                f"{segment.name or f'Label {segment.value}'}: {ml.max():.1f} ml in frame {ml.argmax()}, "
                f"{ml.min():.1f} ml in frame {ml.argmin()}; ejection fraction {percent:.1f}%."
            )
        if self.myocardium:
            peaks = ", ".join(f"{name} {value:+.3f}" for name, value in self.peak_strain.items())
            lines.append(f"Peak strain of the myocardium ({self.myocardium.title}): {peaks}.")
            if self.peak_strain["circumferential"] > 0:
                lines.append(
                    "The wall widens from the reference frame, so either that is not end-diastole or tracking failed."
                )
        elif self.labels:
            lines.append("No label forms a ring, so there is no strain. Name the myocardium to get it.")
        return lines

    def save(self, folder: PathLike, progress: Progress = SILENT) -> list[str]:
        """Write every output into a folder, or none. An earlier tracking there is replaced; other files never are."""
        from .outputs import save_tracking

        return save_tracking(self, Path(folder), progress)
