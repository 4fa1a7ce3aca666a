"""The B-splines that results are made of: their values, their folds, their inverse and their files."""

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

from fractmorph import io
from fractmorph.spatial import DisplacementField, Grid, LabelMap, Spline, Transform, Volume, jacobian_determinant
from fractmorph.spatial.fitting import fit_spline
from fractmorph.spatial.grid import apply_matrix
from fractmorph.spatial.raster import Raster
from phantoms import about_centre, oblique_grid, phantom_grid, rotation

TURN = Transform.linear(about_centre(rotation(12), (1, -2, 3)))


def noisy_spline(knots, order=3):
    return Spline(np.random.default_rng(0).normal(0, 1, (*knots.shape, 3)), knots, order)


def random_points(grid, beyond=0, count=300):
    index = np.random.default_rng(1).uniform(-beyond, np.add(grid.shape, beyond - 1), (count, 3))
    return apply_matrix(grid.index_to_world, index)


def by_itk(transform, points):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def fitted(values, nodes, scan):
    return fit_spline(Raster(torch.tensor(values, dtype=torch.float32), nodes), scan)


@pytest.fixture(scope="module")
def contraction():
    """As of a heart: thick slices shear, and a ball in them shrinks to a third of its width. Also the scan's grid."""
    scan = phantom_grid((8, 60, 60), (10, 1.5, 1.5), rotation(20))
    nodes = scan.coarsened(3)
    offsets = np.indices(nodes.shape) - np.reshape((3.5, 14.5, 14.5), (3, 1, 1, 1))
    nearness = np.exp(-np.square(offsets / np.reshape((2, 5, 5), (3, 1, 1, 1))).sum(0))
    values = nearness * (offsets * np.reshape((-0.2, -0.67, -0.67), (3, 1, 1, 1)) + 0.4)
    values[2, ::2] += nearness[::2]
    return Transform((fitted(values, nodes, scan).spline,)).then(TURN), scan


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("count", [20, 400])
def test_points_map_as_in_itk_within_the_domain_and_beyond(order, count):
    spline = noisy_spline(oblique_grid((7, 9, 8), left_handed=True), order)
    points = random_points(spline.knots, beyond=1, count=count)
    np.testing.assert_allclose(spline.map_points(points), by_itk(spline.to_sitk(), points), atol=1e-9)


@pytest.mark.parametrize("chain", ["spline, matrix", "matrix, spline", "spline, spline"])
@pytest.mark.parametrize("axes", ["the same", "swapped and flipped", "tilted"])
def test_images_and_labels_are_warped_as_itk_warps_them(monkeypatch, chain, axes):
    monkeypatch.setattr("fractmorph.spatial.voxel_map._VOXELS_AT_ONCE", 1000)
    knots = oblique_grid((7, 9, 8))
    parts = {"spline": Transform((noisy_spline(knots),)), "matrix": TURN}
    first, second = (parts[name] for name in chain.split(", "))
    transform, steps = first.then(second), knots.voxel_vectors * 0.43
    steps = {"swapped and flipped": steps[:, [2, 0, 1]] * (1, -1, 1), "tilted": rotation(5) @ steps}.get(axes, steps)
    grid = Grid.centred((15, 17, 16), steps, knots.centre)
    values = np.random.default_rng(2).integers(1, 100, grid.shape).astype(np.uint8)
    for image in (Volume(values.astype(np.float32), grid), LabelMap(values, grid)):
        expected = sitk.Resample(image.to_sitk(), transform.to_sitk(), image.interpolator)
        np.testing.assert_allclose(transform.warp(image, grid).array, sitk.GetArrayFromImage(expected), atol=1e-3)


@pytest.mark.parametrize("outside", [0, -1000])
@pytest.mark.parametrize("shape", [(15, 17, 16), (1, 17, 16)])
@pytest.mark.parametrize("content", [np.s_[-5:, 4:9, :6], np.s_[:0]])
def test_a_scan_with_a_plain_background_is_warped_and_rounded_as_in_itk(outside, shape, content):
    knots = oblique_grid((7, 9, 8))
    transform, grid = Transform((noisy_spline(knots),)), Grid.centred(shape, knots.voxel_vectors * 0.43, knots.centre)
    values = np.full(shape, -1000, np.int16)
    values[content] = np.random.default_rng(2).integers(1, 100, shape)[content]
    scan = Volume(values, grid)
    expected = sitk.Resample(scan.to_sitk(), transform.to_sitk(), sitk.sitkLinear, outside, sitk.sitkFloat64)
    warped = transform.warp(scan, grid, outside=outside).array
    assert warped.dtype == np.int16
    np.testing.assert_allclose(warped, sitk.GetArrayFromImage(expected), atol=0.51)


def test_a_field_on_the_outputs_own_grid_warps_as_in_itk():
    grid = oblique_grid((9, 11, 10))
    generator = np.random.default_rng(3)
    transform = Transform((DisplacementField(generator.normal(size=(*grid.shape, 3)), grid),)).then(TURN)
    scan = Volume(generator.random(grid.shape), grid)
    expected = sitk.GetArrayFromImage(sitk.Resample(scan.to_sitk(), transform.to_sitk()))
    assert expected.any()
    np.testing.assert_allclose(transform.warp(scan, grid).array, expected, atol=1e-5)


def test_the_jacobian_of_a_spline_is_that_of_itks_field():
    knots = oblique_grid((7, 9, 8))
    transform = Transform((noisy_spline(knots),)).then(TURN)
    grid = Grid.centred((15, 17, 16), knots.voxel_vectors[:, [2, 0, 1]] * 0.43, knots.centre)
    by_itk = Transform((DisplacementField.sampled(transform.to_sitk(), grid),))
    np.testing.assert_allclose(*(jacobian_determinant(each, grid).array for each in (transform, by_itk)), atol=1e-4)


