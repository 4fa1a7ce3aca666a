"""Warping, composing, inverting, differentiating and storing transforms."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given

from fractmorph import InputError, io
from fractmorph.evaluation.strain import green_lagrange_strain
from fractmorph.spatial import DisplacementField, LabelMap, Transform, Volume, jacobian_determinant
from fractmorph.spatial.grid import affine_matrix, apply_matrix
from phantoms import about_centre, oblique_grid, phantom, phantom_grid, rotation
from strategies import transforms_with_grids


def random_points(grid, beyond=0, count=200):
    index = np.random.default_rng(0).uniform(-beyond, np.add(grid.shape, beyond - 1), (count, 3))
    return apply_matrix(grid.index_to_world, index)


def by_itk(transform, points):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


@given(transforms_with_grids())
def test_points_map_as_in_simpleitk_inside_and_outside_the_field(case):
    transform, grid = case
    points = random_points(grid, beyond=3)
    np.testing.assert_allclose(transform.map_points(points), by_itk(transform.to_sitk(), points), atol=1e-6)
    np.testing.assert_allclose(
        Transform.from_sitk(transform.to_sitk()).map_points(points), transform.map_points(points), atol=1e-6
    )


@given(transforms_with_grids())
def test_there_and_back_is_the_identity(case):
    transform, grid = case
    points = random_points(grid)
    back = transform.inverse().map_points(transform.map_points(points))
    assert np.abs((back - points) @ grid.world_to_index[:3, :3].T).max() < 0.1


@given(case=transforms_with_grids())
@pytest.mark.parametrize("suffix", [".h5", ".tfm", ".nrrd", ".nii.gz"])
def test_saving_and_reading_changes_nothing(tmp_path_factory, suffix, case):
    transform, grid = case
    path = tmp_path_factory.mktemp("transform") / f"t{suffix}"
    io.write_transform(transform, path, grid)
    points = random_points(grid)
    expected = transform.map_points(points)
    np.testing.assert_allclose(io.read_transform(path).map_points(points), expected, atol=1e-3)
    if suffix in (".h5", ".tfm"):
        other_reader = sitk.ReadTransform(str(path))
    else:
        other_reader = sitk.DisplacementFieldTransform(sitk.ReadImage(str(path), sitk.sitkVectorFloat64))
    np.testing.assert_allclose(by_itk(other_reader, points), expected, atol=1e-3)


def test_then_applies_the_first_transform_first():
    turn, shift = (
        Transform.linear(affine_matrix(rotation(90, (0, 0, 1)))),
        Transform.linear(affine_matrix(np.eye(3), (5, 0, 0))),
    )
    np.testing.assert_allclose(turn.then(shift).map_points((1, 0, 0)), (5, 1, 0), atol=1e-12)
    np.testing.assert_allclose(turn.then(shift).to_sitk().TransformPoint((1, 0, 0)), (5, 1, 0), atol=1e-12)


@pytest.mark.parametrize("left_handed", [False, True])
def test_uniform_growth_has_the_known_jacobian_and_strain(left_handed):
    grid = oblique_grid(left_handed=left_handed)
    growth = Transform((DisplacementField(0.1 * grid.points(), grid),))
    np.testing.assert_allclose(jacobian_determinant(growth, grid).array, 1.331, atol=1e-4)
    np.testing.assert_allclose(green_lagrange_strain(growth, grid.centre[None], rotation(50)[:1], 1), 0.105, atol=1e-6)


def test_the_jacobian_has_no_seams_between_slabs(monkeypatch):
    grid = oblique_grid()
    bent = Transform((DisplacementField(np.sin(grid.points() / 5), grid),))
    whole = jacobian_determinant(bent, grid).array
    monkeypatch.setattr("fractmorph.spatial.voxel_map._VOXELS_AT_ONCE", 1)
    monkeypatch.setattr("fractmorph.spatial.jacobian._LEAST_SLICES_PER_SLAB", 2)
    np.testing.assert_allclose(jacobian_determinant(bent, grid).array, whole, atol=1e-5)


@pytest.mark.parametrize("start", [(-2, 3, 0), (1, -20, 1), (500, 0, 0)])
def test_a_part_of_the_same_lattice_is_cropped_and_padded_as_itk_resamples_it(start):
    grid = oblique_grid()
    scan = Volume(np.random.default_rng(0).random(grid.shape), grid)
    part = grid.region(start, (9, 24, 5))
    expected = sitk.Resample(scan.to_sitk(), part.sitk_image(np.zeros(part.shape)), defaultPixelValue=-1)
    np.testing.assert_allclose(Transform().warp(scan, part, outside=-1).array, sitk.GetArrayFromImage(expected))


def test_warping_keeps_label_values_and_type():
    labels = phantom()[1]
    odd = LabelMap(np.array([0, 1, 7, 614454277], np.int32)[labels.array], labels.grid)
    warped = Transform.linear(about_centre(rotation(17))).warp(odd, oblique_grid((25, 31, 33)))
    assert warped.array.dtype == np.int32
    assert warped.values() == [1, 7, 614454277]


def test_whole_numbers_are_rounded_when_interpolated():
    grid = phantom_grid((2, 2, 4), (1, 1, 1))
    ramp = Volume(np.broadcast_to(np.arange(4, dtype=np.int16), grid.shape).copy(), grid)
    warped = Transform.linear(affine_matrix(np.eye(3), (0.8, 0, 0))).warp(ramp, grid)
    assert warped.array.dtype == np.int16
    assert warped.array[0, 0].tolist() == [1, 2, 3, 0]


@pytest.mark.parametrize("outside", [-1000, np.nan])
def test_a_value_outside_that_the_image_cannot_hold_is_refused(outside):
    grid = oblique_grid()
    with pytest.raises(InputError, match="uint16, which cannot be"):
        Transform.linear(np.eye(4)).warp(Volume(np.ones(grid.shape, np.uint16), grid), grid, outside=outside)


def test_the_inverse_does_not_depend_on_its_chunks_or_threads(monkeypatch):
    grid = oblique_grid()
    vectors = 1.5 * np.sin(grid.points()[..., ::-1] / 2.5)
    bent, points = Transform((DisplacementField(vectors, grid),)), random_points(grid, beyond=-2)
    whole = bent.inverse().map_points(bent.map_points(points))
    assert np.linalg.norm(whole - points, axis=1).mean() < 0.05
    monkeypatch.setattr("fractmorph.spatial.newton.POINTS_AT_ONCE", 1000)
    monkeypatch.setattr(sitk.ProcessObject, "GetGlobalDefaultNumberOfThreads", lambda: 3)
    np.testing.assert_allclose(bent.inverse().map_points(bent.map_points(points)), whole, atol=0.02)


def test_a_faded_field_is_whole_on_its_grid_and_zero_at_its_rim():
    grid = oblique_grid()
    field = DisplacementField(np.broadcast_to(grid.voxel_vectors @ (4, 4, 4), (*grid.shape, 3)), grid).faded()
    np.testing.assert_allclose(
        field.map_points(grid.corners()) - grid.corners(), [grid.voxel_vectors @ (4, 4, 4)] * 8, atol=1e-4
    )
    assert not any(np.take(field.vectors, (0, -1), axis).any() for axis in range(3))


def test_slices_that_bend_sharply_are_subdivided_without_changing_the_mapping():
    grid = phantom_grid((8, 12, 12), (10, 2, 2))
    vectors = np.zeros((*grid.shape, 3), np.float32)
    vectors[4, ..., 0] = 5
    field = DisplacementField(vectors, grid)
    finer, points = field.for_any_interpolation(), random_points(grid)
    assert finer.grid.shape[0] > 2 * 7
    assert finer.grid.shape[1:] == (12, 12)
    np.testing.assert_allclose(finer.map_points(points), field.map_points(points), atol=1e-5)


def test_another_programs_b_spline_is_applied_exactly_and_inverted():
    grid = oblique_grid((21, 31, 25))
    spline = sitk.BSplineTransformInitializer(grid.sitk_image(np.zeros(grid.shape)), [2, 3, 2])
    spline.SetParameters(np.random.default_rng(0).normal(0, 2, spline.GetNumberOfParameters()).tolist())
    transform, points = io.read_transform(spline), random_points(grid, beyond=-3)
    np.testing.assert_allclose(transform.map_points(points), by_itk(spline, points), atol=1e-9)
    np.testing.assert_allclose(transform.inverse().map_points(by_itk(spline, points)), points, atol=0.1)


def test_transforms_saved_by_slicer_are_read_or_refused_by_name(data):
    folder = data / "formats" / "transforms"
    for name in ("affine.tfm", "BSplineLinearCompositeTransform.h5"):
        expected = sitk.ReadTransform(str(folder / name)).TransformPoint((3, 4, 5))
        np.testing.assert_allclose(io.read_transform(folder / name).map_points((3, 4, 5)), expected, atol=1e-9)
    assert io.read_transform(folder / "deform2x2x2_ras.nrrd").steps[0].grid.shape == (2, 2, 2)
    with pytest.raises(InputError, match=r"TpsTransform\.h5 .* grid transform"):
        io.read_transform(folder / "TpsTransform.h5")


def test_useless_transforms_are_refused(tmp_path):
    io.write_image(phantom()[0], tmp_path / "scan.nrrd")
    with pytest.raises(InputError, match="not a displacement field"):
        io.read_transform(tmp_path / "scan.nrrd")
    with pytest.raises(InputError, match="order 0 tears"):
        io.read_transform(sitk.BSplineTransform(3, 0))
    with pytest.raises(InputError, match="flattens space"):
        io.read_transform(sitk.ScaleTransform(3, (1, 0, 1)))
