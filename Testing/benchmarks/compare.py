"""FractMorph beside other tools on a cases table, in one run.

    pip install ".[peers]"
    python Testing/benchmarks/compare.py CASES.csv balanced fast model=cardiac greedy elastix ants ants-rigid [--affine]

Name presets, models and peers. A table is scored by its labels, or else by its landmarks.
Seconds run from images in memory to a transform, after one small untimed pair.
FractMorph always gets the images as stored, and no hint; with --affine, the peers also fit an affine transform first.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
import SimpleITK as sitk
from peers import PEERS

import fractmorph


def timed(tool, fixed, moving, affine):
    """A fixed-to-moving transform, and the seconds that it took."""
    if tool == "unregistered":
        return None, np.nan
    if tool in PEERS:
        fixed, moving = (sitk.RescaleIntensity(image, 0, 1) for image in (fixed, moving))
        started = time.perf_counter()
        answer = PEERS[tool](fixed, moving, affine)
        seconds = time.perf_counter() - started
        return answer(), seconds
    options = {"model": tool.removeprefix("model=")} if tool.startswith("model=") else {"preset": tool}
    started = time.perf_counter()
    return fractmorph.register(fixed, moving, **options).fixed_to_moving.to_sitk(), time.perf_counter() - started


def measure(tool, cases, affine):
    """For each pair: its Dice or mean landmark error, HD95, folds, SD of the log Jacobian, and seconds."""
    rows = []
    for case in cases:
        pair = [sitk.ReadImage(str(path), sitk.sitkFloat32) for path in (case.fixed, case.moving)]
        if not rows:
            timed(tool, *(sitk.BinShrink(image, [max(1, n // 40) for n in image.GetSize()]) for image in pair), False)
        transform, seconds = timed(tool, *pair, affine)
        landmarks = {"fixed_landmarks": case.fixed_landmarks, "moving_landmarks": case.moving_landmarks}
        scores = fractmorph.evaluate(case.fixed_labels, case.moving_labels, transform, fixed=case.fixed, **landmarks)
        summary = defaultdict(float, scores.summary())
        accuracy = 100 * summary["dice_after"] if case.fixed_labels else np.mean(scores.landmarks.after_mm)
        rows.append([accuracy, summary["hd95_after_mm"], summary["folds_pct"], summary["jacobian_sd_log"], seconds])
    return np.array(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases")
    parser.add_argument("tools", nargs="*", default=["balanced", *PEERS])
    parser.add_argument("--affine", action="store_true")
    parser.add_argument("--limit", type=int, help="Use only the first rows.")
    arguments = parser.parse_args()
    cases = fractmorph.io.read_cases(arguments.cases)[: arguments.limit]
    results = {tool: measure(tool, cases, arguments.affine) for tool in ["unregistered", *arguments.tools]}
    title, worst = ("Dice", np.min) if cases[0].fixed_labels else ("Error, mm", np.max)
    print(
        f"\n| Tool | {title} | Worst pair | HD95, mm | Folds, % | SD of log Jacobian | Seconds |\n" + "|---" * 7 + "|"
    )
    for tool, rows in results.items():
        accuracy, hd95, folds, spread, seconds = rows.mean(0)
        cost = "" if np.isnan(seconds) else f"{seconds:.3g}"
        print(
            f"| {tool} | {accuracy:.2f} | {worst(rows[:, 0]):.2f} | {hd95:.1f} | {folds:.2g} | {spread:.2f} | {cost} |"
        )
