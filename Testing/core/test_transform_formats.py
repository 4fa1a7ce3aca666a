"""Other programs' transforms, chains of them, and files that are damaged or are no transform at all."""

import shutil
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import fractmorph
from elastix_files import spline_settings, write_elastix
from fractmorph import InputError, io
from fractmorph.batch.fingerprint import content_digest
from fractmorph.cli import main
from fractmorph.registration.inputs import Inputs, InputsOnDisk
from fractmorph.spatial import LPS_TO_RAS, DisplacementField, Landmarks, Transform
from fractmorph.spatial.grid import affine_matrix, apply_matrix
from phantoms import CENTRE, SHIFT_MM, about_centre, bend, oblique_grid, phantom, phantom_grid, rotation

GRID = oblique_grid()
NODES = GRID.points()
POINTS = NODES[::4, ::4, ::6].reshape(-1, 3)
KNOTS = phantom_grid((7, 6, 8), (14, 12, 10), rotation(30))
POSE = about_centre(rotation(25) * [1.1, 0.9, 1], 10 * SHIFT_MM)
RAS = np.array([-1, -1, 1])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_maps(transform, expected, points=POINTS, **hints):
    np.testing.assert_allclose(io.read_transform(transform, **hints).map_points(points), expected, rtol=0, atol=1e-3)


def by_itk(transform, points=POINTS):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def by_spline(coefficients, knots, points, order=3):
    index = apply_matrix(knots.world_to_index, points).T
    return np.stack([ndimage.map_coordinates(c, index, order=order, prefilter=False) for c in coefficients], -1)


def save_nifti(name, array, grid=GRID, **fields):
    """`array` is (D, H, W, ...), and is stored as it is."""
    image = nibabel.Nifti1Image(np.float32(array).swapaxes(0, 2), (LPS_TO_RAS @ grid.index_to_world)[:, [2, 1, 0, 3]])
    for key, value in fields.items():
        image.header[key] = value
    nibabel.save(image, name)
    return name


def save_ants():
    """A warp and a matrix, and where ANTs takes `POINTS` through them."""
    sitk.WriteImage(GRID.sitk_image(bend(NODES) - NODES), "out_1Warp.nii.gz")
    sitk.WriteTransform(Transform.linear(POSE).to_sitk(), "out_0GenericAffine.mat")
    return ["out_1Warp.nii.gz", "out_0GenericAffine.mat"], apply_matrix(POSE, bend(POINTS))


def test_a_chain_is_taken_by_every_command(capsys):
    (warp, matrix), ends = save_ants()
    for name, points in (("fixed.csv", POINTS), ("moving.csv", ends)):
        io.write_landmarks(Landmarks(points, tuple(map(str, range(len(points))))), Path(name))
    assert main(f"apply {warp} --then {matrix} fixed.csv --to moving -o there.csv".split()) == 0
    np.testing.assert_allclose(io.read_landmarks("there.csv").points, ends, atol=1e-3)
    assert main(f"apply {warp} --then {matrix} -o both.h5".split()) == 0
    assert_maps("both.h5", ends)
    scoring = f"evaluate {warp} --then {matrix} --fixed-landmarks fixed.csv --moving-landmarks moving.csv"
    assert main(scoring.split()) == 0
    assert "largest 0.00 mm" in capsys.readouterr().out
    scores = fractmorph.evaluate(transform=[warp, matrix], fixed_landmarks=POINTS, moving_landmarks=ends)
    assert max(scores.landmarks.after_mm) < 1e-3
    assert main(f"apply {warp} --then {matrix} -o {matrix} --overwrite".split()) == 1


def test_a_registration_starts_from_a_chain_and_never_writes_over_a_link_of_it(capsys):
    chain, ends = save_ants()
    io.write_image(phantom(GRID)[0], "scan.nrrd")
    paths = Inputs.read("scan.nrrd", "scan.nrrd", initial_transform=chain).paths
    assert_maps(InputsOnDisk(paths).initial_transform, ends)
    io.write_transform(Transform.linear(POSE), "out/transform.h5")
    register = ["register", "scan.nrrd", "scan.nrrd", "-o", "out", "--then", "out/transform.h5"]
    assert main([*register, "--initial-transform", chain[0]]) == 1
    assert "overwrite the input" in capsys.readouterr().err
    assert main(register) == 1
    assert "no transform to follow" in capsys.readouterr().err


