"""How exact the saved transforms are, between the voxels inside the fixed labels.

    python Testing/benchmarks/round_trip.py CASES.csv [--limit N] [--model M]

"There and back" goes through transform.h5 and inverse.h5. "Slicer against ITK" compares Slicer's reading of
transform.h5, which is cubic, with ITK's, which is linear; it needs `slicer-core`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import slicer

import fractmorph
from fractmorph import io
from fractmorph.spatial import LPS_TO_RAS
from fractmorph.spatial.grid import apply_matrix


def by_slicer(path, points):
    node, storage = slicer.vtkMRMLTransformNode(), slicer.vtkMRMLTransformStorageNode()
    storage.SetFileName(str(path))
    storage.ReadData(node)
    mapping = node.GetTransformFromParent()
    return apply_matrix(
        LPS_TO_RAS, [mapping.TransformDoublePoint(p) for p in apply_matrix(LPS_TO_RAS, points).tolist()]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    rng, trips, gaps, sizes = np.random.default_rng(0), [], [], []
    for case in io.read_cases(arguments.cases)[: arguments.limit]:
        labels = io.read_volume(case.fixed_labels)
        index = rng.choice(np.argwhere(labels.array), 5000) + rng.uniform(-0.5, 0.5, (5000, 3))
        points = apply_matrix(labels.grid.index_to_world, index)
        with tempfile.TemporaryDirectory() as folder:
            fractmorph.register(case.fixed, case.moving, model=arguments.model).save(folder)
            paths = [Path(folder, name) for name in ("transform.h5", "inverse.h5")]
            there = io.read_transform(paths[0]).map_points(points)
            back = io.read_transform(paths[1]).map_points(there)
            trips.append(np.linalg.norm(apply_matrix(labels.grid.world_to_index, back) - index, axis=1))
            gaps.append(np.linalg.norm(by_slicer(paths[0], points) - there, axis=1))
            sizes.append([path.stat().st_size / 1e6 for path in paths])
    print("Median, 95th and 99th percentile, and largest")
    print("There and back, voxels:", np.percentile(trips, (50, 95, 99, 100)).round(2))
    print("Slicer against ITK, mm:", np.percentile(gaps, (50, 95, 99, 100)).round(2))
    print("Mean size of the two files, MB:", np.mean(sizes, 0).round())
