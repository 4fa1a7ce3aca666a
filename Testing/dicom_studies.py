"""Two radiotherapy studies of the phantom, the second with its anatomy and its dose shifted."""

import numpy as np
from contourpy import contour_generator

from dicom_objects import write_ct, write_dose, write_structure_set
from fractmorph.spatial.grid import apply_matrix
from phantoms import CENTRE, SHIFT_MM, phantom_grid, shifted

NAMES = ("GTV", "Rückenmark", "Parotid L")
DOSE_GRID = phantom_grid((14, 12, 16), (5, 4, 4))


def planned_gray(points):
    """The dose in the first study's anatomy."""
    return 60 * np.exp(-(np.linalg.norm(points - CENTRE, axis=-1) ** 2) / (2 * 20**2))


def outlines(mask, grid):
    return [
        apply_matrix(grid.index_to_world, np.column_stack([np.full(len(line) - 1, k), line[:-1, ::-1]]))
        for k, plane in enumerate(mask)
        for line in contour_generator(z=plane).lines(0.5)
    ]


def write_study(folder, series, shift):
    scan, labels = shifted(shift=shift)
    write_ct(scan, folder, series)
    structures = {name: outlines(labels.array == value, labels.grid) for value, name in enumerate(NAMES, 1)}
    # Each study numbers its structures in another order.
    write_structure_set(folder / "RS.dcm", dict(sorted(structures.items(), reverse=series > 1)), of_series=series)
    write_dose(folder / "RD.dcm", DOSE_GRID, planned_gray(DOSE_GRID.points() - shift))
    return folder


def write_studies(folder):
    return write_study(folder / "planning", 1, 0 * SHIFT_MM), write_study(folder / "week3", 2, SHIFT_MM)


def assert_is_planned_dose(dose):
    points = dose.grid.points()
    middle = np.linalg.norm(points - CENTRE, axis=-1) < 15
    np.testing.assert_allclose(dose.array[middle], planned_gray(points)[middle], atol=1.2)
