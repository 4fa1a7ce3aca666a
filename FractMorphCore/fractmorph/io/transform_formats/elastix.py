"""elastix's transform parameter files, in its own text format or in TOML, and the chains that they form."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...spatial import Transform
from .itk_parameters import damaged, from_parameters
from .text import read_text

_LINE = re.compile(r"\((?P<key>\w+)\s(?P<values>.*)\)|(?P<toml_key>\w+)\s*=\s*\[?(?P<toml_values>.*?)\]?")
_BEFORE_COMMENT = re.compile(r'(?:"[^"]*"|[^"/#]+|/(?!/))*')
_VALUE = re.compile(r'"([^"]*)"|([^\s,]+)')
_LINK_KEYS = ("InitialTransformParameterFileName", "InitialTransformParametersFileName")
_NO_LINK = "NoInitialTransform"
_LINEAR_KINDS = {
    "TranslationTransform": "Translation",
    "EulerTransform": "Euler{}D",
    "SimilarityTransform": "Similarity{}D",
    "AffineTransform": "Affine",
}
_SPLINE_KINDS = ("BSplineTransform", "RecursiveBSplineTransform")
_UNSUPPORTED_SETTINGS = {
    "UseDirectionCosines": "false",
    "UseCyclicTransform": "true",
    "UseBinaryFormatForTransformationParameters": "true",
}


def is_elastix(text: str) -> bool:
    return bool(re.search(r"^\s*(\([A-Z]\w+\s+[-\d\"]|Transform\s*=)", text, re.M))


@dataclass(frozen=True)
class Stage:
    """One parameter file. A point passes through the stage that it links to, and then through this one."""

    path: Path
    settings: dict[str, list[str]]

    @classmethod
    def read(cls, path: Path) -> Stage:
        settings = {}
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if not (code := _BEFORE_COMMENT.findall(line)[0].strip()):
                continue
            if not (match := _LINE.fullmatch(code)):
                raise damaged(path, f"line {number} is not one of elastix's parameters")
            values = _VALUE.findall(match["values"] or match["toml_values"] or "")
            settings[match["key"] or match["toml_key"]] = [quoted or bare for quoted, bare in values]
        return cls(path, settings)

    def word(self, key: str, default: str = "") -> str:
        return (self.settings.get(key) or [default])[0]

    def numbers(self, key: str, count: int | None = None, default: np.ndarray | None = None) -> np.ndarray:
        if key not in self.settings and default is not None:
            return default
        try:
            return np.array(self.settings[key], float).reshape(count or -1)
        except (KeyError, ValueError) as error:
            raise damaged(self.path, f"elastix's {key} is missing or incomplete") from error

    @property
    def link(self) -> str:
        """The path of the stage before this one. It is empty if elastix held that stage only in memory."""
        return next((self.word(key) for key in _LINK_KEYS if key in self.settings), _NO_LINK)

    def has_same_transform(self, other: Stage) -> bool:
        return all(self.settings.get(key) == other.settings.get(key) for key in ("Transform", "TransformParameters"))

    def refusal(self, feature: str) -> InputError:
        return InputError(
            f"{self.path} is an elastix transform with {feature}, which FractMorph cannot convert. "
            "Give the displacement field that `transformix -def all` makes of it."
        )


def read_elastix(path: Path, previous: Stage | None = None) -> Transform:
    """With all the stages that it links to, unless those came just before it in the user's own chain as `previous`."""
    stages = linked_stages(path, previous)
    for stage in stages:
        is_first = stage is stages[0] and stage.link == _NO_LINK and previous is None
        if not is_first and (way := stage.word("HowToCombineTransforms", "Compose")) != "Compose":
            raise stage.refusal(f"HowToCombineTransforms set to {way}")
    return functools.reduce(Transform.then, map(_transform, stages))


def linked_stages(path: Path, previous: Stage | None = None) -> list[Stage]:
    """A parameter file and those that it links to, in the order in which a point passes through them."""
    stages = [Stage.read(path)]
    while (stage := stages[0]).link != _NO_LINK:
        if stage.link == "" and previous is not None and len(stages) == 1:
            break
        earlier = _linked(stage, [later.path for later in stages])
        if previous is not None and len(stages) == 1 and earlier.has_same_transform(previous):
            break
        stages.insert(0, earlier)
    return stages


