# docs/make_api.py writes this file, for editors and type checkers. Change the functions or settings, and run it again.
"""FractMorph: deformable registration of 3D medical images.

    result = fractmorph.register("fixed.nii.gz", "moving.nii.gz")
    print(result.verdict)
    result.save("out")

`help(fractmorph.register)` lists the options. A name is imported when it is first used, so importing the package is
quick and does not import torch.
"""

from collections.abc import Iterable
from typing import Any, Literal

from .files import PathLike
from .progress import CancelCallback, ProgressCallback
from . import evaluation as evaluation
from . import io as io
from . import models as models
from . import networks as networks
from . import report as report
from . import spatial as spatial
from .applying import apply as apply
from .volume_change import jacobian as jacobian
from .evaluation import evaluate as evaluate
from .evaluation import compare as compare
from .models import shipped_models as shipped_models
from .registration.result import Result as Result
from .batch import Cohort as Cohort
from .groups.labelling import Labelling as Labelling
from .groups.template_folder import Template as Template
from .series.result import MotionCorrection as MotionCorrection
from .cine.result import Tracking as Tracking
from .models import ModelCard as ModelCard
from .settings import Settings as Settings
from .errors import FractMorphError as FractMorphError
from .errors import InputError as InputError
from .errors import Cancelled as Cancelled
from .version import __version__ as __version__

def register(
    fixed: io.ImageSource,
    moving: io.ImageSource,
    *,
    spacing_mm: io.SpacingMm | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    fixed_labels: io.LabelsSource | None = None,
    moving_labels: io.LabelsSource | None = None,
    fixed_mask: io.LabelsSource | None = None,
    moving_mask: io.LabelsSource | None = None,
    fixed_landmarks: io.LandmarksSource | None = None,
    moving_landmarks: io.LandmarksSource | None = None,
    initial_transform: io.TransformSource | None = None,
    model: PathLike | None = None,
    transform: Literal['deformable', 'affine', 'rigid'] = 'deformable',
    preset: Literal['fast', 'balanced', 'best'] = 'balanced',
    smoothness: float = 1.0,
    measure: Literal['auto', 'ncc', 'mse', 'mind', 'mi'] = 'auto',
    subjects: Literal['auto', 'same', 'different'] = 'auto',
    contrast: Literal['auto', 'same', 'different'] = 'auto',
    start: Literal['auto', 'headers'] = 'auto',
    align: bool = True,
    refine: bool = True,
    steer_with_labels: bool = False,
    steer_with_landmarks: bool = False,
    hd95: Literal['larger', 'slicerrt'] = 'larger',
    device: Literal['auto', 'cpu', 'cuda'] = 'auto',
) -> Result:
    """Find the transform that brings the moving image onto the fixed one, and check it against the images.

    Labels and landmarks are only scored, unless a setting asks for them to steer. A mask or labels may be an array with
    one value for each voxel of their image. Nothing is written until you call the result's `save`.

    Args:
        fixed: The image that stays in place: a file, a DICOM folder, a SimpleITK or nibabel image, or an array or
            tensor that is indexed (z, y, x).
        moving: The image that is brought onto it, in any of those forms.
        spacing_mm: The size of the voxels, (z, y, x), if the images are arrays or tensors.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.
        fixed_labels: A label map or .seg.nrrd of the fixed image, to score the result.
        moving_labels: The same structures in the moving image. They are carried to the fixed image, even alone.
        fixed_mask: Only this part of the fixed image counts: a mask, a segmentation or a Slicer ROI (.mrk.json).
        moving_mask: Only this part of the moving image counts.
        fixed_landmarks: Points in the fixed image, to score the result (.mrk.json, .fcsv, .csv or elastix .txt).
        moving_landmarks: The same points in the moving image.
        initial_transform: A fixed-to-moving transform to start from. The result includes it.
        model: A shipped model's name, or a model file. With none, any anatomy is registered.
        transform: Whether the result may deform, may only stretch and shear (affine), or may only turn and shift (rigid). One of `'deformable'`, `'affine'`, `'rigid'`.
        preset: Fast takes less time and best takes more, for a closer match. One of `'fast'`, `'balanced'`, `'best'`.
        smoothness: Above 1 gives stiffer motion; below 1 follows finer detail. From 0.5 to 4.0.
        measure: The similarity measure of the refinement: local correlation (ncc), squared difference (mse), MIND or mutual information (mi). Auto takes local correlation. One of `'auto'`, `'ncc'`, `'mse'`, `'mind'`, `'mi'`.
        subjects: Whether the scans show one subject or two. Auto lets the images decide how freely to deform. One of `'auto'`, `'same'`, `'different'`.
        contrast: Whether each tissue is about as bright in both scans. Auto tells from the edges that match. One of `'auto'`, `'same'`, `'different'`.
        start: Auto searches for the pose. With headers, the alignment starts only from where the scans lie. One of `'auto'`, `'headers'`.
        align: Find a rigid or affine alignment first.
        refine: Optimise the deformation for this pair, after alignment and any model.
        steer_with_labels: Let the labels guide the registration. Their scores are then not independent.
        steer_with_landmarks: Let the landmarks guide the registration. Their error is then not independent.
        hd95: Whether HD95 is the larger of the two directed 95th percentiles, or their mean, as in SlicerRT. One of `'larger'`, `'slicerrt'`.
        device: Where to compute. Auto takes a CUDA GPU if there is one. One of `'auto'`, `'cpu'`, `'cuda'`.

    Returns:
        The transform, the warped image, the scores, and a verdict on how far they can be trusted.

    Raises:
        InputError: An input or a setting cannot be used. The message names it, and says what to do.
    """

