"""The box to which the solver's finest level keeps, when only a part has moved."""

import numpy as np
import pytest
import torch

from fractmorph.registration.deformable.motion_box import MotionBox
from fractmorph.registration.scan import Scan
from fractmorph.spatial.raster import Raster
from phantoms import oblique_grid

GRID = oblique_grid((9, 81, 70))
NODES = GRID.resized((9, 41, 35))


def moved_at(*places):
    values = torch.full((3, *NODES.shape), 0.05)
    for place in places:
        values[(slice(None), *place)] = 3
    return Raster(values, NODES)


def test_the_box_holds_every_part_that_has_moved_and_little_else():
    box = MotionBox.on_motion(moved_at((4, 10, 12), (4, 20, 14)))
    assert (box.field.values[0] == 3).sum() == 2
    assert box.field.grid.voxel_count < NODES.voxel_count / 5


def test_with_no_motion_the_box_is_the_whole_field():
    assert MotionBox.on_motion(moved_at()).field.grid.matches(NODES)


@pytest.mark.parametrize("place", [(0, 0, 0), (4, 20, 14), (8, 40, 34)])
def test_the_scan_is_cut_to_the_same_box(place):
    box = MotionBox.on_motion(moved_at(place))
    part = box.part_of(Scan(Raster(torch.zeros(1, *GRID.shape), GRID), None))
    assert np.linalg.norm(part.grid.corners() - box.field.grid.corners(), axis=1).max() < GRID.spacing_mm.max()


@pytest.mark.parametrize("place", [(0, 0, 0), (4, 20, 14), (8, 40, 34)])
def test_the_refined_box_passes_gradually_into_the_field_around_it(place):
    field = moved_at(place)
    box = MotionBox.on_motion(field)
    change = box.merged(Raster(box.field.values + 1, box.field.grid)).values[0] - field.values[0]
    assert change[place] == pytest.approx(1)
    assert change.min() == 0
    assert max(change.diff(dim=axis).abs().max() for axis in range(3)) < 0.26
