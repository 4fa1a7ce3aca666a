"""What the reports hold, against transforms and scores whose answers are known."""

import base64
import json
import re
import zlib
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from matplotlib.cbook import boxplot_stats
from PIL import Image

from fractmorph import InputError, io
from fractmorph.cli import main
from fractmorph.registration.record import read_record
from fractmorph.report import write_pair_report
from fractmorph.report.deformation import draw_deformation
from fractmorph.report.pictures import MOST_PIXELS
from fractmorph.report.plots import Axis, Box
from fractmorph.report.slices import Focus, choose_regions, choose_stacks
from fractmorph.spatial import Grid, Landmarks, Transform, Volume
from phantoms import CENTRE, about_centre, oblique_grid, phantom, phantom_grid, rotation, shifted
from report_cases import result_of, shifted_result


def page_of(result, folder):
    write_pair_report(result, folder / "pair.html")
    return (folder / "pair.html").read_text(encoding="utf-8")


def stacks_in(page):
    return json.loads(re.search(r'id="pictures">(.*?)</script>', page)[1])["regions"][-1]["stacks"]


def shades(stack, name):
    count, rows, columns = stack["shape"]
    sheet = np.array(Image.open(BytesIO(base64.b64decode(stack["images"][name].split(",")[1]))), float)
    return sheet.reshape(count, -1, columns)[:, :rows]


def labels(stored):
    by_significance = np.frombuffer(zlib.decompress(base64.b64decode(stored["runs"])), np.uint8).reshape(4, -1)
    lengths, values = by_significance.T.copy().view("<u4").reshape(2, -1)
    return np.repeat(values, lengths).reshape(stored["shape"])


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
@pytest.mark.parametrize("signs", [[1, 1, 1], [-1, 1, -1], [1, -1, 1]])
def test_slices_are_shown_as_radiologists_see_them_whatever_the_voxel_order(order, signs):
    steps = phantom_grid(turn=rotation(10)).voxel_vectors[:, order] * signs
    grid = Grid.centred(np.array([9, 11, 13])[order], steps, CENTRE)
    image = Volume(grid.points() @ (1, 10, 100), grid)
    left, back, up = np.eye(3)
    expected = {"Axial": (left, back, "AR"), "Coronal": (left, -up, "SR"), "Sagittal": (back, -up, "SA")}
    stacks = choose_stacks(grid, Focus.on_middle(grid), most_pixels=1500)
    assert [stack.name for stack in stacks] == list(expected)
    for stack, (rightwards, down, sides) in zip(stacks, expected.values(), strict=True):
        moves = stack.on_page(CENTRE + np.array([rightwards, down])) - stack.on_page(CENTRE)
        np.testing.assert_allclose(moves, np.eye(2), atol=0.2)
        np.testing.assert_allclose(stack.in_world(np.array(stack.size_mm) / 2), CENTRE, atol=1e-6)
        np.testing.assert_allclose(stack.sample(image), stack.grid.points() @ (1, 10, 100))
        assert stack.top + stack.left == sides
        assert stack.grid.voxel_count <= 500


def test_a_small_structure_in_a_large_scan_gets_a_close_up_with_every_slice():
    grid = phantom_grid((100, 300, 500), (2, 2, 2))
    mask = np.zeros(grid.shape, bool)
    mask[10:15, 200:205, 400:405] = True
    regions = choose_regions(grid, Focus.on_mask(grid, mask), MOST_PIXELS)
    assert [stack.grid.shape for stack in regions["Close-up"]] == [(23, 23, 23)] * 3
    for stack in (*regions["Close-up"], *regions["Whole scan"]):
        assert stack.sample(Volume(mask, grid))[stack.start].any()


def test_the_right_transform_gives_equal_slices_and_contours(tmp_path):
    result = shifted_result(phantom_grid(turn=rotation(30)), phantom_grid((50, 50, 50), (2, 2, 2)))
    for stack in stacks_in(page_of(result, tmp_path)):
        before, after = (np.abs(shades(stack, when) - shades(stack, "fixed")).mean() for when in ("before", "after"))
        assert after < 5 < 12 < before
        fixed, before, after = (labels(stack["contours"][name][0]) for name in ("fixed", "before", "after"))
        assert (
            np.mean(before[fixed > 0] == fixed[fixed > 0]) < 0.6 < 0.85 < np.mean(after[fixed > 0] == fixed[fixed > 0])
        )


def test_what_a_ct_does_not_cover_is_told_from_water(tmp_path):
    grid = phantom_grid((6, 40, 60), (1, 1, 1))
    values = np.zeros(grid.shape, np.int16)
    values[:, :10], values[:, 30:] = -1000, 500
    scan = Volume(values, grid)
    result = result_of(Transform.linear(about_centre(np.eye(3), (20, 0, 0))), scan, scan)
    gaps = labels(stacks_in(page_of(result, tmp_path))[0]["maps"]["after gaps"])
    assert gaps[..., 40:].all()
    assert not gaps[..., :35].any()


