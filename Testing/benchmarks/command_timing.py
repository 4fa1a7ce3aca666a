"""Every command as a user runs it, from the start of its process to its exit, on a small and a large input.

    python Testing/benchmarks/command_timing.py DATA [--sizes small large] [--only register apply]

Run it on a quiet machine. `register` runs on several pairs, and the median is shown. Every other command runs once.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import timing_inputs as inputs

import fractmorph
from fractmorph import io
from fractmorph.io.tables import write_table
from fractmorph.registration.record import read_record
from fractmorph.spatial import Stack

COLUMNS = ("id", "fixed", "moving", "fixed_labels", "moving_labels")
REGISTERED_PAIRS = {"small": 5, "large": 3}
TRAINING_TABLES = {"small": "hippocampus_train", "large": "cardiac_train"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(arguments, output=None):
    flags = ("-o", output) if output else ()
    before, started = os.times(), time.perf_counter()
    run = subprocess.run([sys.executable, "-m", "fractmorph", *arguments, *flags], capture_output=True, text=True)
    seconds, after = time.perf_counter() - started, os.times()
    if run.returncode:
        sys.exit(run.stderr)
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    files = [path for path in (output, *output.rglob("*")) if path.is_file()] if output else []
    return Timing(seconds, cpu_seconds, sum(path.stat().st_size for path in files) / 1e6)


def show(title, timings):
    seconds, cpu_seconds = median(t.seconds for t in timings), median(t.cpu_seconds for t in timings)
    print(f"{title:52}{seconds:9.2f}{cpu_seconds:8.2f}{max(t.megabytes for t in timings):9.1f}", flush=True)


def label_flags(case):
    return "--fixed-labels", case.fixed_labels, "--moving-labels", case.moving_labels


def table_of(cases, path):
    write_table(path, COLUMNS, ([getattr(case, column) for column in COLUMNS] for case in cases))
    return path


def time_register(cases, folder):
    """Each pair's timing, and the seconds of the registration within it."""
    timings, registering = [], []
    for case in cases:
        timings.append(measure(("register", case.fixed, case.moving, *label_flags(case)), folder / case.id))
        registering.append(read_record(folder / case.id).registration_seconds)
    return timings, registering


def transform_commands(case, folder):
    """The title, the arguments and the output's name of each command that takes a result's transform."""
    transform, on_fixed = folder / case.id / "transform.h5", ("--reference", case.fixed)
    to_moving = ("--reference", case.moving, "--to", "moving")
    yield "apply, an image to the fixed side", ("apply", transform, case.moving, *on_fixed), "image.nii.gz"
    yield "apply, labels to the moving side", ("apply", transform, case.fixed_labels, *to_moving), "labels.nii.gz"
    yield "apply, as one flat field", ("apply", transform, *on_fixed), "field.nrrd"
    yield "jacobian", ("jacobian", transform, *on_fixed), "jacobian.nii.gz"
    yield "evaluate", ("evaluate", transform, *label_flags(case)), "metrics.csv"


def series_commands(data, size, folder):
    frames = io.read_cine(data / inputs.CINE)[inputs.CINE_FRAMES[size]]
    io.write_image(Stack(tuple(frames)), folder / "cine.nii.gz")
    labels = ("--labels", data / inputs.CINE_LABELS, "--reference-frame", str(len(frames) - 1))
    yield f"track, {len(frames)} frames", ("track", folder / "cine.nii.gz", *labels), "track"
    series = Path(inputs.SERIES[size])
    yield f"motion-correct, {series.parent}", ("motion-correct", data / series), "motion"


def group_commands(data, size, folder):
    name, scans = inputs.GROUPS[size], inputs.labelled_scans(data, size)
    (scan, _), *atlases = scans
    write_table(folder / "atlases.csv", ("image", "labels"), atlases)
    yield f"segment, {name}, {len(atlases)} atlases", ("segment", scan, "--atlases", folder / "atlases.csv"), "segment"
    yield f"template, {name}, {len(atlases)} scans", ("template", *(image for image, _ in atlases)), "template"
    pairs = table_of(inputs.spread_cases(data, name, 2), folder / "pairs.csv")
    yield f"batch, {name}, 2 pairs", ("batch", pairs), "batch"
    yield f"evaluate --compare, {name}", ("evaluate", folder / "batch", folder / "batch"), "comparison.html"
    training = table_of(inputs.spread_cases(data, TRAINING_TABLES[size], 8), folder / "training.csv")
    yield f"train, {TRAINING_TABLES[size]}, 5 steps", ("train", training, "--steps", "5"), "model.safetensors"


def time_each(commands, folder, only):
    for title, arguments, output in commands:
        if title.startswith(only):
            show(title, [measure(arguments, output and folder / output)])


def seconds_to_import_torch():
    """Within the process, so without Python's start and exit."""
    code = "import time; started = time.perf_counter(); import torch; print(time.perf_counter() - started)"
    return median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))


def overhead_of_register(name, timings, registering, torch_seconds):
    pairs = [(timing.seconds, own) for timing, own in zip(timings, registering, strict=True)]
    ratio, added = median(whole / own for whole, own in pairs), median(whole - own for whole, own in pairs)
    return (
        f"register, {name}: the registration takes {median(registering):.2f} s, and the command {ratio:.2f} times that."
        f" It adds {added - torch_seconds:.2f} s to the registration and the import of torch ({torch_seconds:.2f} s)."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=inputs.SIZES, default=inputs.SIZES)
    parser.add_argument("--only", nargs="+", default=[""], help="Commands whose titles start like this.")
    options = parser.parse_args()
    data, only = options.data.absolute(), tuple(options.only)
    # pip compiles a package as it installs it, and a checkout may not have been.
    compileall.compile_dir(Path(fractmorph.__file__).parent, quiet=1)
    torch_seconds, overheads = seconds_to_import_torch(), []
    for size in options.sizes:
        print(f"\n{size.capitalize() + ' inputs':52}{'Whole, s':>9}{'CPU, s':>8}{'Most MB':>9}")
        name = inputs.PAIRS[size]
        # The commands that take a transform need one result.
        cases = inputs.spread_cases(data, name, REGISTERED_PAIRS[size] if "register".startswith(only) else 1)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            timings, registering = time_register(cases, folder)
            show(f"register, {name}, median of {len(cases)}", timings)
            overheads.append(overhead_of_register(name, timings, registering, torch_seconds))
            time_each(transform_commands(cases[0], folder), folder, only)
            time_each(series_commands(data, size, folder), folder, only)
            time_each(group_commands(data, size, folder), folder, only)
    print("\nWithout input")
    time_each(((name, (name,), None) for name in ("demo", "models", "--help")), None, only)
    print("", *overheads, sep="\n")


if __name__ == "__main__":
    main()
