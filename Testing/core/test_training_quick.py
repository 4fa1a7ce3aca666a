"""The quick recipe: its first weights, its smoothed gradient, and its window, which follows the motion."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import fractmorph
from drawn_heart import drawn_heart
from fractmorph import io, networks
from fractmorph.models import ModelCard, Preprocessing
from fractmorph.models.model import Model
from fractmorph.networks import Prediction
from fractmorph.progress import SILENT
from fractmorph.registration.prediction.predicted import Predictor
from fractmorph.registration.scan import prepare
from fractmorph.settings import TrainingSettings
from fractmorph.training.augment import Batch
from fractmorph.training.choices import choose
from fractmorph.training.dataset import load_dataset, relation_of
from fractmorph.training.objective import loss
from fractmorph.training.pairs import training_pairs
from fractmorph.training.recipes import RECIPES
from phantoms import CENTRE, bend, phantom, phantom_grid

# The heart lies 70 mm from the middle of this scan.
CHEST = phantom_grid((6, 100, 110), (10, 3, 3), centre=CENTRE + np.array([50, -50, 0]))


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    for name, systole in (("ed", False), ("es", True)):
        io.write_image(drawn_heart(CHEST, systole=systole)[0], folder / f"{name}.nii")
    (folder / "cases.csv").write_text("id,fixed,moving\n1,ed.nii,es.nii", encoding="utf-8")
    return folder / "cases.csv"


def test_a_papers_network_learns_in_a_window_on_the_motion_and_registers_in_the_same(series, tmp_path, monkeypatch):
    monkeypatch.setattr("fractmorph.training.preprocessing._SMALL_WINDOW_VOXELS", 6 * 32 * 32)
    monkeypatch.setattr("fractmorph.training.recipes._WARM_UP_STEPS", 3)
    output = tmp_path / "m.safetensors"
    card = fractmorph.train(series, output, architecture="fractmorph-light", steps=20, augment=False)
    assert (card.training["recipe"], card.preprocessing.placement) == ("quick", "motion")
    assert card.preprocessing.shape[2] * card.preprocessing.spacing_mm[2] < CHEST.extent_mm[2] / 2

    windows, run = [], Predictor.__call__
    monkeypatch.setattr(Predictor, "__call__", lambda self, window: windows.append(window) or run(self, window))
    (fixed, fixed_labels), (moving, moving_labels) = drawn_heart(CHEST), drawn_heart(CHEST, systole=True)
    labels = {"fixed_labels": fixed_labels, "moving_labels": moving_labels}
    result = fractmorph.register(fixed, moving, model=output, refine=False, **labels)
    assert not any("does not fit" in warning for warning in result.warnings)
    assert result.scores.mean("dice_after") > result.scores.mean("dice_before") + 0.04

    dataset = load_dataset(series, None, choose(TrainingSettings(), tmp_path / "none"), SILENT)
    (pair,) = training_pairs(dataset, card, torch.device("cpu")).values()
    np.testing.assert_allclose(windows[0].centre[:2], pair.centre[:2], atol=1e-3)
    assert np.linalg.norm(pair.centre[:2] - CENTRE[:2]) < 20
    output.unlink()


def test_the_first_weights_carry_both_images_through_the_transformer():
    torch.manual_seed(0)
    network = networks.build("fractmorph-light", (4, 16, 16))
    network.initialise_for_quick_learning(thick_slices=True)
    images = torch.nn.functional.interpolate(torch.rand(2, 1, 4, 4, 4), (4, 16, 16), mode="trilinear")
    tokens = []
    network.head.register_forward_pre_hook(lambda _, inputs: tokens.extend(inputs))
    with torch.no_grad():
        network(*images.chunk(2))
        channels = network.head.unpatch(network.head.norm(tokens[0])).flatten(0, -2)
    centred = images.flatten(1).T - 0.4
    recovered = channels @ torch.linalg.lstsq(channels, centred, driver="gelsd", rcond=1e-3).solution
    assert (recovered - centred).norm() < 0.15 * centred.norm()


def test_smoothing_the_gradient_keeps_the_loss_and_spreads_an_edges_pull():
    columns = torch.arange(32.0).expand(1, 1, 2, 32, 32)
    images = torch.cat([(columns - 16).clamp(0, 1), (columns - 15.5).clamp(0, 1)])
    batch = Batch(images, torch.zeros(2, 0, 2, 32, 32), torch.tensor([[10.0, 2, 2]]))
    terms = RECIPES["quick"].loss_for_series
    values, pulled_columns = [], []
    for each in (replace(terms, gradient_smoothing=0), terms):
        displacement = torch.full((1, 3, 2, 32, 32), 0.01, requires_grad=True)
        values.append(loss(Prediction([displacement]), batch, each, True))
        pull = torch.autograd.grad(values[-1], displacement)[0][0, 2, 0, 16]
        pulled_columns.append(int((pull.abs() > 1e-9).sum()))
    torch.testing.assert_close(*values)
    assert pulled_columns[0] <= 2
    assert pulled_columns[1] >= 9


def test_without_alignment_the_images_still_tell_a_series_from_two_people():
    frames = [prepare(drawn_heart(CHEST, systole=systole)[0]) for systole in (False, True)]
    people = [prepare(phantom(to_anatomy=change)[0]) for change in (None, bend)]
    of_frames, of_people = relation_of(*frames, align=False), relation_of(*people, align=False)
    np.testing.assert_array_equal(of_people.fixed_to_moving, np.eye(4))
    assert (of_frames.one_series, of_people.one_series) == (True, False)


def test_a_run_that_stopped_under_a_papers_recipe_goes_on_by_it(tmp_path):
    settings, checkpoint = TrainingSettings(architecture="fractmorph-light"), tmp_path / "m.checkpoint.safetensors"
    assert choose(settings, checkpoint).recipe_name == "quick"
    window = Preprocessing((2, 2, 2), (16, 16, 16), False)
    card = ModelCard("m", "fractmorph-light", {}, window, training={"recipe": "fractmorph"})
    Model(card, networks.RegistrationNetwork()).save(checkpoint)
    assert choose(settings, checkpoint).recipe_name == "fractmorph"
