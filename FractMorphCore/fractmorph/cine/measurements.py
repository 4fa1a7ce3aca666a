"""The volumes and the strain that follow from the motion of a heartbeat."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..evaluation.scores import decimals_for
from ..evaluation.strain import Wall
from ..settings import TrackingSettings
from ..spatial import Segment, Segmentation, Transform, Volume
from .aha import SEGMENT_NAMES
from .carrying import Carrier
from .structures import find_cavity, is_muscle, septum_points
from .wall_strain import WallStrain

_FARTHEST_MOTION_MM = 30.0


@dataclass(frozen=True, repr=False)
class MeasuredMotion:
    """Its lists and curves have one entry for each frame, and are worked out when asked for."""

    reference_to_frame: list[Transform]
    """Each transform maps points of the reference frame to that frame, and so pulls that frame's image back."""
    reference: Volume
    labels: Segmentation | None
    """Of the reference frame, on its grid."""
    myocardium: Segment | None
    settings: TrackingSettings
    notes: list[str]
    """What was done with the inputs, in sentences."""
    warnings: list[str]
    """Reasons to doubt the result, in sentences."""
    segmented_frames: list[Segmentation] = field(default_factory=list)
    """A model's own labels of every frame, if no labels were given."""
    frame_interval: float = 1.0
    """The time from one frame to the next, in seconds if the series states its unit."""
    paths: dict[str, Path] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def reference_frame(self) -> int:
        return self.settings.reference_frame or 0

    @property
    def model_labelled(self) -> bool:
        return bool(self.segmented_frames)

    @cached_property
    def frame_to_reference(self) -> list[Transform]:
        """The inverses, which pull the reference frame and its labels onto each frame."""
        return [transform.inverse(corrected=False) for transform in self.reference_to_frame]

    @cached_property
    def _carrier(self) -> Carrier:
        assert self.labels
        return Carrier.of(self.labels, self.cavity, self.reference)

    @cached_property
    def frame_labels(self) -> list[Segmentation]:
        """The model's labels of each frame, or else the given ones as they are carried."""
        if self.model_labelled or not self.labels:
            return self.segmented_frames
        return [self._carrier.carried(transform, self.labels.grid) for transform in self.frame_to_reference]

    @cached_property
    def volumes_ml(self) -> dict[Segment, np.ndarray]:
        """Each structure's volume. Carried labels are counted on finer voxels, so that small motion shows too."""
        if not self.labels:
            return {}
        if self.model_labelled:
            return _volumes_ml(self.segmented_frames, self.labels)
        grid, everything = self.labels.grid, np.argwhere(self.labels.flattened().array)
        margin = np.ceil(_FARTHEST_MOTION_MM / grid.spacing_mm).astype(int)
        start, stop = np.maximum(everything.min(0) - margin, 0), np.minimum(everything.max(0) + margin + 1, grid.shape)
        # Thick slices stay whole, as they do when a heart is contoured.
        finer = np.where(grid.spacing_mm > 2 * grid.spacing_mm.min(), 1, 2)
        fine = grid.region(start, stop - start).resized((stop - start) * finer)
        carried = (self._carrier.carried(transform, fine) for transform in self.frame_to_reference)
        return _volumes_ml(carried, self.labels)

    @property
    def ejection_fraction_pct(self) -> dict[Segment, float]:
        """The ejection fraction of every structure but the myocardium, from its largest and smallest volume."""
        curves = {s: ml for s, ml in self.volumes_ml.items() if ml.any() and not is_muscle(s, self.myocardium)}
        return {segment: float(100 * (1 - ml.min() / ml.max())) for segment, ml in curves.items()}

    @cached_property
    def cavity(self) -> Segment | None:
        """The left ventricle's: the segment within the myocardium, or else the only segment."""
        return find_cavity(self.labels, self.myocardium) if self.labels else None

    @property
    def _fullness(self) -> np.ndarray | None:
        return self.volumes_ml[self.cavity] if self.cavity else self.strain.get("circumferential")

    @property
    def end_diastole(self) -> int | None:
        """The frame with the largest cavity, or else the widest wall. None if neither is labelled."""
        return None if self._fullness is None else int(self._fullness.argmax())

    @property
    def end_systole(self) -> int | None:
        """The frame with the smallest cavity, or else the narrowest wall."""
        return None if self._fullness is None else int(self._fullness.argmin())

    @property
    def pictured_frame(self) -> int:
        """Of the strain maps and the bull's-eye: end-systole, or end-diastole if strain is measured against that."""
        return (self.end_diastole if self.end_systole == self.reference_frame else self.end_systole) or 0

    @cached_property
    def wall(self) -> Wall | None:
        return Wall.of(self.labels.mask(self.myocardium), self.labels.grid) if self.labels and self.myocardium else None

    @cached_property
    def _wall_strain(self) -> WallStrain | None:
        if not (self.wall and self.labels and self.myocardium):
            return None
        return WallStrain(self.wall, septum_points(self.labels, self.myocardium), self.reference_to_frame)

    @property
    def strain(self) -> dict[str, np.ndarray]:
        """Curves of Green-Lagrange strain against the reference frame: 'radial' for the wall's thickness, and
        'circumferential' for its mid-wall line. Empty if there is no myocardium."""
        return self._wall_strain.curves if self._wall_strain else {}

    @property
    def peak_strain(self) -> dict[str, float]:
        """The value of each curve that is farthest from zero."""
        return {name: float(curve[np.abs(curve).argmax()]) for name, curve in self.strain.items()}

    @property
    def segment_strain(self) -> dict[str, np.ndarray]:
        """As `strain`, but (frames, 16) for the AHA segments. Empty unless the wall is a ring in three slices."""
        return self._wall_strain.by_segment if self._wall_strain else {}

    def segment_rows(self) -> list[tuple[int, str, float, float]]:
        """Each AHA segment's number, name, and radial and circumferential strain in `pictured_frame`."""
        if not self.segment_strain:
            return []
        radial, circumferential = (strain[self.pictured_frame].tolist() for strain in self.segment_strain.values())
        return [(n + 1, name, radial[n], circumferential[n]) for n, name in enumerate(SEGMENT_NAMES)]

    def strain_maps(self, name: str) -> np.ndarray:
        """'radial' or 'circumferential' strain as (frame, z, y, x) on the reference frame; 0 outside the wall."""
        assert self.wall
        assert self._wall_strain
        maps = np.zeros((len(self.reference_to_frame), *self.wall.grid.shape), np.float32)
        maps[:, self.wall.mask] = self._wall_strain.at_voxels[name]
        return maps

    def remarks(self) -> list[str]:
        """The findings, in sentences."""
        if not self.labels:
            remedy = "This model did not label the frames." if self.settings.model else "Or choose the model 'cardiac'."
            return [
                "Only the motion was tracked. Volumes, ejection fraction and strain need labels: "
                f"give a segmentation of the reference frame. {remedy}"
            ]
        lines = []
        if self.model_labelled:
            lines.append("The labels are model-labelled. Check them on the images before you use these figures.")
        elif self._carrier.is_cut:
            lines.append(
                "The ventricle seems to go on beyond the labelled slices. The volumes are those within these slices, "
                "so the whole ventricle's ejection fraction may be higher."
            )
        if self.end_diastole is not None:
            lines.append(f"End-diastole is frame {self.end_diastole}, and end-systole frame {self.end_systole}.")
        for segment, percent in self.ejection_fraction_pct.items():
            ml = self.volumes_ml[segment]
            decimals = decimals_for(ml, at_least=1)
            lines.append(
                f"{segment.name or f'Label {segment.value}'}: {ml.max():.{decimals}f} ml in frame {ml.argmax()}, "
                f"{ml.min():.{decimals}f} ml in frame {ml.argmin()}; ejection fraction {percent:.1f}%."
            )
        return lines + self._strain_remarks()

    def _strain_remarks(self) -> list[str]:
        if not (self.myocardium and self._wall_strain):
            return ["No label forms a ring, so there is no strain. Name the myocardium to get it."]
        peaks = ", ".join(f"{name} {value:+.3f}" for name, value in self.peak_strain.items())
        lines = [f"Peak strain of the wall ({self.myocardium.title}): {peaks}."]
        if self.peak_strain["circumferential"] > 0:
            lines.append(
                "The wall widens from the reference frame, so either that is not end-diastole or tracking failed."
            )
        if self._wall_strain.segments is None:
            lines.append("The wall is a ring in fewer than three slices, so there are no AHA segments.")
        elif not self._wall_strain.segments.from_right_ventricle:
            lines.append(
                "No label is the right ventricle, so the AHA segments were placed by the patient's directions in the "
                "header. Label it to place the septum exactly."
            )
        return lines


def _volumes_ml(frames: Iterable[Segmentation], labels: Segmentation) -> dict[Segment, np.ndarray]:
    mm3 = [[np.count_nonzero(frame.mask(s)) * frame.grid.voxel_volume_mm3 for s in labels.segments] for frame in frames]
    return dict(zip(labels.segments, np.transpose(mm3) / 1000, strict=True))
