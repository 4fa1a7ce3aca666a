"""Gauss-Newton fitting of rigid and affine poses to the directions of two scans' edges, for several starts at once.

The fit is inverse compositional (Baker and Matthews, IJCV 2004): derivatives are taken once, at points of the smaller
scan, and each step only samples the larger scan.
"""

from __future__ import annotations

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ...spatial import Grid
from ...spatial.grid import affine_matrix, apply_matrix
from ...spatial.sampling import map_vectors, sample
from ..directions import gradient_directions, orientations
from ..scan import Scan
from ..steering import PointPairs

_BLUR_VOXELS = 0.5
# Relative to the images' stiffness.
_POINT_PAIR_STIFFNESS, _STRAIN_STIFFNESS = 4.0, 6.0
_GAIN, _MOMENTUM, _LONGEST_STEP_VOXELS = 1.5, 0.6, 1.0
# The gain grows while steps keep their direction, and is cut when one overshoots.
_GAIN_GROWTH, _MOST_GAIN, _GAIN_CUT = 1.15, 2.0, 0.6
# Keeps the Hessian positive under a pose at which the scans do not correlate.
_LEAST_REGRESSION = 0.03

# A change of pose is a 3×4 matrix on centred positions, flattened. These span the rigid ones.
_TURNS = [np.c_[np.cross(np.eye(3), axis), np.zeros(3)] for axis in np.eye(3)]
_SHIFTS = [np.c_[np.zeros((3, 3)), axis] for axis in np.eye(3)]
_RIGID = np.reshape(_TURNS + _SHIFTS, (6, 12))
_ONTO_STRAINS = np.eye(12) - np.linalg.pinv(_RIGID) @ _RIGID


def world_directions(scan: Scan, spacing_mm: float) -> Tensor:
    """The directions of a coarsened scan's edges, (3, D, H, W) along the world's axes."""
    weight = scan.weight.values[0] if scan.weight else torch.ones_like(scan.image.values[0])
    directions = gradient_directions(scan.image, weight, _BLUR_VOXELS * spacing_mm)
    return map_vectors(scan.grid.directions, directions)


def pose_scores(correlations: np.ndarray, overlaps: np.ndarray) -> np.ndarray:
    """A small overlap agrees well by chance more easily than a large one, and so counts for less."""
    return correlations * overlaps**0.5


