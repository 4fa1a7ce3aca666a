"""The 16 segments of the left ventricle, as the American Heart Association numbers them (Cerqueira et al., 2002)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .rays import Rays

_SIX = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
LEVELS = {"basal": _SIX, "mid": _SIX, "apical": ("anterior", "septal", "inferior", "lateral")}
"""Each level's segments, anticlockwise as seen from the apex. The first is centred at the top, with the septum left."""
SEGMENT_NAMES = tuple(f"{level} {side}" for level, sides in LEVELS.items() for side in sides)
"""Segment 1 comes first."""

# In LPS: the septum faces the patient's right and front, and the apex points left, forwards and down.
_USUAL_SEPTUM, _USUAL_APEX = np.array([-0.7, -0.7, 0.0]), np.array([0.65, -0.6, -0.45])
# A ventricle whose ends differ in width by less than this share does not show which is its apex.
_LEAST_TAPER = 0.05


@dataclass(frozen=True)
class AhaSegments:
    numbers: np.ndarray
    """(closed planes, rays): the segment that each ray crosses, from 1 to 16."""
    from_right_ventricle: bool
    """Whether the septum was found from the right ventricle, and not from the patient's directions."""

    @classmethod
    def of(cls, rays: Rays, septum: np.ndarray) -> AhaSegments | None:
        """`septum` is points (N, 3) where the right ventricle meets the wall, if any are known.

        None if there are too few rings to divide into three levels.
        """
        count = int(rays.closed.sum())
        if count < len(LEVELS):
            return None
        to_apex = _towards_apex(rays)
        to_septum = _towards_septum(rays, septum) if len(septum) else _USUAL_SEPTUM
        to_inferior = np.cross(to_apex, to_septum)
        turns_from_anterior = (
            np.arctan2(rays.directions @ to_inferior, rays.directions @ to_septum) / (2 * np.pi) + 0.25
        )
        levels = (len(LEVELS) * (np.arange(count) + 0.5) / count).astype(int)
        by_level, first = [], 1
        for sides in LEVELS.values():
            by_level.append(first + np.rint(turns_from_anterior * len(sides)).astype(int) % len(sides))
            first += len(sides)
        return cls(np.array(by_level)[levels if to_apex @ rays.axis > 0 else levels[::-1]], bool(len(septum)))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(frames, closed planes, rays) gives (frames, 16)."""
        return np.stack([values[:, self.numbers == n].sum(1) for n in range(1, len(SEGMENT_NAMES) + 1)], 1)


def _towards_apex(rays: Rays) -> np.ndarray:
    widths = rays.outer_mm[rays.closed].mean(1)
    half = len(widths) // 2
    taper = (widths[:half].mean() - widths[-half:].mean()) / widths.mean()
    return rays.axis * np.copysign(1, taper if abs(taper) > _LEAST_TAPER else rays.axis @ _USUAL_APEX)


def _towards_septum(rays: Rays, septum: np.ndarray) -> np.ndarray:
    outward = rays.coordinates_of(septum)[2]
    return (outward / np.linalg.norm(outward, axis=1, keepdims=True).clip(1e-6)).mean(0)
