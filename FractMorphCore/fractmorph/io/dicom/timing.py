"""The time between the frames of a series, which each kind of scan states in its own way."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from .frames import Frame
from .headers import number, text

_SECONDS_IN_A_DAY = 86_400
_CLOCK = re.compile(r"(\d\d)(\d\d)(\d\d(?:\.\d+)?)")
_DATE_DIGITS = 8


def frame_interval(place: Sequence[Frame]) -> float:
    """The mean, in seconds, over the frames of one slice in their order. It is 1 if they do not tell, as for echoes."""
    first, last, steps = place[0], place[-1], len(place) - 1
    if not steps or first.contrast != last.contrast:
        return 1.0
    spans = (
        (_trigger_ms(last) - _trigger_ms(first)) / 1000,
        (_reference_ms(last) - _reference_ms(first)) / 1000,
        # A scan can run past midnight.
        math.remainder(_clock_seconds(last) - _clock_seconds(first), _SECONDS_IN_A_DAY),
        steps * _period_ms(first) / 1000,
    )
    return next((span / steps for span in spans if span > 0), 1.0)


def _trigger_ms(frame: Frame) -> float:
    enhanced = frame.get("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime")
    return number(enhanced) or number(frame.header.get("TriggerTime"))


def _reference_ms(frame: Frame) -> float:
    return number(frame.header.get("FrameReferenceTime"))


def _clock_seconds(frame: Frame) -> float:
    """Since midnight."""
    enhanced = text(frame.get("FrameContentSequence", "FrameAcquisitionDateTime"))[_DATE_DIGITS:]
    clock = _CLOCK.match(enhanced or text(frame.header.get("AcquisitionTime")))
    return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) if clock else 0.0


def _period_ms(frame: Frame) -> float:
    """A film states its own. MR takes a volume in each repetition, unless it says that it is not echo-planar."""
    header = frame.header
    sequence = text(header.get("ScanningSequence"))
    if header.get("EchoPlanarPulseSequence") == "NO" or (sequence and "EP" not in sequence):
        return 0.0
    repetition_ms = number(frame.get("MRTimingAndRelatedParametersSequence", "RepetitionTime"))
    return number(header.get("FrameTime")) or repetition_ms
