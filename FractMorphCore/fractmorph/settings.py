"""The one list of settings behind Python's keywords, the command line's flags, the Slicer panel and result.json.

It imports nothing heavy, so that help and the panel appear at once.
"""

from __future__ import annotations

from dataclasses import dataclass

from .errors import InputError
from .limits import MAX_FRAMES
from .setting_specs import BaseSettings, setting

HD95_DEFINITIONS = {
    "larger": "the larger of the two directed 95th percentiles",
    "slicerrt": "the mean of the two directed 95th percentiles, as in SlicerRT and Plastimatch",
}

TRANSFORM_FORMATS = ("fsl", "niftyreg", "itk")

ARCHITECTURE_NAMES = ("fractmorph", "fractmorph-light", "fractmorph-compact", "rfr-wwanet", "rfr-wwanet-compact")

OPTIONAL_INPUTS = {
    "fixed_labels": "A label map or .seg.nrrd of the fixed image, to score the result.",
    "moving_labels": "The same structures in the moving image. They are carried to the fixed image, even alone.",
    "fixed_mask": "Only this part of the fixed image counts: a mask, a segmentation or a Slicer ROI (.mrk.json).",
    "moving_mask": "Only this part of the moving image counts.",
    "fixed_landmarks": "Points in the fixed image, to score the result (.mrk.json, .fcsv, .csv or elastix .txt).",
    "moving_landmarks": "The same points in the moving image.",
    "initial_transform": "A fixed-to-moving transform to start from. The result includes it.",
}


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    model: str | None = setting(
        None, "A shipped model's name, or a model file. With none, any anatomy is registered.", may_be_path=True
    )
    transform: str = setting(
        "deformable",
        "Whether the result may deform, may only stretch and shear (affine), or may only turn and shift (rigid).",
        choices=("deformable", "affine", "rigid"),
    )
    preset: str = setting(
        "balanced",
        "Fast takes less time and best takes more, for a closer match.",
        choices=("fast", "balanced", "best"),
    )
    smoothness: float = setting(1.0, "Above 1 gives stiffer motion; below 1 follows finer detail.", limits=(0.5, 4.0))
    measure: str = setting(
        "auto",
        "The similarity measure of the refinement: local correlation (ncc), squared difference (mse), MIND or mutual "
        "information (mi). Auto takes local correlation.",
        choices=("auto", "ncc", "mse", "mind", "mi"),
    )
    subjects: str = setting(
        "auto",
        "Whether the scans show one subject or two. Auto lets the images decide how freely to deform.",
        choices=("auto", "same", "different"),
    )
    contrast: str = setting(
        "auto",
        "Whether each tissue is about as bright in both scans. Auto tells from the edges that match.",
        choices=("auto", "same", "different"),
    )
    start: str = setting(
        "auto",
        "Auto searches for the pose. With headers, the alignment starts only from where the scans lie.",
        choices=("auto", "headers"),
    )
    align: bool = setting(True, "Find a rigid or affine alignment first.")
    refine: bool = setting(True, "Optimise the deformation for this pair, after alignment and any model.")
    steer_with_labels: bool = setting(
        False, "Let the labels guide the registration. Their scores are then not independent."
    )
    steer_with_landmarks: bool = setting(
        False, "Let the landmarks guide the registration. Their error is then not independent."
    )
    hd95: str = setting(
        "larger",
        "Whether HD95 is the larger of the two directed 95th percentiles, or their mean, as in SlicerRT.",
        choices=tuple(HD95_DEFINITIONS),
    )
    device: str = setting(
        "auto", "Where to compute. Auto takes a CUDA GPU if there is one.", choices=("auto", "cpu", "cuda")
    )

    @property
    def steers(self) -> bool:
        return self.steer_with_labels or self.steer_with_landmarks

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is not None and self.transform != "deformable":
            raise InputError(f"A model predicts a deformation. Leave it out for a result that is {self.transform}.")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(BaseSettings):
    """Those that are None follow from the recipe, the scans or the model to start from."""

    architecture: str | None = setting(
        None, "The network. Default: the recipe's or the starting model's.", choices=ARCHITECTURE_NAMES
    )
    recipe: str = setting(
        "auto",
        "The losses, optimiser and variation. Auto is quick for a paper's network, and else default.",
        choices=("auto", "default", "quick", "fractmorph", "rfr-wwanet"),
    )
    start_from: str | None = setting(None, "Fine-tune this shipped model, model file or checkpoint.", may_be_path=True)
    steps: int | None = setting(None, "Training steps. Default: the recipe's.", limits=(1, 100_000_000))
    minutes: float | None = setting(
        None, "A time budget for the whole run. The schedule is fitted to it.", limits=(0.001, 1e6)
    )
    batch_size: int = setting(1, "Pairs in each step, for each process. 8 suits a GPU.", limits=(1, 1024))
    learning_rate: float | None = setting(None, "The rate at its highest. Default: the recipe's.", limits=(1e-7, 1.0))
    smoothness: float = setting(1.0, "Multiplies the recipe's penalty on rough motion.", limits=(0.01, 100.0))
    labels: bool = setting(True, "Learn from labels, if there are any and the recipe does. Registering needs none.")
    align: bool = setting(True, "Align each pair linearly first. Turn off for frames of one series.")
    augment: bool = setting(True, "Vary each pair as the recipe says.")
    poses: str = setting(
        "auto",
        "In our two recipes: scans as they lie, also mirrored left to right, or turned and mirrored in any way "
        "within their slices. Auto is any for thick slices, and else upright.",
        choices=("auto", "upright", "mirrored", "any"),
    )
    validation: float = setting(
        0.1, "The share of subjects that is held out to pick the best model. 0 keeps the last.", limits=(0.0, 0.5)
    )
    shape: str | None = setting(
        None, "The window in voxels, slices first, such as 16x128x128. Default: from the scans."
    )
    spacing: str | None = setting(None, "Its voxels in mm, such as 10x1.8x1.8. Default: from the scans.")
    without: str = setting("", "Parts of the network to leave out, such as oblique,spectral or weighted_windows.")
    mixed_precision: bool = setting(True, "Run the network in bfloat16 where the processor has it.")
    checkpoint_seconds: float = setting(60.0, "The most work that a stopped run loses.", limits=(0.0, 86_400.0))
    seed: int = setting(0, "Seeds the first weights, the split and the pairs' variation.", limits=(0, 2**31 - 1))
    device: str = Settings.shared("device")
    purpose: str = setting("", "For the model's card: the scans that it is meant for.")
    training_data: str = setting("", "For the model's card: what it learnt from, and who made those data.")
    limits: str = setting("", "For the model's card: what it should not be trusted with.")
    licence: str = setting("", "For the model's card: its licence. Default: the starting model's.")


