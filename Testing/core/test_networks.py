"""The compact networks, and choosing an architecture by name."""

import pytest
import torch

from fractmorph import InputError, networks
from fractmorph.networks.convolution import VolumeConv3d
from tensors import noise, scrambled


@pytest.mark.parametrize("shape", [(5, 32, 48), (7, 37, 53), (1, 20, 20), (18, 21, 33)])
def test_the_compact_network_takes_any_size_and_keeps_batch_items_apart(shape):
    network = scrambled(networks.build("fractmorph-compact", shape=shape))
    fixed, moving = noise(2, 2, 1, *shape)
    together = network(fixed, moving)
    assert together.shape == (2, 3, *shape)
    assert together.abs().max() > 0.1
    torch.testing.assert_close(together[1:], network(fixed[1:], moving[1:]), atol=0.02, rtol=0)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_flat_images_give_finite_gradients(bfloat16):
    network = scrambled(networks.build("fractmorph-compact", shape=(2, 16, 16))).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        displacement = network(*torch.zeros(2, 1, 1, 2, 16, 16))
    displacement.square().mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize(("shape", "stride"), [((2, 2, 8, 8), 1), ((2, 4, 1, 8), 2), ((1, 3, 9, 1), 2)])
def test_thin_maps_have_true_gradients_in_bfloat16(shape, stride):
    layer, x, gradients = VolumeConv3d(32, 32, stride), noise(*shape, 32), []
    for bfloat16 in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            gradients += torch.autograd.grad(layer(x).float().square().sum(), layer.weight)
    torch.testing.assert_close(*gradients, atol=0.02 * gradients[0].abs().max(), rtol=0)


def test_an_unknown_architecture_is_refused_with_the_choices():
    with pytest.raises(InputError, match="fractmorph-compact"):
        networks.build("voxelmorph", shape=(8, 8, 8))