def test_the_matrix_before_an_inverse_warp_of_ants_is_inverted():
    warp, matrix = save_ants()[0]
    shutil.copy(warp, "out_1InverseWarp.nii.gz")
    assert_maps([matrix, "out_1InverseWarp.nii.gz"], bend(POINTS), apply_matrix(POSE, POINTS))
    assert_maps([matrix, warp], bend(POINTS), apply_matrix(np.linalg.inv(POSE), POINTS))


@pytest.mark.parametrize("chain", [[], [sitk.Euler2DTransform(), sitk.Euler3DTransform()]])
def test_an_empty_or_mixed_chain_is_refused(chain):
    with pytest.raises(InputError, match=r"is empty|both 2D and 3D"):
        io.read_transform(chain)


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        *{"Affine": 12, "Euler3D": 6, "Versor": 3, "VersorRigid3D": 6, "QuaternionRigid": 7}.items(),
        *{"Similarity3D": 7, "ScaleVersor3D": 9, "ScaleSkewVersor3D": 15}.items(),
        *{"Translation": 3, "Scale": 3, "ScaleLogarithmic": 3, "Identity": 0}.items(),
        *{"Euler2D": 3, "Rigid2D": 3, "Similarity2D": 4}.items(),
    ],
)
def test_each_linear_kind_of_itk_is_read_as_itk_reads_it(kind, count):
    dimension = 2 if "2D" in kind else 3
    numbers = " ".join(map(str, np.random.default_rng(0).uniform(0.1, 0.5, count)))
    centre = "" if kind in ("Translation", "Identity") else " ".join(map(str, CENTRE[:dimension]))
    text = (
        f"Transform: {kind}Transform_double_{dimension}_{dimension}\nParameters: {numbers}\nFixedParameters: {centre}\n"
    )
    Path("t.tfm").write_text(f"#Insight Transform File V1.0\n{text}")
    # As Windows' Notepad saves it.
    Path("T2.TFM").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    expected = POINTS.copy()
    expected[:, :dimension] = by_itk(sitk.ReadTransform("t.tfm"), POINTS[:, :dimension])
    assert_maps("t.tfm", expected)
    assert_maps("T2.TFM", expected)


@pytest.mark.parametrize("suffix", [".h5", ".tfm", ".mat"])
def test_what_simpleitk_writes_is_read_as_it_was(suffix):
    turn = sitk.Euler3DTransform(CENTRE.tolist(), 0.1, 0.2, 0.3)
    turn.SetComputeZYX(True)
    spline = sitk.BSplineTransformInitializer(GRID.sitk_image(NODES[..., 0]), [2, 3, 2], 2)
    spline.SetParameters(np.random.default_rng(0).normal(0, 2, spline.GetNumberOfParameters()).tolist())
    transforms = [sitk.TranslationTransform(3, SHIFT_MM.tolist()), turn, spline]
    # ITK cannot write a composite as .mat.
    for transform in (
        transforms if suffix == ".mat" else [*transforms, sitk.CompositeTransform(transforms), sitk.Transform()]
    ):
        sitk.WriteTransform(transform, f"t{suffix}")
        assert_maps(f"t{suffix}", by_itk(transform))


def write_elastix_chain(folder, suffix=".txt", seed=0):
    """A rigid stage and then a B-spline; and where they take `POINTS`."""
    angles, coefficients = (0.1, -0.2, 0.3 + seed), np.random.default_rng(seed).normal(0, 2, (3, *KNOTS.shape))
    rigid = write_elastix(folder / f"TransformParameters.0{suffix}", "EulerTransform", [*angles, 1, 2, 3])
    spline = folder / f"TransformParameters.1{suffix}"
    write_elastix(spline, "BSplineTransform", coefficients.ravel(), rigid, **spline_settings(KNOTS))
    turned = by_itk(sitk.Euler3DTransform(CENTRE.tolist(), *angles, (1, 2, 3)))
    index = apply_matrix(KNOTS.world_to_index, turned)
    is_inside = ((index >= 1) & (index < np.subtract(KNOTS.shape, 2))).all(1, keepdims=True)
    return rigid, spline, turned + is_inside * by_spline(coefficients, KNOTS, turned)


