"""The shipped models on real scans, and on scans that they were not made for."""

from unittest import mock

import numpy as np
import pytest
import torch

import fractmorph
from drawn_heart import drawn_heart
from fractmorph import io
from fractmorph.cli import main
from fractmorph.models import find_model
from fractmorph.models.model import load_model
from fractmorph.progress import SILENT
from fractmorph.registration.prediction.blend import blend
from fractmorph.registration.prediction.predict import predict
from fractmorph.registration.prediction.predicted import Predictor
from fractmorph.registration.scan import prepare
from fractmorph.spatial import Grid, Transform, Volume, jacobian_determinant
from fractmorph.spatial.grid import affine_matrix
from phantoms import error_mm, labelled_points, phantom, phantom_grid, rotation, shifted


@pytest.fixture(scope="module")
def heart(data):
    """The scans and labels of one pair that the model was not trained on."""
    case = io.read_cases(data / "cardiac.csv")[0]
    volumes = {"fixed": io.read_volume(case.fixed), "moving": io.read_volume(case.moving)}
    return volumes | {
        name: io.read_segmentation(getattr(case, name)).layers[0] for name in ("fixed_labels", "moving_labels")
    }


@pytest.fixture(scope="module")
def result(heart):
    return fractmorph.register(**heart, model="cardiac")