def test_a_fitted_spline_passes_through_thick_slices_and_near_the_nodes_within_them():
    scan = phantom_grid((8, 40, 40), (10, 1.5, 1.5), rotation(20))
    nodes = scan.coarsened(3)
    values = np.zeros((3, *nodes.shape))
    values[2, 4] = 2
    values[1] = np.sin(np.arange(20) / 3)
    moved = fitted(values, nodes, scan).spline.map_points(nodes.points())
    found = apply_matrix(nodes.world_to_index, moved) - np.moveaxis(np.indices(nodes.shape), 0, -1)
    np.testing.assert_allclose(found[1:-1, 2:-2, 2:-2], np.moveaxis(values, 0, -1)[1:-1, 2:-2, 2:-2], atol=0.03)


@pytest.mark.parametrize("strength", [1.0, 5.0])
def test_fitting_removes_every_fold_and_leaves_the_rest_alone(strength):
    nodes = oblique_grid((26, 30, 30))
    values = np.zeros((3, *nodes.shape))
    values[:, 6:10, 6:12, 6:12] = strength * np.random.default_rng(0).normal(size=(3, 4, 6, 6))
    values[2, 22, 26, 26] = 0.3
    fine = nodes.region(0, (60, 64, 64), 0.27)
    folded = Transform((Spline(np.moveaxis(values, 0, -1) @ nodes.voxel_vectors.T, nodes),))
    assert jacobian_determinant(folded, fine).array.min() < 0
    mended = fitted(values, nodes, nodes)
    assert jacobian_determinant(Transform((mended.spline,)), fine).array.min() > 0
    assert (float(mended.field.values[2, 24, 28, 28]), mended.shrinkage) == pytest.approx((0.3, 1), abs=1e-3)


def test_there_and_back_through_the_two_files_is_within_a_tenth_of_a_voxel(contraction, tmp_path):
    transform, scan = contraction
    points = random_points(scan.region((2, 20, 20), (4, 20, 20)), count=1000)
    there = transform.map_points(points)

    def misses(back):
        return np.linalg.norm((back - points) @ scan.world_to_index[:3, :3].T, axis=1)

    io.write_transform(transform.inverse(), tmp_path / "inverse.h5")
    assert np.percentile(misses(by_itk(sitk.ReadTransform(str(tmp_path / "inverse.h5")), there)), 99) < 0.1
    assert np.percentile(misses(transform.inverse(corrected=False).map_points(there)), 99) > 0.3
    assert misses(transform.unmap_points(there)).max() < 0.001


def test_a_2d_transform_is_inverted_as_exactly_as_a_3d_one():
    scan = phantom_grid((1, 160, 160), (1, 0.1, 0.1))
    scan = Grid.centred(scan.shape, scan.voxel_vectors, (3, 4, 0))
    nodes = scan.coarsened(0.2)
    values = np.zeros((3, *nodes.shape))
    values[1:] = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 5, values[1:].shape), (0, 0, 2, 2))
    transform = Transform((fitted(values, nodes, scan).spline,)).in_plane()
    points = random_points(scan)
    there = transform.map_points(points)
    assert np.abs(there - points).max() > 0.3
    assert np.abs(transform.inverse().map_points(there) - points).max() < 0.01
    assert np.abs(transform.unmap_points(there) - points).max() < 0.0001


def test_the_file_holds_exactly_the_transform_in_under_half_its_bytes(monkeypatch, tmp_path):
    monkeypatch.setattr("fractmorph.io.hdf5_transforms._NUMBERS_PER_CHUNK", 50_000)
    nodes = oblique_grid((21, 31, 27), left_handed=True)
    values = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 10, (3, *nodes.shape)), (0, 2, 2, 2))
    spline, path = fitted(values, nodes, nodes).spline, tmp_path / "transform.h5"
    transform, points = Transform((spline,)).then(TURN), random_points(nodes, beyond=8)
    io.write_transform(transform, path)
    assert path.stat().st_size < spline.coefficients.nbytes / 2
    np.testing.assert_array_equal(io.read_transform(path).steps[0].coefficients, spline.coefficients)
    np.testing.assert_allclose(by_itk(sitk.ReadTransform(str(path)), points), transform.map_points(points), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_sheared_thick_slices_do_not_fold_from_one_voxel_to_the_next(seed):
    scan = phantom_grid((4, 60, 60), (10, 1.5, 1.5))
    nodes = scan.coarsened(3)
    noise = np.random.default_rng(seed).normal(size=(3, *nodes.shape))
    values = ndimage.gaussian_filter(noise, (0, 0, 3, 3)) * np.reshape((3, 30, 30), (3, 1, 1, 1))
    spline = fitted(values, nodes, scan).spline
    assert jacobian_determinant(Transform((spline,)), scan).array.min() > 0


@pytest.mark.parametrize("shape", [(2, 17, 16), (15, 2, 16)])
def test_a_scan_that_is_two_voxels_thick_is_interpolated_cubically(shape):
    grid = oblique_grid(shape)
    scan = Volume(np.random.default_rng(0).uniform(100, 200, shape).astype(np.float32), grid)
    shifted = grid.region(0.3, np.add(shape, 1))
    warped = Transform().warp(scan, shifted, outside=-1, cubic=True).array
    expected = ndimage.map_coordinates(scan.array, np.indices(shape) + 0.3, mode="mirror")
    np.testing.assert_allclose(warped, np.pad(expected, (0, 1), constant_values=-1), atol=0.01)
