"""Scores, the Jacobian and carrying, on transform nodes that FractMorph did not make."""

import csv
import gc
import math

import numpy as np
import pytest
import slicer
import vtk

from fractmorph import InputError
from fractmorph.spatial import DisplacementField, Grid, LabelMap, Transform, Volume
from fractmorph.spatial.grid import affine_matrix, apply_matrix
from FractMorphRegistrationLib.Nodes.Tables import remarksOf, saveTable
from FractMorphRegistrationLib.Nodes.Transforms import addTransform
from phantoms import CENTRE, SHIFT_MM, bend, oblique_grid, phantom, phantom_grid

from . import mrml

THICK = Grid((9, 20, 20), affine_matrix(np.diag([1.0, 1.0, 10.0])[:, ::-1]))
ONE_SLICE_DOWN = affine_matrix(np.eye(3), (0, 0, -10))


def box(firstSlice, width=10):
    mask = np.zeros(THICK.shape, bool)
    mask[firstSlice : firstSlice + 4, 5:15, 5 : 5 + width] = True
    return mask


@pytest.fixture
def thick():
    return mrml.volumeNode(Volume(np.zeros(THICK.shape, np.int16), THICK), "thick")


def scores(table):
    names = ("Dice before", "Dice after", "HD95 before (mm)", "HD95 after (mm)")
    return dict(
        zip(mrml.column(table, "Segment"), zip(*(mrml.column(table, n) for n in names), strict=True), strict=True)
    )


def test_overlapping_segments_pair_by_name_in_any_order(logic, thick):
    fixed = mrml.segmentationNode({"whole": box(2), "half": box(2, 5)}, thick, "fixed")
    moving = mrml.segmentationNode({"half": box(3, 5), "Whole": box(3)}, thick, "moving")
    assert fixed.GetSegmentation().GetNumberOfLayers() == 2
    table = logic.evaluate(fixed, moving, mrml.linearNode(ONE_SLICE_DOWN), thick)
    assert scores(table) == {"whole": (0.75, 1, 10, 0), "half": (0.75, 1, 10, 0)}


def test_label_maps_pair_by_value(logic, thick):
    fixed, moving = (
        mrml.volumeNode(LabelMap(box(first) * np.int32(614454277), THICK), "labels", "LabelMapVolume")
        for first in (2, 3)
    )
    assert scores(logic.evaluate(fixed, moving, None, thick)) == {"614454277": (0.75, 0.75, 10, 10)}


@pytest.mark.parametrize("deforms", [False, True])
def test_a_segmentation_that_is_under_the_transform_already_is_not_moved_twice(logic, thick, deforms):
    fixed, moving = (mrml.segmentationNode({"a": box(first)}, thick, "boxes") for first in (2, 3))
    up = np.array([0, 0, 10])
    transform = mrml.gridNode(lambda x: x + up, THICK.centre) if deforms else mrml.linearNode(ONE_SLICE_DOWN)
    mrml.put(transform, moving)
    assert scores(logic.evaluate(fixed, moving, transform, thick)) == {"a": (0.75, 1, 10, 0)}


def test_missed_empty_and_unpaired_segments_are_listed_and_names_stay_text(logic, thick, tmp_path):
    nothing = np.zeros(THICK.shape)
    fixed = mrml.segmentationNode({"=1+1": box(2), "void": nothing, "lonely": box(1)}, thick, "fixed")
    moving = mrml.segmentationNode({"=1+1": nothing, "void": nothing}, thick, "moving")
    table = logic.evaluate(fixed, moving, None, thick)
    assert mrml.column(table, "Note") == ["missed", "empty", "no partner"]
    assert scores(table)["=1+1"][1] == 0
    assert math.isnan(scores(table)["void"][1])
    assert "Mean Dice 0.000" in remarksOf(table)
    assert "lonely (fixed)" in remarksOf(table)
    saveTable(table, tmp_path / "scores.csv")
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text("utf-8").splitlines()))
    assert [(row["Segment"], row["Dice after"]) for row in rows[:2]] == [("'=1+1", "0.0"), ("void", "")]


def test_a_closed_surface_is_scored_and_stays_a_surface(logic, pair):
    sphere = vtk.vtkSphereSource(center=CENTRE * mrml.RAS, radius=12, theta_resolution=60, phi_resolution=60)
    sphere.Update()
    surface = mrml.add("Segmentation")
    surface.SetSourceRepresentationToClosedSurface()
    surface.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "ball")
    ball = np.linalg.norm(phantom_grid().points() - CENTRE, axis=-1) < 12
    table = logic.evaluate(mrml.segmentationNode({"ball": ball}, pair.fixed, "voxels"), surface, None, pair.fixed)
    assert scores(table)["ball"][1] > 0.97
    assert not surface.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_landmarks_alone_are_scored_even_beyond_the_fixed_volume(logic, pair):
    starts = CENTRE + np.array([[0.0, 0, 0], [0, 70, 0]])
    landmarks = {"fixedLandmarks": mrml.pointsNode(starts, "a"), "movingLandmarks": mrml.pointsNode(bend(starts), "b")}
    table = logic.evaluate(None, None, mrml.gridNode(bend, CENTRE), pair.fixed, **landmarks)
    assert mrml.column(table, "Error before (mm)")[1] > 1
    assert max(mrml.column(table, "Error after (mm)")) < 0.05


def test_one_segmentation_alone_is_refused(logic, pair):
    with pytest.raises(InputError, match="only one"):
        logic.evaluate(pair.fixedSegmentation, None, None, pair.fixed)


