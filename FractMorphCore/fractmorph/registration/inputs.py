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
from ..io.arrays import place_arrays, place_on_image
from ..settings import Settings
from ..spatial import LabelMap, Landmarks, Segmentation, Transform, Volume
from ..spatial.grid import stretch_of
from ..spatial.landmarks import pair_landmarks
from .spacings import finest_spacing, longest_side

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
    def read(cls, fixed: io.ImageSource, moving: io.ImageSource, spacing_mm: Any = None, **optional: Any) -> Inputs:
        """The keywords are those of `OPTIONAL_INPUTS`; None stands for one that is not given."""
        images = {"fixed": fixed, "moving": moving}
        paths = paths_among(images | optional | _named_links(optional))
        given = {name: source for name, source in optional.items() if source is not None}
        both_or_neither(given.get("fixed_landmarks"), given.get("moving_landmarks"), "landmarks")
        # Moving labels are of use alone: they are carried to the fixed image.
        if "moving_labels" not in given:
            both_or_neither(given.get("fixed_labels"), None, "labels")

        placed = place_arrays({"the fixed image": fixed, "the moving image": moving}, spacing_mm)
        read: dict[str, Any] = {
            "fixed": io.read_volume(placed[0], "the fixed image"),
            "moving": io.read_volume(placed[1], "the moving image"),
        }
        for name, source in given.items():
            if name == "initial_transform":
                read[name] = io.read_transform(source, fixed=placed[0], moving=placed[1])
                read[name].check_acts_on(read["fixed"].grid, read["fixed"].name)
            else:
                side, kind = name.split("_")
                read[name] = _read_annotation(source, side, kind, images[side], read[side])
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
            is_out_of_scale = length_mm < _FEWEST_VOXELS_ACROSS * voxel_mm < longest_side(other.grid)
            if is_out_of_scale and self.initial_transform is None:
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

    @cached_property
    def initial_deformation(self) -> Transform | None:
        """The initial transform, if it deforms or clearly rescales, and so cannot just be where the alignment starts.

        It fades out beyond its grid, because the result may lead there.
        """
        initial = self.initial_transform
        if initial is None or (initial.matrix is not None and stretch_of(initial.matrix) < _MOST_FITTED_STRETCH):
            return None
        return initial.faded()

    def through_initial_deformation(self) -> Inputs:
        """With the moving side resampled onto the fixed grid through `initial_deformation`, if there is one."""
        initial, grid, points = self.initial_deformation, self.fixed.grid, self.moving_landmarks
        if initial is None:
            return self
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


def _read_annotation(
    source: Any, side: str, kind: str, given_image: io.ImageSource, image: Volume
) -> Landmarks | LabelMap | Segmentation:
    """The 'landmarks', 'mask' or 'labels' of the 'fixed' or the 'moving' image."""
    name = f"the {side} {kind}"
    if kind == "landmarks":
        return io.read_landmarks(source, name, image.grid)
    source = place_on_image(source, name, given_image, image)
    if kind == "mask":
        return io.read_mask(source, name, image.grid)
    labels = io.read_segmentation(source, name, image.grid)
    io.check_lie_on(labels, image.grid, image.name, may_be_empty=True)
    return labels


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
        links = [name for name in paths if name.startswith(("initial_transform", "then_"))]
        chain = [paths.pop(name) for name in links]
        return Inputs.read(**paths, initial_transform=chain or None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._inputs, name)