def register_batch(
    cases: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    atlas: PathLike | None = None,
    atlas_labels: PathLike | None = None,
    atlas_mask: PathLike | None = None,
    atlas_landmarks: PathLike | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    model: PathLike | None = None,
    transform: Literal['deformable', 'affine', 'rigid'] = 'deformable',
    preset: Literal['fast', 'balanced', 'best'] = 'balanced',
    smoothness: float = 1.0,
    measure: Literal['auto', 'ncc', 'mse', 'mind', 'mi'] = 'auto',
    subjects: Literal['auto', 'same', 'different'] = 'auto',
    contrast: Literal['auto', 'same', 'different'] = 'auto',
    start: Literal['auto', 'headers'] = 'auto',
    align: bool = True,
    refine: bool = True,
    steer_with_labels: bool = False,
    steer_with_landmarks: bool = False,
    hd95: Literal['larger', 'slicerrt'] = 'larger',
    device: Literal['auto', 'cpu', 'cuda'] = 'auto',
) -> Cohort:
    """Register many pairs, each into `output/<id>/`, and summarise them in `output/summary.csv`.

    A case that fails raises nothing, and the others go on. A second run skips the cases that are finished.

    Args:
        cases: A table with a row for each pair. With an `atlas`, it may be a list of the scans themselves.
        output: The folder to write into.
        atlas: The fixed image of every case.
        atlas_labels: Its labels, to score the results.
        atlas_mask: Only this part of it counts.
        atlas_landmarks: Its landmarks, to score the results.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html for the cohort and for each case.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.
        model: A shipped model's name, or a model file. With none, any anatomy is registered.
        transform: Whether the result may deform, may only stretch and shear (affine), or may only turn and shift (rigid). One of `'deformable'`, `'affine'`, `'rigid'`.
        preset: Fast takes less time and best takes more, for a closer match. One of `'fast'`, `'balanced'`, `'best'`.
        smoothness: Above 1 gives stiffer motion; below 1 follows finer detail. From 0.5 to 4.0.
        measure: The similarity measure of the refinement: local correlation (ncc), squared difference (mse), MIND or mutual information (mi). Auto takes local correlation. One of `'auto'`, `'ncc'`, `'mse'`, `'mind'`, `'mi'`.
        subjects: Whether the scans show one subject or two. Auto lets the images decide how freely to deform. One of `'auto'`, `'same'`, `'different'`.
        contrast: Whether each tissue is about as bright in both scans. Auto tells from the edges that match. One of `'auto'`, `'same'`, `'different'`.
        start: Auto searches for the pose. With headers, the alignment starts only from where the scans lie. One of `'auto'`, `'headers'`.
        align: Find a rigid or affine alignment first.
        refine: Optimise the deformation for this pair, after alignment and any model.
        steer_with_labels: Let the labels guide the registration. Their scores are then not independent.
        steer_with_landmarks: Let the landmarks guide the registration. Their error is then not independent.
        hd95: Whether HD95 is the larger of the two directed 95th percentiles, or their mean, as in SlicerRT. One of `'larger'`, `'slicerrt'`.
        device: Where to compute. Auto takes a CUDA GPU if there is one. One of `'auto'`, `'cpu'`, `'cuda'`.

    Returns:
        What became of each case.

    Raises:
        InputError: The table, the output folder or a setting cannot be used.
    """