@pytest.mark.parametrize(
    ("name", "credit", "commercial"),
    [("cardiac", "ACDC", False), ("hippocampus", "Decathlon", True), ("abdomen", "CHAOS", False)],
)
def test_the_card_is_complete_and_the_file_small(name, credit, commercial, capsys):
    assert find_model(name).stat().st_size < 10e6
    assert main(["models", name]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    titles = ("Purpose:", "Network:", "Scores:", "Limits:", "Licence: CC", "Command: fractmorph train")
    assert all(text in printed for text in (*titles, credit, "with labels", "guided the tuning"))
    assert ("non-commercial" in printed) != commercial


@pytest.mark.parametrize("name", ["hippocampus", "abdomen"])
def test_a_model_for_pairs_of_people_beats_no_model_without_folds(name, data):
    paths = io.read_cases(data / f"{name}.csv")[0].paths
    with_model, without = (fractmorph.register(**paths, model=model).scores for model in (name, None))
    assert with_model.mean("dice_after") > max(0.82, without.mean("dice_after") + 0.01)
    assert with_model.summary()["folds_pct"] == 0


def test_the_myocardium_keeps_the_volume_that_its_labels_give_it(heart, result):
    fixed, moving = (heart[name].array == 2 for name in ("fixed_labels", "moving_labels"))
    change = jacobian_determinant(result.fixed_to_moving, heart["fixed"].grid).array[fixed].mean()
    assert change == pytest.approx(moving.sum() / fixed.sum(), abs=0.1)


def test_the_model_beats_no_model_on_a_whole_scan_without_folds(heart, result):
    assert result.scores.mean("dice_after") > max(0.85, fractmorph.register(**heart).scores.mean("dice_after"))
    assert result.warnings == []
    grid = heart["fixed"].grid
    assert (
        jacobian_determinant(result.fixed_to_moving, grid.resized(np.multiply(grid.shape, (4, 1, 1)))).array.min() > 0
    )


def test_voxel_order_does_not_matter(heart, result):
    def restored(image):
        array = image.array.transpose(1, 2, 0)[::-1, :, ::-1]
        return Volume(
            array, Grid.centred(array.shape, image.grid.voxel_vectors[:, [1, 2, 0]] * [-1, 1, -1], image.grid.centre)
        )

    other, points = (
        fractmorph.register(restored(heart["fixed"]), restored(heart["moving"]), model="cardiac"),
        labelled_points(heart["fixed_labels"]),
    )
    assert error_mm(other.fixed_to_moving, points, result.fixed_to_moving.map_points(points)).max() < 0.01


def test_another_spacing_crop_and_tilt_change_little(heart, result):
    own = heart["fixed"].grid
    centre = labelled_points(heart["fixed_labels"]).mean(0) * (1, 1, 0) + own.centre * (0, 0, 1) + (20, -15, 0)
    crop = Grid.centred(
        (own.shape[0], 230, 200), rotation(70, (0, 0, 1)) @ own.directions * (own.spacing_mm[0], 0.8, 0.9), centre
    )
    tilted = Grid(crop.shape, affine_matrix(rotation(55), 80) @ crop.index_to_world)
    moved = {name: type(image)(Transform().warp(image, crop).array, tilted) for name, image in heart.items()}
    assert (
        fractmorph.register(**moved, model="cardiac").scores.mean("dice_after")
        > result.scores.mean("dice_after") - 0.02
    )


def test_the_heart_is_found_when_something_else_moves_more(heart, result):
    array = heart["moving"].array.copy()
    array[:, -45:, :60] = array.max() / 2
    scores = fractmorph.register(**heart | {"moving": Volume(array, heart["moving"].grid)}, model="cardiac").scores
    assert scores.mean("dice_after") > result.scores.mean("dice_after") - 0.02


def test_on_another_hospitals_series_the_model_beats_no_model_and_tracks(data):
    frames = io.read_cine(data / "cine" / "cine_4d.nii.gz")
    diastole, systole = (data / "cine" / f"{phase}_labels.nii.gz" for phase in ("ed", "es"))
    pair = {"fixed": frames[19], "moving": frames[6], "fixed_labels": diastole, "moving_labels": systole}
    with_model, without = (fractmorph.register(**pair, model=m).scores.mean("dice_after") for m in ("cardiac", None))
    assert with_model > without
    tracking = fractmorph.track([frames[n] for n in (19, 2, 6, 12)], model="cardiac", labels=diastole)
    assert tracking.warnings == []
    assert fractmorph.evaluate(systole, tracking.frame_labels[2]).mean("dice_after") > 0.87


@pytest.mark.parametrize("name", fractmorph.shipped_models())
@pytest.mark.parametrize("slices", [32, 1])
def test_on_other_anatomy_a_model_says_so_and_does_no_harm(name, slices):
    (fixed, labels), moving = phantom(), shifted()[0]
    if slices == 1:
        fixed = Transform().warp(fixed, fixed.grid.region((20, 0, 0), (1, 40, 48)))
    with_model, without = (fractmorph.register(fixed, moving, model=model) for model in (name, None))
    assert "does not fit" in with_model.warnings[0]
    points = labelled_points(labels)
    np.testing.assert_array_equal(
        with_model.fixed_to_moving.map_points(points), without.fixed_to_moving.map_points(points)
    )
    assert with_model.warped.array.shape == fixed.array.shape


def test_the_cardiac_model_accepts_a_drawn_heart_and_follows_its_contraction():
    grid = phantom_grid((9, 75, 83), (9, 2, 2))
    (fixed, fixed_labels), (moving, moving_labels) = drawn_heart(grid), drawn_heart(grid, systole=True)
    labels = {"fixed_labels": fixed_labels, "moving_labels": moving_labels}
    alone = fractmorph.register(fixed, moving, model="cardiac", refine=False, **labels)
    assert alone.warnings == []
    assert alone.scores.mean("dice_before") < 0.6
    assert alone.scores.mean("dice_after") > 0.93


@pytest.mark.parametrize("name", fractmorph.shipped_models())
@pytest.mark.parametrize(("shape", "spacing"), [((7, 53, 37), (9, 0.9, 2)), ((1, 40, 48), (1, 1, 1.5))])
def test_every_models_network_gives_a_field_over_a_scan_of_any_size(name, shape, spacing):
    grid = phantom_grid(shape, spacing)
    fixed, moving = prepare(phantom(grid)[0]), prepare(shifted(grid)[0])
    predictor = Predictor(load_model(find_model(name), torch.device("cpu")), fixed, moving, np.eye(4))
    motion = blend(predictor(predictor.window_at(grid.centre)), None, fixed.grid)
    assert motion.values.isfinite().all()
    assert motion.values.any()
    assert (abs(motion.grid.extent_mm - grid.extent_mm) <= 2 * motion.grid.spacing_mm).all()


def test_the_model_does_not_take_an_abdomen_for_a_heart(data):
    case = io.read_cases(data / "abdomen.csv")[0]
    result = fractmorph.register(case.fixed, case.moving, model="cardiac", refine=False)
    assert "does not fit" in result.warnings[0]
    assert result.fixed_to_moving.matrix is not None


def test_a_model_that_learnt_from_crops_does_not_search_a_whole_scan():
    whole = phantom(phantom_grid((20, 20, 20), (8, 8, 8)))[0]
    model = load_model(find_model("hippocampus"), torch.device("cpu"))
    with mock.patch.object(model.network, "predict") as network:
        assert predict(model, prepare(whole), prepare(whole), np.eye(4), SILENT) is None
    network.assert_not_called()
