"""DICOM and units in Slicer: what the module loads, and what it makes of nodes from Slicer's own reader."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from dicom_objects import write_ct, write_dose, write_enhanced
from dicom_studies import DOSE_GRID, NAMES, assert_is_planned_dose, planned_gray, write_studies
from fractmorph import InputError, io
from fractmorph.spatial import Volume
from FractMorphRegistrationLib.CheckedInputs import checkedVolume
from FractMorphRegistrationLib.Job import Job
from FractMorphRegistrationLib.Nodes.Volumes import readVolume
from phantoms import oblique_grid, phantom

from . import mrml

SCAN = phantom(oblique_grid())[0]


def loadedBySlicer(*files):
    listed = mrml.vtk.vtkStringArray()
    for file in files:
        listed.InsertNextValue(str(file))
    return slicer.modules.volumes.logic().AddArchetypeScalarVolume(str(files[0]), "loaded", 0, listed)


def carriedInPlace(logic, node, reference):
    identity = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    return readVolume(logic.carry(node, identity, mrml.volumeNode(reference, "reference")))


def test_two_studies_are_loaded_registered_scored_and_carried(logic, tmp_path):
    (fixed, _, targets), (moving, dose, contours) = map(logic.loadDicom, write_studies(tmp_path))
    transform = logic.register(fixed, moving, transform="rigid")
    table = logic.evaluate(targets, contours, transform, fixed)
    dice = dict(zip(mrml.column(table, "Segment"), mrml.column(table, "Dice after"), strict=True))
    assert all(dice[name] > 0.93 for name in NAMES)
    assert_is_planned_dose(readVolume(logic.carry(dose, transform, fixed)))


def test_a_dose_from_slicers_reader_is_carried_in_gray_from_its_true_place(logic, tmp_path):
    frames, grid = [0, 2, 4, 5, 6, 7, 8, 9, 13], DOSE_GRID
    path = write_dose(tmp_path / "RD.dcm", grid, planned_gray(grid.points())[frames], np.multiply(frames, 5))
    assert_is_planned_dose(carriedInPlace(logic, loadedBySlicer(path), Volume(np.zeros(grid.shape), grid)))


def test_an_enhanced_file_from_slicers_reader_gets_each_frames_slope(logic, tmp_path):
    path = write_enhanced(tmp_path / "a.dcm", SCAN.grid, [(k, plane, 5, 1) for k, plane in enumerate(SCAN.array)])
    np.testing.assert_allclose(carriedInPlace(logic, loadedBySlicer(path), SCAN).array, SCAN.array, atol=0.1)


@pytest.mark.parametrize("enhanced", [False, True])
def test_a_missing_slice_that_slicer_evens_out_is_refused_and_the_remedy_works(logic, tmp_path, enhanced):
    kept = [k for k in range(13) if k != 3]
    if enhanced:
        files = [write_enhanced(tmp_path / "a.dcm", SCAN.grid, [(k, SCAN.array[k], 5, 1) for k in kept])]
    else:
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(write_ct(SCAN, tmp_path, slices=kept)))
    with pytest.raises(InputError, match=r"'loaded.*Load it with Load DICOM"):
        carriedInPlace(logic, loadedBySlicer(*files), SCAN)
    (node,) = logic.loadDicom(files[0])
    np.testing.assert_allclose(carriedInPlace(logic, node, SCAN).array[kept], SCAN.array[kept], atol=0.6)


def test_microns_that_slicer_takes_for_millimetres_are_noted(tmp_path):
    io.write_image(SCAN, path := tmp_path / "a.nrrd")
    path.write_bytes(path.read_bytes().replace(b"space origin", b'space units: "um" "um" "um"\nspace origin', 1))
    volume = Job(checkedVolume(loadedBySlicer(path))).wait()
    assert volume.grid.matches(SCAN.grid)
    assert "takes the um of 'loaded" in volume.notes[0]
