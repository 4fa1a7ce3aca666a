"""Files that give their sizes in another unit than mm."""

import nibabel
import numpy as np
import pytest
from PIL import Image

from fractmorph import InputError, io
from fractmorph.spatial import LPS_TO_RAS, Grid, Volume
from phantoms import oblique_grid, phantom

SCAN = phantom(oblique_grid((5, 7, 9)))[0]


def written(path, per_mm, line):
    """The scan with its sizes in another unit, and a further line in its header."""
    io.write_image(Volume(SCAN.array, Grid(SCAN.grid.shape, np.diag([*per_mm, 1]) @ SCAN.grid.index_to_world)), path)
    before = b"space origin" if path.suffix == ".nrrd" else b"ElementSpacing"
    path.write_bytes(path.read_bytes().replace(before, line + b"\n" + before, 1))
    return path


@pytest.mark.parametrize(
    ("name", "per_mm", "line"),
    [
        ("a.nrrd", [1000] * 3, b'space units: "microns" "microns" "microns"'),
        ("a.nrrd", [1000] * 3, 'space units: "\u00b5m" "\u03bcm" "um"'.encode()),
        ("a.nrrd", [1000] * 3, 'space units: "\u00b5m" "\u00b5m" "\u00b5m"'.encode("latin-1")),
        ("a.nrrd", [0.1] * 3, b'space units: "cm" "cm" "cm"'),
        ("a.nrrd", [1] * 3, b'space units: "mm" "mm" "mm"'),
        ("a.nrrd", [1] * 3, b'space units: "pixels" "pixels" "pixels"'),
        ("a.mha", [1000] * 3, b"DistanceUnits = um"),
    ],
)
def test_stated_units_become_millimetres(tmp_path, name, per_mm, line):
    read = io.read_volume(written(tmp_path / name, per_mm, line))
    assert read.grid.matches(SCAN.grid)
    assert ["read as 1.7 × 1.3 × 3.1 mm" in note for note in read.notes] == [True] * (per_mm[0] != 1)


def test_a_field_in_microns_moves_points_by_millimetres(tmp_path):
    grid = Grid(SCAN.grid.shape, np.diag([1000, 1000, 1000, 1]) @ SCAN.grid.index_to_world)
    io.write_image(grid.sitk_image(np.full((*grid.shape, 3), 500.0)), path := tmp_path / "field.nrrd")
    path.write_bytes(path.read_bytes().replace(b"space origin", b'space units: "um" "um" "um"\nspace origin', 1))
    assert io.read_transform(path).map_points(SCAN.grid.centre) == pytest.approx(SCAN.grid.centre + 0.5)


def test_a_2d_tiff_in_microns_stays_2d(tmp_path):
    resolution = {"x_resolution": 2, "y_resolution": 4, "resolution_unit": 1}
    Image.new("L", (7, 5)).save(tmp_path / "a.tif", description="ImageJ=1.54f\nunit=micron\n", **resolution)
    assert io.read_volume(tmp_path / "a.tif").to_sitk().GetSpacing() == pytest.approx((0.0005, 0.00025))


def test_an_unknown_unit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.nrrd gives its sizes in 'ms'"):
        io.read_volume(written(tmp_path / "a.nrrd", [1] * 3, b'space units: "mm" "mm" "ms"'))


def test_an_older_nrrd_has_a_unit_for_each_axis(tmp_path):
    header = 'NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 3 4\nspacings: 500 250 2\nunits: "nm" "nm" "um"\n'
    (tmp_path / "a.nrrd").write_bytes(f"{header}encoding: raw\n\n".encode() + bytes(24))
    assert io.read_volume(tmp_path / "a.nrrd").grid.spacing_mm == pytest.approx([0.002, 0.00025, 0.0005])


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_in_microns_keeps_its_place(tmp_path, kind):
    image = kind(SCAN.array.T, np.diag([1000, 1000, 1000, 1]) @ LPS_TO_RAS @ SCAN.grid.index_to_world[:, [2, 1, 0, 3]])
    image.header.set_xyzt_units("micron")
    nibabel.save(image, tmp_path / "a.nii")
    assert io.read_volume(tmp_path / "a.nii").grid.matches(SCAN.grid)


@pytest.mark.parametrize(
    ("description", "sizes_mm"),
    [
        ("ImageJ=1.54f\nimages=3\nslices=3\nunit=micron\nspacing=5.0\n", [0.005, 0.00025, 0.0005]),
        ("ImageJ=1.54f\nimages=3\nslices=3\nunit=\\u00B5m\nspacing=5.0\n", [0.005, 0.00025, 0.0005]),
        (
            '<OME><Image><Pixels PhysicalSizeX="0.3" PhysicalSizeY="0.4" PhysicalSizeZ="900" PhysicalSizeZUnit="nm"/>',
            [0.0009, 0.0004, 0.0003],
        ),
    ],
)
def test_a_microscopes_tiff_stack_has_its_stated_sizes(tmp_path, description, sizes_mm):
    first, *rest = (Image.fromarray(np.full((5, 7), k, np.uint8)) for k in range(3))
    resolution = {"x_resolution": 2, "y_resolution": 4, "resolution_unit": 1}
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, description=description, **resolution)
    assert io.read_volume(tmp_path / "a.tif").grid.spacing_mm == pytest.approx(sizes_mm)
