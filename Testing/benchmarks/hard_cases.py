"""Accuracy on different contrasts, large motion and poor starts, and the cost of a very large pair.

    python Testing/benchmarks/hard_cases.py DATA [head lung cone-beam cardiac large] [--options '{"measure": "mi"}']

DATA is the folder of real scans. Errors are against a known deformation, or against the lung's paired points.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import fractmorph
from fractmorph import io
from fractmorph.spatial import DisplacementField, Grid, LabelMap, Transform, Volume
from fractmorph.spatial.grid import affine_matrix, apply_matrix


def smooth_deformation(grid, largest_mm, width_mm, seed=0):
    """A random field whose longest displacement is `largest_mm`."""
    nodes = grid.coarsened(width_mm / 5)
    nodes = nodes.region(-3, np.add(nodes.shape, 6))
    noise = np.random.default_rng(seed).standard_normal((*nodes.shape, 3))
    vectors = ndimage.gaussian_filter(noise, (*(width_mm / nodes.spacing_mm), 0), mode="wrap")
    return Transform((DisplacementField(vectors * largest_mm / np.linalg.norm(vectors, axis=-1).max(), nodes),))


def error_after_undoing(fixed, deformed, truth, region, options):
    """`deformed` is a copy pulled through `truth`, so the registration followed by `truth` should go nowhere."""
    result = fractmorph.register(fixed, deformed, **options)
    points = apply_matrix(fixed.grid.index_to_world, np.argwhere(region)[::37])
    before, after = (
        np.linalg.norm(mapping.then(truth).map_points(points) - points, axis=1).mean()
        for mapping in (Transform(), result.fixed_to_moving)
    )
    return f"mean error {before:.2f} -> {after:.2f} mm", result


def head(data, options):
    t1, pd = (io.read_volume(data / "head" / f"{name}.nii.gz") for name in ("t1", "pd"))
    rigid = fractmorph.register(t1, pd, transform="rigid").fixed_to_moving
    aligned = rigid.warp(pd, t1.grid, dtype=np.float32)
    truth = smooth_deformation(t1.grid, 8, 20)
    in_head = ndimage.binary_fill_holes(t1.array > 20) & (aligned.array > 20)
    return error_after_undoing(t1, truth.warp(aligned, t1.grid), truth, in_head, options)


def lung(data, options):
    files = {"fixed": "baseline.mha", "moving": "followup.mha"}
    files |= {"fixed_landmarks": "baseline_points.txt", "moving_landmarks": "followup_points.txt"}
    result = fractmorph.register(**{key: data / "lung" / name for key, name in files.items()}, **options)
    errors = result.scores.landmarks
    return f"median landmark error {np.median(errors.before_mm):.1f} -> {np.median(errors.after_mm):.2f} mm", result


def cone_beam(data, options):
    """The lung CT, deformed, shaded, made noisy, and cut to a cylinder 60% of its length."""
    ct = io.read_volume(data / "lung" / "baseline.mha")
    truth = smooth_deformation(ct.grid, 12, 25)
    values = truth.warp(ct, ct.grid, outside=-1000, dtype=np.float32).array.clip(-1000)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in ct.grid.shape), indexing="ij", sparse=True)
    shaded = (values + 1000) * (0.7 + 0.35 * (x**2 + y**2) + 0.1 * z) - 1000 + 120 * np.sin(3 * x + 2 * y)
    seen = (x**2 + y**2 < 0.9) & (np.abs(z) < 0.6)
    scan = np.where(seen, shaded + np.random.default_rng(0).normal(0, 25, values.shape), -1000).astype(np.float32)
    region = ndimage.binary_erosion(seen, iterations=6) & (ct.array > -980)
    return error_after_undoing(ct, Volume(scan, ct.grid), truth, region, options)


def recontrasted(volume, labels, rng):
    """A cine frame made to look like late enhancement: other brightness for each tissue, a scar, shading and noise."""
    values = volume.array / np.percentile(volume.array, 99.5)
    mapped = np.interp(values, (0, 0.08, 0.2, 0.35, 0.6, 1), (0.02, 0.1, 0.55, 0.3, 0.45, 0.9))
    patches = ndimage.gaussian_filter(rng.standard_normal(values.shape), (1, 12, 12))
    patches /= patches.std()
    mapped[labels.array == 2] = np.where(patches > 0.8, 0.9, 0.08)[labels.array == 2]
    mapped[(labels.array == 1) | (labels.array == 3)] = 0.6
    mapped = ndimage.gaussian_filter(mapped, (0, 0.8, 0.8)) * np.exp(0.1 * patches)
    return np.abs(mapped + rng.normal(0, 0.04, values.shape)).astype(np.float32)


def cardiac(data, options):
    """Ten frames, each against a copy that is deformed, recontrasted, turned by up to 30° and moved by up to 60 mm."""
    rng, dice = np.random.default_rng(0), []
    for number, case in enumerate(io.read_cases(data / "cardiac.csv")[::4]):
        fixed, (labels,) = io.read_volume(case.fixed), io.read_segmentation(case.fixed_labels).layers
        truth, own = smooth_deformation(fixed.grid, 14, 18, number), fixed.grid
        values = recontrasted(truth.warp(fixed, own), moved := truth.warp(labels, own), rng)
        turn = Rotation.from_rotvec((0, 0, rng.uniform(-30, 30)), degrees=True).as_matrix()
        pose = affine_matrix(turn, own.centre - turn @ own.centre + rng.uniform(-60, 60, 3))
        grid = Grid(own.shape, pose @ own.index_to_world)
        scored = {"fixed_labels": labels, "moving_labels": LabelMap(moved.array, grid)}
        result = fractmorph.register(fixed, Volume(values, grid), **scored, **options)
        dice.append(100 * result.scores.mean("dice_after"))
    return f"Dice {np.mean(dice):.1f}, worst {min(dice):.1f}", result


def large(data, options):
    """The lung pair enlarged to 512 × 512 × 400. Run it alone, under a tool that reports peak memory."""
    scans = [io.read_volume(data / "lung" / name) for name in ("baseline.mha", "followup.mha")]
    points = [
        io.read_landmarks(data / "lung" / name, grid=scan.grid)
        for name, scan in zip(("baseline_points.txt", "followup_points.txt"), scans, strict=True)
    ]
    result = fractmorph.register(*(Transform().warp(s, s.grid.resized((400, 512, 512))) for s in scans), **options)
    started = time.perf_counter()
    shape = result.warped.array.shape
    errors = np.linalg.norm(result.fixed_to_moving.map_points(points[0].points) - points[1].points, axis=1)
    return (
        f"median landmark error {np.median(errors):.2f} mm; {shape} warped in {time.perf_counter() - started:.0f} s",
        result,
    )


CASES = {"head": head, "lung": lung, "cone-beam": cone_beam, "cardiac": cardiac, "large": large}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES)[:-1])
    parser.add_argument("--options", type=json.loads, default={})
    arguments = parser.parse_args()
    for name in arguments.cases:
        finding, last = CASES[name](arguments.data, arguments.options)
        print(f"{name}: {finding}; measure {last.measure}, {sum(last.seconds.values()):.1f} s", *last.warnings)
