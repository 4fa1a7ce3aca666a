"""Very large scans are coarsened before they are registered. Here the limits are lowered to a phantom's size."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fractmorph.registration import large_scans
from fractmorph.registration.scan import prepare
from fractmorph.spatial import LabelMap
from phantoms import phantom, phantom_grid, rotation

SCAN = phantom(phantom_grid((40, 44, 48), (2, 2, 2), rotation(20) * [1, 1, -1]))[0]
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def with_low_limits(monkeypatch):
    monkeypatch.setattr(large_scans, "_LARGE_VOXELS", 50_000)
    monkeypatch.setattr(large_scans, "_KEPT_VOXELS", 25_000)


def test_a_large_scan_is_coarsened_with_its_gaps():
    array = SCAN.array.astype(np.float32)
    array[:12] = np.nan
    with_gaps = replace(SCAN, array=array)
    whole, _ = large_scans.prepare_whole_and_part(with_gaps, None, CPU)
    assert 20_000 < whole.grid.voxel_count < 28_000
    full = prepare(with_gaps)
    weight = full.weight.shrunk_to(whole.grid).values
    torch.testing.assert_close(whole.weight.values, weight)
    known = weight > 0.999
    expected = full.image.shrunk_to(whole.grid).values[known]
    torch.testing.assert_close(whole.image.values[known], expected, atol=0.002, rtol=0)
    assert (whole.notes, whole.value_range) == (full.notes, full.value_range)


def test_a_small_mask_on_a_large_scan_keeps_the_scans_own_voxels():
    mask = np.zeros(SCAN.grid.shape, np.uint8)
    mask[16:26, 14:24, 20:30] = 1
    _, part = large_scans.prepare_whole_and_part(SCAN, LabelMap(mask, SCAN.grid), CPU)
    np.testing.assert_allclose(part.grid.spacing_mm, 2)
    assert part.volume_mm3 == pytest.approx(1000 * 2**3, rel=0.01)