@pytest.mark.parametrize("suffix", [".txt", ".toml"])
def test_an_elastix_file_brings_the_stages_that_it_links_to_once(suffix):
    rigid, spline, ends = write_elastix_chain(Path("run"), suffix)
    assert_maps(spline, ends)
    assert_maps([rigid, spline], ends)
    assert_maps([spline, spline], io.read_transform(spline).map_points(ends))
    before = content_digest("initial_transform", spline)
    write_elastix(rigid, "TranslationTransform", [1, 2, 3])
    assert content_digest("initial_transform", spline) != before


def test_elastix_files_that_were_moved_find_each_other_and_never_those_of_another_run(tmp_path):
    *_, ends = write_elastix_chain(tmp_path / "run")
    Path("run").rename("moved")
    assert_maps("moved/TransformParameters.1.txt", ends)
    write_elastix_chain(tmp_path / "run", seed=1)
    with pytest.raises(InputError, match=r"a different TransformParameters\.0\.txt lies beside it"):
        io.read_transform("moved/TransformParameters.1.txt")


def test_elastix_stages_that_lost_their_links_must_be_given_in_order():
    first = write_elastix(Path("a.txt"), "TranslationTransform", SHIFT_MM)
    second = write_elastix(Path("b.txt"), "AffineTransform", [*rotation(20).ravel(), 0, 0, 0], link="")
    assert_maps([first, second], apply_matrix(about_centre(rotation(20)), POINTS + SHIFT_MM))
    with pytest.raises(InputError, match="later stage of an elastix registration"):
        io.read_transform(second)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("SplineKernelTransform", {}, "elastix transform with the type SplineKernelTransform"),
        ("BSplineTransform", spline_settings(KNOTS) | {"GridIndex": [1, 0, 0]}, "elastix transform with a GridIndex"),
        ("EulerTransform", {"UseDirectionCosines": "false"}, "elastix transform with UseDirectionCosines"),
        ("EulerTransform", {"FixedImageDimension": 4}, "elastix transform with 4 dimensions"),
        ("EulerTransform", {"HowToCombineTransforms": "Add", "link": "a.txt"}, "elastix transform with HowToCombine"),
        ("EulerTransform", {"link": "gone.txt"}, "elastix transform gone.txt, which is missing"),
        ("EulerTransform", {"link": "b.txt"}, "elastix transform b.txt, which is missing"),
    ],
)
def test_what_elastix_alone_can_apply_is_refused_by_name(kind, settings, message):
    write_elastix(Path("a.txt"), "TranslationTransform", SHIFT_MM)
    with pytest.raises(InputError, match=message):
        io.read_transform(write_elastix(Path("b.txt"), kind, np.zeros(6), **settings))


@pytest.mark.parametrize("kind", [0, 1])
def test_niftyregs_fields_of_positions_and_of_displacements(kind):
    ends = apply_matrix(POSE, bend(NODES))
    vectors = (ends - kind * NODES) * RAS
    name = save_nifti("f.nii.gz", vectors[..., None, :], intent_code=1007, intent_name="NREG_TRANS", intent_p1=kind)
    assert_maps(name, ends, NODES)
    inner = (slice(2, -2, 3),) * 3
    np.testing.assert_allclose(io.read_transform(name).unmap_points(ends[inner]), NODES[inner], atol=0.05)


@pytest.mark.parametrize("signs", [RAS, 1])
def test_a_field_of_positions_that_does_not_say_so_is_not_taken_for_displacements(signs):
    name = save_nifti("f.nii", (bend(NODES) * signs)[..., None, :], intent_code=1007)
    with pytest.raises(InputError, match="seems to hold positions"):
        io.read_transform(name)
    assert_maps(name, NODES + bend(NODES) * signs, NODES, format="itk")


@pytest.mark.parametrize("format", ["fsl", "niftyreg"])
def test_a_field_is_not_read_as_itks_against_the_format_that_was_given(format):
    name = save_nifti("f.nii", (bend(NODES) - NODES)[..., None, :], intent_code=1007)
    with pytest.raises(InputError, match=f"not a field as the format {format} stores"):
        io.read_transform(name, format=format, moving=name)
    assert_maps([name, Transform()], bend(NODES), NODES, format=format)


def test_niftyregs_control_points_reach_the_first_voxels():
    knots = GRID.region(-5, (7, 8, 8), 5)
    positions = apply_matrix(POSE, bend(knots.points()))
    save_nifti("cpp.nii", (positions * RAS)[..., None, :], knots, intent_name="NREG_TRANS", intent_p1=2)
    assert_maps("cpp.nii", by_spline(np.moveaxis(positions, -1, 0), knots, POINTS))


