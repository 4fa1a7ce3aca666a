"""Every action of the Slicer panel as a whole, how long it holds up the event loop, and how soon Cancel returns.

    python Testing/benchmarks/slicer_timing.py CASES.csv [--model NAME] [--pairs N] [--only Register Score]
    python Testing/benchmarks/slicer_timing.py CINE.nii.gz --labels LABELS.nii.gz

"Added" is the whole time less that of the core's registration. It drives the real widget under the tests' Qt adapter,
on a real MRML scene; nothing is rendered.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import slicer

from fractmorph.io import read_cases, read_cine, read_segmentation

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "Testing"), str(ROOT / "FractMorphRegistration")]
from slicer_module import application, mrml  # noqa: E402


def clickToResult(widget, button):
    """Seconds in all, those added to a registration, and the longest time between two turns of the event loop."""
    ui, turns = widget.ui, [time.perf_counter()]
    getattr(ui, button).click()
    application.processEventsUntil(lambda: turns.append(time.perf_counter()) or not widget.panel.progress.busy)
    if ui.statusLabel.styleSheet:
        sys.exit(ui.statusLabel.text)
    record = widget.logic.recordOf(ui.transformSelector.currentNode())
    core = sum(record["seconds"].values()) if button == "registerButton" else 0
    return turns[-1] - turns[0], turns[-1] - turns[0] - core, np.diff(turns).max()


def secondsToCancel(widget, percent):
    widget.ui.registerButton.click()
    application.processEventsUntil(lambda: widget.ui.progressBar.value >= percent or not widget.panel.progress.busy)
    started = time.perf_counter()
    widget.ui.cancelButton.click()
    return time.perf_counter() - started


def segmentationNode(path):
    from FractMorphRegistrationLib.Nodes.Segmentations import addSegmentation

    return addSegmentation(read_segmentation(path), path.name)


def pairActions(ui, case):
    """Each one's title and button, once the panel is ready for it."""
    sides, load = ("fixed", "moving"), slicer.modules.volumes.logic().AddArchetypeVolume
    volumes = {side: load(str(getattr(case, side)), side, 0) for side in sides}
    segments = {side: segmentationNode(getattr(case, f"{side}_labels")) for side in sides}
    for side in sides:
        getattr(ui, f"{side}Selector").setCurrentNode(volumes[side])
        getattr(ui, f"{side}SegmentationSelector").setCurrentNode(None)
    yield "Register", "registerButton"
    for side in sides:
        getattr(ui, f"{side}SegmentationSelector").setCurrentNode(segments[side])
    yield "Score this transform", "scoreButton"
    yield "Jacobian", "jacobianButton"
    ui.carriedSelector.setCurrentNode(volumes["moving"])
    yield "Carry a volume to fixed", "carryToFixedButton"
    ui.carriedSelector.setCurrentNode(segments["fixed"])
    yield "Carry segments to moving", "carryToMovingButton"
    yield "With scores, Register", "registerButton"
    ui.inverseCheckBox.click()
    yield "With inverse too, Register", "registerButton"
    ui.inverseCheckBox.click()


def cineActions(ui, path, labels):
    sequence = mrml.add("Sequence", "cine")
    for number, frame in enumerate(read_cine(path)):
        sequence.SetDataNodeAtValue(mrml.volumeNode(frame, "frame"), str(number))
    ui.sequenceSelector.setCurrentNode(sequence)
    ui.cineSegmentationSelector.setCurrentNode(segmentationNode(labels))
    yield "Track", "trackButton"


def measure(widget, options):
    started = time.perf_counter()
    widget.logic.startWorker().wait()
    print(f"Starting the worker: {time.perf_counter() - started:.2f} s")
    if options.labels:
        inputs = [cineActions(widget.ui, options.source, options.labels)]
    else:
        inputs = [pairActions(widget.ui, case) for case in read_cases(options.source)[: options.pairs]]
    runs = defaultdict(list)
    for actions in inputs:
        for title, button in actions:
            if title.startswith(tuple(options.only)):
                runs[title].append(clickToResult(widget, button))
    print(f"{'Medians, s':28}{'Whole':>8}{'Added':>8}{'Longest pause':>15}")
    for title, times in runs.items():
        whole, added, pauses = zip(*times, strict=True)
        print(f"{title:28}{statistics.median(whole):8.2f}{statistics.median(added):8.2f}{max(pauses):15.2f}")
    if not options.labels and "Cancel".startswith(tuple(options.only)):
        print(f"Cancel returns in at most {max(secondsToCancel(widget, percent) for percent in (0, 10, 50, 85)):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="A cases table with labels, or a cine series.")
    parser.add_argument("--labels", type=Path, help="Of the cine series.")
    parser.add_argument("--model", default="Any anatomy", help="A shipped model's name.")
    parser.add_argument("--pairs", type=int, default=6)
    parser.add_argument("--only", nargs="+", default=[""], help="Actions whose titles start like this.")
    options = parser.parse_args()
    with application.running() as module, application.opened(module) as opened:
        opened.ui.modelComboBox.currentText = opened.ui.cineModelComboBox.currentText = options.model
        if opened.ui.modelComboBox.currentText != options.model:
            parser.error(f"There is no shipped model called {options.model}.")
        measure(opened, options)