def _linked(stage: Stage, later_paths: list[Path]) -> Stage:
    """elastix stores a path as it was typed, so it may be relative to any folder, or lead to where the files were."""
    if stage.link == "":
        raise InputError(
            f"{stage.path} is a later stage of an elastix registration, and does not name the one before it. "
            "Give all the stages in order, with --then."
        )
    link, folder = Path(stage.link.replace("\\", "/")), stage.path.resolve().parent
    beside = folder / link.name
    places = [link, folder / link, folder.parent / link, beside]
    found = [place for place in places if place.is_file() and not any(map(place.samefile, later_paths))]
    if not found:
        raise InputError(f"{stage.path} continues the elastix transform {link}, which is missing. Put it in {folder}.")
    earlier = Stage.read(found[0])
    if beside in found and _are_of_one_run(beside, stage.path) and not earlier.has_same_transform(Stage.read(beside)):
        raise InputError(
            f"{stage.path} continues the elastix transform {found[0]}, but a different {link.name} lies beside it. "
            "Correct the path in the file, or remove the wrong one."
        )
    return earlier


def _are_of_one_run(first: Path, second: Path) -> bool:
    numbers = [re.fullmatch(r"TransformParameters\.(\d+)\.\w+", path.name) for path in (first, second)]
    return bool(numbers[0] and numbers[1] and int(numbers[0][1]) + 1 == int(numbers[1][1]))


def _transform(stage: Stage) -> Transform:
    name = stage.word("Transform")
    if "Optimizer" in stage.settings and "TransformParameters" not in stage.settings:
        raise InputError(
            f"{stage.path} holds settings for elastix, but no transform. "
            "Give the last TransformParameters file that elastix wrote."
        )
    if not name:
        raise damaged(stage.path, "elastix's Transform is missing")
    if name not in (*_LINEAR_KINDS, *_SPLINE_KINDS):
        raise stage.refusal(f"the type {name}")
    for key, value in _UNSUPPORTED_SETTINGS.items():
        if stage.word(key) == value:
            raise stage.refusal(f"{key} set to {value}")
    for key in ("ITKTransformParameters", "TransformFileName", "CenterOfRotation"):
        if key in stage.settings:
            raise stage.refusal(key)
    if (dimension := stage.word("FixedImageDimension", "3")) not in ("2", "3"):
        raise stage.refusal(f"{dimension} dimensions")
    if name in _SPLINE_KINDS:
        return _spline(stage, int(dimension))
    return _linear(stage, _LINEAR_KINDS[name].format(dimension), int(dimension))


def _linear(stage: Stage, kind: str, dimension: int) -> Transform:
    fixed = np.empty(0) if kind == "Translation" else stage.numbers("CenterOfRotationPoint", dimension)
    if kind == "Euler3D":
        fixed = np.append(fixed, stage.word("ComputeZYX") == "true")
    return from_parameters(stage.path, kind, dimension, stage.numbers("TransformParameters"), fixed)


def _spline(stage: Stage, dimension: int) -> Transform:
    if (order := stage.word("BSplineTransformSplineOrder", "3")) not in ("1", "2", "3"):
        raise stage.refusal(f"a B-spline of order {order}")
    size, spacing, origin = (stage.numbers(key, dimension) for key in ("GridSize", "GridSpacing", "GridOrigin"))
    # elastix lists a direction matrix by columns, and ITK by rows.
    direction = stage.numbers("GridDirection", dimension**2, np.eye(dimension)).reshape(dimension, dimension).T
    if stage.numbers("GridIndex", dimension, np.zeros(dimension)).any():
        raise stage.refusal("a GridIndex that is not zero")
    fixed = np.concatenate([size, origin, spacing, direction.ravel()])
    return from_parameters(stage.path, "BSpline", dimension, stage.numbers("TransformParameters"), fixed, int(order))
