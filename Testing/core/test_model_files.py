"""Model files and checkpoints: those that users have stored must keep opening, and bad ones are refused by name."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import fractmorph
from fractmorph import InputError, networks
from fractmorph.models import ModelCard, Preprocessing, find_model, read_card
from fractmorph.models.card import FORMAT_VERSION
from fractmorph.models.model import Model, read_model
from fractmorph.settings import ARCHITECTURE_NAMES
from phantoms import labelled_points, phantom, shifted

CARD = ModelCard("plain", "fractmorph-compact", {}, Preprocessing((2.5, 2.5, 2.5), (32, 16, 32), False))


def with_card(path, **changes):
    stored = json.loads(read_card(find_model("cardiac")).to_metadata()["fractmorph"])
    stored |= {k: stored[k] | v if isinstance(v, dict) else v for k, v in changes.items()}
    safetensors.torch.save_file(
        safetensors.torch.load_file(find_model("cardiac")), path, {"fractmorph": json.dumps(stored)}
    )
    return path


def test_the_settings_offer_every_architecture():
    assert set(ARCHITECTURE_NAMES) == set(networks.ARCHITECTURES)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "newer than this"),
        ({"architecture": "os.system"}, "damaged"),
        ({"network_options": {"labels": 10**9}}, "damaged"),
        ({"network_options": {"no such switch": 1}}, "damaged"),
        ({"preprocessing": {"shape": [10**5] * 3}}, "damaged"),
        ({"preprocessing": {"placement": "elsewhere"}}, "damaged"),
        ({"preprocessing": {"spacing_mm": [0, 1, 1]}}, "damaged"),
    ],
)
def test_an_impossible_or_newer_card_is_refused_by_name(changes, fault, tmp_path):
    with pytest.raises(InputError, match=rf"odd\.safetensors .*{fault}"):
        read_model(with_card(tmp_path / "odd.safetensors", **changes))


def test_a_cut_file_is_refused_by_name(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(find_model("cardiac").read_bytes()[:-1000])
    with pytest.raises(InputError, match=r"cut\.safetensors .*damaged"):
        read_model(tmp_path / "cut.safetensors")


def test_a_pickle_is_refused_and_its_code_never_runs(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Payload(), tmp_path / "pickled.safetensors")
    with pytest.raises(InputError, match=r"pickled\.safetensors is not a FractMorph model"):
        read_model(tmp_path / "pickled.safetensors")
    assert not (tmp_path / "ran").exists()


def test_a_model_without_labels_is_turned_down_when_it_does_harm(tmp_path):
    model = Model.untrained(CARD)
    torch.nn.init.constant_(model.network.correctors[-1].head.bias, 1.5)
    model.save(tmp_path / "harmful.safetensors")
    (fixed, labels), moving = phantom(), shifted()[0]
    with_model, without = (
        fractmorph.register(fixed, moving, model=m) for m in (tmp_path / "harmful.safetensors", None)
    )
    assert "does not fit" in with_model.warnings[0]
    assert "does not fit" in fractmorph.track([fixed, moving], model=tmp_path / "harmful.safetensors").warnings[0]
    np.testing.assert_array_equal(
        *(r.fixed_to_moving.map_points(labelled_points(labels)) for r in (with_model, without))
    )
