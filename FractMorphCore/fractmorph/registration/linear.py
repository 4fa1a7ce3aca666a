"""Gauss-Newton fitting of rigid and affine transforms, for several starts at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..objectives.measures import LocalCorrelation, Measure, Pull
from ..spatial.filters import gradient
from ..spatial.grid import affine_matrix, apply_matrix
from ..spatial.raster import Raster
from ..spatial.sampling import index_grid, map_vectors, sample
from .intensities import Scan
from .steering import Anchors

# Signed over squared likeness: above the first, contrasts agree; below the second, they clearly do not.
_SAME_CONTRAST, _OTHER_CONTRAST = 0.88, 0.82
_SAME_ANATOMY = 0.195
# Relative to the images' stiffness.
_ANCHOR_STIFFNESS, _STRAIN_STIFFNESS = 4.0, 0.06
_STRAIN_VOXELS = 20_000
_GAIN, _MOMENTUM, _LONGEST_STEP_VOXELS = 1.5, 0.7, 1.5

# A change is a 3×4 matrix on centred positions along the fixed grid's axes. These span the rigid ones.
_RIGID = np.zeros((6, 3, 4))
for _axis in range(3):
    _RIGID[_axis, (_axis + 2) % 3, (_axis + 1) % 3], _RIGID[_axis, (_axis + 1) % 3, (_axis + 2) % 3] = 1, -1
    _RIGID[3 + _axis, _axis, 3] = 1


class Likeness(NamedTuple):
    """Mean squared local correlation, the same with its sign, and the share of the smaller scan that overlaps."""

    squared: float
    signed: float
    overlap: float

    @property
    def merit(self) -> float:
        """For choosing between poses. A small overlap agrees well by chance more easily than a large one."""
        return (self.squared + 0.5 * max(self.signed, 0)) * self.overlap**0.5

    @property
    def same_contrast(self) -> bool:
        return self.signed > _SAME_CONTRAST * self.squared

    @property
    def is_recontrasted(self) -> bool:
        """Whether the detail agrees but not its sign, as for one person in two contrasts; not so for two people."""
        return self.signed < _OTHER_CONTRAST * self.squared and self.squared > _SAME_ANATOMY


def _volume_mm3(scan: Scan) -> float:
    return scan.grid.voxel_volume_mm3 * (float(scan.weight.values.sum()) if scan.weight else scan.grid.voxel_count)


class LinearLevel:
    """Both scans at one resolution. Poses are (B, 4, 4) fixed-to-moving matrices."""

    def __init__(self, fixed: Scan, moving: Scan, spacing_mm: float) -> None:
        self.fixed, self.moving, self.spacing_mm = fixed.coarsened(spacing_mm), moving.coarsened(spacing_mm), spacing_mm
        grid, values = self.fixed.grid, self.fixed.image.values
        self.correlation = LocalCorrelation(self.fixed.image, spacing_mm, squared=True)
        # Featureless parts of an image can neither agree nor disagree with another.
        self.detail = self.correlation.correlation(values).square_()
        self.smaller_detail = 1e-6 + min(
            float((self.detail * self.fixed.weight.values if self.fixed.weight else self.detail).sum()),
            _volume_mm3(self.moving) / grid.voxel_volume_mm3,
        )
        self.radius_mm = float(np.linalg.norm(grid.extent_mm)) / 4
        self.local_to_world = affine_matrix(grid.directions * self.radius_mm, grid.centre)
        positions = index_grid(grid.shape, values, np.linalg.inv(self.local_to_world) @ grid.index_to_world)
        self.positions = torch.cat([positions, torch.ones_like(values)]).flatten(1)

    def warped(self, poses: np.ndarray, field: Raster | None = None) -> tuple[Tensor, Tensor]:
        """The moving image on the fixed grid, and the weight of each voxel; both (B, D, H, W)."""
        positions = self.positions
        if field is not None:
            to_local = np.linalg.inv(self.local_to_world) @ field.grid.index_to_world
            positions = positions.clone()
            positions[:3] += map_vectors(to_local, field.on_parallel(self.fixed.grid).values).flatten(1)
        matrices = positions.new_tensor((self.moving.grid.world_to_index @ poses @ self.local_to_world)[:, :3])
        index = (matrices.transpose(0, 1) @ positions).unflatten(-1, self.fixed.grid.shape)
        weight = self.moving.weight_at(index)
        if self.fixed.weight:
            weight *= self.fixed.weight.values
        return sample(self.moving.image.values, index)[0], weight

    def likeness(self, poses: np.ndarray, field: Raster | None = None) -> list[Likeness]:
        """Of each pose, after a displacement field if one is given."""
        warped, weight = self.warped(poses, field)
        correlation = self.correlation.correlation(warped, weight)
        terms = torch.stack([correlation.square(), correlation * correlation.abs(), torch.ones_like(weight)])
        sums = (terms * (weight * self.detail)).flatten(2).sum(2).T.tolist()
        return [Likeness(a / (n + 1e-6), b / (n + 1e-6), min(n / self.smaller_detail, 1)) for a, b, n in sums]

    def fit(
        self,
        poses: np.ndarray,
        measure: Measure,
        steps: int,
        *,
        rigid: bool,
        anchors: Anchors | None = None,
        tolerance: float = 0.03,
    ) -> np.ndarray:
        """Improved poses. Stops once no pose moves by more than `tolerance` voxels in a step."""
        basis = _RIGID.reshape(6, 12) if rigid else np.eye(12)
        change = np.zeros((len(poses), 12))
        for _ in range(steps):
            warped, weight = self.warped(poses)
            force, curvature = self._normal_equations(warped, weight, measure(warped, weight))
            if anchors:
                force, curvature = self._drawn_to(anchors, poses, force, curvature)
            if not rigid:
                force, curvature = self._resisting_strain(poses, force, curvature)
            reduced = basis @ curvature @ basis.T
            damping = (1e-3 * np.trace(reduced, axis1=1, axis2=2) / len(basis) + 1e-12)[:, None, None] * np.eye(
                len(basis)
            )
            step = np.linalg.solve(reduced + damping, (force @ basis.T)[..., None])[..., 0] @ basis
            # Local measures overstate their stiffness, so steps fall short. Momentum helps, until it overshoots.
            onward = np.einsum("bi,bi->b", change, force)[:, None] > 0
            change = _GAIN * step + _MOMENTUM * change * onward
            voxels = np.linalg.norm(change, axis=1, keepdims=True) * self.radius_mm / self.spacing_mm
            change /= np.maximum(voxels / _LONGEST_STEP_VOXELS, 1)
            poses = poses @ self.local_to_world @ _as_matrices(change, rigid) @ np.linalg.inv(self.local_to_world)
            if voxels.max() < tolerance:
                break
        return poses

    def _normal_equations(self, warped: Tensor, weight: Tensor, pull: Pull) -> tuple[np.ndarray, np.ndarray]:
        slopes = gradient(warped, (self.fixed.grid.spacing_mm / self.radius_mm).tolist()).transpose(0, 1).flatten(2)
        rows = (slopes[:, :, None] * self.positions).flatten(1, 2)
        force = rows @ (pull.slope * weight).flatten(1)[..., None]
        curvature = (rows * (pull.stiffness * weight).flatten(1)[:, None]) @ rows.transpose(1, 2)
        return force[..., 0].cpu().numpy().astype(float), curvature.cpu().numpy().astype(float)

    def _drawn_to(
        self, anchors: Anchors, poses: np.ndarray, force: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Adds springs between paired points, together several times as stiff as the images."""
        world_to_local = np.linalg.inv(self.local_to_world)
        starts = apply_matrix(world_to_local, anchors.fixed)
        misses = np.stack(
            [apply_matrix(world_to_local @ np.linalg.inv(pose), anchors.moving) - starts for pose in poses]
        )
        rows = np.c_[starts, np.ones(len(starts))]
        springs = np.kron(np.eye(3), rows.T @ rows)
        stiffness = _ANCHOR_STIFFNESS * (np.trace(curvature, axis1=1, axis2=2)[:, None] + 1e-6) / np.trace(springs)
        pulls = (misses.transpose(0, 2, 1) @ rows).reshape(-1, 12)
        return force + stiffness * pulls, curvature + stiffness[..., None] * springs

    def _resisting_strain(
        self, poses: np.ndarray, force: np.ndarray, curvature: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Adds a weak spring against stretch and shear, which decides where the images do not, as across a slab."""
        linear = poses[:, :3, :3] @ self.fixed.grid.directions
        strain = np.zeros((len(poses), 3, 4))
        strain[..., :3] = (linear.transpose(0, 2, 1) @ linear - np.eye(3)) / 2
        # The more voxels there are, the better the images decide for themselves.
        share = _STRAIN_STIFFNESS * min(1, _STRAIN_VOXELS / self.fixed.grid.voxel_count) ** 2
        stiffness = share * np.trace(curvature, axis1=1, axis2=2)[:, None] / 12
        deforming = np.eye(12) - np.linalg.pinv(_RIGID.reshape(6, 12)) @ _RIGID.reshape(6, 12)
        return force - stiffness * strain.reshape(-1, 12), curvature + stiffness[..., None] * deforming


def _as_matrices(change: np.ndarray, rigid: bool) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(change), 1, 1))
    matrices[:, :3] += change.reshape(-1, 3, 4)
    if rigid:
        matrices[:, :3, :3] = Rotation.from_rotvec(change[:, [9, 2, 4]]).as_matrix()
    return matrices
