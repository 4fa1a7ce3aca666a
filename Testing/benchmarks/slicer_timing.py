"""Every action of the Slicer panel on a small and a large input: its whole time, and its longest pause of the panel.

    python Testing/benchmarks/slicer_timing.py DATA [--sizes small large] [--only Register Score]

Run it on a quiet machine. "Added" is the whole time less that of the core's registration. It drives the real widget
under the tests' Qt adapter, on a real MRML scene; nothing is rendered.
"""

import argparse
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import slicer
import timing_inputs as inputs

from fractmorph.io import read_cine, read_segmentation

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "Testing"), str(ROOT / "FractMorphRegistration")]
from slicer_module import application, mrml, pythonqt  # noqa: E402


def clickToResult(widget, button):
    """Seconds in all, those added to a registration, and the longest time between two turns of the event loop."""
    ui, turns = widget.ui, [time.perf_counter()]
    if not button.enabled:
        sys.exit(f"The button '{button.text}' is disabled. Time Register too, which the others need.")
    button.click()
    application.processEventsUntil(lambda: turns.append(time.perf_counter()) or not widget.panel.progress.busy)
    if ui.statusLabel.styleSheet:
        print(f"The panel says: {ui.statusLabel.text}")
    whole = added = turns[-1] - turns[0]
    if button is ui.registerButton:
        added -= sum(widget.logic.recordOf(ui.transformSelector.currentNode())["seconds"].values())
    return whole, added, np.diff(turns).max()


def secondsToCancel(widget):
    widget.ui.registerButton.click()
    application.processEventsUntil(lambda: widget.ui.progressBar.value >= 10 or not widget.panel.progress.busy)
    started = time.perf_counter()
    widget.ui.cancelButton.click()
    return time.perf_counter() - started


def volumeNode(path):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.name, 0)


def segmentationNode(path):
    from FractMorphRegistrationLib.Nodes.Segmentations import addSegmentation

    return addSegmentation(read_segmentation(path), path.name)


def sequenceNode(frames):
    sequence = mrml.add("Sequence", "series")
    for number, frame in enumerate(frames):
        sequence.SetDataNodeAtValue(mrml.volumeNode(frame, "frame"), str(number))
    return sequence


def pairActions(ui, data, size):
    """Each one's title and button, once the panel is ready for it."""
    (case,) = inputs.spread_cases(data, inputs.PAIRS[size], 1)
    ui.fixedSelector.setCurrentNode(volumeNode(case.fixed))
    ui.movingSelector.setCurrentNode(volumeNode(case.moving))
    segmentations = segmentationNode(case.fixed_labels), segmentationNode(case.moving_labels)
    selectors = ui.fixedSegmentationSelector, ui.movingSegmentationSelector
    for selector in selectors:
        selector.setCurrentNode(None)
    yield "Register", ui.registerButton
    for selector, segmentation in zip(selectors, segmentations, strict=True):
        selector.setCurrentNode(segmentation)
    yield "Score this transform", ui.scoreButton
    for view in ("before", "after", "verified", "jacobian"):
        yield f"View: {view}", getattr(ui, f"{view}Button")
    ui.carriedSelector.setCurrentNode(ui.movingSelector.currentNode())
    yield "Carry a volume to fixed", ui.carryToFixedButton
    ui.carriedSelector.setCurrentNode(segmentations[0])
    yield "Carry segments to moving", ui.carryToMovingButton
    yield "Register and score", ui.registerButton
    ui.inverseCheckBox.click()
    yield "Register and score, with the inverse", ui.registerButton
    ui.inverseCheckBox.click()


def seriesActions(ui, data, size):
    frames = read_cine(data / inputs.CINE)[inputs.CINE_FRAMES[size]]
    # The labels are of the last frame, and the panel takes them to be of the one that is shown, which is the first.
    ui.sequenceSelector.setCurrentNode(sequenceNode([frames[-1], *frames[:-1]]))
    ui.cineSegmentationSelector.setCurrentNode(segmentationNode(data / inputs.CINE_LABELS))
    yield f"Track, {len(frames)} frames", ui.trackButton
    series = Path(inputs.SERIES[size])
    ui.motionSequenceSelector.setCurrentNode(sequenceNode(read_cine(data / series)))
    yield f"Correct motion, {series.parent}", ui.correctMotionButton


def otherActions(ui, data, size):
    (scan, _), *atlases = inputs.labelled_scans(data, size)
    ui.unlabelledSelector.setCurrentNode(volumeNode(scan))
    ui.clearAtlasesButton.click()
    for image, labels in atlases:
        ui.atlasVolumeSelector.setCurrentNode(volumeNode(image))
        ui.atlasSegmentationSelector.setCurrentNode(segmentationNode(labels))
        ui.addAtlasButton.click()
    yield f"Segment, {inputs.GROUPS[size]}, {len(atlases)} atlases", ui.segmentButton
    folder = data / inputs.DICOM[size]
    with mock.patch.object(pythonqt.QFileDialog, "getExistingDirectory", return_value=str(folder)):
        yield f"Load DICOM, {folder.name}", ui.loadDicomFolderButton


def measure(widget, data, size, only):
    heading = f"{size.capitalize()} inputs, with a {inputs.PAIRS[size]} pair; seconds"
    print(f"\n{heading:44}{'Whole':>8}{'Added':>8}{'Longest pause':>15}")
    for actions in (pairActions, seriesActions, otherActions):
        for title, button in actions(widget.ui, data, size):
            if title.startswith(only):
                whole, added, pause = clickToResult(widget, button)
                print(f"{title:44}{whole:8.2f}{added:8.2f}{pause:15.2f}", flush=True)
    if "Cancel".startswith(only):
        print(f"{'Cancel':44}{secondsToCancel(widget):8.2f}")
        widget.logic.startWorker().wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=inputs.SIZES, default=inputs.SIZES)
    parser.add_argument("--only", nargs="+", default=[""], help="Actions whose titles start like this.")
    options = parser.parse_args()
    with application.running() as module:
        started = time.perf_counter()
        with application.opened(module) as widget:
            widget.logic.startWorker().wait()
            print(f"Opening the panel and starting its worker: {time.perf_counter() - started:.2f} s")
            for size in options.sizes:
                measure(widget, options.data.absolute(), size, tuple(options.only))


if __name__ == "__main__":
    main()
