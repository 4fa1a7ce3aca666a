"""How many planted failures are warned of, and how many good results are.

    python Testing/benchmarks/planted_failures.py DATA [--good]

DATA is the folder of real scans. No label or landmark is used. `--good` also registers every pair of every table.
"""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path

import numpy as np
from hard_cases import smooth_deformation
from scipy.spatial.transform import Rotation

import fractmorph
from fractmorph import io
from fractmorph.spatial import DisplacementField, Grid, Transform, Volume
from fractmorph.spatial.grid import affine_matrix

TABLES = ("ct_mr", "ct_pet", "follow_up", "liver", "head_neck", "mouse", "cardiac", "brain", "abdomen", "hippocampus")
# Mice and crops of the hippocampus are only a few times 10 mm across.
HUMAN_SIZED = [table for table in TABLES if table not in ("mouse", "brain", "hippocampus")]
AS_GIVEN = {"align": False, "refine": False}


def pairs_of(data, table, which=slice(None)):
    return [(io.read_volume(c.fixed), io.read_volume(c.moving)) for c in io.read_cases(data / f"{table}.csv")[which]]


def misplaced(grid, degrees, distance_mm, rng):
    """A turn about a random axis through the grid's centre, and a shift in a random direction."""
    axis, direction = (vector / np.linalg.norm(vector) for vector in rng.standard_normal((2, 3)))
    turn = Rotation.from_rotvec(degrees * axis, degrees=True).as_matrix()
    return Transform.linear(affine_matrix(turn, grid.centre - turn @ grid.centre + distance_mm * direction))


def bend(grid, seed):
    """A smooth field whose displacements are 10 mm long on average."""
    (field,) = smooth_deformation(grid, 1, 30, seed).steps
    return Transform(
        (DisplacementField(field.vectors * 10 / np.linalg.norm(field.vectors, axis=-1).mean(), field.grid),)
    )


def failures(data, seed):
    """Each is its kind, a name, and the arguments of `register`."""
    rng, scans = np.random.default_rng(seed), {}
    for table in HUMAN_SIZED:
        for number, (fixed, moving) in enumerate(pairs_of(data, table, slice(seed % 3, seed % 3 + 2))):
            name, good = f"{table} {number}", fractmorph.register(fixed, moving).fixed_to_moving
            for degrees, distance_mm in ((0, 25), (rng.choice((30, 90, 180)), 10)):
                wrong = misplaced(fixed.grid, degrees, distance_mm, rng).then(good)
                yield "wrong pose", f"{name}, {degrees}°", (fixed, moving), {"initial_transform": wrong} | AS_GIVEN
            turn = misplaced(moving.grid, (180, 90)[number], 0, rng).matrix
            turned = Volume(moving.array, Grid(moving.grid.shape, turn @ moving.grid.index_to_world))
            yield "wrong pose, then fitted", name, (fixed, turned), {"start": "headers"}
            bent = bend(fixed.grid, seed + number).then(good)
            yield "bent field", name, (fixed, moving), {"initial_transform": bent} | AS_GIVEN
            factor = (10, 0.1)[number]
            rescaled = Volume(
                moving.array, Grid.centred(moving.grid.shape, moving.grid.voxel_vectors * factor, moving.grid.centre)
            )
            yield "wrong units", f"{name}, times {factor}", (fixed, rescaled), {}
            scans[table] = fixed, moving
    # The liver and the abdomen show the same anatomy, and so do the two tables of sarcomas and the two of heads.
    alike = [{"liver", "abdomen"}, {"ct_mr", "ct_pet"}, {"follow_up", "head_neck"}]
    for one, other in itertools.permutations(scans, 2):
        if {one, other} not in alike:
            yield "wrong anatomy", f"{one} with {other}", (scans[one][0], scans[other][1]), {}


def is_flagged(pair, options):
    try:
        return bool(fractmorph.register(*pair, **options).warnings)
    except fractmorph.InputError:
        return True


def report(outcomes):
    for kind, flagged in outcomes.items():
        print(f"{kind}: {sum(flagged.values())} of {len(flagged)} warned of or refused")
        expected = not kind.startswith("good")
        for name in (name for name, flag in flagged.items() if flag != expected):
            print(f"    {'missed' if expected else 'false alarm'}: {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--good", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments, outcomes = parser.parse_args(), defaultdict(dict)
    for kind, name, pair, options in failures(arguments.data, arguments.seed):
        outcomes[kind][name] = is_flagged(pair, options)
    for table in TABLES if arguments.good else ():
        for number, pair in enumerate(pairs_of(arguments.data, table)):
            outcomes["good results"][f"{table} {number}"] = is_flagged(pair, {})
    report(outcomes)
