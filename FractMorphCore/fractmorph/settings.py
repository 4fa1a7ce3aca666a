"""The one list of settings behind Python's keywords, the command line's flags, the Slicer panel and result.json.

It imports nothing heavy, so that help and the panel appear at once.
"""

from __future__ import annotations

from dataclasses import dataclass

from .errors import InputError
from .limits import MAX_FRAMES
from .options import Options, option

HD95_DEFINITIONS = {
    "larger": "the larger of the two directed 95th percentiles",
    "slicerrt": "the mean of the two directed 95th percentiles, as in SlicerRT and Plastimatch",
}

OPTIONAL_INPUTS = {
    "fixed_labels": "A label map or .seg.nrrd of the fixed image, to score the result.",
    "moving_labels": "The same structures in the moving image.",
    "fixed_mask": "Only this part of the fixed image counts: a mask, a segmentation or a Slicer ROI (.mrk.json).",
    "moving_mask": "Only this part of the moving image counts.",
    "fixed_landmarks": "Points in the fixed image, to score the result (.mrk.json, .fcsv, .csv or elastix .txt).",
    "moving_landmarks": "The same points in the moving image.",
    "initial_transform": "A fixed-to-moving transform to start from. The result includes it.",
}


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    model: str | None = option(None, "A shipped model's name, or a model file. With none, any anatomy is registered.")
    transform: str = option("deformable", "The kind of result.", choices=("deformable", "affine", "rigid"))
    preset: str = option("balanced", "Trades time for accuracy.", choices=("fast", "balanced", "best"))
    smoothness: float = option(1.0, "Above 1 gives stiffer motion; below 1 follows finer detail.", limits=(0.5, 4.0))
    measure: str = option(
        "auto",
        "What makes images alike: local correlation, squared difference, MIND or mutual information. "
        "Auto tells from the images whether their contrasts differ.",
        choices=("auto", "ncc", "mse", "mind", "mi"),
    )
    align: bool = option(True, "Find a rigid and then an affine alignment first.")
    refine: bool = option(True, "Optimise the deformation for this pair, after alignment and any model.")
    steer_with_labels: bool = option(False, "Pull the labels together too. Their scores are then not independent.")
    steer_with_landmarks: bool = option(False, "Pull the landmarks together too. Their error is then not independent.")
    hd95: str = option(
        "larger",
        "HD95 as the larger of the two directed percentiles, or as their mean, which is SlicerRT's.",
        choices=tuple(HD95_DEFINITIONS),
    )
    device: str = option(
        "auto", "Where to compute. Auto takes a CUDA GPU if there is one.", choices=("auto", "cpu", "cuda")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is not None and self.transform != "deformable":
            raise InputError(f"A model predicts a deformation. Leave it out for a result that is {self.transform}.")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Options):
    architecture: str = option("fractmorph-compact", "The network to train.")
    steps: int = option(6000, "Training steps, of one pair each.", limits=(1, 100_000_000))
    learning_rate: float = option(3e-3, "The rate at its highest.", limits=(1e-7, 1.0))
    labels: bool = option(True, "Learn from the table's labels, if it has any. Registering never needs them.")
    align: bool = option(True, "Align each pair linearly first. Turn off for frames of one series.")
    seed: int = option(0, "Seeds the first weights and the order and variation of the pairs.", limits=(0, 2**31 - 1))
    device: str = Settings.shared("device")
    purpose: str = option("", "For the model's card: the scans that it is meant for.")
    training_data: str = option("", "For the model's card: what it learnt from, and who made those data.")
    licence: str = option("", "For the model's card: its licence.")


@dataclass(frozen=True, kw_only=True)
class TrackingSettings(Options):
    reference_frame: int = option(
        0, "The frame that the labels belong to, counted from 0. Take end-diastole for strain.", limits=(0, MAX_FRAMES)
    )
    myocardium: str | None = option(
        None, "The label or segment whose strain is wanted. With none, the one that rings another, if there is one."
    )
    model: str | None = Settings.shared("model")
    preset: str = Settings.shared("preset")
    smoothness: float = Settings.shared("smoothness")
    device: str = Settings.shared("device")
