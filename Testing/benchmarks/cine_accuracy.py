"""Ejection fraction and strain from tracking, against contours and a closed form.

    python Testing/benchmarks/cine_accuracy.py DATA [--model cardiac]

DATA is the folder of real scans.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import fractmorph
from fractmorph import io

sys.path.insert(0, str(Path(__file__).parents[1]))
from cylinder import beating_cylinder, true_peak_strain

MYOCARDIUM, LEFT_CAVITY = 2, 3


def whole_series(folder, model):
    frames = io.read_cine(folder / "cine_4d.nii.gz")
    diastole, systole = (io.read_segmentation(folder / f"{phase}_labels.nii.gz") for phase in ("ed", "es"))
    fractmorph.track(frames[:2], model=model)
    started = time.perf_counter()
    tracking = fractmorph.track(frames, labels=diastole, reference_frame=19, model=model)
    (percent,) = tracking.ejection_fraction_pct.values()
    seconds = time.perf_counter() - started
    drawn = 100 - 100 * np.count_nonzero(systole.layers[0].array) / np.count_nonzero(diastole.layers[0].array)
    dice = fractmorph.evaluate(systole, tracking.frame_labels[6]).mean("dice_after")
    print(f"Series: ejection fraction {percent:.1f}% (contours {drawn:.1f}%), Dice {dice:.3f}, {seconds:.1f} s")


def diastole_to_systole(table, model):
    rows = []
    for case in (case for case in io.read_cases(table) if case.id.endswith("es_to_ed")):
        tracking = fractmorph.track(
            [case.fixed, case.moving], labels=case.fixed_labels, myocardium=MYOCARDIUM, model=model
        )
        full, empty = (
            np.count_nonzero(io.read_volume(path).array == LEFT_CAVITY)
            for path in (case.fixed_labels, case.moving_labels)
        )
        percent = {segment.value: value for segment, value in tracking.ejection_fraction_pct.items()}[LEFT_CAVITY]
        rows.append((*tracking.peak_strain.values(), percent - 100 * (1 - empty / full)))
    radial, circumferential, error = np.transpose(rows)
    for name, values in (("radial", radial), ("circumferential", circumferential)):
        print(f"{len(rows)} hearts, {name}: mean {values.mean():+.3f}, from {values.min():+.3f} to {values.max():+.3f}")
    print(f"Ejection fraction error: mean {error.mean():+.1f}, mean absolute {np.abs(error).mean():.1f} points")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    whole_series(arguments.data / "cine", arguments.model)
    diastole_to_systole(arguments.data / "cardiac.csv", arguments.model)
    if not arguments.model:
        frames, labels = beating_cylinder()
        for name, value in fractmorph.track(frames, labels=labels).peak_strain.items():
            print(f"Cylinder, peak {name} strain: {value:+.3f} (true {true_peak_strain()[name]:+.3f})")