class PoseLevel:
    """Both scans at one resolution. Poses are (B, 4, 4) matrices from the smaller scan to the larger."""

    def __init__(self, small: Scan, large: Scan, spacing_mm: float, points: int) -> None:
        self.small, self.large, self.spacing_mm = small.coarsened(spacing_mm), large.coarsened(spacing_mm), spacing_mm
        grid = self.small.grid
        self.radius_mm = float(np.linalg.norm(grid.extent_mm)) / 4
        self.local_to_world = affine_matrix(np.eye(3) * self.radius_mm, grid.centre)
        self.large_directions = world_directions(self.large, spacing_mm)
        directions = world_directions(self.small, spacing_mm)
        index, self.weights = _points_on_edges(directions, self.small.voxel_weights(), points)
        self.index = index
        to_local = directions.new_tensor(np.linalg.inv(self.local_to_world) @ grid.index_to_world)
        self.positions = to_local @ torch.cat([index, torch.ones_like(index[:1])]).float()
        self.orientations = orientations(_at(directions, index))
        self.energies = self.orientations.square().sum(0)
        self.slopes = _orientation_slopes(directions, index, grid).mul_(self.radius_mm)
        self.slope_products = (self.slopes[:, None] * self.slopes).sum(2).flatten(0, 1)
        self.position_products = (self.positions[:, None] * self.positions).flatten(0, 1)

    def _seen(self, poses: np.ndarray, large: Scan) -> tuple[Tensor, Tensor]:
        """The larger scan's orientations (5, B, N) at the points, and its weights (B, N) there."""
        to_index = self.positions.new_tensor((self.large.grid.world_to_index @ poses @ self.local_to_world)[:, :3])
        index = to_index.transpose(0, 1) @ self.positions
        linear = poses[:, :3, :3] / np.cbrt(np.linalg.det(poses))[:, None, None]
        directions = index.new_tensor(linear).transpose(1, 2) @ sample(self.large_directions, index).transpose(0, 1)
        return orientations(directions.transpose(0, 1)), large.weight_at(index)

    def agreements(
        self, poses: np.ndarray, small: Scan | None = None, large: Scan | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each pose: the correlation of the orientations, and the share of the smaller scan's edges that overlap.

        `small` and `large` stand in for this level's scans, with more of them left out.
        """
        seen, weights = self._seen(poses, large or self.large)
        own_weights = self.weights * _at(small.voxel_weights()[None], self.index)[0].gt(0) if small else self.weights
        weights *= own_weights
        products = ((seen * self.orientations[:, None]).sum(0) * weights).sum(1)
        own, other = weights @ self.energies, (seen.square().sum(0) * weights).sum(1)
        correlations, overlaps = products * (own * other + 1e-9).rsqrt(), own / (own_weights @ self.energies + 1e-9)
        return correlations.cpu().numpy(), overlaps.cpu().numpy()

    def scores(self, poses: np.ndarray) -> np.ndarray:
        return pose_scores(*self.agreements(poses))

    def centre_of_edges(self) -> np.ndarray:
        """Of the smaller scan, in world mm."""
        mass = self.weights * self.energies
        return apply_matrix(self.local_to_world, (self.positions[:3] @ mass / (mass.sum() + 1e-9)).cpu().numpy())

    def distances_voxels(self, poses: np.ndarray, other: np.ndarray) -> np.ndarray:
        """About how far the smaller scan's points lie under each pose from where another pose puts them."""
        return np.linalg.norm((poses - other) @ self.local_to_world, axis=(1, 2)) / self.spacing_mm

    def fit(
        self, poses: np.ndarray, steps: int, tolerance: float, *, rigid: bool, point_pairs: PointPairs | None = None
    ) -> np.ndarray:
        """Improved poses. Stops once no pose moves by more than `tolerance` voxels in a step."""
        basis = _RIGID if rigid else np.eye(12)
        world_to_local = np.linalg.inv(self.local_to_world)
        change, gain = np.zeros((len(poses), 12)), np.full((len(poses), 1), _GAIN)
        for _ in range(steps):
            force, hessian = self.normal_equations(poses)
            if point_pairs:
                force, hessian = self._drawn_to(point_pairs, poses, force, hessian)
            if not rigid:
                force, hessian = self._resisting_strain(poses, force, hessian)
            reduced = basis @ hessian @ basis.T
            damping = 1e-3 * np.trace(reduced, axis1=1, axis2=2) / len(basis) + 1e-12
            reduced += damping[:, None, None] * np.eye(len(basis))
            step = np.linalg.solve(reduced, (force @ basis.T)[..., None])[..., 0] @ basis
            # Between unlike scans the Hessian is overstated, so steps fall short. Momentum helps, until it overshoots.
            onward = (change * force).sum(1, keepdims=True) >= 0
            gain = np.where(onward, np.minimum(_GAIN_GROWTH * gain, _MOST_GAIN), _GAIN_CUT * gain)
            change = gain * step + _MOMENTUM * change * onward
            voxels = np.linalg.norm(change, axis=1, keepdims=True) * self.radius_mm / self.spacing_mm
            change /= np.maximum(voxels / _LONGEST_STEP_VOXELS, 1)
            poses = poses @ self.local_to_world @ _as_matrices(change, rigid) @ world_to_local
            if voxels.max() < tolerance:
                break
        return poses

    def normal_equations(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The force (B, 12) and the Hessian (B, 12, 12) for a change of each pose.

        The larger scan's orientations are regressed on the smaller one's, and the change lessens the residual.
        """
        seen, weights = self._seen(poses, self.large)
        weights *= self.weights
        own = self.orientations[:, None]
        regression = ((seen * own).sum(0) * weights).sum(1, keepdim=True) / (weights @ self.energies + 1e-6)[:, None]
        residual = seen.sub_(regression * own).mul_(weights)
        force = -(self.slopes[:, :, None] * residual).sum(1).transpose(0, 1) @ self.positions.T
        stiffness = (weights * regression.clamp(min=_LEAST_REGRESSION))[:, None] * self.slope_products
        hessian = (stiffness @ self.position_products.T).view(-1, 3, 3, 4, 4).transpose(2, 3).reshape(-1, 12, 12)
        return force.flatten(1).cpu().numpy().astype(float), hessian.cpu().numpy().astype(float)

    def _drawn_to(
        self, point_pairs: PointPairs, poses: np.ndarray, force: np.ndarray, hessian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Adds springs between paired points, together several times as stiff as the images."""
        world_to_local = np.linalg.inv(self.local_to_world)
        starts = apply_matrix(world_to_local, point_pairs.fixed)
        ends = np.stack([apply_matrix(world_to_local @ np.linalg.inv(pose), point_pairs.moving) for pose in poses])
        rows = np.c_[starts, np.ones(len(starts))]
        springs = np.kron(np.eye(3), rows.T @ rows)
        stiffness = _POINT_PAIR_STIFFNESS * (np.trace(hessian, axis1=1, axis2=2)[:, None] + 1e-6) / np.trace(springs)
        pulls = ((ends - starts).transpose(0, 2, 1) @ rows).reshape(-1, 12)
        return force + stiffness * pulls, hessian + stiffness[..., None] * springs

    def _resisting_strain(
        self, poses: np.ndarray, force: np.ndarray, hessian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Adds a weak spring against stretch and shear, which decides where the images do not, as across a slab."""
        linear = poses[:, :3, :3]
        strain = np.zeros((len(poses), 3, 4))
        strain[..., :3] = (linear.transpose(0, 2, 1) @ linear - np.eye(3)) / 2
        # The finer the voxels are, the better the images decide for themselves.
        share = _STRAIN_STIFFNESS * (self.spacing_mm / self.radius_mm) ** 2
        stiffness = share * np.trace(hessian, axis1=1, axis2=2)[:, None] / 12
        return force - stiffness * strain.reshape(-1, 12), hessian + stiffness[..., None] * _ONTO_STRAINS


def _points_on_edges(directions: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """About `count` voxel indices (3, N), mostly on edges; and the weight of the voxels that each stands for."""
    strength, weights = directions.square().sum(0).flatten(), weights.flatten()
    probability = strength.add_(strength.mean(), alpha=0.1).mul_(weights).add_(1e-12)
    for _ in range(2):
        probability.mul_(count / probability.sum()).clamp_(max=1)
    # Systematic sampling spreads the points evenly, and needs no random numbers.
    tally = probability.cumsum(0, dtype=torch.float64).floor_()
    chosen = tally.diff(prepend=tally.new_zeros(1)).nonzero()[:, 0]
    _, _, height, width = directions.shape
    index = torch.stack([chosen // (height * width), chosen // width % height, chosen % width])
    return index, weights[chosen] / probability[chosen]


def _orientation_slopes(directions: Tensor, index: Tensor, grid: Grid) -> Tensor:
    """(3, 5, N): how the orientations at voxel indices change per mm along each of the world's axes."""
    steps = torch.eye(3, dtype=index.dtype, device=index.device)[..., None]
    ahead = torch.minimum(index[:, None] + steps, index.new_tensor(grid.shape)[:, None, None] - 1)
    behind = (index[:, None] - steps).clamp_(min=0)
    lengths_mm = (ahead - behind).sum(0).clamp_(min=1) * directions.new_tensor(grid.spacing_mm)[:, None]
    differences = orientations(_at(directions, ahead)) - orientations(_at(directions, behind))
    return map_vectors(grid.directions, (differences / lengths_mm).transpose(0, 1))


def _as_matrices(change: np.ndarray, rigid: bool) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(change), 1, 1))
    matrices[:, :3] += change.reshape(-1, 3, 4)
    if rigid:
        matrices[:, :3, :3] = Rotation.from_rotvec(change[:, [9, 2, 4]]).as_matrix()
    return matrices


def _at(values: Tensor, index: Tensor) -> Tensor:
    _, _, height, width = values.shape
    places = (index[0] * height + index[1]) * width + index[2]
    return values.flatten(1).index_select(1, places.flatten()).view(-1, *places.shape)
