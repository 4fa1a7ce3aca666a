"""The accuracy of `motion-correct` on a breathing lung, a breast with uptake, and a nodding head with uptake."""

import argparse
import sys
from pathlib import Path

import numpy as np

import fractmorph
from fractmorph import io
from fractmorph.spatial import jacobian_determinant
from fractmorph.spatial.grid import apply_matrix

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from nodding import nodding_head, wave
from phantoms import error_mm


def corrected(series, transform, **settings):
    correction = fractmorph.motion_correct(series, transform=transform, **settings)
    count, doubtful = len(correction.frames), correction.doubtful_frames
    print(f"  {transform}: {count} frames in {correction.seconds:.1f} s; doubtful frames: {doubtful}")
    return correction


def breathing(data, transform):
    correction = corrected(data / "breathing" / "lung_4d.nii.gz", transform, reference_frame=1)
    points = [io.read_landmarks(data / "breathing" / f"frame_{n}.csv").points for n in range(10)]
    others = [n for n in range(10) if n != 1]
    before = np.mean([np.linalg.norm(points[n] - points[1], axis=1) for n in others])
    after = np.array([error_mm(correction.reference_to_frame[n], points[1], points[n]).mean() for n in others])
    print(f"    landmark error {before:.2f} -> {after.mean():.2f} mm; in each frame {after.round(2)}")


def uptake(data, transform):
    correction = corrected(data / "uptake" / "breast_4d.nii.gz", transform)
    region, grid = io.read_mask(data / "uptake" / "enhancing.nii.gz").array > 0, correction.reference.grid
    ratios = [jacobian_determinant(moved, grid).array[region].mean() for moved in correction.reference_to_frame[1:]]
    print("    change of the enhancing region's volume:", ", ".join(f"{ratio - 1:+.2%}" for ratio in ratios))


def deformed_uptake(data, transform):
    first, *later = io.read_cine(data / "uptake" / "breast_4d.nii.gz")
    region, grid = io.read_mask(data / "uptake" / "enhancing.nii.gz").array > 0, first.grid
    bend, points = wave(grid), grid.points()[region]
    correction = corrected([first, *(bend.warp(frame, grid) for frame in later)], transform)
    for found in correction.reference_to_frame[1:]:
        left_over = found.then(bend)
        change = jacobian_determinant(left_over, grid).array[region].mean() - 1
        before, after = (error_mm(moved, points, points).mean() for moved in (bend, left_over))
        print(f"    the enhancing region: error {before:.2f} -> {after:.2f} mm, change of volume {change:+.2%}")


def head(data, transform):
    frames, poses, *regions = nodding_head(data / "head" / "t1.nii.gz", 8, 2.5)
    pairs = list(zip(corrected(frames, transform).reference_to_frame, poses, strict=True))[1:]
    for name, points in zip(("head", "ball"), regions, strict=True):
        before = np.mean([np.linalg.norm(apply_matrix(pose, points) - points, axis=1) for _, pose in pairs])
        after = np.array([error_mm(found, points, apply_matrix(pose, points)) for found, pose in pairs])
        worst = f"worst frame {after.mean(1).max():.2f}, worst point {after.max():.2f}"
        print(f"    error in the {name} {before:.2f} -> {after.mean():.2f} mm; {worst}")


def main():
    cases = {case.__name__: case for case in (breathing, uptake, deformed_uptake, head)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder of real scans.")
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--transforms", nargs="+", default=["deformable", "affine", "rigid"])
    options = parser.parse_args()
    for name in options.cases:
        print(name)
        for transform in options.transforms:
            cases[name](options.data, transform)


if __name__ == "__main__":
    main()