def test_niftyregs_matrix_goes_by_the_sform_where_itk_goes_by_the_qform():
    np.savetxt("aladin.txt", LPS_TO_RAS @ POSE @ LPS_TO_RAS)
    assert_maps("aladin.txt", apply_matrix(POSE, POINTS), format="niftyreg")
    image = nibabel.load(save_nifti("plain.nii", NODES[..., 0]))
    image.set_qform(image.affine, 1)
    image.set_sform(affine_matrix(np.eye(3), (0, 0, 9)) @ image.affine, 2)
    nibabel.save(image, "moving.nii")
    assert_maps("aladin.txt", apply_matrix(POSE, POINTS) - (0, 0, 9), format="niftyreg", moving="moving.nii")


def in_fsl(points, grid):
    """By FSL's documentation: mm along the voxel axes, with x reversed if the header's determinant is positive."""
    index = apply_matrix(grid.world_to_index, points)[..., ::-1]
    if np.linalg.det(grid.voxel_vectors[:, ::-1]) > 0:
        index[..., 0] = grid.shape[2] - 1 - index[..., 0]
    return index * grid.spacing_mm[::-1]


@pytest.mark.parametrize("left_handed", [False, True])
def test_flirt_and_fnirt_are_converted_with_their_images(left_handed):
    fixed = oblique_grid(left_handed=left_handed)
    moving = phantom_grid((9, 8, 11), (3, 4, 2), rotation(-40) * [1 if left_handed else -1, 1, 1])
    for name, grid in (("fixed.nii", fixed), ("moving.nii", moving)):
        save_nifti(name, np.zeros(grid.shape), grid)
    np.savetxt("flirt.mat", POSE)
    assert main(["apply", "flirt.mat", "--format=fsl", "--fixed=fixed.nii", "--moving=moving.nii", "-o", "t.h5"]) == 0
    ends = io.read_transform("t.h5").map_points(POINTS)
    np.testing.assert_allclose(apply_matrix(POSE, in_fsl(ends, moving)), in_fsl(POINTS, fixed), atol=1e-3)
    nodes = fixed.points()
    vectors = in_fsl(bend(nodes), moving) - in_fsl(nodes, fixed)
    assert_maps(save_nifti("fnirt.nii", vectors, fixed, intent_code=2006), bend(nodes), nodes, moving="moving.nii")
    assert_maps(save_nifti("warp.nii", vectors, fixed), bend(nodes), nodes, format="fsl", moving="moving.nii")
    with pytest.raises(InputError, match="FSL field of positions"):
        io.read_transform(save_nifti("abs.nii", in_fsl(bend(nodes), fixed), fixed), format="fsl", moving="fixed.nii")
    with pytest.raises(InputError, match=r"FSL's FLIRT.*on its own"):
        io.read_transform(["flirt.mat", "t.h5"], format="fsl", fixed="fixed.nii", moving="moving.nii")
    with pytest.raises(InputError, match="must be the NIfTI files"):
        io.read_transform("flirt.mat", format="fsl", fixed="fixed.nii", moving=phantom(moving)[0].to_sitk())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mat", "1 0 0 4\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "FSL's FLIRT and NiftyReg"),
        ("a.txt", "1 0 0 4\n0 1 0 0\n0 0 1 0\n0 0 0 1\n", "FSL's FLIRT and NiftyReg"),
        ("a.txt", '(Transform "EulerTransform")\n(Optimizer "Simplex")\n', "settings for elastix"),
        ("a.lta", "type = 1\n", "FreeSurfer"),
        ("a.xfm", "MNI Transform File\n", "MNI transform"),
        ("a.aff12.1D", "1 0 0 0 0 1 0 0 0 0 1 0\n", "AFNI"),
        ("a.txt", "MGH_GPUIT_BSP <experimental>\n", "Plastimatch"),
        ("a.tfm", "Transform: InverseBSplineTransform_double_3_3\n", "InverseBSplineTransform"),
        ("a.nii", {"intent_code": 2006}, "FSL's FNIRT.*--moving"),
        ("a.nii", {"intent_code": 2007}, "coefficients from FSL's FNIRT"),
        ("a.nii", {"intent_code": 1007, "intent_name": "NREG_TRANS", "intent_p1": 5}, "velocity field.*NiftyReg"),
        ("a.nii", {"intent_code": 1007, "intent_name": "NREG_CPP_FILE"}, "kind of grid from NiftyReg"),
        ("a.nii", {"intent_code": 1007, "intent_name": "Mapping"}, "SPM"),
    ],
)
def test_what_is_not_certain_is_refused_by_the_name_of_its_format(name, content, message):
    if isinstance(content, str):
        Path(name).write_text(content)
    else:
        save_nifti(name, NODES[..., None, :], **content)
    with pytest.raises(InputError, match=message) as refusal:
        io.read_transform(name)
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("name", ["frames.nii.gz", "frames.nrrd", "frames.mha", "vectors.nii", "sequence.seq.nrrd"])
def test_a_scan_of_three_frames_is_no_transform(name):
    # Values this small would pass for displacements, so only the header can tell.
    scale = 1 if name.startswith("vectors") else 1e-3
    frames = np.stack([phantom(GRID, about_centre(np.eye(3), step))[0].array * scale for step in range(3)], -1)
    if name.startswith("frames"):
        sitk.WriteImage(sitk.JoinSeries([GRID.sitk_image(frames[..., n]) for n in range(3)]), name)
    else:
        sitk.WriteImage(GRID.sitk_image(frames), name)
    if name.startswith("sequence"):
        Path(name).write_bytes(Path(name).read_bytes().replace(b"kinds: vector", b"kinds: list"))
    with pytest.raises(InputError, match="image of 3 frames, not a displacement field"):
        io.read_transform(name)
    assert_maps(name, NODES + frames, NODES, format="itk")


