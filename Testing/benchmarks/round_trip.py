"""How exact the saved transforms are, between the voxels inside the fixed labels.

    python Testing/benchmarks/round_trip.py CASES.csv [--limit N] [--model M]

"There and back" goes through transform.h5 and inverse.h5. "Slicer against ITK" compares the two programs' readings of
transform.h5; it needs `slicer-core`. The size of the folder includes the labels and the report.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer

import fractmorph
from fractmorph import io
from fractmorph.report import write_pair_report
from fractmorph.spatial import LPS_TO_RAS
from fractmorph.spatial.grid import apply_matrix

POINTS_PER_PAIR = 5000


def by_slicer(path, points):
    node, storage = slicer.vtkMRMLTransformNode(), slicer.vtkMRMLTransformStorageNode()
    storage.SetFileName(str(path))
    storage.ReadData(node)
    mapping = node.GetTransformFromParent()
    mapped = [mapping.TransformDoublePoint(point) for point in apply_matrix(LPS_TO_RAS, points).tolist()]
    return apply_matrix(LPS_TO_RAS, mapped)


def by_itk(path, points):
    transform = sitk.ReadTransform(str(path))
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


def measure(case, model, rng):
    """The errors of the round trip in voxels, the gaps between the programs in mm, and three sizes in MB."""
    labels = io.read_volume(case.fixed_labels)
    index = rng.choice(np.argwhere(labels.array), POINTS_PER_PAIR) + rng.uniform(-0.5, 0.5, (POINTS_PER_PAIR, 3))
    points = apply_matrix(labels.grid.index_to_world, index)
    result = fractmorph.register(
        case.fixed, case.moving, fixed_labels=case.fixed_labels, moving_labels=case.moving_labels, model=model
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        result.save(folder, write_report=write_pair_report)
        there = by_itk(folder / "transform.h5", points)
        back = by_itk(folder / "inverse.h5", there)
        gaps = np.linalg.norm(by_slicer(folder / "transform.h5", points) - there, axis=1)
        sizes = {path.name: path.stat().st_size / 1e6 for path in folder.iterdir()}
    errors = np.linalg.norm(apply_matrix(labels.grid.world_to_index, back) - index, axis=1)
    return errors, gaps, (sizes["transform.h5"], sizes["inverse.h5"], sum(sizes.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    rng, cases = np.random.default_rng(0), io.read_cases(arguments.cases)[: arguments.limit]
    errors, gaps, sizes = zip(*(measure(case, arguments.model, rng) for case in cases), strict=True)
    print("There and back, voxels (median, 95%, 99%, largest):", np.percentile(errors, (50, 95, 99, 100)).round(3))
    print("The 99th percentile of each pair:", np.percentile(errors, 99, axis=1).round(2))
    print(f"Slicer against ITK, largest: {np.max(gaps):.1g} mm")
    print(
        "transform.h5, inverse.h5 and the folder, MB: mean",
        np.mean(sizes, 0).round(1),
        "largest",
        np.max(sizes, 0).round(1),
    )
