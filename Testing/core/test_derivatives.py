"""Each derivative that is written by hand, against autograd; and the filters and sampling under them."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from fractmorph.objectives.measures import LocalCorrelation, MutualInformation, SquaredDifference, Windows
from fractmorph.registration.deformable.terms import ImageTerm, LandmarkTerm
from fractmorph.registration.directions import orientations
from fractmorph.registration.linear.fit import PoseLevel, world_directions
from fractmorph.registration.scan import prepare
from fractmorph.registration.steering import PointPairs
from fractmorph.spatial.filters import Filter, gradient
from fractmorph.spatial.grid import apply_matrix
from fractmorph.spatial.sampling import index_grid, sample
from phantoms import CENTRE, about_centre, bend, oblique_grid, phantom, phantom_grid, rotation

GRID = phantom_grid((30, 28, 36), (2.2, 1.6, 1.9), rotation(30))
FIXED, MOVING = (prepare(phantom(GRID, mapping)[0]) for mapping in (None, bend))
FLOOR = 1e-4


def autograd_of(objective, at):
    at = at.clone().requires_grad_()
    return torch.autograd.grad(objective(at), at)[0]


def cosine(a, b):
    return float(functional.cosine_similarity(torch.as_tensor(a).flatten(), torch.as_tensor(b).flatten(), 0))


def test_the_squared_difference():
    expected = autograd_of(lambda warped: -(warped - FIXED.image.values).square().sum() / 2, MOVING.image.values)
    torch.testing.assert_close(SquaredDifference(FIXED.image)(MOVING.image.values).slope, expected)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("robustness", [0, 3])
def test_the_local_correlation(squared, robustness):
    measure = LocalCorrelation(FIXED.image, 1.6, Windows(robustness=robustness), squared=squared)
    fixed, pool = FIXED.image.values, measure.pool

    def objective(warped):
        variances = [pool(image * image) - pool(image) ** 2 + FLOOR for image in (fixed, warped)]
        covariance, scale = pool(fixed * warped) - pool(fixed) * pool(warped), (variances[0] * variances[1]).rsqrt()
        correlation = (covariance + FLOOR) * scale
        trust = (correlation.abs() if squared else correlation).clamp(0.05, 1).detach() ** robustness
        if squared:
            return (trust * (covariance * scale) ** 2).sum() / 2
        return (trust * sum(variances).detach() ** 0.25 * correlation).sum()

    expected = autograd_of(objective, MOVING.image.values)
    # The measure interpolates its windows' coefficients, where the exact derivative applies the pooling's transpose.
    assert cosine(measure(MOVING.image.values).slope, expected) > 0.8
    measure.spread = lambda windows: autograd_of(lambda image: (pool(image) * windows).sum(), fixed)
    slope = measure(MOVING.image.values).slope
    torch.testing.assert_close(slope, expected, rtol=0, atol=2e-3 * float(expected.abs().max()))


def test_the_mutual_information():
    centres = (torch.arange(32) + 0.5) / 32

    def information(warped):
        rows, columns = (
            (-0.5 * ((image.view(-1, 1) - centres) * 32) ** 2).exp() for image in (FIXED.image.values, warped)
        )
        joint = rows.T @ columns + 1e-3
        joint = joint / joint.sum()
        return (joint * (joint / (joint.sum(0) * joint.sum(1, keepdim=True))).log()).sum()

    expected = autograd_of(information, MOVING.image.values)
    # The measure's histogram ends at 0 and 1, where it has no slope.
    within = (MOVING.image.values > 0.1) & (MOVING.image.values < 0.9)
    assert cosine(MutualInformation(FIXED.image)(MOVING.image.values).slope[within], expected[within]) > 0.8


def test_the_image_gradient_is_that_of_the_interpolated_image():
    image, index = FIXED.image.values, index_grid(GRID.shape, FIXED.image.values)
    # Linear interpolation has a slope on each side of a voxel, and a central difference is their mean.
    sides = [autograd_of(lambda at: sample(image, at).sum(), index + step) for step in (-1e-3, 1e-3)]
    inner = (slice(None), *[slice(1, -1)] * 3)
    torch.testing.assert_close(gradient(image[0])[inner], (sum(sides) / 2)[inner], rtol=0, atol=2e-3)


def test_the_force_of_the_images_on_a_field():
    grid = FIXED.grid
    nodes = grid.coarsened(6.0)
    to_voxels = Filter.between(nodes, grid, torch.device("cpu"))
    voxels_per_mm = torch.tensor(1 / grid.spacing_mm).float().view(3, 1, 1, 1)

    def objective(field_mm):
        index = index_grid(grid.shape, field_mm) + to_voxels(field_mm) * voxels_per_mm
        return -(sample(MOVING.image.values, index) - FIXED.image.values).square().sum()

    still = torch.zeros(3, *nodes.shape)
    expected = autograd_of(objective, still - 1e-2) + autograd_of(objective, still + 1e-2)
    force, _ = ImageTerm(FIXED, MOVING, np.eye(4), "mse", nodes, 1.6, Windows()).force_and_stiffness(still)
    assert min(cosine(a, b) for a, b in zip(force, expected, strict=True)) > 0.95


def test_the_force_of_landmarks_on_a_field():
    nodes = oblique_grid()
    starts = apply_matrix(nodes.index_to_world, [(3, 4, 5), (8, 2, 11)])
    ends = starts + np.array([(1, -2, 3), (0, 4, -1)])
    steps = torch.tensor(nodes.directions).float()

    def objective(field_mm):
        moved = torch.tensor(starts).float() + field_mm[:, [3, 8], [4, 2], [5, 11]].T @ steps.T
        return -(moved - torch.tensor(ends).float()).square().sum() / 2

    still = torch.zeros(3, *nodes.shape)
    force = LandmarkTerm(PointPairs(starts, ends), np.eye(4), nodes, torch.device("cpu")).force(still)
    torch.testing.assert_close(force, autograd_of(objective, still), rtol=0, atol=1e-4)


def test_the_force_and_the_hessian_of_a_pose():
    level = PoseLevel(FIXED, FIXED, 1.6, 3000)
    pose = about_centre(rotation(3), (0.8, -0.5, 0.6))
    own = orientations(world_directions(level.small, 1.6))
    to_index = torch.tensor(level.small.grid.world_to_index @ level.local_to_world).float()[:3]
    seen, weights = (values.squeeze(-2) for values in level._seen(pose[None], level.large))
    weights = weights * level.weights
    regression = (seen * level.orientations * weights).sum() / (level.energies * weights).sum()

    def own_after(change):
        """The smaller scan's orientations at its points, which move the opposite way to the larger scan's."""
        moved = torch.cat([level.positions[:3] - change.view(3, 4) @ level.positions, level.positions[3:]])
        return sum(sample(own, to_index @ moved + step) for step in (-1e-3, 1e-3)) / 2

    def objective(change):
        return -((seen - regression * own_after(change)).square() * weights).sum() / (2 * regression)

    (force,), (hessian,) = level.normal_equations(pose[None])
    np.testing.assert_allclose(force, autograd_of(objective, torch.zeros(12)), atol=0.03 * np.abs(force).max())
    change = torch.tensor(np.random.default_rng(0).normal(size=12)).float()
    # The sampler has no second derivative, so the change of the orientations comes from a small step.
    slopes = (own_after(1e-5 * change) - own_after(-1e-5 * change)) / 2e-5
    curvature = float(regression * (slopes.square() * weights).sum())
    assert change.numpy() @ hessian @ change.numpy() == pytest.approx(curvature, rel=0.05)


def test_orientations_multiply_to_the_squared_cosine_less_its_chance_value():
    a, b = torch.randn(2, 3, 50, generator=torch.Generator().manual_seed(0))
    expected = (a * b).sum(0) ** 2 - a.square().sum(0) * b.square().sum(0) / 3
    torch.testing.assert_close((orientations(a) * orientations(b)).sum(0), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("size", "count"), [(200, 100), (70, 140), (130, 130)])
def test_a_filter_in_bands_is_the_whole_matrix(size, count):
    source = phantom_grid((3, size, size), (5, 1, 1), centre=CENTRE)
    target = source.resized((3, count, count))
    values = torch.rand(2, *source.shape, generator=torch.Generator().manual_seed(0))
    banded = Filter.between(source, target, torch.device("cpu"), (0, 2, 2))
    distance = np.abs(np.arange(size)[:, None] - np.arange(size)) / 2
    blur = np.exp(-0.5 * distance**2) * (distance < 4)
    places = (np.arange(count) + 0.5) * size / count - 0.5
    matrix = np.stack([np.interp(places, range(size), column) for column in (blur / blur.sum(1)[:, None]).T], 1)
    assert len(banded.matrices[2].bands) > 1
    np.testing.assert_allclose(banded(values), matrix @ values.numpy() @ matrix.T, atol=1e-4)


def test_sampling_is_the_same_however_many_threads_share_it(monkeypatch):
    index = index_grid(GRID.shape, FIXED.image.values).flatten(1)[:, 1:] * 0.93
    results = []
    for threads in (1, 4):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(sample(FIXED.image.values, index))
    torch.testing.assert_close(*results)
