"""What a folder of DICOM files holds, and which of it a path means."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from ...limits import check_size
from .frames import Frame, frame_count, frames_of
from .headers import Header, files_in, number, read_headers, text, undamaged
from .pixels import PIXEL_KEYWORDS

IMAGE, DOSE, STRUCTURE_SET, SEGMENTATION = "image", "dose", "structure set", "segmentation"
LABELS = (STRUCTURE_SET, SEGMENTATION)
_KIND_OF_MODALITY = {"RTDOSE": DOSE, "RTSTRUCT": STRUCTURE_SET, "SEG": SEGMENTATION}
_DESCRIPTIONS = ("SeriesDescription", "StructureSetLabel", "DoseSummationType")
_DOSE_IDENTITY = ("DoseSummationType", "DoseType", "DoseUnits", "ReferencedRTPlanSequence")
_MOST_LISTED = 40
_MOST_FOLDERS_SEARCHED, _FILES_SAMPLED = 200, 3


@dataclass(eq=False)
class Series:
    """Images that stack, or a dose, structure set or segmentation. `frames` has the first frame of each file."""

    kind: str
    frames: list[Frame]
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> Header:
        return self.frames[0].header

    def takes(self, frame: Frame) -> bool:
        """Whether a frame with the same series UID belongs here. A plane of another plan's or beam's dose does not."""
        if not frame.stacks_with(self.frames[0]):
            return False
        return self.kind != DOSE or all(frame.header.get(key) == self.first.get(key) for key in _DOSE_IDENTITY)

    def all_frames(self) -> list[Frame]:
        # Before any frame is placed, since placing many takes seconds.
        check_size((*self.frames[0].shape[::-1], self.image_count), str(self.first.path))
        return [frame for first in self.frames for frame in (first, *frames_of(first.header)[1:])]

    @property
    def image_count(self) -> int:
        return sum(frame_count(frame.header) for frame in self.frames)

    @property
    def is_scan(self) -> bool:
        """As against a localiser, or a screenshot such as a dose report."""
        return self.frames[0].is_placed and "LOCALIZER" not in text(self.first.get("ImageType"))

    @property
    def title(self) -> str:
        words = [text(self.first.get("Modality"))]
        if series_number := text(self.first.get("SeriesNumber")):
            words.append(f"series {series_number}")
        words += [f"'{text(self.first.get(keyword))}'" for keyword in _DESCRIPTIONS if self.first.get(keyword)]
        title = " ".join(filter(None, words))
        if self.kind != IMAGE:
            return title
        return f"{title}, {self.image_count} {'images' if self.image_count > 1 else 'image'}"


def series_at(path: Path, *, labels: bool = False) -> Series:
    """The series of a file; or a folder's one image series, or with `labels` its one structure set or segmentation."""
    if path.name.upper() == "DICOMDIR" and path.is_file():
        path = path.parent
    if not path.is_dir():
        return _series_of_file(path)
    found = series_in(path)
    if not _candidates(found, labels, strict=True):
        found = series_in(path, below=True)
    candidates = _candidates(found, labels)
    if not candidates:
        raise InputError(f"The folder {path} holds no DICOM images. Give an image file, or the folder of one series.")
    if len(candidates) > 1:
        raise InputError(f"The folder {path} holds {len(candidates)} DICOM series. {choices(candidates, path)}")
    (chosen,) = candidates
    if chosen.kind == IMAGE and sum(series.kind == IMAGE for series in found) > 1:
        chosen.notes.append(f"Of the images in {path}, the one volume was taken: {chosen.title}.")
    return chosen


def _candidates(found: list[Series], labels: bool, *, strict: bool = False) -> list[Series]:
    """Those of the best sort that is present. With `strict`, only of the sort that was asked for."""
    segmentations = [series for series in found if series.kind in LABELS]
    images = [series for series in found if series.kind == IMAGE]
    scans = [series for series in images if series.is_scan]
    volumes = [series for series in scans if series.image_count > 1]
    doses = [series for series in found if series.kind == DOSE]
    if labels and (segmentations or strict):
        return segmentations
    if strict:
        return volumes or scans
    return volumes or scans or doses or images or segmentations


def choices(candidates: Sequence[Series], folder: Path) -> str:
    """A sentence that lists series, each with a file that stands for it."""
    ordered = sorted(candidates, key=lambda series: number(series.first.get("SeriesNumber")))
    listed = [f"{series.first.path.relative_to(folder)} ({series.title})" for series in ordered[:_MOST_LISTED]]
    more = f"; and {len(ordered) - _MOST_LISTED} more" if len(ordered) > _MOST_LISTED else ""
    return f"Give one file of the series you want: {'; '.join(listed)}{more}."


