"""Other programs' transforms give the points that those programs give. Each test needs its program."""

import shutil
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import fractmorph
from elastix_files import spline_settings, write_elastix
from fractmorph import io
from fractmorph.spatial.grid import apply_matrix
from phantoms import SHIFT_MM, about_centre, bend, phantom, phantom_grid, rotation

FIXED = phantom_grid((24, 28, 32), (3, 2, 2.4), rotation(30))
MOVING = phantom_grid((26, 30, 30), (3, 2, 2.6), rotation(-10) * [1, 1, -1])
# Some of these lie beyond the fixed image.
POINTS = apply_matrix(FIXED.index_to_world, np.random.default_rng(0).uniform(-4, np.add(FIXED.shape, 3), (300, 3)))
RAS = np.array([-1, -1, 1])


@pytest.fixture(autouse=True)
def with_a_pair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    io.write_image(phantom(FIXED)[0], "fixed.nii")
    io.write_image(phantom(MOVING, lambda points: bend(points) - SHIFT_MM)[0], "moving.nii")


def assert_maps(transform, points, expected, **hints):
    assert np.abs(expected - points).max() > 1
    assert np.linalg.norm(io.read_transform(transform, **hints).map_points(points) - expected, axis=-1).max() < 0.01


@pytest.mark.parametrize("composite", [False, True])
def test_ants(composite):
    ants = pytest.importorskip("ants", reason="ANTsPy is not installed")
    from pandas import DataFrame

    images = map(ants.image_read, ("fixed.nii", "moving.nii"))
    quick = {"reg_iterations": (3, 2, 0), "aff_iterations": (10, 5, 0, 0)}
    result = ants.registration(*images, "SyN", outprefix="out_", write_composite_transform=composite, **quick)
    for files in (result["fwdtransforms"], result["invtransforms"]):
        inverts = [True, False] if not composite and files is result["invtransforms"] else None
        expected = ants.apply_transforms_to_points(3, DataFrame(POINTS, columns=list("xyz")), files, inverts)
        assert_maps(files, POINTS, expected.to_numpy())


def test_ants_reads_a_result_and_its_inverse():
    ants = pytest.importorskip("ants", reason="ANTsPy is not installed")
    from pandas import DataFrame

    result = fractmorph.register("fixed.nii", "moving.nii", preset="fast")
    result.save("out")
    assert result.fixed_to_moving.matrix is None
    for path, transform in {
        "out/transform.h5": result.fixed_to_moving,
        "out/inverse.h5": result.moving_to_fixed,
    }.items():
        expected = ants.apply_transforms_to_points(3, DataFrame(POINTS, columns=list("xyz")), [path], [False])
        assert_maps(transform, POINTS, expected.to_numpy())


def by_transformix(itk, path, points):
    dimension = points.shape[1]
    Path("points.txt").write_text(f"point\n{len(points)}\n" + "\n".join(" ".join(map(str, p)) for p in points))
    parameters = itk.ParameterObject.New()
    parameters.ReadParameterFile(str(path))
    for key, value in {"Size": "2", "Index": "0", "Spacing": "1", "Origin": "0"}.items():
        parameters.SetParameter(key, [value] * dimension)
    parameters.SetParameter("Direction", [str(number) for number in np.eye(dimension).ravel()])
    image = itk.image_from_array(np.zeros((4,) * dimension, np.float32))
    itk.transformix_pointset(image, parameters, fixed_point_set_file_name="points.txt", output_directory=".")
    lines = Path("outputpoints.txt").read_text().splitlines()
    return np.array([line.split("OutputPoint = [")[1].split("]")[0].split() for line in lines], float)


