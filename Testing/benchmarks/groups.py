"""`segment` and `template` on real scans, and ANTsPy on the same ones. Times are CPU seconds; use one thread.

    python Testing/benchmarks/groups.py DATA TASK

DATA is the folder of real scans, and TASK is one of the names in `TASKS`.
"""

import resource
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import fractmorph
from fractmorph import io


def scans_of(table):
    return list(dict.fromkeys((case.fixed, case.fixed_labels) for case in io.read_cases(table)))


def dice(truth, found):
    return 100 * fractmorph.evaluate(truth, found).mean("dice_after")


def segment_each(targets, atlases):
    segment, scores = fractmorph.segment, []
    for image, labels in targets:
        started = time.process_time()
        found = segment(image, [atlas for atlas in atlases if atlas[0] != image])
        scores.append(dice(labels, found.labels))
        print(f"{image.name}: Dice {scores[-1]:.1f}, {time.process_time() - started:.1f} s", flush=True)
    print(f"Mean Dice {np.mean(scores):.2f}")


def hippocampus(data):
    segment_each(scans_of(data / "hippocampus.csv"), scans_of(data / "hippocampus_train.csv")[:15])


def mice(data):
    segment_each(scans_of(data / "mouse.csv"), scans_of(data / "mouse.csv"))


def ants_fusion(data):
    """The first hippocampus scan, with SyN and joint label fusion at their defaults."""
    import ants

    image, truth = scans_of(data / "hippocampus.csv")[0]
    started, images, labels = time.process_time(), [], []
    target = ants.iMath(ants.image_read(str(image)), "Normalize")
    for atlas, its_labels in scans_of(data / "hippocampus_train.csv")[:15]:
        result = ants.registration(target, ants.iMath(ants.image_read(str(atlas)), "Normalize"), "SyN")
        images.append(result["warpedmovout"])
        labels.append(
            ants.apply_transforms(target, ants.image_read(str(its_labels)), result["fwdtransforms"], "genericLabel")
        )
    print(f"Registrations: {time.process_time() - started:.1f} s", flush=True)
    found = ants.joint_label_fusion(target, target * 0 + 1, images, label_list=labels, max_lab_plus_one=True)[
        "segmentation"
    ]
    seconds = time.process_time() - started
    with tempfile.TemporaryDirectory() as folder:
        ants.image_write(found, f"{folder}/labels.nii.gz")
        print(f"{image.name}: Dice {dice(truth, f'{folder}/labels.nii.gz'):.1f}, {seconds:.1f} s")


def carried_linearly(labels, transform, grid):
    source = io.read_segmentation(labels).layers[0].to_sitk()
    reference = grid.sitk_image(np.zeros(grid.shape, np.uint8))
    return sitk.Resample(source, reference, transform.to_sitk(), sitk.sitkLabelLinear)


def template(data):
    scans, build = scans_of(data / "mouse.csv"), fractmorph.template
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        built = build([image for image, _ in scans], folder)
        print(f"{time.process_time() - started:.1f} s")
        transforms, grid = [built.transform(scan.id) for scan in built.scans], built.image.grid
    labels = [t.warp_segmentation(io.read_segmentation(s[1]), grid) for t, s in zip(transforms, scans, strict=True)]
    smooth = [carried_linearly(s[1], t, grid) for t, s in zip(transforms, scans, strict=True)]
    for how, maps in (("nearest neighbour", labels), ("linear interpolation", smooth)):
        print(f"Dice between mice, by {how}: {np.mean([dice(a, b) for a, b in combinations(maps, 2)]):.2f}")
    points = grid.points()[labels[0].layers[0].array > 0][::20]
    left = np.linalg.norm(np.mean([t.map_points(points) for t in transforms], 0) - points, axis=1)
    print(f"Length of the mean displacement, with the poses: {left.mean() / grid.spacing_mm.min():.3f} voxels")


def ants_template(data):
    """One of the three iterations that `build_template` makes by default."""
    import ants

    images = [ants.image_read(str(image)) for image, _ in scans_of(data / "mouse.csv")]
    started = time.process_time()
    ants.build_template(image_list=images, iterations=1)
    print(f"{time.process_time() - started:.1f} s")


def memory(data, count):
    with tempfile.TemporaryDirectory() as folder:
        images = [image for image, _ in scans_of(data / "hippocampus_train.csv")[:count]]
        fractmorph.template(images, folder, preset="fast")
    print(f"{len(images)} scans: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB at the peak")


TASKS = {task.__name__: task for task in (hippocampus, mice, ants_fusion, template, ants_template)}
TASKS |= {"memory_10": lambda data: memory(data, 10), "memory_100": lambda data: memory(data, 100)}

if __name__ == "__main__":
    TASKS[sys.argv[2]](Path(sys.argv[1]))
