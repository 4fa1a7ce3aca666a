"""The pairs that training finds, their split, their order and their windows."""

import copy
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fractmorph import InputError
from fractmorph.models import Preprocessing
from fractmorph.models.window import window_grid
from fractmorph.networks import RegistrationNetwork
from fractmorph.objectives.losses import correlation_loss
from fractmorph.registration.scan import prepare
from fractmorph.spatial.grid import affine_matrix, apply_matrix
from fractmorph.training.augment import make_batch
from fractmorph.training.optimiser import Optimiser
from fractmorph.training.order import pairs_of_step
from fractmorph.training.pairs import TrainingPair, source_of
from fractmorph.training.reading import Subject
from fractmorph.training.recipes import RECIPES
from fractmorph.training.sources import Member, list_pairs
from fractmorph.training.split import split_by_subject
from phantoms import SHIFT_MM, labelled_points, phantom, phantom_grid, rotation, shifted

seeds = st.integers(0, 1000)


def touched(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def named(listing):
    return {tuple((m.image.name, m.labels and m.labels.name) for m in pair) for pair in listing.pairs}


def test_a_folder_pairs_its_scans_and_finds_their_labels(tmp_path):
    scans = {"a.NII.GZ": "a_labels.nii.gz", "b 1.nrrd": "b 1.seg.nrrd", "c.mha": "c-seg.nii", "D.mgh": "mask_d.nii"}
    touched(tmp_path, *scans, *scans.values(), "._a.nii.gz", "notes.txt")
    assert named(list_pairs(tmp_path)) == set(itertools.permutations(scans.items(), 2))
    atlas = Member(tmp_path / "c.mha", tmp_path / "c-seg.nii")
    assert named(list_pairs(tmp_path, atlas)) == {
        (("c.mha", "c-seg.nii"), scan) for scan in scans.items() if scan[0] != "c.mha"
    }
    with pytest.raises(InputError, match="too few scans"):
        list_pairs(touched(tmp_path / "one", "a.nii", "a_labels.nii"))


def test_labels_that_match_no_scan_are_named_unless_labels_are_not_wanted(tmp_path):
    touched(tmp_path, "volume-0.nii", "segmentation-0.nii", "s1_t1.nii", "s1_seg.nii")
    assert named(list_pairs(tmp_path)) == set(itertools.permutations([("volume-0.nii", None), ("s1_t1.nii", None)]))
    assert [Path(fault.split(" seems")[0]).name for fault in list_pairs(tmp_path).faults] == [
        "s1_seg.nii",
        "segmentation-0.nii",
    ]
    assert not list_pairs(tmp_path, labels=False).faults


def test_a_tables_columns_that_training_does_not_use_are_no_fault(tmp_path):
    (tmp_path / "t.csv").write_text("id,fixed,moving,fixed_labels,fixed_landmarks\n1,a.nii,b.nii,c.nii,d.csv")
    assert named(list_pairs(tmp_path / "t.csv", labels=False)) == {(("a.nii", None), ("b.nii", None))}


def test_the_decathlons_folders_are_understood(tmp_path):
    touched(tmp_path, "imagesTr/a_0000.nii", "imagesTr/b.nii", "labelsTr/a.nii", "labelsTr/b.nii", "imagesTs/c.nii")
    assert named(list_pairs(tmp_path)) == set(itertools.permutations([("a_0000.nii", "a.nii"), ("b.nii", "b.nii")]))


@pytest.mark.parametrize("given_folder", ["", "database", "database/training"])
def test_the_acdc_download_gives_each_training_patients_two_frames(given_folder, tmp_path):
    for part, patient in (("training", "patient001"), ("training", "patient002"), ("testing", "patient101")):
        names = [f"{patient}_{end}.nii.gz" for end in ("4d", "frame01", "frame01_gt", "frame12", "frame12_gt")]
        touched(tmp_path / "database" / part / patient, "Info.cfg", *names)
    listing = list_pairs(tmp_path / given_folder)
    frames = [
        [(f"patient00{n}_frame{k}.nii.gz", f"patient00{n}_frame{k}_gt.nii.gz") for k in ("01", "12")] for n in "12"
    ]
    assert named(listing) == {pair for patient in frames for pair in itertools.permutations(patient)}
    assert listing.one_series


@given(st.sampled_from(["series", "ring", "everyone", "atlas"]), st.integers(8, 30), seeds)
def test_no_subject_is_in_both_groups(design, count, seed):
    links = {
        "series": [(f"{n}/{a}", f"{n}/{b}") for n in range(count) for a, b in ("ab", "ba", "bc")],
        "ring": [(f"{n}/a", f"{(n + k) % count}/a") for n in range(count) for k in (1, 2)],
        "everyone": [(f"{a}/a", f"{b}/a") for a, b in itertools.permutations(range(count), 2)],
        "atlas": [("atlas/a", f"{n}/a") for n in range(count)],
    }[design]
    pairs = [(Member(Path(a)), Member(Path(b))) for a, b in links]
    training, validation = (
        {member.image.parent.name for n in group for member in pairs[n]} - {"atlas"}
        for group in split_by_subject(pairs, 0.2, seed)
    )
    assert not training & validation
    assert len(validation) == round(0.2 * count)
    assert len(training) == count - len(validation)


@given(st.lists(st.integers(4, 12), min_size=1, max_size=20), st.integers(1, 6), seeds)
def test_each_epoch_takes_every_pair(depths, size, seed):
    steps = range(1, -(-len(depths) // size) + 1)
    batches = [pairs_of_step(np.array(depths), size, seed, step, crop=False) for step in steps]
    assert {n for chosen, _ in batches for n in chosen} == set(range(len(depths)))
    assert all(depth == max(depths[n] for n in chosen) for chosen, depth in batches)


@given(st.integers(1, 20), st.booleans(), st.floats(-40, 40))
def test_a_windows_thick_slices_are_the_scans_own(slices, any_depth, offset):
    scan = phantom_grid((slices, 20, 20), (12, 2, 2), rotation(30))
    grid = window_grid(Preprocessing((10, 2, 2), (9, 16, 16), True, any_depth=any_depth), scan, scan.centre + offset)
    along = apply_matrix(scan.world_to_index, grid.points()[:, 0, 0])[:, 0]
    np.testing.assert_allclose(along, along.round(), atol=1e-6)
    assert ((along > -0.5) & (along < slices - 0.5)).sum() == min(slices, 8 if any_depth else 9)


@pytest.mark.parametrize("recipe", RECIPES)
def test_varied_windows_keep_the_pair_aligned_and_the_labels_on_their_anatomy(recipe):
    window = Preprocessing((2, 2, 2), (32, 24, 32), False)
    sources = [
        source_of(Subject(prepare(image), labels), window, [1, 2, 3], torch.device("cpu"))
        for image, labels in (phantom(), shifted())
    ]
    pair = TrainingPair(*sources, affine_matrix(np.eye(3), SHIFT_MM), labelled_points(phantom()[1]).mean(0), False)
    batch = make_batch([pair] * 4, np.random.default_rng(0).spawn(4), window, RECIPES[recipe].variation, 3)
    fixed, moving = batch.labels.chunk(2)
    assert 2 * torch.minimum(fixed, moving).sum() / batch.labels.sum() > 0.75
    brightness = (batch.images * batch.labels).sum((2, 3, 4)) / batch.labels.sum((2, 3, 4))
    assert (brightness[:, 0] > brightness[:, 2] + 0.25).all()
    assert torch.equal(fixed[0], fixed[1]) == (recipe == "rfr-wwanet")


def test_the_correlation_loss_follows_its_definition_and_survives_flat_images():
    a, b = torch.rand(2, 1, 1, 4, 5, 6, generator=torch.Generator().manual_seed(0))
    squares = []
    for voxel in np.ndindex(4, 5, 6):
        box = (0, 0, *(slice(max(n - 1, 0), n + 2) for n in voxel))
        squares.append(np.corrcoef(a[box].flatten(), b[box].flatten())[0, 1] ** 2)
    assert 1 - correlation_loss(a, b, (3, 3, 3)) == pytest.approx(np.mean(squares), rel=0.01)
    flat = torch.full_like(a, 0.7).requires_grad_()
    loss = correlation_loss(flat, flat)
    assert loss.item() == pytest.approx(1, abs=1e-3)
    assert torch.autograd.grad(loss, flat)[0].isfinite().all()


def test_the_papers_optimiser_is_adam():
    ours, theirs = RegistrationNetwork(), torch.nn.Linear(30, 40)
    ours.layer = copy.deepcopy(theirs)
    optimiser, adam = Optimiser(ours, RECIPES["fractmorph"].optimisation), torch.optim.Adam(theirs.parameters(), 1e-4)
    for step in range(1, 5):
        x = torch.randn(3, 30, generator=torch.Generator().manual_seed(step))
        optimiser.differentiate(ours.layer(x).square().sum())
        optimiser.step(optimiser.schedule(step, step / 5))
        adam.zero_grad()
        theirs(x).square().sum().backward()
        adam.step()
    torch.testing.assert_close(ours.layer.weight, theirs.weight, rtol=0, atol=1e-7)
