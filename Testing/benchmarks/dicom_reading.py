"""Time the reading of a DICOM series against SimpleITK's series reader, in CPU seconds.

python Testing/benchmarks/dicom_reading.py [FOLDER]

With no folder it makes CT series of 500 slices. `--like FILE` gives them the header of a real slice.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import generate_uid

from fractmorph import io

SLICES, REPEATS = 500, 5


def write_series(folder, template):
    folder.mkdir()
    dataset = pydicom.dcmread(template)
    start, cosines = np.array(dataset.ImagePositionPatient), np.array(dataset.ImageOrientationPatient)
    for k in range(SLICES):
        dataset.ImagePositionPatient = (start + k * np.cross(cosines[:3], cosines[3:])).round(4).tolist()
        dataset.InstanceNumber, dataset.SOPInstanceUID = k + 1, generate_uid()
        dataset.save_as(folder / f"{k}.dcm")
    return folder


def write_template(path, side):
    pixels = np.random.default_rng(0).integers(-1000, 1000, (1, side, side), np.int16)
    image = sitk.GetImageFromArray(pixels)[:, :, 0]
    image.SetMetaData("0008|0060", "CT")
    sitk.WriteImage(image, str(path))
    return path


def by_simpleitk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def seconds(read, folder):
    started = time.process_time()
    read(folder)
    return time.process_time() - started


def compare(title, folder):
    turns = [(seconds(io.read_volume, folder), seconds(by_simpleitk, folder)) for _ in range(REPEATS)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    print(f"{title}: {ours:.2f} s against {theirs:.2f} s, a ratio of {ours / theirs:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--like", type=Path, nargs="+", default=[], metavar="FILE")
    options = parser.parse_args()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    if options.folder:
        compare(options.folder, options.folder)
        return
    with tempfile.TemporaryDirectory() as scratch:
        templates = options.like or [write_template(Path(scratch, f"{side}x{side}.dcm"), side) for side in (512, 256)]
        for template in templates:
            compare(template, folder := write_series(Path(scratch, "series"), template))
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
