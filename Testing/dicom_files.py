"""Writes DICOM slices as a scanner would."""

import numpy as np
import SimpleITK as sitk

PATIENT = "Doe^Jane"


def write_slices(volume, folder, *, series=1, frame=0, skip=(), tilt_mm=0.0):
    """One file for each slice but those in `skip`. With `tilt_mm`, each slice lies that much further along its rows."""
    folder.mkdir(parents=True, exist_ok=True)
    image = volume.grid.sitk_image(volume.array.astype(np.int16))
    axes = np.reshape(image.GetDirection(), (3, 3))
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k in set(range(image.GetDepth())) - set(skip):
        position = image.TransformIndexToPhysicalPoint((0, 0, k)) + k * tilt_mm * axes[:, 1]
        one = image[:, :, k]
        tags = {
            "0008|0060": "MR",
            "0008|0018": f"1.2.826.0.1.3680043.2.1125.9.{series}.{frame}.{k}",
            "0010|0010": PATIENT,
            "0018|1060": str(40 * frame),
            "0020|000d": "1.2.826.0.1.3680043.2.1125.9",
            "0020|000e": f"1.2.826.0.1.3680043.2.1125.9.{series}",
            "0020|0032": "\\".join(f"{x:.5f}" for x in position),
            "0020|0037": "\\".join(f"{x:.8f}" for x in axes[:, :2].T.ravel()),
        }
        for tag, text in tags.items():
            one.SetMetaData(tag, text)
        # Names that sort in neither the order of space nor that of time.
        writer.SetFileName(str(folder / f"{(7 * k + 3 * frame) % 10}-{series}-{k}-{frame}.dcm"))
        writer.Execute(one)
