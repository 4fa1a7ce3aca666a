"""Where voxels lie in the world."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..errors import InputError

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Converts world points between the core's frame and that of Slicer and nibabel. It is its own inverse."""

ROUNDING_DEGREES = 0.004
"""Axes that miss right angles by less than this have only been rounded."""


def apply_matrix(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Map points (..., 3) through a 4×4 matrix."""
    return np.asarray(points, np.float64) @ matrix[:3, :3].T + matrix[:3, 3]


def apply_linear_part(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply vectors (..., 3) by the linear part of one 4×4 matrix, in their own precision."""
    return (vectors.reshape(-1, 3) @ matrix[:3, :3].T.astype(vectors.dtype, order="C")).reshape(vectors.shape)


def affine_matrix(linear: ArrayLike, offset: ArrayLike = 0.0) -> np.ndarray:
    """The 4×4 matrix of `x -> linear @ x + offset`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, offset
    return matrix


def stretch_of(matrix: np.ndarray) -> float:
    """The largest factor by which a 4×4 matrix lengthens or shortens any line; 1 if it is rigid."""
    stretches = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    return float(max(stretches[0], 1 / stretches[-1]))


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Grid:
    """Where an image's voxels lie in the world, whose axes point left, posterior and superior (LPS), in mm."""

    shape: tuple[int, ...]
    """The number of voxels along each axis of the array."""
    index_to_world: np.ndarray
    """The 4×4 matrix from a voxel's indices, in the array's order, to its centre in the world."""
    dimension: int = 3
    """2 for the grid of a 2D image, which is held as one slice in the plane z = 0."""
    frame_of_reference: str = ""
    """DICOM's UID for the world that it lies in, if it was read from a file that states one."""

    def __post_init__(self) -> None:
        matrix = _read_only(np.array(self.index_to_world, np.float64))
        object.__setattr__(self, "index_to_world", matrix)
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise ValueError(f"A grid needs three positive sizes, not {self.shape}.")
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or np.linalg.det(matrix) == 0:
            raise ValueError("A grid needs a finite, invertible 4×4 matrix.")

    @classmethod
    def from_sitk(cls, image: sitk.Image | sitk.ImageFileReader) -> Grid:
        """The grid of `sitk.GetArrayFromImage(image)`, or of one of its frames. A 2D image is one slice of 1 mm."""
        axes, vectors = image.GetDimension(), np.eye(image.GetDimension() + 1)
        vectors[:axes, :axes] = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
        matrix = affine_matrix(vectors[:3, 2::-1], (*image.GetOrigin(), 0)[:3])
        return cls((*image.GetSize(), 1)[2::-1], matrix, min(axes, 3))

    @classmethod
    def centred(cls, shape: ArrayLike, voxel_vectors: np.ndarray, centre: ArrayLike) -> Grid:
        """A grid around a world point. The columns of `voxel_vectors` lead from one voxel to the next."""
        size = np.asarray(shape)
        return cls(tuple(size), affine_matrix(voxel_vectors, np.asarray(centre) - voxel_vectors @ ((size - 1) / 2)))

    def sitk_geometry(self) -> tuple[list[int], list[float], list[float], list[float]]:
        """Size, origin, spacing and direction, in the order in which SimpleITK's functions take them."""
        origin, direction = self.index_to_world[:3, 3], self.directions[:, ::-1].ravel()
        return list(self.shape[::-1]), origin.tolist(), self.spacing_mm[::-1].tolist(), direction.tolist()

    def sitk_image(self, array: np.ndarray) -> sitk.Image:
        """A SimpleITK copy of an array on this grid; a fourth axis holds vector components."""
        image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
        _, origin, spacing, direction = self.sitk_geometry()
        image.SetOrigin(origin)
        image.SetSpacing(spacing)
        image.SetDirection(direction)
        return image

    @property
    def voxel_vectors(self) -> np.ndarray:
        """3×3; each column is the world vector from one voxel to the next along that axis."""
        return self.index_to_world[:3, :3]

    @cached_property
    def spacing_mm(self) -> np.ndarray:
        """The size of a voxel along each axis of the array."""
        return _read_only(np.linalg.norm(self.voxel_vectors, axis=0))

    @property
    def directions(self) -> np.ndarray:
        return self.voxel_vectors / self.spacing_mm

    @property
    def extent_mm(self) -> np.ndarray:
        return self.spacing_mm * self.shape

    @property
    def voxel_count(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def voxel_volume_mm3(self) -> float:
        return abs(float(np.linalg.det(self.voxel_vectors)))

    @cached_property
    def world_to_index(self) -> np.ndarray:
        return _read_only(np.linalg.inv(self.index_to_world))

    @property
    def centre(self) -> np.ndarray:
        return apply_matrix(self.index_to_world, (np.array(self.shape) - 1) / 2)

    def corners(self) -> np.ndarray:
        """The eight outer corners of the voxels, (8, 3) in world mm."""
        return apply_matrix(self.index_to_world, list(itertools.product(*((-0.5, n - 0.5) for n in self.shape))))

    def distance_between(self, one: np.ndarray, other: np.ndarray) -> float:
        """How far apart two 4×4 matrices put this grid's corners, in mm on average."""
        return float(np.linalg.norm(apply_matrix(one - other, self.corners()), axis=1).mean())

    def points(self) -> np.ndarray:
        """Every voxel centre, (D, H, W, 3) in world mm."""
        return apply_matrix(self.index_to_world, np.moveaxis(np.indices(self.shape), 0, -1))

    def index_to(self, other: Grid, world_to_world: np.ndarray | None = None) -> np.ndarray:
        """The 4×4 matrix from this grid's indices to another's, through a linear transform if one is given."""
        start = self.index_to_world if world_to_world is None else world_to_world @ self.index_to_world
        return other.world_to_index @ start

    def matches(self, other: Grid) -> bool:
        """Whether both have the same voxels, to a thousandth of a voxel."""
        tolerance = 1e-3 * self.spacing_mm.min()
        return self.shape == other.shape and np.allclose(self.corners(), other.corners(), rtol=0, atol=tolerance)

    def region(self, start: ArrayLike, shape: ArrayLike, step: ArrayLike = 1.0) -> Grid:
        """A parallel grid whose first voxel lies at index `start` of this one, `step` voxels apart."""
        return Grid(
            tuple(np.asarray(shape)), self.index_to_world @ affine_matrix(np.diag(np.broadcast_to(step, 3)), start)
        )

    def resized(self, shape: ArrayLike) -> Grid:
        """The same box, divided into another number of voxels."""
        return Grid.centred(shape, self.voxel_vectors * self.shape / np.asarray(shape), self.centre)

    def coarsened(self, spacing_mm: ArrayLike) -> Grid:
        """The same box with about this spacing. Axes that are coarser already stay as they are."""
        return self.resized(np.clip(np.rint(self.extent_mm / spacing_mm + 1e-3), 1, self.shape).astype(int))

    def standard_order(self) -> tuple[list[int], list[int]]:
        """The transposition, and then the axes to flip, that bring any storage order of these voxels to the same one.

        Thick slices come first; otherwise the axes follow superior, posterior and left as nearly as they can.
        """
        # A slightly skewed reference, so that a grid at exactly 45° has no tie for rounding errors to break.
        reference = np.eye(3)[::-1] + np.array([[7, 3, 0], [2, 0, -5], [0, -1, -11]]) * 1e-3
        cosines = reference @ self.directions
        order = list(max(itertools.permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum()))
        backwards = [axis for row, axis in enumerate(order) if cosines[row, axis] < 0]
        if self.has_thick_slices:
            across = np.where(np.equal(self.shape, 1), np.inf, self.spacing_mm).argmax()
            order.sort(key=lambda axis: axis != across)
        return order, [order.index(axis) for axis in backwards]

    @property
    def summary(self) -> str:
        """Its shape and voxel size in a few words, in the order of the array's axes."""
        spacing = ", ".join(f"{mm:.4g}" for mm in self.spacing_mm[-self.dimension :])
        return f"shape {self.shape[-self.dimension :]}, voxels of ({spacing}) mm"

    @property
    def lies_in_xy_plane(self) -> bool:
        """Whether it is one slice in the plane z = 0, where 2D images lie and 2D transforms act."""
        return self.shape[0] == 1 and np.allclose(self.index_to_world[2, 1:], 0, atol=1e-6)

    @property
    def has_thick_slices(self) -> bool:
        """Whether one axis is over twice as coarse as the others, or has a single voxel."""
        _, middle, widest = np.sort(self.spacing_mm)
        return bool(widest > 2.01 * middle) or 1 in self.shape


def check_square(grid: Grid, name: str) -> float:
    """By how many degrees the axes miss right angles. Real shear, which ITK would straighten, is refused."""
    skew = float(np.degrees(np.arcsin(min(np.abs(grid.directions.T @ grid.directions - np.eye(3)).max(), 1))))
    if skew > 0.5:
        raise InputError(f"The axes of {name} are sheared by {skew:.1f}°. Resample it to a rectangular grid first.")
    return skew
