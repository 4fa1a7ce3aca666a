"""Everything that a registration is given, read and checked before any work starts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..errors import InputError
from ..evaluation.evaluating import both_or_neither
from ..files import paths_among
from ..settings import Settings
from ..spatial import LabelMap, Landmarks, Segmentation, Transform, Volume
from ..spatial.grid import stretch_of
from ..spatial.landmarks import pair_landmarks
from .levels import finest_spacing, longest_side

_FEWEST_VOXELS_ACROSS = 3
# The stages compare the scans at one voxel size, so they need them at about one scale.
_MOST_FITTED_STRETCH = 1.2


@dataclass(frozen=True)
class Inputs:
    fixed: Volume
    moving: Volume
    fixed_labels: Segmentation | None = None
    moving_labels: Segmentation | None = None
    fixed_mask: LabelMap | None = None
    moving_mask: LabelMap | None = None
    fixed_landmarks: Landmarks | None = None
    moving_landmarks: Landmarks | None = None
    """Row for row, the partners of the fixed landmarks."""
    initial_transform: Transform | None = None
    paths: dict[str, Path] = field(default_factory=dict)
    """Of those that came from files."""

    @classmethod
    def read(cls, fixed: io.ImageSource, moving: io.ImageSource, **optional: Any) -> Inputs:
        """The keywords are those of `OPTIONAL_INPUTS`; None stands for one that is not given."""
        paths = paths_among({"fixed": fixed, "moving": moving} | optional | _named_links(optional))
        both_or_neither(optional.get("fixed_landmarks"), optional.get("moving_landmarks"), "landmarks")
        # Moving labels are of use alone: they are carried to the fixed image.
        if optional.get("moving_labels") is None:
            both_or_neither(optional.get("fixed_labels"), None, "labels")
        volumes = {
            "fixed": io.read_volume(fixed, "the fixed image"),
            "moving": io.read_volume(moving, "the moving image"),
        }
        read: dict[str, Any] = dict(volumes)
        for key, source in optional.items():
            side, kind = key.split("_")
            if source is None:
                continue
            if kind == "transform":
                read[key] = io.read_transform(source, fixed=fixed, moving=moving)
                read[key].check_acts_on(volumes["fixed"].grid, volumes["fixed"].name)
            elif kind == "landmarks":
                read[key] = io.read_landmarks(source, f"the {side} landmarks", volumes[side].grid)
            elif kind == "mask":
                read[key] = io.read_mask(source, f"the {side} mask", volumes[side].grid)
            else:
                read[key] = io.read_segmentation(source, f"the {side} labels", volumes[side].grid)
                io.check_lie_on(read[key], volumes[side].grid, volumes[side].name, may_be_empty=True)
        if "fixed_landmarks" in read:
            pairs = pair_landmarks(read["fixed_landmarks"], read["moving_landmarks"])
            read["fixed_landmarks"], read["moving_landmarks"] = pairs
        return cls(**read, paths=paths)

    def check_against(self, settings: Settings) -> None:
        if settings.steer_with_labels and self.fixed_labels is None:
            raise InputError("Steering with labels needs the fixed and the moving labels.")
        if settings.steer_with_landmarks and self.fixed_landmarks is None:
            raise InputError("Steering with landmarks needs the fixed and the moving landmarks.")
        for one, other in permutations((self.fixed, self.moving)):
            length_mm, voxel_mm = longest_side(one.grid), finest_spacing(other.grid)
            if self.initial_transform is None and length_mm < _FEWEST_VOXELS_ACROSS * voxel_mm < longest_side(
                other.grid
            ):
                raise InputError(
                    f"All of {one.name} is {length_mm:.3g} mm long, but one voxel of {other.name} is "
                    f"{voxel_mm:.3g} mm, so the voxel sizes of one of them are probably not in millimetres."
                )
        if self.initial_transform and settings.transform != "deformable":
            matrix = self.initial_transform.matrix
            if matrix is None:
                raise InputError(f"The initial transform deforms, so the result cannot be {settings.transform}.")
            if settings.transform == "rigid" and not np.allclose(np.linalg.svd(matrix[:3, :3])[1], 1, atol=1e-3):
                raise InputError("The initial transform stretches, so the result cannot be rigid.")

    def through_initial_deformation(self) -> Inputs:
        """With the moving side pulled onto the fixed grid, if the initial transform deforms or clearly rescales.

        Otherwise these same inputs.
        """
        initial, grid = self.initial_transform, self.fixed.grid
        if initial is None or (initial.matrix is not None and stretch_of(initial.matrix) < _MOST_FITTED_STRETCH):
            return self
        points = self.moving_landmarks
        return replace(
            self,
            moving=initial.warp(self.moving.with_gaps_counted(), grid, outside=np.nan, dtype=np.float32),
            moving_mask=self.moving_mask and initial.warp(self.moving_mask, grid),
            moving_labels=self.moving_labels and initial.warp_segmentation(self.moving_labels, grid),
            moving_landmarks=points and replace(points, points=initial.unmap_points(points.points)),
            initial_transform=Transform(),
        )

    @property
    def notes(self) -> list[str]:
        """What reading them involved."""
        layers = [labels.layers[0] for labels in (self.fixed_labels, self.moving_labels) if labels]
        read = (self.fixed, self.moving, self.fixed_mask, self.moving_mask, *layers, self.fixed_landmarks)
        return list(dict.fromkeys(note for item in read if item for note in item.notes))


def _named_links(optional: dict[str, Any]) -> dict[str, Any]:
    """The links of a chain of initial transforms, as 'initial_transform', 'then_1', 'then_2' and so on."""
    chain = optional.get("initial_transform")
    links = chain if isinstance(chain, list | tuple) else []
    return {f"then_{place}" if place else "initial_transform": link for place, link in enumerate(links)}


@dataclass(frozen=True)
class InputsOnDisk:
    """Stands in for the `Inputs` of a saved result, and reads them when one is first asked for."""

    paths: dict[str, Path]

    @cached_property
    def _inputs(self) -> Inputs:
        if not {"fixed", "moving"} <= set(self.paths):
            raise InputError("The images of this result did not come from files, so they cannot be read again.")
        paths: dict[str, Any] = dict(self.paths)
        chain = [paths.pop(name) for name in self.paths if name.startswith(("initial_transform", "then_"))]
        return Inputs.read(**paths, initial_transform=chain or None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inputs, name)
