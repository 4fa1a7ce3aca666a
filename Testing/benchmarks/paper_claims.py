"""Do the papers' new parts matter? Each network is trained with and without its part, with three seeds.

    python Testing/benchmarks/paper_claims.py DATA OUT light --steps 500
    python Testing/benchmarks/paper_claims.py DATA OUT "*-compact*" --steps 600

Trains the comparisons whose names match, and keeps their models and scores in OUT. A run that has been scored is not
repeated. Runs are scored on whole scans without refinement, so that the figures are the network's.
"""

import argparse
import fnmatch
import json
from pathlib import Path

import numpy as np
from paper_table import mean, summaries

import fractmorph
from fractmorph.evaluation.comparison import paired_test
from fractmorph.training.sources import list_pairs

SEEDS = range(3)
FRACTIONAL, WEIGHTED = "oblique,spectral,log_magnitude", "weighted_windows"
# The scans, the network, whether it learns from labels, and the part that is left out.
COMPARISONS = {
    "light": ("cardiac", "fractmorph-light", False, FRACTIONAL),
    "fractmorph-compact": ("hippocampus", "fractmorph-compact", False, FRACTIONAL),
    "fractmorph-compact-labels": ("hippocampus", "fractmorph-compact", True, FRACTIONAL),
    "rfr-wwanet-compact": ("hippocampus", "rfr-wwanet-compact", False, WEIGHTED),
    "rfr-wwanet-compact-labels": ("hippocampus", "rfr-wwanet-compact", True, WEIGHTED),
}


def scores(name, side, seed, arguments):
    """The summary of each pair's scores. `side` is 'with' or 'without'."""
    scans, architecture, labels, part = COMPARISONS[name]
    model = arguments.out / f"{name}-{side}-{seed}.safetensors"
    kept = model.with_suffix(".json")
    if not model.exists():
        settings = {"architecture": architecture, "labels": labels, "without": part if side == "without" else ""}
        table = arguments.data / f"{scans}_train.csv"
        fractmorph.train(table, model, steps=arguments.steps, seed=seed, validation=0, **settings)
    if not kept.exists():
        rows = summaries(list_pairs(arguments.data / f"{scans}.csv").pairs, model=model)
        kept.write_text(json.dumps(rows), encoding="utf-8")
    return json.loads(kept.read_text(encoding="utf-8"))


def compare(name, arguments):
    cells, dice = [name], []
    for side in ("without", "with"):
        runs = [scores(name, side, seed, arguments) for seed in SEEDS]
        dice.append(100 * np.array([[row["dice_after"] for row in rows] for rows in runs]))
        by_seed = ", ".join(f"{value:.2f}" for value in dice[-1].mean(1))
        spread = np.mean([mean(rows, "jacobian_sd_log") for rows in runs])
        cells.append(f"{dice[-1].mean():.2f} ({by_seed}); {spread:.2f}")
    over_seeds, over_pairs = (paired_test(*np.mean(dice, axis)) for axis in (2, 1))
    cells.append(f"{over_seeds.difference:+.2f}")
    cells += [f"{t.interval[0]:+.2f} to {t.interval[1]:+.2f}, p = {t.p:.2g}" for t in (over_seeds, over_pairs)]
    print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="+", help="Names or patterns, of: " + ", ".join(COMPARISONS))
    parser.add_argument("--steps", type=int, required=True)
    given = parser.parse_args()
    print("| Network | Without: Dice (by seed); SD of log Jacobian | With | Gain | Over seeds | Over pairs |")
    for pattern in given.names:
        for chosen in fnmatch.filter(COMPARISONS, pattern):
            compare(chosen, given)
