"""`segment` and `template`, on phantoms."""

from dataclasses import replace

import numpy as np
import pytest

import fractmorph
from fractmorph import Cancelled, InputError, io
from fractmorph.batch.light_job import LightJob
from fractmorph.cli import main
from fractmorph.spatial import Segment, Segmentation, Transform, Volume
from phantoms import about_centre, phantom, phantom_grid, rotation, shifted

GRID = phantom_grid((32, 24, 32), (2.6, 2.0, 2.4))
SCALES = {"small": 0.92, "middle": 0.96, "large": 1.1}


@pytest.fixture
def registered(monkeypatch):
    """The ids of the registrations that have really run."""
    ids, run = [], LightJob.run
    monkeypatch.setattr(LightJob, "run", lambda job, progress: (run(job, progress), ids.append(job.id))[0])
    return ids


def write_atlas(folder, name, shift, values):
    image, labels = shifted(GRID, np.array(shift))
    labels = replace(labels, array=np.array([0, *values], np.uint8)[labels.array])
    segments = tuple(Segment(v, 0, n, {"Color": "1 0 0.5"}) for v, n in zip(values, ("a", "<b>", "c"), strict=True))
    io.write_image(image, folder / f"{name}.nii.gz")
    io.write_segmentation(Segmentation((labels,), segments), folder / f"{name}.seg.nrrd")


def test_segment_pairs_by_name_leaves_out_a_wrong_atlas_and_resumes(tmp_path, monkeypatch, capsys, registered):
    monkeypatch.chdir(tmp_path)
    image, truth = phantom(GRID)
    io.write_image(image, "scan.nii.gz")
    write_atlas(tmp_path, "one", (3, 2, -4), (1, 2, 3))
    write_atlas(tmp_path, "two", (-4, 1, 2), (3, 1, 2))
    io.write_image(Volume(np.random.default_rng(0).random(GRID.shape, np.float32), GRID), "noise.nii.gz")
    table = "image,labels\none.nii.gz,one.seg.nrrd\ntwo.nii.gz,two.seg.nrrd\nnoise.nii.gz,two.seg.nrrd\n"
    (tmp_path / "atlases.csv").write_text(table)
    command = ["segment", "scan.nii.gz", "--atlases", "atlases.csv", "-o", "out"]
    assert main(command) == 0
    assert "The atlas noise was left out" in capsys.readouterr().out
    assert fractmorph.evaluate(truth, "out/labels.nii.gz").mean("dice_after") > 0.88
    segments = io.read_segmentation("out/labels.seg.nrrd").segments
    assert [(s.name, s.properties["Color"]) for s in segments] == [(name, "1 0 0.5") for name in ("a", "<b>", "c")]
    agreement = io.read_volume("out/agreement.nii.gz").array
    assert agreement.min() < 0.7 < 0.95 < agreement.mean() <= 1
    assert "&lt;b&gt;" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    (tmp_path / "atlases.csv").write_text(table + "missing.nii.gz,two.seg.nrrd")
    assert main(command) == 1
    assert "missing.nii.gz does not exist" in capsys.readouterr().out
    assert registered == ["one", "two", "noise"]
    with pytest.raises(InputError, match="No atlas could be used"):
        fractmorph.segment(image, [("noise.nii.gz", "two.seg.nrrd")])


def test_a_template_has_the_mean_size_whatever_the_order_and_resumes(tmp_path, registered):
    paths = [tmp_path / f"{name}.nii.gz" for name in SCALES]
    for path, scale, degrees in zip(paths, SCALES.values(), (-10, 0, 10), strict=True):
        io.write_image(phantom(GRID, about_centre(rotation(degrees) / scale))[0], path)
    with pytest.raises(Cancelled):
        fractmorph.template(paths, tmp_path / "a", rounds=2, cancel=lambda: len(registered) == 4)
    assert not list((tmp_path / "a").glob("[!.]*"))
    built = fractmorph.template(paths, tmp_path / "a", rounds=2)
    assert len(registered) == 6
    body = built.image.array > 0.3 * built.image.array.max()
    for name, scale in SCALES.items():
        expected = 3 * np.log(scale / np.mean(list(SCALES.values())))
        assert built.log_jacobian(name).array[body].mean() == pytest.approx(expected, abs=0.03)
    assert main(["template", *map(str, paths[::-1]), "-o", str(tmp_path / "b"), "--rounds", "2"]) == 0
    assert np.array_equal(io.read_volume(tmp_path / "b" / "template.nii.gz").array, built.image.array)

    fractmorph.template(paths[:2], tmp_path / "a", rounds=2, report=False)
    assert {path.name for path in (tmp_path / "a").iterdir()} == {"small", "middle", "template.nii.gz", "template.json"}
    with pytest.raises(InputError, match="two scans"):
        fractmorph.template(paths[:1], tmp_path / "c")


def test_atlases_are_registered_on_a_dask_cluster(tmp_path):
    from core.test_cluster import local_cluster

    (image, truth), atlas = phantom(GRID), shifted(GRID)
    with local_cluster(1, 2) as cluster:
        labelling = fractmorph.segment(image, [atlas], tmp_path, scheduler=cluster, report=False)
    assert fractmorph.evaluate(truth, labelling.labels).mean("dice_after") > 0.85


def test_labels_that_are_cropped_to_their_structure_give_the_same_result():
    grid = phantom_grid((20, 18, 24), (4, 2.4, 3))
    (image, _), (atlas, labels) = phantom(grid), shifted(grid)
    whole = replace(labels, array=np.where(labels.array == 2, -7, 0))
    voxels = np.argwhere(whole.array)
    cropped = Transform().warp(whole, grid.region(voxels.min(0), np.ptp(voxels, axis=0) + 1))
    expected, found = (fractmorph.segment(image, [(atlas, given)], preset="fast").labels for given in (whole, cropped))
    assert np.count_nonzero(expected) > 80
    assert np.array_equal(found, expected)


def test_a_2d_scan_gets_2d_labels_which_can_be_read_back(tmp_path):
    image, labels = (np.asarray(part)[18] for part in phantom(GRID))
    negative = -labels.astype(np.int16)
    labelling = fractmorph.segment(image, [(image, negative)], tmp_path, spacing_mm=(2.0, 2.4), report=False)
    assert np.array_equal(labelling.labels, negative)
    assert io.read_segmentation(tmp_path / "labels.seg.nrrd").segments[0].value == negative.min()


def test_one_image_in_memory_is_no_group(tmp_path):
    image, _ = phantom(GRID)
    for scan in (image, image.to_sitk()):
        with pytest.raises(InputError, match="needs two scans or more"):
            fractmorph.template(scan, tmp_path)