def test_jacobian_of_a_known_stretch_on_an_oblique_grid(logic):
    fixed = mrml.volumeNode(phantom(oblique_grid(left_handed=True))[0], "oblique")
    node = logic.jacobian(mrml.gridNode(lambda x: 1.1 * x, CENTRE), fixed)
    assert np.allclose(slicer.util.arrayFromVolume(node), 1.331, atol=1e-3)


@pytest.mark.parametrize(("to", "sign"), [("fixed", 1), ("moving", -1)])
def test_a_dose_keeps_its_values_and_units_and_points_go_the_same_way(logic, pair, to, sign):
    transform, slope = mrml.gridNode(lambda x: x + SHIFT_MM, CENTRE), np.array([0.01, -0.02, 0.03])
    coarse = phantom_grid((30, 30, 30), (4, 4, 4))
    dose = mrml.volumeNode(Volume((coarse.points() @ slope).astype(np.float32), coarse), "dose")
    units = slicer.vtkCodedEntry()
    units.SetValueSchemeMeaning("Gy", "UCUM", "gray")
    dose.SetVoxelValueUnits(units)
    carried = logic.carry(dose, transform, pair.fixed, to=to)
    expected = (phantom_grid().points() + sign * SHIFT_MM) @ slope
    assert np.allclose(slicer.util.arrayFromVolume(carried), expected, atol=1e-4)
    assert carried.GetVoxelValueUnits().GetCodeValue() == "Gy"
    points = mrml.pointsNode(pair.points[:3], "points")
    moved = slicer.util.arrayFromMarkupsControlPoints(logic.carry(points, transform, to=to)) * mrml.RAS
    assert np.allclose(moved, pair.points[:3] - sign * SHIFT_MM, atol=0.02)
    assert np.allclose(slicer.util.arrayFromMarkupsControlPoints(points) * mrml.RAS, pair.points[:3])


def test_a_carried_model_is_a_moved_copy(logic):
    cube, model = vtk.vtkCubeSource(), mrml.add("Model")
    cube.Update()
    model.SetAndObservePolyData(cube.GetOutput())
    assert logic.carry(model, mrml.linearNode(ONE_SLICE_DOWN)).GetPolyData().GetCenter() == (0, 0, -10)
    assert model.GetPolyData().GetCenter() == (0, 0, 0)


def test_a_carried_segmentation_keeps_names_colours_and_overlap(logic, thick):
    source = mrml.segmentationNode({"whole": box(3), "half": box(3, 5)}, thick, "moving")
    source.GetSegmentation().GetSegment("half").SetColor(0.25, 0.5, 0.75)
    carried = logic.carry(source, mrml.linearNode(ONE_SLICE_DOWN), thick)
    for name, expected in (("whole", box(2)), ("half", box(2, 5))):
        assert np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(carried, name, thick), expected)
    assert carried.GetSegmentation().GetSegment("half").GetColor() == (0.25, 0.5, 0.75)


@pytest.mark.parametrize("shape", [(5, 9, 8), (1, 9, 8)])
def test_a_sharply_bent_field_means_the_same_in_a_node_and_once_reopened(tmp_path, shape):
    rng, grid = np.random.default_rng(0), oblique_grid(shape, left_handed=True)
    transform = Transform((DisplacementField(rng.normal(0, 2, (*shape, 3)).astype(np.float32), grid),))
    points = apply_matrix(grid.index_to_world, rng.random((200, 3)) * np.subtract(shape, 1))
    node = addTransform(transform, "bent")
    gc.collect()
    assert np.allclose(mrml.fixedToMoving(node, points), transform.map_points(points), atol=1e-4)
    mrml.reopened(tmp_path / "scene.mrb")
    assert np.allclose(mrml.fixedToMoving(slicer.util.getNode("bent"), points), transform.map_points(points), atol=0.5)


def test_real_overlapping_segments_score_as_slicer_itself_resamples_them(logic, data):
    folder, segmentations = data / "formats" / "seg", slicer.modules.segmentations.logic()
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(folder / "CTChest4.nrrd"), "CT", 0)
    nodes = [segmentations.LoadSegmentationFromFile(str(folder / "SegmentationOverlapping.seg.nrrd")) for _ in "ab"]
    transform = mrml.linearNode(affine_matrix(np.eye(3), (4, 2, 7)))
    table, expected = logic.evaluate(*nodes, transform, volume), []
    mrml.put(transform, nodes[1])
    for identifier in nodes[0].GetSegmentation().GetSegmentIDs():
        a, b = (slicer.util.arrayFromSegmentBinaryLabelmap(node, identifier, volume).copy() for node in nodes)
        expected.append(2 * (a & b).sum() / (a.sum() + b.sum()))
    assert mrml.column(table, "Dice after") == pytest.approx(expected)


@pytest.mark.parametrize("name", ["BSplineLinearCompositeTransform.h5", "Bspline-f-m.tfm", "TpsTransform.h5"])
def test_slicers_own_kinds_of_transform_are_followed(logic, data, name):
    path, slope = data / "formats" / "transforms" / name, np.array([1.0, 2.0, 3.0])
    transform = slicer.modules.transforms.logic().AddTransform(str(path), slicer.mrmlScene)
    wide, grid = phantom_grid((9, 9, 9), (99, 99, 99)), oblique_grid((5, 6, 7))
    ramp, reference = (mrml.volumeNode(Volume(on.points() @ slope, on), "ramp") for on in (wide, grid))
    carried = slicer.util.arrayFromVolume(logic.carry(ramp, transform, reference))
    assert np.allclose(carried.ravel(), mrml.fixedToMoving(transform, grid.points().reshape(-1, 3)) @ slope, atol=1e-3)
