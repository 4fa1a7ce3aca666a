"""How long batches take. Run it on a quiet machine.

python Testing/benchmarks/cohort_timing.py overhead CASES.csv [--model M] [--limit N]
python Testing/benchmarks/cohort_timing.py scale [--cases 1000] [--workers 2]
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from fractmorph import Settings, io
from fractmorph.batch import register_batch
from fractmorph.io.tables import write_table
from fractmorph.progress import SILENT
from fractmorph.registration.inputs import Inputs
from fractmorph.registration.pipeline import register_inputs
from phantoms import phantom, phantom_grid, shifted

COLUMNS = ("id", "fixed", "moving", "fixed_labels", "moving_labels")


@contextmanager
def timed(seconds: Counter[str], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[name] += time.perf_counter() - started


def overhead(folder: Path, table: Path, model: str | None, limit: int | None) -> None:
    """The whole command, with labels, inverses and reports, against the same registrations of images in memory."""
    cases, settings, seconds = io.read_cases(table)[:limit], Settings(model=model), Counter[str]()
    write_table(folder / "cases.csv", COLUMNS, ([getattr(case, column) for column in COLUMNS] for case in cases))
    register_inputs(Inputs.read(**cases[0].paths), settings, SILENT)
    for case in cases:
        inputs = Inputs.read(**case.paths)
        with timed(seconds, "register"):
            register_inputs(inputs, settings, SILENT)
    command = [sys.executable, "-m", "fractmorph", "batch", folder / "cases.csv", "-o", folder / "out"]
    with timed(seconds, "batch"):
        subprocess.run(command + (["--model", model] if model else []), check=True, stdout=subprocess.DEVNULL)
    alone, batch = seconds["register"] / len(cases), seconds["batch"] / len(cases)
    megabytes = sum(path.stat().st_size for path in (folder / "out").rglob("*")) / len(cases) / 1e6
    print(f"{len(cases)} pairs. Seconds a pair: {alone:.2f} alone, {batch:.2f} in a batch, {batch - alone:.2f} added.")
    print(f"The batch wrote {megabytes:.1f} MB a pair.")


def scale(folder: Path, cases: int, workers: int) -> None:
    """Many tiny labelled cases with all their outputs, on a local Dask cluster or, with 0 workers, without one."""
    grid, seconds = phantom_grid((12, 12, 14), (6.5, 3.3, 5.0)), Counter[str]()
    for name, image in zip(("f", "f_labels", "m", "m_labels"), phantom(grid) + shifted(grid), strict=True):
        io.write_image(image, folder / f"{name}.nii.gz")
    files = [f"{name}.nii.gz" for name in ("f", "m", "f_labels", "m_labels")]
    write_table(folder / "cases.csv", COLUMNS, ([f"{number:04}", *files] for number in range(cases)))
    cluster = nullcontext()
    if workers:
        from distributed import LocalCluster

        cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster as scheduler:
        for run in ("first run", "rerun"):
            with timed(seconds, run):
                cohort = register_batch(folder / "cases.csv", folder / "out", scheduler=scheduler, preset="fast")
            print(f"{run}: {seconds[run]:.1f} s, {cases} cases, {cohort.skipped} skipped, {len(cohort.failed)} failed")
    registering = sum(outcome.scores.get("seconds", 0) for outcome in cohort.outcomes) / cases
    megabytes = (folder / "out" / "report.html").stat().st_size / 1e6
    print(f"Registering took {registering:.3f} s a case. The cohort's report has {megabytes:.2f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    flags = commands.add_parser("overhead")
    flags.add_argument("table", type=Path)
    flags.add_argument("--model")
    flags.add_argument("--limit", type=int)
    flags.set_defaults(measure=overhead)
    flags = commands.add_parser("scale")
    flags.add_argument("--cases", type=int, default=1000)
    flags.add_argument("--workers", type=int, default=2)
    flags.set_defaults(measure=scale)
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        options.pop("measure")(Path(folder), **options)


if __name__ == "__main__":
    main()
