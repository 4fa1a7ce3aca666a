"""One plane of pixels, whether it is a classic file or a frame of a multi-frame one. Sections are of DICOM PS3.3."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import Dataset

from ... import limits
from ...errors import InputError
from .headers import Header, number, numbers, text

_AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
_COSINE_TOLERANCE, _ROUNDING_MM = 1e-3, 0.1
_ITEM_HEADER_BYTES = 8
# Each is the functional group that holds an attribute in an enhanced file, and the attribute. The first counts most.
_TIMES = (
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("", "TemporalPositionIdentifier"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime"),
    ("", "TriggerTime"),
    ("CardiacSynchronizationSequence", "NominalPercentageOfCardiacPhase"),
    ("RespiratorySynchronizationSequence", "NominalPercentageOfRespiratoryPhase"),
    ("", "FrameReferenceTime"),
    ("", "SeriesNumber"),
    ("", "AcquisitionNumber"),
)


@dataclass(eq=False)
class Frame:
    header: Header
    index: int = 0
    """Among the frames of its file."""

    @cached_property
    def _groups(self) -> list[Dataset]:
        """Its own functional groups, and those that all the frames share (C.7.6.16)."""
        own = self.header.get("PerFrameFunctionalGroupsSequence")
        return [*([own[self.index]] if own else []), *(self.header.get("SharedFunctionalGroupsSequence") or [])]

    def get(self, group: str, keyword: str) -> Any:
        """An attribute from a functional group, or else from the top of the file. None if it is in neither."""
        for groups in self._groups if group else ():
            if (items := groups.get(group)) and keyword in items[0]:
                return items[0].get(keyword)
        return self.header.get(keyword)

    def _placing(self, group: str, keyword: str) -> tuple[float, ...]:
        """Nuclear medicine keeps the position and orientation with the detector (C.8.4.11)."""
        found = numbers(self.get(group, keyword))
        if not found and (detectors := self.header.get("DetectorInformationSequence")):
            return numbers(detectors[0].get(keyword))
        return found

    @cached_property
    def _stated_position(self) -> tuple[float, ...]:
        return self._placing("PlanePositionSequence", "ImagePositionPatient")

    @cached_property
    def _stated_cosines(self) -> tuple[float, ...]:
        return self._placing("PlaneOrientationSequence", "ImageOrientationPatient")

    @cached_property
    def _stated_pixel_mm(self) -> tuple[float, ...]:
        stated = numbers(self.get("PixelMeasuresSequence", "PixelSpacing"))
        return stated or numbers(self.header.get("ImagerPixelSpacing"))

    @property
    def is_placed(self) -> bool:
        return len(self._stated_position) == 3 and len(self._stated_cosines) == 6

    @property
    def has_pixel_size(self) -> bool:
        return len(self._stated_pixel_mm) == 2 and min(self._stated_pixel_mm) > 0

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.header.get("Rows")), int(self.header.get("Columns"))

    @cached_property
    def _layout(self) -> tuple[float, ...]:
        """The six direction cosines, and then the two pixel sizes."""
        cosines = self._stated_cosines if self.is_placed else _AXIAL
        return cosines + (self._stated_pixel_mm if self.has_pixel_size else (1.0, 1.0))

    @cached_property
    def pixel_vectors(self) -> np.ndarray:
        """3×2: the world vectors from one row to the next, and from one column to the next (C.7.6.2.1.1)."""
        directions = np.reshape(self._layout[:6], (2, 3))[::-1].T
        return directions / np.linalg.norm(directions, axis=0) * self._layout[6:]

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self._layout[:3], self._layout[3:6])
        return normal / np.linalg.norm(normal)

    def stacks_with(self, other: Frame) -> bool:
        """Whether both have the same rows, columns, pixel size and orientation."""
        pairs = zip(self._layout, other._layout, strict=True)
        return self.shape == other.shape and all(abs(own - others) < _COSINE_TOLERANCE for own, others in pairs)

    @property
    def slice_mm(self) -> float:
        """The gap between slices that the header states, or else their thickness; 0 if it states neither."""
        stated = (self.get("PixelMeasuresSequence", keyword) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
        return next((abs(size) for value in stated if (size := number(value))), 0.0)

    @cached_property
    def position(self) -> np.ndarray:
        """Of the centre of its first pixel, in LPS mm."""
        start = np.array(self._stated_position if self.is_placed else (0.0, 0.0, 0.0))
        if not self.index or (self.is_placed and "PerFrameFunctionalGroupsSequence" in self.header):
            return start
        return start + self._offset_mm() * self.normal

    def _offset_mm(self) -> float:
        """From the first frame, in a multi-frame file that gives one position for all."""
        header = self.header
        if is_dose(header):
            # The offsets either start at zero and run along the normal, or are the frames' z (C.8.8.3.2).
            offsets = header.get("GridFrameOffsetVector")
            first_mm, own_mm = float(offsets[0]), float(offsets[self.index])
            are_z = first_mm != 0 and abs(first_mm - self._stated_position[2]) < _ROUNDING_MM
            return first_mm - own_mm if are_z and self.normal[2] < 0 else own_mm - first_mm
        if "SliceVector" in header:
            # Only in nuclear medicine does the sign of the spacing give the direction (C.8.4.15).
            slices = header.get("SliceVector")
            return (slices[self.index] - slices[0]) * float(header.get("SpacingBetweenSlices"))
        is_film = "FrameTime" in header or "FrameTimeVector" in header or header.get("Modality") == "NM"
        return 0.0 if is_film else self.index * self.slice_mm

    @property
    def scaling(self) -> tuple[float, float]:
        """The slope and intercept that turn stored values into real ones, such as HU or Gy."""
        if is_dose(self.header):
            return float(self.header.get("DoseGridScaling")), 0.0
        slope, intercept = (
            self.get("PixelValueTransformationSequence", keyword) for keyword in ("RescaleSlope", "RescaleIntercept")
        )
        return number(slope) or 1.0, number(intercept)

    @cached_property
    def contrast(self) -> tuple[str, float, float]:
        """Tells magnitude from phase, and one echo from the next."""
        component = text(self.get("MRImageFrameTypeSequence", "ComplexImageComponent"))
        kind = text(self.get("MRImageFrameTypeSequence", "FrameType") or self.header.get("ImageType"))
        echo_ms = number(self.get("MREchoSequence", "EffectiveEchoTime") or self.header.get("EchoTime"))
        return component + kind, echo_ms, number(self.header.get("EchoNumbers"))

    @cached_property
    def time(self) -> tuple[Any, ...]:
        """Sorts the frames of one place and contrast."""
        clock = self.get("FrameContentSequence", "FrameAcquisitionDateTime")
        return (
            *(number(self.get(group, keyword)) for group, keyword in _TIMES),
            numbers(self.get("FrameContentSequence", "DimensionIndexValues")),
            text(clock) or text(self.header.get("AcquisitionDate")) + text(self.header.get("AcquisitionTime")),
            number(self.header.get("InstanceNumber")),
            self.index,
        )


def is_dose(header: Header) -> bool:
    return header.get("Modality") == "RTDOSE"


def frame_count(header: Header) -> int:
    return max(int(header.get("NumberOfFrames") or 1), 1)


def frames_of(header: Header) -> list[Frame]:
    count = frame_count(header)
    if count > limits.MAX_DICOM_IMAGES:
        raise InputError(f"There are {count:,} frames in {header.path}; the limit is {limits.MAX_DICOM_IMAGES:,}.")
    if count > 1 and count * _least_frame_bytes(header) > header.path.stat().st_size:
        raise InputError(f"{header.path} is damaged or cut short: it is too small for its {count:,} frames.")
    return [Frame(header, index) for index in range(count)]


def _least_frame_bytes(header: Header) -> int:
    if header.syntax.is_deflated:
        return 0
    if header.syntax.is_encapsulated:
        return _ITEM_HEADER_BYTES
    return header.get("Rows") * header.get("Columns") * header.get("BitsAllocated") // 8
