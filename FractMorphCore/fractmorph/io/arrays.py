"""NumPy arrays and torch tensors as images.

An array is indexed (z, y, x), as SimpleITK's are. It states neither the size of its voxels nor where they lie, so it
gets both from `spacing_mm` or from the image that it belongs to. Where neither settles it, it is refused.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from ..limits import check_size
from ..spatial import Grid, Image, Segmentation, Stack
from ..spatial.grid import affine_matrix
from .images import ImageSource, read_grid

SpacingMm = float | Sequence[float] | np.ndarray
"""The size of an array's voxels in mm: (z, y, x), or (y, x) for a 2D image, or one number for cubic voxels."""


def from_array(array: Any, spacing_mm: SpacingMm | None = None, *, like: ImageSource | Grid | None = None) -> Image:
    """Make an image of a NumPy array or a torch tensor, to give wherever a scan, labels or a mask is taken.

    It is needed only where one `spacing_mm` is not enough: for two arrays with different voxel sizes, or for an array
    that is used together with a file.

    Args:
        array: Indexed (z, y, x), or (y, x) for a 2D image. It is copied.
        spacing_mm: The size of its voxels along those axes. Its first voxel then lies at the origin.
        like: An image whose voxels the array fills, one for one, in place of `spacing_mm`. If this is a nibabel image,
            the array is indexed (x, y, z), as nibabel's are.

    Returns:
        The array with its place in the world.
    """
    if not is_array(array):
        raise InputError(f"Give a NumPy array or a torch tensor, not {type(array).__name__}.")
    if like is None:
        return _on_plain_grid(array, spacing_mm, "the image")
    if spacing_mm is not None:
        raise InputError("Give spacing_mm or like, not both: the image that is given as like has its own voxel size.")
    grid = read_grid(like)
    return _on_grid_of(array, "the image", grid if isinstance(like, str | os.PathLike) else like, grid)


def is_array(source: object) -> bool:
    # Whoever has a tensor has imported torch, so there is no need to do that here.
    torch = sys.modules.get("torch")
    return isinstance(source, np.ndarray) or (torch is not None and isinstance(source, torch.Tensor))


def place_arrays(sources: Mapping[str, Any], spacing_mm: SpacingMm | None) -> list[Any]:
    """The images of one call, with its arrays made into images. The keys name them in messages; None stays None.

    Every array has its first voxel at the origin. Nothing says where that is in a scanner's frame, or whether the
    array is mirrored, so arrays cannot be mixed with images that have a place of their own.
    """
    arrays = [name for name, source in sources.items() if is_array(source)]
    if not arrays:
        if spacing_mm is not None:
            raise InputError(
                "spacing_mm is only for images that are arrays or tensors. There are none, so leave it out."
            )
        return list(sources.values())
    for name, source in sources.items():
        if source is not None and name not in arrays and not _is_placed_as_array(source):
            raise InputError(
                f"An array does not say where it lies, so {arrays[0]} cannot be placed relative to {name}. "
                "Give both as arrays, or place the array with fractmorph.io.from_array(array, like=image)."
            )
    return [_on_plain_grid(source, spacing_mm, name) if name in arrays else source for name, source in sources.items()]


def place_frames(series: Any, spacing_mm: SpacingMm | None) -> Any:
    """A series whose arrays are made into images. One array holds all the frames, along its first axis."""
    if is_array(series):
        array = _as_numpy(series, "the series")
        series = list(_without_leading_axes(array, _axis_count(spacing_mm, array.ndim - 1) + 1, "the series"))
    if isinstance(series, list | tuple):
        return place_arrays({f"frame {number}": frame for number, frame in enumerate(series)}, spacing_mm)
    return place_arrays({"the series": series}, spacing_mm)[0]


def place_on_image(source: Any, name: str, given_image: Any, placed_image: ImageSource | Grid) -> Any:
    """Labels or a mask. An array is put on the voxels of its image, whose given form tells the order of axes."""
    if is_array(source):
        return _on_grid_of(source, name, given_image, read_grid(placed_image))
    if source is not None and is_array(given_image) and not _is_placed_as_array(source):
        raise InputError(
            f"An array does not say where it lies, so {name} cannot be placed on an image that is an array. "
            "Give both as arrays, or both as files."
        )
    return source


