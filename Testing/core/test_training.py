"""Training runs: learning, stopping and continuing, and what they write."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch

import fractmorph
from fractmorph import Cancelled, FractMorphError, InputError, io
from fractmorph.cli import main
from fractmorph.models import read_card
from fractmorph.models.model import read_model
from fractmorph.settings import ARCHITECTURE_NAMES
from fractmorph.training import loop, trainer
from training_scans import GRID, write_scans

QUICK = {"align": False, "device": "cpu"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = write_scans(tmp_path_factory.mktemp("cases"), 2)
    rows = [f"{f}{m},{f}.nii,{m}.nii,{f}_labels.nii,{m}_labels.nii" for f, m in ("01", "10")]
    (folder / "cases.csv").write_text("\n".join(["id,fixed,moving,fixed_labels,moving_labels", *rows]))
    return folder / "cases.csv"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("cohort"), 6)


@pytest.fixture(scope="module")
def model(table):
    path = table.parent / "blobs.safetensors"
    arguments = ["--architecture", "rfr-wwanet-compact", "--steps", "130", "--licence", "CC0", "--poses", "upright"]
    assert main(["train", str(table), "-o", str(path), *arguments, "--no-align"]) == 0
    return path


def registered(table, model, **options):
    return fractmorph.register(**io.read_cases(table)[0].paths, model=model, align=False, **options)


def weights(path):
    return torch.cat([value.flatten() for value in read_model(path)[0].network.state_dict().values()])


def cancelled_after(step, cases, output, **options):
    stages = []
    with pytest.raises(Cancelled):
        fractmorph.train(
            cases,
            output,
            progress=lambda s, _: stages.append(s),
            cancel=lambda: f"Step {step - 1} " in str(stages),
            **options,
        )
    assert not output.exists()
    return output.with_suffix(".checkpoint.safetensors")


def test_a_model_describes_itself_and_names_no_folder(model):
    card = read_card(model)
    assert (card.name, card.architecture, card.licence) == ("blobs", "rfr-wwanet-compact", "CC0")
    assert card.training_data == "2 pairs from cases.csv"
    assert card.command == (
        "fractmorph train cases.csv -o blobs.safetensors --architecture rfr-wwanet-compact --steps 130 --no-align "
        "--poses upright"
    )
    assert card.preprocessing.thick_slices
    assert card.preprocessing.spacing_mm == pytest.approx((12, 1.85, 1.85))
    assert list(card.label_volumes_ml) == ["1", "2", "3"]
    assert model.parent.name not in str(card)
    assert model.stat().st_size < 10e6


def test_a_briefly_trained_model_is_accepted_and_helps(table, model):
    result = registered(table, model, refine=False)
    assert result.warnings == []
    assert result.scores.mean("dice_after") > result.scores.mean("dice_before") + 0.1


def test_a_network_learns_without_labels(table, tmp_path):
    card = fractmorph.train(table, tmp_path / "m.safetensors", steps=70, labels=False, poses="upright", **QUICK)
    predicted, refined = (registered(table, tmp_path / "m.safetensors", refine=r).scores for r in (False, True))
    assert "without labels" in card.summary()["Training"]
    assert all(scores.mean("dice_after") > scores.mean("dice_before") + 0.1 for scores in (predicted, refined))
    assert refined.jacobian != predicted.jacobian


@pytest.mark.parametrize("architecture", [name for name in ARCHITECTURE_NAMES if "compact" not in name])
def test_each_papers_network_trains_by_its_recipe_and_registers(architecture, table, tmp_path):
    output = tmp_path / "m.safetensors"
    recipe = architecture.removesuffix("-light")
    card = fractmorph.train(table, output, architecture=architecture, recipe=recipe, steps=1, **QUICK)
    assert "without labels" in card.summary()["Training"]
    moved = registered(table, output, refine=False).fixed_to_moving.flattened(GRID).vectors
    assert 0 < np.abs(moved).max() < GRID.spacing_mm.max()
    output.unlink()


def test_an_interrupted_run_continues_exactly(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("fractmorph.training.loop._FEWEST_STEPS_BETWEEN_VALIDATIONS", 2)
    options, output, stages = {"steps": 6, **QUICK}, tmp_path / "m.safetensors", []
    fractmorph.train(cohort, tmp_path / "whole" / "m.safetensors", **options)
    cancelled_after(3, cohort, output, **options)
    with pytest.raises(InputError, match=r"other settings \(steps\).*--steps 6"):
        fractmorph.train(cohort, output, **options | {"steps": 7})
    with pytest.raises(InputError, match="other scans"):
        fractmorph.train(write_scans(tmp_path / "whole" / cohort.name, 6, np.square), output, **options)
    fractmorph.train(cohort, output, progress=lambda stage, _: stages.append(stage), **options)
    assert next(stage for stage in stages if "Step" in stage).startswith("Step 4 ")
    for name in ("m.safetensors", "m.curves.png"):
        assert (tmp_path / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.curves.png", "m.safetensors", "whole"]


def test_ctrl_c_loses_only_the_steps_since_the_checkpoint(table, tmp_path):
    def interrupt(stage, _):
        if stage.startswith("Step 2 "):
            raise KeyboardInterrupt

    stages, output = [], tmp_path / "m.safetensors"
    with pytest.raises(KeyboardInterrupt):
        fractmorph.train(table, output, steps=3, checkpoint_seconds=0, progress=interrupt, **QUICK)
    fractmorph.train(
        table, output, steps=3, purpose="Told later", progress=lambda stage, _: stages.append(stage), **QUICK
    )
    assert [stage[:6] for stage in stages if "Step" in stage] == ["Step 3"]


def test_the_best_weights_are_kept_and_not_the_last(cohort, tmp_path, monkeypatch):
    seen = []

    def score(self, pairs):
        seen.append(torch.cat([value.flatten() for value in self.network.state_dict().values()]))
        return [0.5, 0.7, 0.6][len(seen) - 1]

    monkeypatch.setattr("fractmorph.training.loop._FEWEST_STEPS_BETWEEN_VALIDATIONS", 1)
    monkeypatch.setattr(trainer.Trainer, "score", score)
    card = fractmorph.train(cohort, tmp_path / "m.safetensors", steps=3, **QUICK)
    assert "step 2: validation Dice 70.0" in card.scores
    assert [torch.equal(weights(tmp_path / "m.safetensors"), each) for each in seen] == [False, True, False]


def test_a_loss_that_is_not_finite_overwrites_nothing(table, tmp_path, monkeypatch):
    output = tmp_path / "m.safetensors"
    checkpoint = cancelled_after(2, table, output, steps=5, **QUICK)
    good, loss = checkpoint.read_bytes(), trainer.loss
    monkeypatch.setattr(trainer, "loss", lambda *arguments: loss(*arguments) * torch.nan)
    with pytest.raises(FractMorphError, match="diverged by step 3"):
        fractmorph.train(table, output, steps=5, checkpoint_seconds=0, **QUICK)
    assert checkpoint.read_bytes() == good
    assert not output.exists()


def test_a_time_budget_ends_the_run(table, tmp_path, monkeypatch):
    ticks = iter(range(0, 10_000, 5))
    monkeypatch.setattr("fractmorph.training.loop.time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    card = fractmorph.train(table, tmp_path / "m.safetensors", minutes=0.5, **QUICK)
    assert 2 <= card.training["steps"] <= 6


@pytest.mark.parametrize(("preparation_seconds", "steps"), [(0, 12), (20, 8), (500, 6)])
def test_preparation_counts_against_the_budget_up_to_a_half(table, tmp_path, monkeypatch, preparation_seconds, steps):
    clock, plan_training = mock.Mock(now=0), loop.plan_training
    clock.monotonic = lambda: clock.now

    def slow_plan(*arguments):
        clock.now += preparation_seconds
        return plan_training(*arguments)

    def slow_step(*_):
        clock.now += 5
        return torch.zeros(())

    monkeypatch.setattr(loop, "time", clock)
    monkeypatch.setattr(loop, "plan_training", slow_plan)
    monkeypatch.setattr(loop, "plot_curves", mock.Mock())
    monkeypatch.setattr(trainer.Trainer, "step", slow_step)
    card = fractmorph.train(table, tmp_path / "m.safetensors", minutes=1, labels=False, **QUICK)
    assert card.training["steps"] == steps


def test_fine_tuning_starts_from_the_model_and_keeps_its_licence_and_anatomy(table, model, tmp_path):
    output = tmp_path / "m.safetensors"
    card = fractmorph.train(table, output, start_from=model, steps=2, labels=False, licence="MIT", **QUICK)
    assert 0 < (weights(output) - weights(model)).abs().max() < 0.01
    assert (card.licence, list(card.label_volumes_ml)) == ("MIT, within that of 'blobs': CC0", ["1", "2", "3"])
    assert all(words in card.training_data for words in ("model-labelled", "fine-tuned from 'blobs'"))
    with pytest.raises(InputError, match="would lose that"):
        fractmorph.train(table, tmp_path / "n.safetensors", start_from=model, recipe="fractmorph")
    with pytest.raises(InputError, match="keeps the rfr-wwanet-compact"):
        fractmorph.train(table, tmp_path / "n.safetensors", start_from=model, architecture="fractmorph")


def test_ct_is_scaled_by_its_units_and_the_window_can_be_given(tmp_path):
    scans = write_scans(tmp_path / "ct", 2, lambda values: 2 * values - 1000)
    own = fractmorph.train(scans, tmp_path / "a.safetensors", steps=1, shape="4x16x32", spacing="12,3,2", **QUICK)
    assert (own.preprocessing.shape, own.preprocessing.spacing_mm) == ((4, 16, 32), (12, 3, 2))
    low, high = own.preprocessing.hounsfield
    assert -1200 < low < -200 < 700 < high < 2000
    with pytest.raises(InputError, match="a model for CT"):
        fractmorph.train(
            write_scans(tmp_path / "mr", 2), tmp_path / "c.safetensors", start_from=tmp_path / "a.safetensors"
        )
    options = {"recipe": "rfr-wwanet", "architecture": "rfr-wwanet-compact", "without": "weighted-windows"}
    papers = fractmorph.train(scans, tmp_path / "b.safetensors", steps=1, **options, **QUICK)
    assert papers.preprocessing.hounsfield == (-200, 300)
    assert not any("weighting" in name for name in read_model(tmp_path / "b.safetensors")[0].network.state_dict())


def test_two_processes_learn_what_one_does_with_twice_the_batch(cohort, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    flags = ["--steps", "2", "--no-align", "--device", "cpu", "--no-mixed-precision"]
    command = [*launch, "--nproc-per-node=2", "-m", "fractmorph", "train", cohort, "-o", tmp_path / "two.safetensors"]
    subprocess.run([*command, *flags], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}, timeout=200)
    for name, size in (("together", 2), ("alone", 1)):
        output = tmp_path / f"{name}.safetensors"
        fractmorph.train(cohort, output, steps=2, batch_size=size, mixed_precision=False, **QUICK)
    two, together, alone = (weights(tmp_path / f"{name}.safetensors") for name in ("two", "together", "alone"))
    assert (two - together).norm() < 0.05 * (two - alone).norm()


def test_training_overwrites_nothing(table, model, tmp_path):
    with pytest.raises(InputError, match="exists already"):
        fractmorph.train(table, model, steps=1)
    with pytest.raises(InputError, match=r"End its name in \.safetensors"):
        fractmorph.train(table, tmp_path / "cardiac", steps=1)
    for name in ("m.curves.png", "m.checkpoint.safetensors"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match=name):
            fractmorph.train(table, tmp_path / "m.safetensors", steps=1, **QUICK)
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()


def test_a_model_that_appears_meanwhile_is_kept_and_so_is_the_work(table, tmp_path):
    output = tmp_path / "m.safetensors"
    with pytest.raises(InputError, match="appeared during training"):
        fractmorph.train(table, output, steps=1, progress=lambda *_: output.write_text("mine"), **QUICK)
    assert output.read_text() == "mine"
    output.unlink()
    stages = []
    assert (
        fractmorph.train(table, output, steps=1, progress=lambda s, _: stages.append(s), **QUICK).training["steps"] == 1
    )
    assert "Step" not in str(stages)


def test_a_locked_plot_costs_no_model_and_a_full_memory_is_explained(table, tmp_path, monkeypatch):
    monkeypatch.setattr("fractmorph.training.loop.plot_curves", mock.Mock(side_effect=PermissionError))
    fractmorph.train(table, tmp_path / "m.safetensors", steps=2, checkpoint_seconds=0, **QUICK)
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]
    monkeypatch.setattr(trainer, "loss", lambda *_: torch.empty(2**50))
    with pytest.raises(FractMorphError, match="not enough memory"):
        fractmorph.train(table, tmp_path / "n.safetensors", **QUICK)


def test_every_bad_row_is_reported_at_once(table, tmp_path):
    rows = [
        "1,lost.nii,0.nii,0_labels.nii,0_labels.nii",
        "2,1.nii,",
        "3,1.nii,0.nii,gone.nii,0_labels.nii",
        "4,1.nii,0.nii",
    ]
    (table.parent / "bad.csv").write_text("\n".join(["id,fixed,moving,fixed_labels,moving_labels", *rows]))
    with pytest.raises(InputError, match=r"(?s)Line 3 .*lost\.nii.*gone\.nii.*1\.nii has no labels"):
        fractmorph.train(table.parent / "bad.csv", tmp_path / "m.safetensors")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("architecture", ["fractmorph-compact", "rfr-wwanet-compact"])
def test_replayed_gpu_steps_learn_what_plain_ones_do(architecture, table, tmp_path, monkeypatch):
    options = {"architecture": architecture, "align": False, "mixed_precision": False}
    fractmorph.train(table, tmp_path / "start.safetensors", steps=1, **options)
    fractmorph.train(table, tmp_path / "replayed.safetensors", steps=6, **options)
    monkeypatch.setattr(trainer, "CudaGraphed", lambda function: function)
    fractmorph.train(table, tmp_path / "plain.safetensors", steps=6, **options)
    start, replayed, plain = (weights(tmp_path / f"{name}.safetensors") for name in ("start", "replayed", "plain"))
    assert (replayed - plain).norm() < 0.2 * (start - plain).norm()
