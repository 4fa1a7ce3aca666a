"""The small and the large input on which each command and each action of the panel is timed."""

from pathlib import Path

from fractmorph.io import Case, read_cases

SIZES = ("small", "large")
PAIRS = {"small": "cardiac", "large": "brain"}
GROUPS = {"small": "hippocampus", "large": "mouse"}
SERIES = {"small": "uptake/breast_4d.nii.gz", "large": "breathing/lung_4d.nii.gz"}
DICOM = {"small": "formats/CTHeadAxialDicom", "large": "dicom/tilted_ct"}
CINE, CINE_LABELS = "cine/cine_4d.nii.gz", "cine/ed_labels.nii.gz"
CINE_FRAMES = {"small": slice(4, None, 5), "large": slice(None)}
"""Both end with end-diastole, which the labels are of."""
_SCANS_IN_A_GROUP = 4


def spread_cases(data: Path, table: str, count: int) -> list[Case]:
    """Up to this many rows, from all over a table."""
    cases = read_cases(data / f"{table}.csv")
    return cases[:: -max(len(cases) // count, 1)][:count]


def labelled_scans(data: Path, size: str) -> list[tuple[Path, Path]]:
    """Four scans of one anatomy, each with its labels."""
    scans = {}
    for case in read_cases(data / f"{GROUPS[size]}.csv"):
        scans |= {case.fixed: case.fixed_labels, case.moving: case.moving_labels}
    return list(scans.items())[:_SCANS_IN_A_GROUP]
