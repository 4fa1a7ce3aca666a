"""Models' scores on hearts, as a table beside the FractMorph paper's.

    python Testing/benchmarks/paper_table.py ACDC light.safetensors full.safetensors

The scans are the ACDC download, of which the test patients are taken, or a cases table with labels. They are registered
whole and without refinement, so that the figures are the network's.
"""

import argparse
from pathlib import Path

import numpy as np

import fractmorph
from fractmorph.training.sources import list_pairs

# Table 2 of Kebriti, Nabavi and Gooya, arXiv 2508.12445.
PAPERS_ROWS = (
    "| The paper: unregistered | | 58.41 | 80.77 | | |",
    "| The paper: FractMorph-Light | 80,000 | 74.97 | 86.32 | 0.06 | |",
    "| The paper: FractMorph | 80,000 | 75.15 | 86.45 | 0.05 | |",
)


def held_out_pairs(scans):
    for folder in (scans / "database" / "testing", scans / "testing"):
        if folder.is_dir():
            return list_pairs(folder).pairs
    if scans.is_dir():
        raise SystemExit(f"{scans} has no folder called testing. Give the whole ACDC download, or a cases table.")
    return list_pairs(scans).pairs


def summaries(pairs, **settings):
    """The summary of each pair's scores, with whether the model was turned down."""
    rows = []
    for fixed, moving in pairs:
        labels = {"fixed_labels": fixed.labels, "moving_labels": moving.labels}
        result = fractmorph.register(fixed.image, moving.image, refine=False, **labels, **settings)
        rows.append(result.scores.summary() | {"turned_down": any("not fit" in text for text in result.warnings)})
    return rows


def mean(rows, key):
    return float(np.mean([row[key] for row in rows]))


def dice_cells(rows, when):
    return f"{100 * mean(rows, f'dice_{when}'):.2f} | {100 * mean(rows, f'merged_dice_{when}'):.2f}"


def print_table(pairs, models):
    print("| Model | Steps | Dice | Dice of the merged labels | Folds, % | Pairs turned down |")
    print("|---|---|---|---|---|---|", *PAPERS_ROWS, sep="\n")
    for model in models:
        rows = summaries(pairs, model=model)
        if model == models[0]:
            print(f"| Unregistered | | {dice_cells(rows, 'before')} | | |")
        steps = fractmorph.models.read_card(model).training["steps"]
        turned_down = f"{sum(row['turned_down'] for row in rows)} of {len(rows)}"
        cells = (model.stem, f"{steps:,}", dice_cells(rows, "after"), f"{mean(rows, 'folds_pct'):.2g}", turned_down)
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scans", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    print_table(held_out_pairs(arguments.scans), arguments.models)
