"""The atlases or scans of a group, from a table, from paths or from images in memory."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import SimpleITK as sitk

from .. import io
from ..batch.run import expanded
from ..errors import InputError
from ..files import PathLike
from ..io.arrays import place_arrays, place_on_image
from ..io.cases import check_ids_differ, ids_of
from ..io.tables import read_table

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True, eq=False)
class Member:
    id: str
    image: io.ImageSource
    labels: io.LabelsSource = None
    """Only an atlas has them."""

    @property
    def paths(self) -> list[Path]:
        return [source for source in (self.image, self.labels) if isinstance(source, Path)]


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def whole_path(source: Any) -> Any:
    """A cluster's workers have their own working folders. Images in memory stay as they are."""
    return Path(os.path.normpath(Path(source).absolute())) if is_path(source) else source


def read_atlases(atlases: PathLike | Iterable[Any]) -> list[Member]:
    """From a table with the columns image and labels, and perhaps id; or from pairs of an image and its labels."""
    if isinstance(atlases, str | os.PathLike):
        return _from_table(Path(atlases), ("image", "labels"))
    pairs: list[Any] = list(atlases)
    if all(isinstance(pair, Member) for pair in pairs) and pairs:
        return pairs
    if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputError("Give the atlases as a table with the columns image and labels, or as (image, labels) pairs.")
    return _named([("", image, labels) for image, labels in pairs])


def read_scans(scans: PathLike | Iterable[io.ImageSource]) -> list[Member]:
    """From images, paths or patterns; or from one table with the column image, and perhaps id."""
    # SimpleITK lets a single image be iterated, voxel by voxel.
    is_several = isinstance(scans, Iterable) and not isinstance(scans, str | sitk.Image)
    sources: list[Any] = list(cast(Iterable[Any], scans)) if is_several else [scans]
    if len(sources) == 1 and is_path(sources[0]) and Path(sources[0]).suffix.lower() in _TABLE_SUFFIXES:
        return _from_table(Path(sources[0]), ("image",))
    images = [image for source in sources for image in (expanded(Path(source)) if is_path(source) else [source])]
    return _named([("", image, None) for image in images])


def with_arrays_placed(members: list[Member], spacing_mm: io.SpacingMm | None) -> list[Member]:
    """Any arrays among the images and labels become images. A member with no id is the scan that is to be labelled."""
    names = [f"the image {member.id}" if member.id else "the scan" for member in members]
    images = place_arrays({name: member.image for name, member in zip(names, members, strict=True)}, spacing_mm)
    return [
        Member(member.id, image, place_on_image(member.labels, f"the labels of {name}", member.image, image))
        for name, member, image in zip(names, members, images, strict=True)
    ]


def _from_table(table: Path, columns: tuple[str, ...]) -> list[Member]:
    rows = []
    for line, row in read_table(table, columns).items():
        if empty := [column for column in columns if not row[column]]:
            raise InputError(f"Line {line} of {table} has nothing under {' or '.join(empty)}.")
        paths = {column: table.parent / row[column].replace("\\", "/") for column in columns}
        rows.append((row.get("id", ""), paths["image"], paths.get("labels")))
    if not rows:
        raise InputError(f"{table} has a header but no rows.")
    return _named(rows)


def _named(rows: list[tuple[str, Any, Any]]) -> list[Member]:
    """Each row has an id, which may be empty, an image and its labels. An image in memory is known by its number."""
    images = [whole_path(image) for _, image, _ in rows]
    paths = [image for image in images if isinstance(image, Path)]
    by_path = dict(zip(paths, ids_of(paths), strict=True))
    members, places = [], []
    for number, ((given, _, labels), image) in enumerate(zip(rows, images, strict=True), 1):
        is_file = isinstance(image, Path)
        members.append(Member(given or (by_path[image] if is_file else str(number)), image, whole_path(labels)))
        places.append(str(image) if is_file else f"Image {number}")
    check_ids_differ(zip(places, (member.id for member in members), strict=True))
    return members
