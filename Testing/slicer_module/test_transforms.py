"""Transform nodes reach the core as Slicer shows them."""

import numpy as np
import pytest
import slicer

from fractmorph import io
from fractmorph.spatial import DisplacementField, Spline, Transform, Volume
from FractMorphRegistrationLib.Nodes.Geometry import mapPoints
from FractMorphRegistrationLib.Nodes.Transforms import addTransform, fixedToMoving, sampled
from FractMorphRegistrationLib.Process.Messages import atOnce
from phantoms import about_centre, bend, oblique_grid, rotation

from . import mrml


@pytest.mark.parametrize("leftHanded", [False, True])
@pytest.mark.parametrize("kind", ["fresh", "scaled", "under a parent", "inverted", "cubic", "open rim"])
def test_a_plain_field_is_taken_as_it_is_and_any_other_is_sampled(kind, leftHanded):
    nodes = oblique_grid(left_handed=leftHanded)
    vectors = (bend(nodes.points()) - nodes.points()) / 8
    if kind != "open rim":
        vectors = np.pad(vectors[1:-1, 1:-1, 1:-1], [(1, 1)] * 3 + [(0, 0)])
    turn = Transform.linear(about_centre(rotation(10), (1, 2, 3)))
    node = addTransform(Transform((DisplacementField(vectors, nodes),)).then(turn), "result")
    field = node.GetTransformFromParent().GetConcatenatedTransform(0)
    {
        "scaled": lambda: field.SetDisplacementScale(0.5),
        "under a parent": lambda: mrml.put(mrml.linearNode(about_centre(rotation(5, (1, 0, 0)), 2)), node),
        "inverted": node.Inverse,
        "cubic": field.SetInterpolationModeToCubic,
    }.get(kind, bool)()
    grid = nodes.region(-2.3, np.add(nodes.shape, 4))
    transform = atOnce(sampled(fixedToMoving(node), grid))
    np.testing.assert_allclose(
        transform.map_points(grid.points()), mapPoints(fixedToMoving(node), grid.points()), atol=1e-4
    )
    (found,) = (step for step in transform.steps if isinstance(step, DisplacementField))
    assert found.grid.matches(nodes if kind in ("fresh", "scaled", "under a parent") else grid)


def test_a_volume_carried_to_the_moving_side_lies_where_slicers_own_inverse_puts_it(logic):
    knots = oblique_grid((13, 15, 14))
    coefficients = np.pad(np.full((7, 9, 8, 3), (0.5, -0.8, 0.6), np.float32), [(3, 3)] * 3 + [(0, 0)])
    turn = Transform.linear(about_centre(rotation(10), (1, 2, 3)))
    node = addTransform(Transform((Spline(coefficients, knots),)).then(turn), "result")
    slope, grid = np.array([0.6, 0, 0.8]), knots.region(3, (6, 8, 7))
    wide = knots.region(-20, (8, 8, 8), 8)
    ramp, reference = (mrml.volumeNode(Volume(on.points() @ slope, on), "ramp") for on in (wide, grid))
    carried = slicer.util.arrayFromVolume(logic.carry(ramp, node, reference, to="moving"))
    np.testing.assert_allclose(carried, mapPoints(fixedToMoving(node).GetInverse(), grid.points()) @ slope, atol=0.1)


@pytest.mark.parametrize("deforms", [False, True])
def test_slicer_reads_the_cores_h5_files(tmp_path, deforms):
    nodes = oblique_grid(left_handed=True)
    field = DisplacementField((bend(nodes.points()) - nodes.points()).astype(np.float32), nodes)
    transform = Transform((field,) * deforms).then(Transform.linear(about_centre(rotation(10), (1, 2, 3))))
    io.write_transform(transform, tmp_path / "transform.h5")
    node = slicer.modules.transforms.logic().AddTransform(str(tmp_path / "transform.h5"), slicer.mrmlScene)
    points = nodes.points().reshape(-1, 3)[::7]
    np.testing.assert_allclose(mrml.fixedToMoving(node, points), transform.map_points(points), atol=1e-3)


@pytest.mark.parametrize("leftHanded", [False, True])
def test_a_spline_means_the_same_in_a_file_in_a_node_and_after_slicer_has_saved_it(tmp_path, leftHanded):
    knots = oblique_grid((13, 15, 14), left_handed=leftHanded)
    coefficients = np.pad(np.random.default_rng(0).normal(0, 1, (7, 9, 8, 3)), [(3, 3)] * 3 + [(0, 0)])
    turn = Transform.linear(about_centre(rotation(10), (1, 2, 3)))
    transform = Transform((Spline(coefficients.astype(np.float32), knots),)).then(turn)
    points = knots.region(-2.3, (12, 12, 12), 1.6).points().reshape(-1, 3)
    io.write_transform(transform, tmp_path / "core.h5")
    loaded = slicer.modules.transforms.logic().AddTransform(str(tmp_path / "core.h5"), slicer.mrmlScene)
    for node in (loaded, addTransform(transform, "result")):
        np.testing.assert_allclose(mrml.fixedToMoving(node, points), transform.map_points(points), atol=1e-4)
        taken = atOnce(sampled(fixedToMoving(node), knots))
        assert isinstance(taken.steps[0], Spline)
        storage = slicer.vtkMRMLTransformStorageNode()
        storage.SetFileName(str(tmp_path / "slicer.h5"))
        assert storage.WriteData(node)
        for other in (taken, io.read_transform(tmp_path / "slicer.h5")):
            np.testing.assert_allclose(other.map_points(points), transform.map_points(points), atol=1e-4)