def _series_of_file(file: Path) -> Series:
    header = Header(file)
    kind = _kind(header)
    if kind is None:
        what = getattr(header.get("SOPClassUID"), "name", "DICOM")
        raise InputError(f"{file} ({what}) holds no image, dose grid or contours. Give a file that does.")
    frame = Frame(header)
    # Radiographs and photographs can share a series, but they do not stack.
    is_picture = not frame.is_placed and header.get("Modality") not in ("CT", "MR", "PT")
    if not _can_be_a_slice(header, kind) or is_picture or not header.get("SeriesInstanceUID"):
        return Series(kind, [frame])
    headers, damaged = read_headers(other for other in files_in(file.parent) if other.name != file.name)
    # The file comes first, so its series does.
    return _grouped([header, *headers], damaged, file.parent)[0]


def _can_be_a_slice(header: Header, kind: str | None) -> bool:
    """Of a volume that spans files. Some planning systems export a dose as one file for each plane."""
    return kind == IMAGE or (kind == DOSE and frame_count(header) == 1)


def series_in(folder: Path, *, below: bool = False) -> list[Series]:
    return _grouped(*read_headers(files_in(folder, below=below)), folder)


def _kind(header: Header) -> str | None:
    """None for plans, reports and the like. Raises `InputError` for an image whose file ends before its pixels."""
    kind = _KIND_OF_MODALITY.get(text(header.get("Modality")), IMAGE)
    if kind == STRUCTURE_SET or any(keyword in header for keyword in PIXEL_KEYWORDS):
        return kind
    stored_as = header.get("SOPClassUID") or header.dataset.file_meta.get("MediaStorageSOPClassUID")
    if not stored_as or "Image Storage" in stored_as.name or kind == SEGMENTATION or _is_bare(header):
        raise InputError(f"{header.path} is damaged or cut short: it ends before its contents. Export it again.")
    return None


def _is_bare(header: Header) -> bool:
    """Every object but a directory has a modality."""
    return "Modality" not in header and "DirectoryRecordSequence" not in header


def _grouped(headers: list[Header], damaged: list[Path], folder: Path) -> list[Series]:
    found: list[Series] = []
    by_uid: dict[str, list[Series]] = defaultdict(list)
    for header in headers:
        try:
            with undamaged(header.path):
                kind, frame = _kind(header), Frame(header)
                # Each whole dose or segmentation stands alone, even where several share a series.
                peers = by_uid[str(header.get("SeriesInstanceUID"))] if _can_be_a_slice(header, kind) else []
                home = next((series for series in peers if series.kind == kind and series.takes(frame)), None)
                # This also fails for a first image with a bad header, before others are compared with it.
                if kind == IMAGE and not (home or frame.stacks_with(frame)):
                    raise ValueError("The orientation is not finite.")
        except InputError:
            damaged.append(header.path)
            continue
        if home:
            home.frames.append(frame)
        elif kind:
            found.append(Series(kind, [frame]))
            peers.append(found[-1])
    for series in found:
        if damaged and series.kind == IMAGE:
            # A lost first or last slice leaves no gap that would tell.
            good = len(series.frames)
            series.notes.append(
                f"Only {good} of the {good + len(damaged)} DICOM files in {folder} are readable slices. "
                f"{damaged[0].name} is damaged."
            )
    return found


def images_near(file: Path, series_uids: set[str]) -> Series | None:
    """The image series that a structure set or segmentation names, if it is in its folder or one next to that."""
    if not series_uids:
        return None
    home = file.absolute().parent
    for folder in itertools.islice(_neighbours(home), _MOST_FOLDERS_SEARCHED):
        with suppress(InputError, OSError):
            if folder != home:
                files = files_in(folder)
                sample, _ = read_headers(files[:: len(files) // _FILES_SAMPLED + 1])
                if not any(header.get("SeriesInstanceUID") in series_uids for header in sample):
                    continue
            named = [series for series in series_in(folder) if series.first.get("SeriesInstanceUID") in series_uids]
            if scans := [series for series in named if series.kind == IMAGE and series.is_scan]:
                return max(scans, key=lambda series: series.image_count)
    return None


def _neighbours(home: Path) -> Iterator[Path]:
    for folder in (home, home.parent):
        yield folder
        with suppress(OSError):
            yield from (other for other in sorted(folder.iterdir()) if other != home and other.is_dir())