@pytest.fixture(scope="module")
def itk():
    module = pytest.importorskip("itk", reason="ITKElastix is not installed")
    if "ParameterObject" not in dir(module):
        pytest.skip("ITKElastix is not installed")
    return module


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_registration_by_elastix(itk, dimension):
    for name in ("fixed.nii", "moving.nii") if dimension == 2 else ():
        sitk.WriteImage(sitk.ReadImage(name)[:, :, 12], name)
    parameters = itk.ParameterObject.New()
    for kind in ("translation", "rigid", "affine", "bspline"):
        stage = parameters.GetDefaultParameterMap(kind, 1)
        stage["MaximumNumberOfIterations"], stage["AutomaticTransformInitialization"] = ["10"], ["true"]
        parameters.AddParameterMap(stage)
    images = (itk.imread(name, itk.F) for name in ("fixed.nii", "moving.nii"))
    itk.elastix_registration_method(*images, parameter_object=parameters, output_directory=".")
    expected = POINTS.copy()
    expected[:, :dimension] = by_transformix(itk, "TransformParameters.3.txt", POINTS[:, :dimension])
    assert_maps("TransformParameters.3.txt", POINTS, expected)


@pytest.mark.parametrize("kind", ["ZYX", "Similarity", 1, 2, 3])
def test_elastixs_less_usual_settings(itk, kind):
    if kind == "ZYX":
        path = write_elastix(Path("t.txt"), "EulerTransform", [0.3, -0.2, 0.5, 1, 2, 3], ComputeZYX="true")
    elif kind == "Similarity":
        path = write_elastix(Path("t.txt"), "SimilarityTransform", [0.3, -0.2, 0.1, 1, 2, 3, 1.2])
    else:
        knots = phantom_grid((7, 6, 8), (14, 12, 10), rotation(30))
        settings = spline_settings(knots, kind)
        coefficients = np.random.default_rng(0).normal(0, 3, 3 * knots.voxel_count)
        path = write_elastix(Path("t.txt"), "RecursiveBSplineTransform", coefficients, **settings)
    assert_maps(path, POINTS, by_transformix(itk, path, POINTS))


@pytest.mark.skipif(not shutil.which("reg_f3d"), reason="NiftyReg is not installed")
def test_niftyreg():
    for command in (
        "reg_aladin -ref fixed.nii -flo moving.nii -aff affine.txt -res out.nii -ln 1",
        "reg_f3d -ref fixed.nii -flo moving.nii -aff affine.txt -cpp grid.nii -res out.nii -ln 1 -maxit 15",
        "reg_transform -ref fixed.nii -def affine.txt affine.nii",
        "reg_transform -ref fixed.nii -def grid.nii positions.nii",
        "reg_transform -ref fixed.nii -disp grid.nii displacements.nii",
    ):
        subprocess.run([*command.split(), "-omp", "1"], check=True, capture_output=True)
    linear, bent = (
        nibabel.load(name).get_fdata()[:, :, :, 0].swapaxes(0, 2) for name in ("affine.nii", "positions.nii")
    )
    assert_maps("affine.txt", FIXED.points(), linear * RAS, format="niftyreg")
    for name in ("grid.nii", "positions.nii", "displacements.nii"):
        assert_maps(name, FIXED.points(), bent * RAS)


@pytest.mark.parametrize(("fixed", "moving"), [("fixed.nii", "moving.nii"), ("moving.nii", "fixed.nii")])
def test_fsl(fixed, moving):
    pytest.importorskip("fsl", reason="fslpy is not installed")
    from fsl.data.image import Image
    from fsl.transform import flirt, fnirt

    np.savetxt("flirt.mat", matrix := about_centre(rotation(20), SHIFT_MM))
    to_fixed = flirt.fromFlirt(matrix, Image(moving), Image(fixed), "world", "world")
    expected = apply_matrix(np.linalg.inv(to_fixed), POINTS * RAS) * RAS
    assert_maps("flirt.mat", POINTS, expected, format="fsl", fixed=fixed, moving=moving)
    nodes = io.read_grid(fixed).points()
    field = nibabel.Nifti1Image((bend(nodes) - nodes).swapaxes(0, 2), None, nibabel.load(fixed).header)
    field.header["intent_code"] = 2006
    nibabel.save(field, "fnirt.nii")
    points = nodes[1:-1, 1:-1, 1:-1].reshape(-1, 3)
    warp = fnirt.readFnirt("fnirt.nii", Image(moving), Image(fixed), "relative")
    assert_maps("fnirt.nii", points, warp.transform(points * RAS, "world", "world") * RAS, moving=moving)
