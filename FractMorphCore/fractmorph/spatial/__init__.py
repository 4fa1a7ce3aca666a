"""Grids, images and transforms in one world frame: LPS millimetres, as in ITK and DICOM.

The names exported here need no torch. The tensor modules (`sampling`, `filters`, `raster`, `fields`, `fitting` and
`folds`) do, and are imported by name.
"""

from .grid import LPS_TO_RAS, Grid
from .images import Image, LabelMap, Segment, Segmentation, Stack, Volume
from .jacobian import jacobian_determinant
from .landmarks import Landmarks
from .spline import Spline
from .steps import Affine, DisplacementField
from .transform import Transform

__all__ = [
    "LPS_TO_RAS",
    "Affine",
    "DisplacementField",
    "Grid",
    "Image",
    "LabelMap",
    "Landmarks",
    "Segment",
    "Segmentation",
    "Spline",
    "Stack",
    "Transform",
    "Volume",
    "jacobian_determinant",
]