def test_a_field_that_folds_badly_is_still_a_transform():
    vectors = np.random.default_rng(0).normal(0, 9, NODES.shape)
    io.write_image(GRID.sitk_image(vectors), "field.nrrd")
    assert_maps("field.nrrd", NODES + vectors, NODES)


EULER = "Transform: Euler3DTransform_double_3_3\nParameters: 0.1 0.2 0.3 4 5 6\nFixedParameters: 1 2 3 0\n"
HUGE = "Transform: BSplineTransform_double_3_3\nParameters: 0 0\nFixedParameters: 3000 3000 3000 0 0 0 1 1 1 "


def damage(fault):
    if fault == "cut .mat":
        name = save_ants()[0][1]
        Path(name).write_bytes(Path(name).read_bytes()[:-24])
        return name
    if fault == "huge .h5":
        io.write_transform(Transform((DisplacementField(NODES / 50, GRID),)), "t.h5")
        with h5py.File("t.h5", "r+") as file:
            file["TransformGroup/1/TransformFixedParameters"][:3] = 3000
        return "t.h5"
    if fault == "huge elastix":
        return write_elastix(
            Path("t.txt"), "BSplineTransform", [0, 0], **spline_settings(KNOTS) | {"GridSize": [3000] * 3}
        )
    if fault == "cut elastix":
        path = write_elastix(Path("t.txt"), "TranslationTransform", SHIFT_MM)
        path.write_text(path.read_text().split(" 5.0)")[0])
        return path
    texts = {
        "five numbers": EULER.replace(" 6\n", "\n"),
        "short centre": EULER.replace(" 3 0\n", "\n"),
        "two transforms": EULER * 2,
        "huge .tfm": HUGE + "1 0 0 0 1 0 0 0 1\n",
        "no direction": HUGE + "0 0 0 0 0 0 0 0 0\n",
        "empty": "",
    }
    Path("t.tfm").write_text(texts[fault])
    return "t.tfm"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cut .mat", "damaged or cut short"),
        ("cut elastix", "damaged or cut short"),
        ("five numbers", "has 5 numbers, and needs 6"),
        ("short centre", "centre of its Euler3D transform has 2 numbers"),
        ("two transforms", "lists 2 transforms"),
        ("huge .tfm", "needs 81,000,000,000"),
        ("huge .h5", "needs 81,000,000,000"),
        ("huge elastix", "needs 81,000,000,000"),
        ("no direction", "impossible"),
        ("empty", "it is empty"),
    ],
)
def test_a_damaged_transform_is_refused_in_one_line(capfd, fault, message):
    name = str(damage(fault))
    assert main(["apply", name, "-o", "out.h5"]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith(f"fractmorph: {name} ")
    assert message in line
