"""Random grids and transforms for property tests."""

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fractmorph.spatial import DisplacementField, Grid, Transform
from fractmorph.spatial.grid import affine_matrix

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def grids(draw, smallest=2, largest=12):
    """Of any tilt and handedness, anisotropic and off-centre."""
    rng = draw(generators)
    steps = Rotation.from_quat(rng.normal(size=4)).as_matrix() * rng.uniform(0.6, 4, 3) * rng.choice([-1, 1], 3)
    return Grid.centred(rng.integers(smallest, largest + 1, 3), steps, rng.uniform(-200, 200, 3))


@st.composite
def transforms_with_grids(draw):
    """A smooth field of up to a voxel, then an affine step; and the field's grid."""
    grid, rng = draw(grids(8, 14)), draw(generators)
    noise = ndimage.gaussian_filter(rng.standard_normal((*grid.shape, 3)), (3, 3, 3, 0))
    field = DisplacementField(noise * grid.spacing_mm.min() / np.abs(noise).max(), grid)
    linear = affine_matrix(np.eye(3) + rng.uniform(-0.15, 0.15, (3, 3)), rng.uniform(-20, 20, 3))
    return Transform((field,)).then(Transform.linear(linear)), grid
