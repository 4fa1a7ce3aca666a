"""What the Slicer panel adds to the core's own time, how long it holds up the event loop, and how soon Cancel returns.

    python Testing/benchmarks/slicer_timing.py CASES.csv [--model NAME] [--pairs N]

It drives the real widget under the tests' Qt adapter, on a real MRML scene; nothing is rendered.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import slicer

from fractmorph.io import read_cases

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "Testing"), str(ROOT / "FractMorphRegistration")]
from slicer_module import application  # noqa: E402


def clickToResult(widget):
    """Seconds in all, the core's own seconds, and the longest time between two turns of the event loop."""
    turns = [time.perf_counter()]
    widget.ui.registerButton.click()
    application.processEventsUntil(lambda: turns.append(time.perf_counter()) or not widget.panel.runner.busy)
    if widget.ui.statusLabel.text:
        sys.exit(widget.ui.statusLabel.text)
    core = widget.logic.recordOf(widget.ui.transformSelector.currentNode())["seconds"]
    return turns[-1] - turns[0], core, np.diff(turns).max()


def secondsToCancel(widget, percent):
    widget.ui.registerButton.click()
    application.processEventsUntil(lambda: widget.ui.progressBar.value >= percent or not widget.panel.runner.busy)
    started = time.perf_counter()
    widget.ui.cancelButton.click()
    return time.perf_counter() - started


def measure(widget, cases):
    ui, load = widget.ui, slicer.modules.volumes.logic().AddArchetypeVolume
    runs = {"volumes alone": [], "with segmentations": []}
    for case in cases:
        for side in ("fixed", "moving"):
            getattr(ui, f"{side}Selector").setCurrentNode(load(str(getattr(case, side)), side, 0))
            getattr(ui, f"{side}SegmentationSelector").setCurrentNode(None)
        if case is cases[0]:
            print(f"first run, starting the worker: {clickToResult(widget)[0]:.2f} s")
        runs["volumes alone"].append(clickToResult(widget))
        for side in ("fixed", "moving"):
            labels = load(str(getattr(case, f"{side}_labels")), side, 1)
            getattr(ui, f"{side}SegmentationSelector").setCurrentNode(labels)
        runs["with segmentations"].append(clickToResult(widget))
    for name, times in runs.items():
        added = [total - core for total, core, _ in times]
        print(
            f"{name}: core {statistics.median(core for _, core, _ in times):.2f} s; "
            f"added {statistics.median(added):.3f} s (most {max(added):.3f} s); "
            f"longest pause of the window {max(pause for *_, pause in times):.3f} s"
        )
    print(f"Cancel returns in at most {max(secondsToCancel(widget, percent) for percent in (0, 10, 50, 85)):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="A cases table with labels.")
    parser.add_argument("--model", default="Any anatomy", help="A shipped model's name.")
    parser.add_argument("--pairs", type=int, default=6)
    options = parser.parse_args()
    with application.running() as module, application.opened(module) as opened:
        opened.ui.modelComboBox.currentText = options.model
        if opened.ui.modelComboBox.currentText != options.model:
            parser.error(f"There is no shipped model called {options.model}.")
        measure(opened, read_cases(options.cases)[: options.pairs])
