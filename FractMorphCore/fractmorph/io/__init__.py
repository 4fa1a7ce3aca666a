"""Files and other libraries' objects, to and from the core's types. Nothing here needs torch."""

from .arrays import SpacingMm, from_array
from .cases import Case, read_cases
from .cine import CineSource, read_cine
from .images import ImageSource, read_grid, read_reference, read_volume, write_image
from .landmarks import LandmarksSource, read_landmarks, write_landmarks
from .segmentations import LabelsSource, check_lie_on, read_mask, read_segmentation, write_segmentation
from .transforms import TransformSource, read_transform, write_transform

__all__ = [
    "Case",
    "CineSource",
    "ImageSource",
    "LabelsSource",
    "LandmarksSource",
    "SpacingMm",
    "TransformSource",
    "check_lie_on",
    "from_array",
    "read_cases",
    "read_cine",
    "read_grid",
    "read_landmarks",
    "read_mask",
    "read_reference",
    "read_segmentation",
    "read_transform",
    "read_volume",
    "write_image",
    "write_landmarks",
    "write_segmentation",
    "write_transform",
]