@dataclass(frozen=True, kw_only=True)
class MotionSettings(BaseSettings):
    reference_frame: int = setting(0, "The frame whose pose all others take, counted from 0.", limits=(0, MAX_FRAMES))
    transform: str = Settings.shared("transform")
    preset: str = Settings.shared("preset")
    smoothness: float = Settings.shared("smoothness")
    interpolation: str = setting(
        "linear",
        "How the corrected frames are resampled. Cubic blurs less, and takes longer.",
        choices=("linear", "cubic"),
    )
    device: str = Settings.shared("device")


@dataclass(frozen=True, kw_only=True)
class TrackingSettings(BaseSettings):
    reference_frame: int | None = setting(
        None,
        "The frame that the labels belong to, counted from 0. Take end-diastole for strain. "
        "Default: 0, or the end-diastole that the model finds if no labels are given.",
        limits=(0, MAX_FRAMES),
    )
    myocardium: str | None = setting(
        None, "The label or segment whose strain is wanted. With none, the one that rings another, if there is one."
    )
    model: str | None = Settings.shared("model")
    preset: str = Settings.shared("preset")
    smoothness: float = Settings.shared("smoothness")
    device: str = Settings.shared("device")


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(BaseSettings):
    model: str | None = Settings.shared("model")
    preset: str = Settings.shared("preset")
    smoothness: float = Settings.shared("smoothness")
    device: str = Settings.shared("device")


@dataclass(frozen=True, kw_only=True)
class TemplateSettings(SegmentSettings):
    rounds: int = setting(2, "How often every scan is registered to the template as it stands.", limits=(2, 20))