def test_the_grid_and_the_jacobian_show_a_known_growth_however_far_it_has_moved():
    image = phantom()[0]
    stacks = choose_stacks(image.grid, Focus.on_middle(image.grid), MOST_PIXELS)
    drawn = draw_deformation(Transform.linear(about_centre(1.1 * rotation(25), 300)), image, stacks)
    assert drawn.scale.ticks == ("0.5", "1", "2")
    for stack in drawn.stacks:
        np.testing.assert_allclose(shades(stack, "jacobian"), 255 * (0.5 + np.log2(1.331) / 2), atol=1.5)
        lines = np.array(stack["points"]["grid"])
        np.testing.assert_allclose(lines[1] - lines[0] - (1.1 * drawn.cell_mm, 0), 0, atol=0.03)
        np.testing.assert_allclose(lines.mean((0, 1)), np.array(stack["sizeMm"]) / 2, atol=drawn.cell_mm / 2)


def test_other_contrasts_get_a_checkerboard_and_one_slice_one_plane(tmp_path):
    page = page_of(replace(shifted_result(phantom_grid((1, 40, 48))), measure="mind"), tmp_path)
    assert [stack["name"] for stack in stacks_in(page)] == ["Axial"]
    assert "Checkers, after" in page
    assert "Difference, after" not in page


def test_noise_and_thousands_of_landmarks_stay_within_three_megabytes(tmp_path):
    grid, rng = phantom_grid((40, 170, 170), (1, 1, 1)), np.random.default_rng(0)
    noise = Volume(rng.integers(0, 255, grid.shape, np.uint8), grid)
    fixed = Landmarks(CENTRE + rng.uniform(-19, 19, (5000, 3)), tuple(f"point {n}" for n in range(5000)))
    moving = replace(fixed, points=fixed.points + 9 * (np.arange(5000) == 4321)[:, None])
    page = page_of(result_of(Transform(), noise, noise, fixed_landmarks=fixed, moving_landmarks=moving), tmp_path)
    assert len(page.encode()) < 3_000_000
    assert ">point 4321<" in page


@pytest.mark.parametrize(
    ("fixed", "moving", "title"),
    [("Doe/CT/image", "Doe/MR/image", "MR/image to CT/image"), ("Doe/1/t1/a", "Doe/2/t1/a", "2/a to 1/a")],
)
def test_inputs_of_one_name_are_told_apart_by_one_folder(tmp_path, fixed, moving, title):
    image = phantom(oblique_grid())[0]
    page = page_of(result_of(Transform(), replace(image, name=fixed), replace(image, name=moving)), tmp_path)
    assert f"<h1>{title}</h1>" in page
    assert "Doe/" not in page


def test_a_box_is_tukeys_and_a_large_cohort_keeps_only_its_outliers():
    values = np.append(np.random.default_rng(0).uniform(40, 60, 50), (2, 97))
    box, expected = Box.of(dict(enumerate(values)), Axis([0, 100]), every_dot=False), boxplot_stats(values)[0]
    np.testing.assert_allclose(box.percents, [expected[k] for k in ("whislo", "q1", "med", "q3", "whishi")], atol=0.01)
    assert sorted(box.dots) == [(50, 2, 2), (51, 97, 97)]


@pytest.mark.parametrize("values", [[0.0], [0.93, 0.93], [0.31, 0.97], [0, 1, 2, 3, 420], [-0.002, 0.0007]])
def test_an_axis_holds_all_its_values(values):
    axis = Axis.for_scores(values)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= percent <= 100 for percent in axis.percent(values))


def test_images_that_miss_each_other_still_get_a_report(tmp_path):
    result = replace(
        shifted_result(grid=oblique_grid()), fixed_to_moving=Transform.linear(about_centre(np.eye(3), 900))
    )
    write_pair_report(result, tmp_path / "pair.html")
    assert "Structures that only one side has: 3 of 3" in (tmp_path / "pair.html").read_text(encoding="utf-8")


def test_a_folders_report_is_always_that_of_its_result(tmp_path):
    for name, (image, _) in {"f": phantom(oblique_grid()), "m": shifted(oblique_grid())}.items():
        io.write_image(image, tmp_path / "Jane Doe" / f"{name}.nii")
    output = tmp_path / "out"
    command = ["register", *(str(tmp_path / "Jane Doe" / f"{n}.nii") for n in "fm"), "-o", str(output), "--no-refine"]
    assert main(command) == 0
    page = (output / "report.html").read_text(encoding="utf-8")
    assert "m.nii to f.nii" in page
    assert "Jane Doe" not in page

    def full_disk(result, path):
        raise OSError("No space left on device")

    earlier = read_record(output)
    with pytest.raises(OSError, match="No space"):
        shifted_result().save(output, write_report=full_disk)
    assert read_record(output) == earlier

    assert main([*command, "--no-report"]) == 0
    assert not (output / "report.html").exists()
    (output / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not an earlier result"):
        shifted_result().save(output, write_report=write_pair_report)
