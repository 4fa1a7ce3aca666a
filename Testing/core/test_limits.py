"""Inputs past the limits are refused by name, before anything large is allocated."""

import gzip
import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest

from dicom_files import write_slices
from fractmorph import InputError, evaluate, io, limits
from fractmorph.spatial import LabelMap
from phantoms import oblique_grid, phantom, phantom_grid

# Each case runs in one process, which may allocate 150 MB more than it holds once everything is imported.
CAPPED = """
import contextlib, io, json, resource, sys
import nibabel, psutil
import fractmorph.cli.batch, fractmorph.cli.evaluate, fractmorph.cli.register, fractmorph.cli.track
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 150 * 10**6,) * 2)
for arguments in json.load(sys.stdin):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        code = fractmorph.cli.main(arguments)
    print(json.dumps([code, said.getvalue(), "torch" in sys.modules]))
"""


def nifti(shape, kind=nibabel.Nifti1Header):
    header = kind()
    header.set_data_shape(shape)
    return header.binaryblock + bytes(999)


def nrrd(sizes, lines="", body=bytes(999)):
    head = f"NRRD0004\ntype: uchar\ndimension: {len(sizes)}\nsizes: {' '.join(map(str, sizes))}\nencoding: raw\n"
    return f"{head}{lines}\n".encode() + body


def mha(side, channels=1):
    size = f"NDims = 3\nDimSize = {side} {side} {side}\nElementNumberOfChannels = {channels}\n"
    return f"{size}ElementType = MET_SHORT\nElementDataFile = LOCAL\n".encode()


IMAGE, CINE, TABLE = "register {} {} -o out", "track {} -o out", "batch {} -o out"
LABELS, POINTS = "evaluate --fixed-labels {} --moving-labels {}", "evaluate --fixed-landmarks {} --moving-landmarks {}"
SEGMENTS = "".join(f"Segment{n}_Name:={n}\n" for n in range(10_001))

# By file name: its content or just its length, the command, and what the refusal says.
CASES = {
    "huge.nii": (nifti((100_000,) * 3, nibabel.Nifti2Header), IMAGE, "100000 × 100000 × 100000"),
    "huge.nrrd": (nrrd((100_000,) * 3), IMAGE, "100000 × 100000 × 100000"),
    "huge.mha": (mha(100_000), IMAGE, "100000 × 100000 × 100000"),
    "channels.mha": (mha(200, 900), IMAGE, "200 × 200 × 200 × 900"),
    "hollow.nii.gz": (gzip.compress(nifti((1000,) * 3)), IMAGE, "too small for its 1,000,000,000 voxels"),
    "hollow.nrrd": (nrrd((1000,) * 3), IMAGE, "too small for its 1,000,000,000 voxels"),
    "frames.nii": (nifti((256, 256, 10, 1001)), CINE, "1,001 time frames"),
    "rows.csv": (b"id,fixed,moving\n" + b"1,a,b\n" * 1_000_001, TABLE, "over 1,000,000 rows"),
    "rows.fcsv": (b"a,1,2,3\n" * 1_000_001, POINTS, "over 1,000,000 rows"),
    "long.csv": (2**32, TABLE, "over 250 MB"),
    "long.mrk.json": (2**32, POINTS, "over 250 MB"),
    "many.seg.nrrd": (nrrd((9, 9, 9), SEGMENTS), LABELS, "over 10,000 labels"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_the_commands_refuse_under_a_memory_cap_and_before_loading_torch(tmp_path):
    for name, (content, _, _) in CASES.items():
        with (tmp_path / name).open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    commands = json.dumps([command.replace("{}", name).split() for name, (_, command, _) in CASES.items()])
    printed = subprocess.check_output([sys.executable, "-c", CAPPED], input=commands, cwd=tmp_path, text=True)
    for (name, (_, _, reason)), line in zip(CASES.items(), printed.splitlines(), strict=True):
        code, said, loaded_torch = json.loads(line)
        assert (code, len(said.splitlines()), loaded_torch) == (1, 1, False), said
        assert name in said
        assert reason in said


def test_the_most_labels_are_read_and_one_more_is_refused():
    grid = phantom_grid((22, 22, 22))
    ramp = np.arange(grid.voxel_count, dtype=np.int32).reshape(grid.shape)
    assert len(io.read_segmentation(LabelMap(ramp.clip(0, 10_000), grid)).segments) == 10_000
    with pytest.raises(InputError, match="over 10,000 labels"):
        evaluate(*[LabelMap(ramp.clip(0, 10_001), grid)] * 2)


@pytest.mark.parametrize(
    ("limit", "value", "read", "reason"),
    [("MAX_VOXELS", 4000, io.read_volume, "19 × 17 × 13,"), ("MAX_FRAMES", 2, io.read_cine, "3 time frames")],
)
def test_a_dicom_series_is_refused_before_its_slices_are_stacked(tmp_path, monkeypatch, limit, value, read, reason):
    for frame in range(3 if read is io.read_cine else 1):
        write_slices(phantom(oblique_grid())[0], tmp_path, frame=frame)
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.delattr("fractmorph.io.dicom.scans.pixels_of")
    with pytest.raises(InputError, match=reason):
        read(tmp_path)
