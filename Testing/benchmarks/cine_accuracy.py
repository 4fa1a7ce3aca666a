"""Ejection fraction and strain from tracking, against contours and a closed form.

    python Testing/benchmarks/cine_accuracy.py DATA [--table cardiac_train.csv]

DATA is the folder of real scans. Tracking never sees the labels of end-systole.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import fractmorph
from fractmorph import io
from fractmorph.evaluation.strain import enclosed_by
from fractmorph.spatial import jacobian_determinant

sys.path.insert(0, str(Path(__file__).parents[1]))
from cylinder import beating_cylinder, true_peak_strain

MYOCARDIUM, LEFT_CAVITY = 2, 3
WAYS = {"labels": (True, None), "labels and model": (True, "cardiac"), "model": (False, "cardiac")}
"""Whether the labels of end-diastole are given, and the model."""


def drawn_strain(diastole, systole):
    """From two label maps alone, over the slices where both have a ring. Each contour counts as a circle of its area.

    The first is of the line that halves the wall's area, and the second of the line midway between its surfaces.
    """
    arrays = [labels.in_standard_order() for labels in (diastole, systole)]
    rings = np.all([enclosed_by(each.array == MYOCARDIUM, each.grid).any((1, 2)) for each in arrays], 0)
    radii = []
    for each in arrays:
        inner, wall = ((each.array[rings] == value).sum((1, 2)) for value in (LEFT_CAVITY, MYOCARDIUM))
        radii.append([np.sqrt(inner + wall / 2).sum(), (np.sqrt(inner) + np.sqrt(inner + wall)).sum()])
    return (np.square(np.divide(radii[1], radii[0])) - 1) / 2


def ejection_fraction(diastole, systole):
    return 100 - 100 * np.count_nonzero(systole) / np.count_nonzero(diastole)


def whole_series(folder):
    frames = io.read_cine(folder / "cine_4d.nii.gz")
    diastole, systole = (io.read_segmentation(folder / f"{phase}_labels.nii.gz") for phase in ("ed", "es"))
    drawn = [labels.layers[0].array > 0 for labels in (diastole, systole)]
    print(f"Series: the contours give {ejection_fraction(*drawn):.1f}%")
    for way, (labelled, model) in WAYS.items():
        given = {"labels": diastole, "reference_frame": 19} if labelled else {}
        tracking = fractmorph.track(frames, model=model, **given)
        found = [tracking.frame_labels[n].mask(tracking.cavity) for n in (19, 6)]
        dice = 2 * (found[1] & drawn[1]).sum() / (found[1].sum() + drawn[1].sum())
        in_slices = ejection_fraction(*(mask[drawn[0].any((1, 2))] for mask in found))
        print(
            f"  {way}: {tracking.ejection_fraction_pct[tracking.cavity]:.1f}% ({in_slices:.1f}% in the contours' "
            f"slices), frames {tracking.end_diastole} and {tracking.end_systole}, Dice {dice:.3f}"
        )
    # The contours have no wall, so the model's labels stand in for them.
    alone = fractmorph.track(frames, labels=tracking.labels, reference_frame=19)
    implied = drawn_strain(*(tracking.frame_labels[n].layers[0] for n in (19, 6)))[0]
    print(
        f"  Circumferential strain: {tracking.peak_strain['circumferential']:+.3f} with the model, "
        f"{alone.peak_strain['circumferential']:+.3f} from its labels without it "
        f"(ejection fraction {alone.ejection_fraction_pct[alone.cavity]:.1f}%); its labels give {implied:+.3f}"
    )


def one_heart(case, labelled, model):
    diastole, systole = (io.read_segmentation(path).layers[0] for path in (case.fixed_labels, case.moving_labels))
    tracking = fractmorph.track([case.fixed, case.moving], labels=diastole if labelled else None, model=model)
    cavity_ml, strain = tracking.volumes_ml[tracking.cavity], tracking.strain["circumferential"][1]
    drawn_pct = ejection_fraction(diastole.array == LEFT_CAVITY, systole.array == LEFT_CAVITY)
    jacobian = jacobian_determinant(tracking.reference_to_frame[1], diastole.grid).array[tracking.wall.mask]
    halving, midway = strain - drawn_strain(diastole, systole)
    return {
        "ejection fraction error": 100 - 100 * cavity_ml[1] / cavity_ml[0] - drawn_pct,
        "circumferential strain": strain,
        "its error": halving,
        "its error against the midway line": midway,
        "radial strain": tracking.strain["radial"][1],
        "change of the wall's volume": jacobian.mean() - 1,
        "change of a voxel's volume": np.abs(jacobian - 1).mean(),
        "Dice of the wall": fractmorph.evaluate(systole, tracking.frame_labels[1].layers[0]).segments[1].after.dice,
        "warnings": len(tracking.warnings),
    }


def diastole_to_systole(table):
    cases = [case for case in io.read_cases(table) if case.id.endswith("es_to_ed")]
    for way, choices in WAYS.items():
        hearts = [one_heart(case, *choices) for case in cases]
        print(f"{len(hearts)} hearts, {way}:")
        for name in hearts[0]:
            values = np.array([heart[name] for heart in hearts])
            print(
                f"  {name}: mean {values.mean():+.3f}, mean absolute {np.abs(values).mean():.3f}, "
                f"from {values.min():+.3f} to {values.max():+.3f}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", default="cardiac.csv")
    arguments = parser.parse_args()
    frames, labels = beating_cylinder()
    for name, value in fractmorph.track(frames, labels=labels).peak_strain.items():
        print(f"Cylinder, peak {name} strain: {value:+.3f} (true {true_peak_strain()[name]:+.3f})")
    whole_series(arguments.data / "cine")
    diastole_to_systole(arguments.data / arguments.table)
