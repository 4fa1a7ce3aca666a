"""`apply` with no reference, on series, colours and 2D images; 2D transforms; and `jacobian`."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Picture

import fractmorph
from fractmorph import InputError, io
from fractmorph.cli import main
from fractmorph.spatial import DisplacementField, Grid, LabelMap, Transform, Volume
from fractmorph.spatial.grid import affine_matrix
from phantoms import CENTRE, about_centre, bend, oblique_grid, phantom, phantom_grid, rotation, shifted

GRID = oblique_grid((15, 27, 25))
SCAN = phantom(GRID)[0]
BENT = Transform((DisplacementField(bend(GRID.points()) - GRID.points(), GRID),))
FAR_MM = np.array([100.0, -100, 50])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    assert main(command.split()) == 0


def shift(by):
    return Transform.linear(affine_matrix(np.eye(3), by))


def centroid(image):
    return np.average(image.grid.points().reshape(-1, 3), 0, image.array.ravel())


def far_away(kind):
    """A transform that moves points by `FAR_MM`, wherever they land on `GRID`."""
    around = phantom_grid((20, 20, 20), (5, 5, 5), centre=CENTRE - FAR_MM)
    if kind == "field":
        return Transform((DisplacementField(np.broadcast_to(FAR_MM, (*around.shape, 3)), around),))
    if kind == "spline":
        spline = sitk.BSplineTransformInitializer(around.sitk_image(np.zeros(around.shape)), [1, 1, 1])
        spline.SetParameters(np.repeat(FAR_MM, 64).tolist())
        return io.read_transform(spline)
    return shift(FAR_MM)


@pytest.mark.parametrize(
    ("kind", "to"), [("matrix", "fixed"), ("matrix", "moving"), ("field", "fixed"), ("spline", "fixed")]
)
def test_a_dose_that_leaves_its_grid_is_all_kept_and_only_once(kind, to, capsys):
    dose = Volume(np.float32(30 + 30 * np.exp(-np.square((GRID.points() - CENTRE) / 15).sum(-1))), GRID)
    io.write_image(dose, "dose.nrrd")
    io.write_transform(far_away(kind), "t.h5")
    run(f"apply t.h5 dose.nrrd --to {to} -o out.nrrd")
    carried = io.read_volume("out.nrrd")
    assert carried.grid.shape == GRID.shape
    assert carried.array.sum() == pytest.approx(dose.array.sum(), rel=0.005)
    np.testing.assert_allclose(centroid(carried), CENTRE + (FAR_MM if to == "moving" else -FAR_MM), atol=1.5)
    assert "its grid was moved" in capsys.readouterr().out


def test_an_image_that_is_turned_bent_and_enlarged_is_all_kept():
    transform = Transform.linear(about_centre(rotation(40) * 0.7)).then(BENT)
    solid = Volume(np.ones(GRID.shape, np.float32), GRID)
    carried = fractmorph.apply(transform, solid)
    with_room = transform.warp(solid, carried.grid.region(-8, np.add(carried.grid.shape, 16)))
    assert carried.array.sum() == with_room.array.sum() > 2 * solid.array.sum()


def test_labels_keep_their_grid_until_one_would_leave_it():
    array = np.zeros(GRID.shape, np.uint8)
    array[5:9, 9:15, 9:15] = 7
    near, far = (fractmorph.apply(shift((by, 0, 0)), LabelMap(array, GRID)) for by in (4, 25))
    assert near.grid.matches(GRID)
    assert not far.grid.matches(GRID)
    assert np.count_nonzero(far.layers[0].array) == np.count_nonzero(array)


def test_a_reference_that_nothing_lands_on_is_refused():
    with pytest.raises(InputError, match="Nothing of the image lands on the reference"):
        fractmorph.apply(shift(FAR_MM), SCAN, reference=GRID)
    corner = np.zeros(GRID.shape, np.uint8)
    corner[0, 0, 0] = 1
    assert (
        "is empty"
        in fractmorph.apply(Transform(), LabelMap(corner, GRID), reference=GRID.region(5, (3, 3, 3))).notes[0]
    )


def test_a_result_past_the_size_limit_is_refused():
    with pytest.raises(InputError, match="size of the image after the transform"):
        fractmorph.apply(Transform.linear(np.diag([0.01, 0.01, 0.01, 1])), SCAN)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_every_frame_is_carried_and_the_time_between_them_is_kept(suffix):
    frames = [shifted(GRID, np.full(3, step))[0].array.astype(np.int16) for step in range(3)]
    series = sitk.JoinSeries([GRID.sitk_image(frame) for frame in frames], 0, 2.5)
    sitk.WriteImage(series, f"series{suffix}")
    io.write_transform(BENT, "t.h5")
    run(f"apply t.h5 series{suffix} --reference series{suffix} -o out{suffix}")
    carried = sitk.ReadImage(f"out{suffix}")
    assert (carried.GetPixelID(), carried.GetSpacing()[3]) == (sitk.sitkInt16, 2.5)
    expected = [BENT.warp(Volume(frame, GRID), GRID).array for frame in frames]
    np.testing.assert_allclose(sitk.GetArrayFromImage(carried), expected, atol=1)


def test_a_series_of_labels_gets_no_new_value_and_milliseconds_become_seconds():
    labels = phantom(GRID)[1].array.T
    image = nibabel.Nifti1Image(np.stack([labels * 10, labels * 30], -1), np.eye(4))
    image.header.set_xyzt_units("mm", "msec")
    image.header.set_zooms((1, 1, 1, 40))
    carried = fractmorph.apply(shift((0.4, 0.3, 0.2)), image, interpolation="cubic")
    assert set(np.unique(carried.array)) == {0, *np.unique(image.dataobj)}
    assert carried.frame_interval == pytest.approx(0.04)
    assert "nearest neighbour" in carried.notes[0]


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".nii.gz"])
@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3), (20, 30, 4)])
def test_a_picture_keeps_its_colours_and_stays_2d(shape, suffix):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Picture.fromarray(pixels).save("in.png")
    sitk.WriteTransform(sitk.TranslationTransform(2, (3, 0)), "t.tfm")
    run(f"apply t.tfm in.png --reference in.png -o out{suffix}")
    run(f"apply t.tfm out{suffix} --reference in.png -o twice.nrrd")
    twice = sitk.ReadImage("twice.nrrd")
    assert twice.GetDimension() == 2
    np.testing.assert_array_equal(sitk.GetArrayFromImage(twice)[:, :-6], pixels[:, 6:])


@pytest.mark.parametrize(("name", "message"), [("a.png", "a 3D image"), ("b.png", "these float32 values")])
def test_a_picture_that_would_lose_slices_or_values_is_refused(name, message):
    image = SCAN if name == "a.png" else Volume(SCAN.array[7:8], GRID.region(0, (1, *GRID.shape[1:])))
    with pytest.raises(InputError, match=f"{name} cannot hold {message}"):
        io.write_image(image, name)
    assert not Path(name).exists()


def test_a_tiff_holds_a_volume_of_floats_with_a_note_on_its_place(capsys):
    io.write_image(SCAN, "scan.nrrd")
    io.write_transform(shift((0, 0, 0)), "t.h5")
    run("apply t.h5 scan.nrrd -o out.tiff")
    np.testing.assert_allclose(io.read_volume("out.tiff").array, SCAN.array, atol=1e-3)
    assert "cannot hold where the image lies" in capsys.readouterr().out


def test_cubic_interpolation_is_truer_than_linear():
    by, inner = np.array([0.6, 0.5, 1.1]), (slice(3, -3),) * 3
    truth = shifted(GRID, -by)[0].array
    errors = [
        np.abs(fractmorph.apply(shift(by), SCAN, reference=GRID, interpolation=way).array - truth)[inner].mean()
        for way in ("linear", "cubic")
    ]
    assert errors[1] < errors[0] / 3


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_cubic_interpolation_neither_wraps_around_nor_turns_negative_nor_spreads_gaps(dtype):
    grid, outside = Grid((3, 3, 20), np.eye(4)), 0 if dtype == np.uint8 else -1000
    edge = np.broadcast_to(np.repeat([0, 255], 10), grid.shape).astype(dtype)
    if dtype == np.float32:
        edge[0, 0, 15] = np.nan
    options = {"reference": grid, "interpolation": "cubic", "outside": outside}
    carried = fractmorph.apply(shift((0, 0, 1.4)), Volume(edge, grid), **options).array
    assert 0 <= carried[..., :8].min() <= carried[..., :8].max() < 15
    assert np.nanmin(carried[..., 9:19]) > 240
    assert (carried[..., 19] == outside).all()
    assert np.isnan(carried).sum() == (dtype == np.float32)


def test_apply_gives_the_notes_that_register_gives(capsys):
    array = SCAN.array.T.copy()
    array[3, 4, 5] = np.nan
    image = nibabel.Nifti1Image(array, np.diag([2.0, 2, 3, 1]))
    image.set_qform(affine_matrix(np.diag([2.0, 2, 3]), 5), 1)
    for name in ("fixed.nii", "moving.nii"):
        nibabel.save(image, name)
    notes = fractmorph.register("fixed.nii", "moving.nii", transform="rigid", align=False).notes
    # The values of a reference are not used, so its gaps do not matter.
    expected = [note for note in notes if "disagree" in note or "voxels of moving.nii are NaN" in note]
    assert len(expected) == 3
    io.write_transform(shift((1, 1, 1)), "t.h5")
    run("apply t.h5 moving.nii --reference fixed.nii -o out.nii")
    printed = capsys.readouterr().out
    assert all(f"Note: {note}" in printed for note in expected)


def test_a_2d_pair_gives_a_transform_that_simpleitk_applies_in_2d():
    grid = phantom_grid((1, 48, 64), (1, 1, 1.25), rotation(20, (0, 0, 1)), CENTRE * (1, 1, 0))
    to_slice = np.array([0, 0, CENTRE[2]])
    for name, to_anatomy in (("fixed", lambda p: bend(p) * (1, 1, 0) + to_slice), ("moving", lambda p: p + to_slice)):
        sitk.WriteImage(phantom(grid, to_anatomy)[0].to_sitk()[:, :, 0], f"{name}.nii.gz")
    run("register fixed.nii.gz moving.nii.gz -o out")
    fixed, moving, warped = map(sitk.ReadImage, ("fixed.nii.gz", "moving.nii.gz", "out/warped.nii.gz"))
    there, back = sitk.ReadTransform("out/transform.h5"), sitk.ReadTransform("out/inverse.h5")
    pulled = sitk.Resample(moving, fixed, there)
    assert np.abs(sitk.GetArrayFromImage(pulled - warped)).max() < 0.01
    errors = [np.abs(sitk.GetArrayFromImage(image - fixed)).mean() for image in (moving, pulled)]
    assert errors[1] < errors[0] / 4
    point = CENTRE[:2].tolist()
    np.testing.assert_allclose(back.TransformPoint(there.TransformPoint(point)), point, atol=0.1)
    run("apply out/transform.h5 --reference fixed.nii.gz -o field.nii.gz")
    assert sitk.ReadImage("field.nii.gz").GetNumberOfComponentsPerPixel() == 2
    for name in ("out/transform.h5", "field.nii.gz"):
        carried = fractmorph.apply(name, moving, reference=fixed).to_sitk()
        assert np.abs(sitk.GetArrayFromImage(carried - warped)).max() < 0.1


@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_a_2d_b_spline_is_read_and_written_exactly(suffix):
    spline = sitk.BSplineTransformInitializer(sitk.Image(30, 20, sitk.sitkUInt8), [3, 2])
    spline.SetParameters(np.random.default_rng(0).normal(0, 2, spline.GetNumberOfParameters()).tolist())
    chain = sitk.CompositeTransform([sitk.Euler2DTransform((3, 4), 0.3), spline])
    io.write_transform(io.read_transform(chain), f"t{suffix}")
    expected = chain.TransformPoint((11, 7))
    np.testing.assert_allclose(sitk.ReadTransform(f"t{suffix}").TransformPoint((11, 7)), expected, atol=1e-9)
    np.testing.assert_allclose(io.read_transform(f"t{suffix}").map_points((11, 7, 40)), (*expected, 40), atol=1e-9)


@pytest.mark.parametrize("function", [fractmorph.apply, fractmorph.jacobian])
def test_a_2d_transform_is_refused_for_a_volume(function):
    with pytest.raises(InputError, match="The transform is 2D"):
        function(sitk.Euler2DTransform(), SCAN)


@pytest.mark.parametrize("shape", [GRID.shape, (1, 9, 8)])
def test_the_jacobian_of_a_chain_and_its_logarithm(shape):
    grid = oblique_grid(shape, left_handed=True)
    io.write_image(phantom(grid)[0], "fixed.nrrd")
    io.write_transform(Transform.linear(about_centre(1.1 * rotation(30))), "grow.tfm")
    io.write_transform(Transform.linear(about_centre(np.diag([2, 1, 1]))), "stretch.mat")
    run("jacobian grow.tfm --reference fixed.nrrd -o plain.nii.gz")
    run("jacobian grow.tfm --then stretch.mat --reference fixed.nrrd --log -o log.nrrd")
    assert io.read_grid("plain.nii.gz").matches(grid)
    np.testing.assert_allclose(io.read_volume("plain.nii.gz").array, 1.331, atol=1e-3)
    np.testing.assert_allclose(io.read_volume("log.nrrd").array, np.log(2.662), atol=1e-3)


def test_folds_are_counted_and_have_no_logarithm():
    vectors = np.zeros((*GRID.shape, 3))
    vectors[7, 10, 10] = 4 * GRID.voxel_vectors[:, 2]
    folded = Transform((DisplacementField(vectors, GRID),))
    assert fractmorph.jacobian(folded, GRID).array[7, 10, 11] == pytest.approx(-1, abs=1e-4)
    logarithm = fractmorph.jacobian(folded, GRID, log=True)
    assert np.argwhere(np.isnan(logarithm.array)).tolist() == [[7, 10, 11]]
    assert "folds at 1 voxels" in logarithm.notes[0]
