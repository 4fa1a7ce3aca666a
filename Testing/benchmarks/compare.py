"""FractMorph beside other tools on a cases table, in one run.

    pip install ".[peers]"
    python Testing/benchmarks/compare.py CASES.csv balanced fast model=cardiac greedy elastix ants [--affine]

Name presets, models and peers. Seconds run from images in memory to a transform, after one small untimed pair.
FractMorph always gets the images as stored, and no hint; with --affine, the peers also fit an affine transform first.
"""

import argparse
import time

import numpy as np
import SimpleITK as sitk
from peers import PEERS

import fractmorph

SCORES = ("dice_after", "hd95_after_mm", "folds_pct", "jacobian_sd_log")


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
    """The mean of each score and of the seconds, and the worst Dice."""
    rows = []
    for case in cases:
        pair = [sitk.ReadImage(str(path), sitk.sitkFloat32) for path in (case.fixed, case.moving)]
        if not rows:
            timed(tool, *(sitk.BinShrink(image, [max(1, n // 40) for n in image.GetSize()]) for image in pair), False)
        transform, seconds = timed(tool, *pair, affine)
        summary = fractmorph.evaluate(case.fixed_labels, case.moving_labels, transform).summary()
        rows.append([*(summary[name] for name in SCORES), seconds])
    return *np.mean(rows, 0), np.min(rows, 0)[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases")
    parser.add_argument("tools", nargs="*", default=["balanced", *PEERS])
    parser.add_argument("--affine", action="store_true")
    parser.add_argument("--limit", type=int, help="Use only the first rows.")
    arguments = parser.parse_args()
    cases = fractmorph.io.read_cases(arguments.cases)[: arguments.limit]
    results = {tool: measure(tool, cases, arguments.affine) for tool in ["unregistered", *arguments.tools]}
    print("\n| Tool | Dice | Worst Dice | HD95, mm | Folds, % | SD of log Jacobian | Seconds |\n" + "|---" * 7 + "|")
    for tool, (dice, hd95, folds, spread, seconds, worst) in results.items():
        cost = "" if np.isnan(seconds) else f"{seconds:.3g}"
        print(f"| {tool} | {100 * dice:.1f} | {100 * worst:.1f} | {hd95:.1f} | {folds:.2g} | {spread:.2f} | {cost} |")
