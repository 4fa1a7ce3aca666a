"""Other registration tools, each with its default or quick-start settings. Only `greedy_tuned` is tuned.

Each takes float32 SimpleITK images scaled to [0, 1], and whether to fit an affine transform first. It does the timed
work, and returns a function that converts its answer to a fixed-to-moving SimpleITK transform.
"""

import io
import tempfile

import numpy as np
import SimpleITK as sitk

from fractmorph.io import read_transform
from fractmorph.spatial import LPS_TO_RAS, DisplacementField, Grid, Transform

_FEWEST_GREEDY_SLICES = 17


def greedy(fixed, moving, affine, more_flags=""):
    """NCC over 2×2×2, 100×50×10 iterations, single precision. It needs 16 slices, so thinner stacks are subdivided."""
    from picsl_greedy import Greedy3D

    original = fixed
    if fixed.GetDepth() < _FEWEST_GREEDY_SLICES - 1:
        fixed, moving = (_with_more_slices(image) for image in (fixed, moving))
    tool, flags = Greedy3D(), f"-i fixed moving -m NCC 2x2x2 -n 100x50x10 -float -V 0 {more_flags}"
    if affine:
        tool.execute(
            f"{flags} -a -dof 12 -ia-image-centers -o linear",
            fixed=fixed,
            moving=moving,
            linear=None,
            out=io.StringIO(),
        )
        flags += " -it linear"
    tool.execute(f"{flags} -o field", fixed=fixed, moving=moving, field=None, out=io.StringIO())

    def answer():
        field = DisplacementField.from_sitk(sitk.Resample(tool["field"], original, useNearestNeighborExtrapolator=True))
        linear = LPS_TO_RAS @ tool["linear"] @ LPS_TO_RAS if affine else np.eye(4)
        return Transform((field,)).then(Transform.linear(linear)).to_sitk()

    return answer


def greedy_tuned(fixed, moving, affine):
    """With less smoothing of the field, which was the best of five settings on eight cardiac pairs."""
    return greedy(fixed, moving, affine, "-s 2vox 0.3vox")


def _with_more_slices(image):
    grid = Grid.from_sitk(image)
    finer = grid.region(
        0, (_FEWEST_GREEDY_SLICES, *grid.shape[1:]), ((grid.shape[0] - 1) / (_FEWEST_GREEDY_SLICES - 1), 1, 1)
    )
    return sitk.Resample(image, finer.sitk_image(np.zeros(finer.shape, np.uint8)))


def elastix(fixed, moving, affine):
    """The default affine and B-spline parameter maps."""
    import itk

    images = []
    for image in (fixed, moving):
        images.append(itk.image_from_array(sitk.GetArrayFromImage(image)))
        images[-1]["origin"], images[-1]["spacing"] = image.GetOrigin()[::-1], image.GetSpacing()[::-1]
        images[-1].SetDirection(np.reshape(image.GetDirection(), (3, 3)))
    stages = itk.ParameterObject.New()
    for name in ("affine", "bspline") if affine else ("bspline",):
        stages.AddParameterMap(stages.GetDefaultParameterMap(name))
    _, fitted = itk.elastix_registration_method(*images, parameter_object=stages)

    def answer():
        with tempfile.TemporaryDirectory() as folder:
            field = itk.transformix_deformation_field(images[1], fitted, output_directory=folder)
        return DisplacementField(itk.array_from_image(field), Grid.from_sitk(fixed)).to_sitk()

    return answer


def ants(fixed, moving, affine):
    """SyN with cross-correlation of radius 2, 100×70×20 iterations."""
    kind, start = ("SyN", None) if affine else ("SyNOnly", "Identity")
    syn = {"syn_metric": "CC", "syn_sampling": 2, "reg_iterations": (100, 70, 20)}
    return _by_ants(fixed, moving, type_of_transform=kind, initial_transform=start, **syn)


def ants_rigid(fixed, moving, affine):
    """The default rigid registration, by mutual information."""
    return _by_ants(fixed, moving, type_of_transform="Rigid")


def _by_ants(fixed, moving, **options):
    import ants as antspy

    with tempfile.TemporaryDirectory() as folder:
        for name, image in (("fixed", fixed), ("moving", moving)):
            sitk.WriteImage(image, f"{folder}/{name}.nii")
        files = antspy.registration(
            *(antspy.image_read(f"{folder}/{name}.nii") for name in ("fixed", "moving")),
            outprefix=f"{folder}/",
            **options,
        )["fwdtransforms"]
        steps = [step for file in files for step in read_transform(file).steps]
    return Transform(tuple(steps)).to_sitk


PEERS = {"greedy": greedy, "greedy_tuned": greedy_tuned, "elastix": elastix, "ants": ants, "ants-rigid": ants_rigid}