def segment(
    image: io.ImageSource,
    atlases: PathLike | Iterable[Any],
    output: PathLike | None = None,
    *,
    spacing_mm: io.SpacingMm | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    model: PathLike | None = None,
    preset: Literal['fast', 'balanced', 'best'] = 'balanced',
    smoothness: float = 1.0,
    device: Literal['auto', 'cpu', 'cuda'] = 'auto',
) -> Labelling:
    """Label a scan from several atlases: each is registered to it, and they vote with weights for their local match.

    An atlas that cannot be read, or whose registration is doubtful, is left out with a note.

    Args:
        image: The scan to label, in any form that `register` takes.
        atlases: A table with the columns image and labels, or a list of (image, labels) pairs.
        output: A folder to save the result in. A second run then skips the registrations that still hold.
        spacing_mm: The size of the voxels, (z, y, x), if the scan and the atlases are arrays or tensors.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html into the folder.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.
        model: A shipped model's name, or a model file. With none, any anatomy is registered.
        preset: Fast takes less time and best takes more, for a closer match. One of `'fast'`, `'balanced'`, `'best'`.
        smoothness: Above 1 gives stiffer motion; below 1 follows finer detail. From 0.5 to 4.0.
        device: Where to compute. Auto takes a CUDA GPU if there is one. One of `'auto'`, `'cpu'`, `'cuda'`.

    Returns:
        The labels, and how well the atlases agreed at each voxel.

    Raises:
        InputError: The scan or a setting cannot be used, or no atlas is left.
    """

def template(
    scans: PathLike | Iterable[io.ImageSource],
    output: PathLike,
    *,
    spacing_mm: io.SpacingMm | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    model: PathLike | None = None,
    preset: Literal['fast', 'balanced', 'best'] = 'balanced',
    smoothness: float = 1.0,
    device: Literal['auto', 'cpu', 'cuda'] = 'auto',
    rounds: int = 2,
) -> Template:
    """Average a group's scans into a template that has their mean shape, and map how each scan differs from it.

    A run that was stopped goes on from its finished registrations.

    Args:
        scans: Two or more 3D images in any form that `register` takes, or a table with the column image.
        output: The folder for `template.nii.gz`. Each scan's transform and log-Jacobian map go into `output/<id>/`.
        spacing_mm: The size of the voxels, (z, y, x), if the scans are arrays or tensors.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html into the folder.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.
        model: A shipped model's name, or a model file. With none, any anatomy is registered.
        preset: Fast takes less time and best takes more, for a closer match. One of `'fast'`, `'balanced'`, `'best'`.
        smoothness: Above 1 gives stiffer motion; below 1 follows finer detail. From 0.5 to 4.0.
        device: Where to compute. Auto takes a CUDA GPU if there is one. One of `'auto'`, `'cpu'`, `'cuda'`.
        rounds: How often every scan is registered to the template as it stands. From 2 to 20.

    Returns:
        The template, from which each scan's transform and map can be read.

    Raises:
        InputError: A scan or a setting cannot be used.
    """

