"""On random grids: saving and reading changes nothing, voxel order never matters, there and back is the identity."""

import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fractmorph
from dicom_files import write_slices
from fractmorph import io
from fractmorph.spatial import Grid, LabelMap, Landmarks, Segment, Segmentation, Transform, Volume, jacobian_determinant
from fractmorph.spatial.grid import apply_matrix
from phantoms import CENTRE, bend, labelled_points, phantom, restored
from strategies import generators, grids, transforms_with_grids

orders = st.tuples(st.permutations(range(3)), st.sets(st.integers(0, 2)))
names = st.lists(
    st.sampled_from(["007", "=1+1", "'-", "a, b", '"', ";", "患者", "<b>", "../x", "é", "a:=b", "\\n", "#"]), min_size=1
).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "Pintér 患者" / "a b"


def assert_same(read, image):
    assert (read.grid.matches(image.grid), read.array.dtype, read.notes) == (True, image.array.dtype, ())
    np.testing.assert_array_equal(read.array, image.array)


@given(grid=grids(1), rng=generators, dtype=st.sampled_from(["u1", "i2", "u2", "i4", "i8", "f4", "f8"]))
@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd", "a.mha", "A.NII.GZ"])
def test_an_image_comes_back_as_it_was_written(folder, name, grid, rng, dtype):
    volume = Volume(rng.uniform(0, 255, grid.shape).astype(dtype), grid)
    if volume.array.dtype.kind == "f":
        volume.array.flat[0] = np.nan
    io.write_image(volume, folder / name)
    assert_same(io.read_volume(folder / name), volume)
    if name == "a.nii":
        assert_same(io.read_volume(nibabel.load(folder / name)), volume)


@settings(max_examples=5)
@given(grid=grids(), rng=generators)
def test_a_dicom_series_comes_back_where_it_was(tmp_path_factory, grid, rng):
    volume = Volume(rng.integers(-900, 900, grid.shape).astype(np.float32), grid)
    write_slices(volume, folder := tmp_path_factory.mktemp("series"))
    assert_same(io.read_volume(folder).in_standard_order(), volume.in_standard_order())


@given(grid=grids(1), rng=generators, titles=st.lists(names, min_size=1, max_size=4))
def test_overlapping_segments_come_back_as_they_were_written(folder, grid, rng, titles):
    segments = tuple(Segment(int(rng.integers(1, 256)), layer, title) for layer, title in enumerate(titles))
    layers = tuple(LabelMap(rng.integers(0, 2, grid.shape, np.uint8) * np.uint8(s.value), grid) for s in segments)
    io.write_segmentation(Segmentation(layers, segments), folder / "a.seg.nrrd")
    read = io.read_segmentation(folder / "a.seg.nrrd")
    assert read.segments == segments
    for pair in zip(read.layers, layers, strict=True):
        assert_same(*pair)


@given(rng=generators, labels=st.lists(names, min_size=1, max_size=5).map(tuple))
@pytest.mark.parametrize("name", ["a.csv", "a.mrk.json"])
def test_landmarks_come_back_as_they_were_written(folder, name, rng, labels):
    points = rng.normal(0, 100, (len(labels), 3))
    io.write_landmarks(Landmarks(points, labels), folder / name)
    read = io.read_landmarks(folder / name)
    assert (read.labels, read.points.tolist()) == (labels, points.tolist())


def blocks(grid, rng):
    """Three labels that fill the grid's corners unevenly."""
    index = np.indices(grid.shape)
    return LabelMap(sum(index[axis] > rng.integers(2, 6) for axis in range(3)).astype(np.uint8), grid)


def near_identity(transform):
    """Its field alone, which keeps labels on their grid."""
    return Transform(transform.steps[:1])


@given(transforms_with_grids(), generators, orders, orders)
def test_scores_do_not_depend_on_voxel_order(case, rng, fixed_order, moving_order):
    transform, fixed, moving = near_identity(case[0]), blocks(case[1], rng), blocks(case[1], rng)
    plain = fractmorph.evaluate(fixed, moving, transform).summary()
    other = fractmorph.evaluate(restored(fixed, *fixed_order), restored(moving, *moving_order), transform).summary()
    assert other == pytest.approx(plain, abs=1e-4)


@given(transforms_with_grids(), generators, orders, orders)
def test_warping_and_the_jacobian_do_not_depend_on_voxel_order(case, rng, source_order, target_order):
    transform, volume = near_identity(case[0]), Volume(rng.random(case[1].shape), case[1])
    target = restored(volume, *target_order).grid
    for plain, other in (
        (
            fractmorph.apply(transform, volume, reference=volume),
            fractmorph.apply(transform, restored(volume, *source_order), reference=target),
        ),
        (jacobian_determinant(transform, volume.grid), jacobian_determinant(transform, target)),
    ):
        np.testing.assert_allclose(other.array, restored(plain, *target_order).array, atol=1e-4)


@settings(max_examples=4)
@given(grids(), orders, orders)
def test_a_registration_does_not_depend_on_voxel_order_and_its_inverse_leads_back(tilted, fixed_order, moving_order):
    steps = tilted.directions * tilted.spacing_mm.clip(2)
    grid = Grid.centred(np.ceil(75 / tilted.spacing_mm.clip(2)), steps, CENTRE)
    (fixed, labels), moving = phantom(grid, bend), phantom()[0]
    plain, points = fractmorph.register(fixed, moving), labelled_points(labels)
    other = fractmorph.register(restored(fixed, *fixed_order), restored(moving, *moving_order))
    there = plain.fixed_to_moving.map_points(points)
    np.testing.assert_allclose(other.fixed_to_moving.map_points(points), there, atol=1e-3)
    np.testing.assert_allclose(plain.moving_to_fixed.map_points(there), points, atol=0.5)


@settings(max_examples=8)
@given(transforms_with_grids(), generators)
def test_apply_carries_points_there_and_back(case, rng):
    transform, grid = case
    points = apply_matrix(grid.index_to_world, rng.uniform(1, np.subtract(grid.shape, 2), (30, 3)))
    there = fractmorph.apply(transform, points, to="moving")
    np.testing.assert_allclose(fractmorph.apply(transform, there).points, points, atol=0.01)
