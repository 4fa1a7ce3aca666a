"""Every subcommand's flags."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..setting_specs import SettingSpec
from ..settings import (
    OPTIONAL_INPUTS,
    TRANSFORM_FORMATS,
    MotionSettings,
    SegmentSettings,
    Settings,
    TemplateSettings,
    TrackingSettings,
    TrainingSettings,
)
from ..version import __version__

_Parser = argparse.ArgumentParser
_TRANSFORM_HELP = (
    "A fixed-to-moving transform: a result's transform.h5, or one from ITK, ANTs, elastix, FSL or NiftyReg."
)


class _CommandParser(argparse.ArgumentParser):
    """Takes flags between the paths too, as in `apply warp.nii.gz --then affine.mat image.nii.gz`."""

    _is_parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # Parsing intermixed arguments comes back to this method.
        if self._is_parsing:
            return super().parse_known_args(args, namespace)
        self._is_parsing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_parsing = False


def build_parser() -> _Parser:
    parser = _Parser(prog="fractmorph", description="Deformable registration of 3D medical images.")
    parser.add_argument("--version", action="version", version=f"fractmorph {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", parser_class=_CommandParser)
    for name, summary, add_flags in (
        ("register", "Register a moving image to a fixed one.", _register),
        ("batch", "Register every row of a cases table, or many scans to one atlas.", _batch),
        (
            "track",
            "Follow the motion through a cine series: transforms, volumes, ejection fraction and strain.",
            _track,
        ),
        ("motion-correct", "Bring every frame of a 4D series into one pose, and measure the motion.", _motion_correct),
        ("segment", "Label a scan from several atlases.", _segment),
        ("template", "Build an unbiased average of scans, with each one's transform and log-Jacobian map.", _template),
        ("apply", "Carry an image, labels, a dose grid or points through a transform, or convert it.", _apply),
        ("jacobian", "Write a transform's local volume change as an image.", _jacobian),
        ("evaluate", "Score any program's transform against labels or landmarks, or compare two batches.", _evaluate),
        ("models", "Describe the shipped models, or a model file.", _models),
        ("train", "Train a model on your own scans.", _train),
        ("demo", "Register a generated heart-like phantom whose deformation is known.", _demo),
    ):
        add_flags(commands.add_parser(name, help=summary, description=summary))
    return parser


def chain_of(first: Path | None, then: list[Path]) -> list[Path]:
    """An optional transform, and those that `--then` adds to it."""
    if then and first is None:
        raise InputError(f"--then {then[0]} has no transform to follow. Give the first one too.")
    return [first, *then] if first else []


def _add_settings(parser: _Parser, specs: list[SettingSpec]) -> None:
    group = parser.add_argument_group("settings")
    for spec in specs:
        flag = "--" + spec.name.replace("_", "-")
        text = spec.description.replace("%", "%%")
        if spec.default is True:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, default=True, help=f"{text} On by default.")
        elif spec.default is False:
            group.add_argument(flag, action="store_true", help=text)
        else:
            if spec.default not in (None, ""):
                text += f" Default: {spec.default}."
            group.add_argument(flag, type=spec.kind, default=spec.default, choices=spec.choices or None, help=text)


def _add_inputs(parser: _Parser, *kinds: str) -> None:
    for name, text in OPTIONAL_INPUTS.items():
        if name.endswith(kinds):
            parser.add_argument("--" + name.replace("_", "-"), type=Path, metavar="FILE", help=text)


def _add_folder(parser: _Parser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER", help="Created if need be.")


def _add_report(parser: _Parser, text: str) -> None:
    parser.add_argument("--report", action=argparse.BooleanOptionalAction, default=True, help=f"{text} On by default.")


def _add_scheduler(parser: _Parser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers, which must see the same files."
    )


def _add_then(parser: _Parser) -> None:
    parser.add_argument(
        "--then",
        type=Path,
        action="append",
        default=[],
        metavar="NEXT",
        help="The transform that a fixed point passes through next, such as ANTs' matrix after its warp. Repeatable.",
    )


def _add_chain(parser: _Parser) -> None:
    _add_then(parser)
    parser.add_argument(
        "--format", choices=TRANSFORM_FORMATS, help="For a file that does not say whose it is, such as a 4x4 matrix."
    )


def _add_overwrite(parser: _Parser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="Replace the output if it exists.")


def _register(parser: _Parser) -> None:
    parser.add_argument("fixed", type=Path, help="The image that stays: NIfTI, NRRD, MHA, or a DICOM folder.")
    parser.add_argument("moving", type=Path, help="The image that is deformed onto it.")
    _add_folder(parser)
    _add_report(parser, "Write report.html, with pictures and scores.")
    _add_inputs(parser, "labels", "mask", "landmarks", "transform")
    _add_then(parser)
    _add_settings(parser, Settings.specs())


def _batch(parser: _Parser) -> None:
    parser.add_argument(
        "cases",
        type=Path,
        nargs="+",
        help=f"CSV with id, fixed, moving and optionally {', '.join(OPTIONAL_INPUTS)}. "
        "With --atlas: such a table without the fixed side, or the scans themselves.",
    )
    _add_folder(parser)
    _add_report(parser, "Write a report.html for the cohort and for each case.")
    _add_scheduler(parser)
    atlas = parser.add_argument_group("atlas")
    atlas.add_argument("--atlas", type=Path, metavar="IMAGE", help="The fixed image of every case.")
    atlas.add_argument("--atlas-labels", type=Path, metavar="FILE", help="Scores the rows that have moving_labels.")
    atlas.add_argument("--atlas-mask", type=Path, metavar="FILE", help="Only this part of the atlas counts.")
    atlas.add_argument(
        "--atlas-landmarks", type=Path, metavar="FILE", help="Scores the rows that have moving_landmarks."
    )
    _add_settings(parser, Settings.specs())


def _track(parser: _Parser) -> None:
    parser.add_argument("cine", type=Path, help="A 4D NIfTI or NRRD, or a cine DICOM folder.")
    _add_folder(parser)
    parser.add_argument(
        "--labels", type=Path, metavar="FILE", help="A segmentation of the reference frame. Not needed with a model."
    )
    _add_settings(parser, TrackingSettings.specs())


def _motion_correct(parser: _Parser) -> None:
    parser.add_argument("series", type=Path, help="A 4D NIfTI or NRRD, or a DICOM folder with several time points.")
    _add_folder(parser)
    _add_report(parser, "Write report.html, with the motion and the series before and after.")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="Register the frames on this Dask scheduler's workers.")
    _add_settings(parser, MotionSettings.specs())


def _segment(parser: _Parser) -> None:
    parser.add_argument("image", type=Path, help="The scan to label.")
    parser.add_argument("--atlases", type=Path, required=True, metavar="TABLE", help="CSV with image and labels.")
    _add_folder(parser)
    _add_report(parser, "Write report.html.")
    _add_scheduler(parser)
    _add_settings(parser, SegmentSettings.specs())


def _template(parser: _Parser) -> None:
    parser.add_argument("scans", type=Path, nargs="+", help="The scans, or a CSV with image and optionally id.")
    _add_folder(parser)
    _add_report(parser, "Write report.html.")
    _add_scheduler(parser)
    _add_settings(parser, TemplateSettings.specs())


def _apply(parser: _Parser) -> None:
    parser.add_argument("transform", type=Path, help=_TRANSFORM_HELP)
    parser.add_argument("source", type=Path, nargs="?", help="What to carry. Leave it out to convert the transform.")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--reference", type=Path, metavar="IMAGE", help="Gives the output's grid. Default: one that holds it all."
    )
    parser.add_argument(
        "--to", choices=("fixed", "moving"), default="fixed", help="The side to arrive at. Default: fixed."
    )
    parser.add_argument(
        "--kind",
        choices=("auto", "image", "labels", "points"),
        default="auto",
        help="Images and doses are interpolated, and labels take the nearest value. Default: told from the source.",
    )
    parser.add_argument(
        "--interpolation", choices=("linear", "cubic"), default="linear", help="Of images and doses. Default: linear."
    )
    parser.add_argument(
        "--outside", type=float, default=0, help="The value beyond an image: -1000 suits CT. Default: 0."
    )
    _add_chain(parser)
    parser.add_argument("--fixed", type=Path, metavar="IMAGE", help="For FSL's transforms: the image that was its ref.")
    parser.add_argument("--moving", type=Path, metavar="IMAGE", help="For FSL's transforms: the image that was its in.")
    _add_overwrite(parser)


def _jacobian(parser: _Parser) -> None:
    parser.add_argument("transform", type=Path, help=_TRANSFORM_HELP)
    parser.add_argument(
        "--reference", type=Path, required=True, metavar="FIXED", help="The fixed image, which gives the output's grid."
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")
    parser.add_argument("--log", action="store_true", help="Write the natural logarithm, which is 0 for no change.")
    _add_chain(parser)
    parser.add_argument("--moving", type=Path, metavar="IMAGE", help="For FSL's transforms: the image that was its in.")
    _add_overwrite(parser)


def _evaluate(parser: _Parser) -> None:
    parser.add_argument("transform", type=Path, nargs="?", help="A fixed-to-moving transform. Default: none.")
    parser.add_argument("other", type=Path, nargs="?", help="Two paths, A B, are short for --compare A B.")
    parser.add_argument(
        "--compare",
        type=Path,
        nargs=2,
        metavar=("A", "B"),
        help="Two output folders of `batch`, or their summary.csv, to compare by paired t-tests.",
    )
    _add_chain(parser)
    _add_inputs(parser, "labels", "landmarks")
    parser.add_argument("--fixed", type=Path, metavar="IMAGE", help="Gives the grid to score on. Default: the labels'.")
    parser.add_argument(
        "--moving", type=Path, metavar="IMAGE", help="For FSL's transforms, and landmarks in voxel indices."
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="Also write the table as CSV, or a comparison with box plots as .html.",
    )
    _add_overwrite(parser)
    _add_settings(parser, [item for item in Settings.specs() if item.name == "hd95"])


def _models(parser: _Parser) -> None:
    parser.add_argument("model", nargs="?", help="A shipped model's name, or a model file. Default: all shipped ones.")


def _train(parser: _Parser) -> None:
    parser.add_argument(
        "cases",
        type=Path,
        help="A CSV with id, fixed, moving and optionally fixed_labels, moving_labels; a folder of scans; "
        "or the folder of the ACDC download.",
    )
    parser.add_argument("--atlas", type=Path, metavar="IMAGE", help="The fixed image of every pair.")
    parser.add_argument("--atlas-labels", type=Path, metavar="FILE", help="Needed to learn from the scans' labels.")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.safetensors")
    _add_settings(parser, TrainingSettings.specs())


def _demo(parser: _Parser) -> None:
    parser.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="Keep the phantom and the results here.")