def motion_correct(
    series: io.CineSource,
    output: PathLike | None = None,
    *,
    spacing_mm: io.SpacingMm | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    reference_frame: int = 0,
    transform: Literal['deformable', 'affine', 'rigid'] = 'deformable',
    preset: Literal['fast', 'balanced', 'best'] = 'balanced',
    smoothness: float = 1.0,
    interpolation: Literal['linear', 'cubic'] = 'linear',
    device: Literal['auto', 'cpu', 'cuda'] = 'auto',
) -> MotionCorrection:
    """Bring every frame of a series into the pose of its reference frame. The contrast may change with time.

    Args:
        series: The frames: a 4D file, a DICOM folder, a 4D SimpleITK or nibabel image, a list of 3D images, or an
            array or tensor that is indexed (frame, z, y, x).
        output: A folder to save the result in. A run that was stopped then goes on where it was.
        spacing_mm: The size of the voxels, (z, y, x), if the frames are arrays or tensors.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html into the folder.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.
        reference_frame: The frame whose pose all others take, counted from 0. From 0 to 1,000.
        transform: Whether the result may deform, may only stretch and shear (affine), or may only turn and shift (rigid). One of `'deformable'`, `'affine'`, `'rigid'`.
        preset: Fast takes less time and best takes more, for a closer match. One of `'fast'`, `'balanced'`, `'best'`.
        smoothness: Above 1 gives stiffer motion; below 1 follows finer detail. From 0.5 to 4.0.
        interpolation: How the corrected frames are resampled. Cubic blurs less, and takes longer. One of `'linear'`, `'cubic'`.
        device: Where to compute. Auto takes a CUDA GPU if there is one. One of `'auto'`, `'cpu'`, `'cuda'`.

    Returns:
        The corrected series, each frame's transform, and curves of the motion.

    Raises:
        InputError: The series or a setting cannot be used.
    """

def track(
    cine: io.CineSource,
    output: PathLike | None = None,
    *,
    labels: io.LabelsSource | None = None,
    spacing_mm: io.SpacingMm | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    reference_frame: int | None = None,
    myocardium: str | None = None,
    model: PathLike | None = None,
    preset: Literal['fast', 'balanced', 'best'] = 'balanced',
    smoothness: float = 1.0,
    device: Literal['auto', 'cpu', 'cuda'] = 'auto',
) -> Tracking:
    """Follow one heartbeat through a cine series, and measure its volumes, ejection fraction and strain.

    With a `model` and no labels, the model segments every frame, and end-diastole is the reference frame. If a label is
    the myocardium, its motion is made to keep its volume. There is no linear alignment.

    Args:
        cine: The frames: a 4D file, a DICOM folder, a 4D SimpleITK or nibabel image, a list of 3D images, or an
            array or tensor that is indexed (frame, z, y, x).
        output: A folder to save the result in.
        labels: The segmentation of the reference frame, or a 4D label map from which that frame is taken. With
            neither labels nor a model, only the motion is found.
        spacing_mm: The size of the voxels, (z, y, x), if the frames are arrays or tensors.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.
        reference_frame: The frame that the labels belong to, counted from 0. Take end-diastole for strain. Default: 0, or the end-diastole that the model finds if no labels are given. From 0 to 1,000.
        myocardium: The label or segment whose strain is wanted. With none, the one that rings another, if there is one.
        model: A shipped model's name, or a model file. With none, any anatomy is registered.
        preset: Fast takes less time and best takes more, for a closer match. One of `'fast'`, `'balanced'`, `'best'`.
        smoothness: Above 1 gives stiffer motion; below 1 follows finer detail. From 0.5 to 4.0.
        device: Where to compute. Auto takes a CUDA GPU if there is one. One of `'auto'`, `'cpu'`, `'cuda'`.

    Returns:
        Each frame's transform and labels, and the curves of volume and strain.

    Raises:
        InputError: The series, the labels or a setting cannot be used.
    """