def _on_plain_grid(source: Any, spacing_mm: SpacingMm | None, name: str) -> Image:
    """With its first voxel at the origin, and its x, y and z along the world's."""
    array = _as_numpy(source, name)
    if spacing_mm is None:
        raise InputError(
            f"An array does not say how large its voxels are, and {name} is one. "
            "Give spacing_mm=(z, y, x), the size of its voxels along each of its axes."
        )
    axes = _axis_count(spacing_mm, array.ndim)
    array = _without_leading_axes(array, axes, name)
    spacing = np.broadcast_to(_checked_spacing(spacing_mm), axes)
    if axes == 2:
        array, spacing = array[None], np.insert(spacing, 0, 1)
    check_size(array.shape, name)
    return Image(array, Grid(array.shape, affine_matrix(np.diag(spacing)[::-1]), dimension=axes), name)


def _on_grid_of(source: Any, name: str, image: Any, grid: Grid) -> Image:
    """An array with one value for each voxel of an image, in the order of that image's own array."""
    array = _as_numpy(source, name)
    shape = grid.shape[-grid.dimension :]
    array = _without_leading_axes(array, min(array.ndim, grid.dimension), name)
    array = array.reshape((1,) * (grid.dimension - array.ndim) + array.shape)
    if _is_indexed_xyz(array.shape, name, image, shape):
        array, shape = array.T, shape[::-1]
    if array.shape != grid.shape[-grid.dimension :]:
        raise InputError(
            f"The array of {name} has the shape {tuple(source.shape)}, and its image has {shape}. "
            "Give one value for each voxel of the image."
        )
    return Image(np.ascontiguousarray(array).reshape(grid.shape), grid, name)


def _is_indexed_xyz(shape: tuple[int, ...], name: str, image: Any, zyx_shape: tuple[int, ...]) -> bool:
    """nibabel indexes (x, y, z). The user may have read a file with it or with SimpleITK, so there the shape tells."""
    if not isinstance(image, str | os.PathLike):
        return hasattr(image, "dataobj")
    if shape == zyx_shape == zyx_shape[::-1]:
        raise InputError(
            f"The shape {shape} does not tell whether the array of {name} is indexed (z, y, x) or (x, y, z), as "
            f"libraries read {image} either way. Give fractmorph.io.from_array(array, like=path) for the first, "
            "and the same with array.T for the second."
        )
    return shape == zyx_shape[::-1]


def _is_placed_as_array(source: Any) -> bool:
    """Whether it is one of FractMorph's own images or grids, and lies as `_on_plain_grid` would put it."""
    grid = source.grid if isinstance(source, Image | Segmentation | Stack) else source
    return isinstance(grid, Grid) and np.allclose(grid.index_to_world, affine_matrix(np.diag(grid.spacing_mm)[::-1]))


def _checked_spacing(spacing_mm: SpacingMm) -> np.ndarray:
    fault = f"spacing_mm must be positive numbers, (z, y, x) or (y, x), or one for all axes, not {spacing_mm!r}."
    try:
        spacing = np.asarray(spacing_mm, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(fault) from error
    if spacing.shape not in ((), (2,), (3,)) or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise InputError(fault)
    return spacing


def _axis_count(spacing_mm: SpacingMm | None, array_axes: int) -> int:
    """How many axes lie in space. A single spacing leaves that to the array."""
    if spacing_mm is not None and (spacing := _checked_spacing(spacing_mm)).ndim:
        return len(spacing)
    return 2 if array_axes == 2 else 3


def _without_leading_axes(array: np.ndarray, axes: int, name: str) -> np.ndarray:
    """Tensors often have a batch and a channel in front. They are dropped if each has one entry."""
    if array.ndim < axes or any(length != 1 for length in array.shape[: array.ndim - axes]):
        raise InputError(
            f"The array of {name} has the shape {array.shape}, where {axes} axes are expected. An image is "
            "(z, y, x) or (y, x), with a spacing for each, and a series has its frames along one more axis in front."
        )
    return array.reshape(array.shape[array.ndim - axes :])


def _as_numpy(source: Any, name: str) -> np.ndarray:
    """A copy, since results are worked out later than the call, in a type that ITK can resample."""
    if not isinstance(source, np.ndarray):
        tensor = source.detach().cpu()
        is_half_precision = tensor.is_floating_point() and tensor.element_size() < 4
        source = (tensor.float() if is_half_precision else tensor).numpy()
    if source.dtype.kind not in "biuf":
        raise InputError(f"The values of {name} are {source.dtype}. Give real numbers, such as its magnitude.")
    if np.ma.is_masked(source):
        source = source.astype(np.result_type(source.dtype, np.float32)).filled(np.nan)
    stand_ins = {"bool": np.uint8, "float16": np.float32}
    return np.array(source, stand_ins.get(source.dtype.name, source.dtype.name), order="C")
