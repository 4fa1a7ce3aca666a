"""Decoding pixels. pydicom reads plain ones, and ITK compressed ones, since it brings every common codec."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, encaps, uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from ..itk import failing_with
from .frames import frame_count
from .headers import Header, undamaged

PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_ENCODING = (
    *("Rows", "Columns", "SamplesPerPixel", "PlanarConfiguration", "PhotometricInterpretation"),
    *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
)
_PLAIN_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_SLICES_DECODED_AT_ONCE = 64


def is_colour(header: Header) -> bool:
    return not (header.get("PhotometricInterpretation") or "MONOCHROME").startswith("MONOCHROME")


def pixels_of(headers: Sequence[Header]) -> Iterator[np.ndarray]:
    """Each file's values before any slope: (frames, rows, columns), and 3 more for colour."""
    for key, alike in itertools.groupby(headers, _batch_key):
        while batch := list(itertools.islice(alike, _SLICES_DECODED_AT_ONCE if key else 1)):
            with undamaged(batch[0].path.parent if len(batch) > 1 else batch[0].path):
                parts = np.split(_stored_values(batch), len(batch)) if key else [_stored_values(batch)]
                looked_up = [_through_lookup_table(stored, header) for stored, header in zip(parts, batch, strict=True)]
            yield from looked_up


def frame_reader(header: Header) -> Callable[[int], np.ndarray]:
    """A function from a frame's index to its stored values. A segmentation's bits are unpacked a frame at a time."""
    if header.get("BitsAllocated") != 1 or header.syntax.is_encapsulated:
        return _stored_values([header]).__getitem__
    rows, columns = header.get("Rows"), header.get("Columns")
    packed, size = np.frombuffer(header.dataset.PixelData, np.uint8), rows * columns

    def unpacked(index: int) -> np.ndarray:
        # A frame can start within a byte.
        start, skipped = divmod(index * size, 8)
        bits = np.unpackbits(packed[start : start + size // 8 + 2], bitorder="little")
        return bits[skipped : skipped + size].reshape(rows, columns)

    return unpacked


def _batch_key(header: Header) -> tuple | None:
    """What compressed slices share if they can be decoded together. None for other files."""
    if header.syntax in _PLAIN_SYNTAXES or not header.syntax.is_encapsulated or frame_count(header) > 1:
        return None
    return header.syntax, *map(header.get, _ENCODING)


def _stored_values(batch: list[Header]) -> np.ndarray:
    header = batch[0]
    if header.syntax in _PLAIN_SYNTAXES and "PixelData" in header and header.get("BitsAllocated") in (8, 16, 32):
        stored = pixel_array(header.dataset) if is_colour(header) else _uncompressed_values(header)
    else:
        stored = _decompressed(batch) if header.syntax.is_encapsulated else pixel_array(header.dataset)
    shape = (sum(map(frame_count, batch)), header.get("Rows"), header.get("Columns"))
    return stored.reshape((*shape, 3) if header.get("SamplesPerPixel") == 3 else shape)


def _uncompressed_values(header: Header) -> np.ndarray:
    """Straight from the file, which is several times as quick as through a `Dataset`."""
    element, bits = header.element("PixelData"), header.get("BitsAllocated")
    kind = f"<{'i' if header.get('PixelRepresentation') else 'u'}{bits // 8}"
    count = min(frame_count(header) * header.get("Rows") * header.get("Columns"), element.length * 8 // bits)
    stored = np.empty(count, kind)
    with header.path.open("rb") as file:
        file.seek(element.value_tell)
        stored = stored[: file.readinto(stored.data) // stored.itemsize]
    # The bits above those stored can hold anything, such as an overlay (PS3.5, 8.1.1).
    if unused := bits - (header.get("BitsStored") or bits):
        stored <<= unused
        stored >>= unused
    return stored


def _through_lookup_table(stored: np.ndarray, header: Header) -> np.ndarray:
    if header.get("PhotometricInterpretation") == "PALETTE COLOR":
        colours = apply_color_lut(stored, header.dataset)[..., :3]
        return (colours >> 8 * (colours.itemsize - 1)).astype(np.uint8)
    return apply_modality_lut(stored, header.dataset) if header.get("ModalityLUTSequence") else stored


def _decompressed(batch: list[Header]) -> np.ndarray:
    """ITK would scale all frames by one slope, and invert MONOCHROME1. So it gets a copy of the pixels alone."""
    frames: list[bytes] = []
    for header in batch:
        with header.path.open("rb") as file:
            file.seek(header.element("PixelData").value_tell)
            frames += encaps.generate_frames(file, number_of_frames=frame_count(header))
    bare = Dataset()
    for keyword in filter(header.__contains__, _ENCODING):
        setattr(bare, keyword, header.get(keyword))
    if header.get("SamplesPerPixel") == 1:
        bare.PhotometricInterpretation = "MONOCHROME2"
    bare.NumberOfFrames, bare.PixelData = len(frames), encaps.encapsulate(frames)
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, uid.generate_uid()
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = header.syntax
    where = header.path if len(batch) == 1 else f"the series in {header.path.parent}"
    fault = f"The pixels of {where} ({header.syntax.name}) cannot be decoded. Export it again, uncompressed."
    with tempfile.TemporaryDirectory() as folder, failing_with(fault):
        bare.save_as(copy := Path(folder, "pixels.dcm"), enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(copy), imageIO="GDCMImageIO"))