def train(
    cases: PathLike,
    output: PathLike,
    *,
    atlas: PathLike | None = None,
    atlas_labels: PathLike | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    architecture: Literal['fractmorph', 'fractmorph-light', 'fractmorph-compact', 'rfr-wwanet', 'rfr-wwanet-compact'] | None = None,
    recipe: Literal['auto', 'default', 'quick', 'fractmorph', 'rfr-wwanet'] = 'auto',
    start_from: PathLike | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    batch_size: int = 1,
    learning_rate: float | None = None,
    smoothness: float = 1.0,
    labels: bool = True,
    align: bool = True,
    augment: bool = True,
    poses: Literal['auto', 'upright', 'mirrored', 'any'] = 'auto',
    validation: float = 0.1,
    shape: str | None = None,
    spacing: str | None = None,
    without: str = '',
    mixed_precision: bool = True,
    checkpoint_seconds: float = 60.0,
    seed: int = 0,
    device: Literal['auto', 'cpu', 'cuda'] = 'auto',
    purpose: str = '',
    training_data: str = '',
    limits: str = '',
    licence: str = '',
) -> ModelCard:
    """Train a model on your own scans, and write it with a plot of its training curves beside it.

    A checkpoint lies beside the output until the run ends, and the same call continues from it.

    Args:
        cases: A cases table, a folder of scans, or the ACDC download.
        output: The model file to write. Its name ends in `.safetensors`.
        atlas: The fixed image of every pair, for a model that registers scans to one atlas.
        atlas_labels: Its labels.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.
        architecture: The network. Default: the recipe's or the starting model's. One of `'fractmorph'`, `'fractmorph-light'`, `'fractmorph-compact'`, `'rfr-wwanet'`, `'rfr-wwanet-compact'`.
        recipe: The losses, optimiser and variation. Auto is quick for a paper's network, and else default. One of `'auto'`, `'default'`, `'quick'`, `'fractmorph'`, `'rfr-wwanet'`.
        start_from: Fine-tune this shipped model, model file or checkpoint.
        steps: Training steps. Default: the recipe's. From 1 to 100,000,000.
        minutes: A time budget for the whole run. The schedule is fitted to it. From 0.001 to 1,000,000.0.
        batch_size: Pairs in each step, for each process. 8 suits a GPU. From 1 to 1,024.
        learning_rate: The rate at its highest. Default: the recipe's. From 1e-07 to 1.0.
        smoothness: Multiplies the recipe's penalty on rough motion. From 0.01 to 100.0.
        labels: Learn from labels, if there are any and the recipe does. Registering needs none.
        align: Align each pair linearly first. Turn off for frames of one series.
        augment: Vary each pair as the recipe says.
        poses: In our two recipes: scans as they lie, also mirrored left to right, or turned and mirrored in any way within their slices. Auto is any for thick slices, and else upright. One of `'auto'`, `'upright'`, `'mirrored'`, `'any'`.
        validation: The share of subjects that is held out to pick the best model. 0 keeps the last. From 0.0 to 0.5.
        shape: The window in voxels, slices first, such as 16x128x128. Default: from the scans.
        spacing: Its voxels in mm, such as 10x1.8x1.8. Default: from the scans.
        without: Parts of the network to leave out, such as oblique,spectral or weighted_windows.
        mixed_precision: Run the network in bfloat16 where the processor has it.
        checkpoint_seconds: The most work that a stopped run loses. From 0.0 to 86,400.0.
        seed: Seeds the first weights, the split and the pairs' variation. From 0 to 2,147,483,647.
        device: Where to compute. Auto takes a CUDA GPU if there is one. One of `'auto'`, `'cpu'`, `'cuda'`.
        purpose: For the model's card: the scans that it is meant for.
        training_data: For the model's card: what it learnt from, and who made those data.
        limits: For the model's card: what it should not be trusted with.
        licence: For the model's card: its licence. Default: the starting model's.

    Returns:
        The new model's card.

    Raises:
        InputError: The scans or a setting cannot be used, or the output exists already.
    """
