"""Small results that no registration had to find, for tests of what is done with a result."""

import numpy as np

from fractmorph import Result, Settings, io
from fractmorph.registration.inputs import Inputs
from fractmorph.spatial import Landmarks, Segment, Segmentation, Transform
from phantoms import CENTRE, SHIFT_MM, about_centre, phantom, phantom_grid, rotation, shifted

GRID = phantom_grid((10, 8, 10), (8, 5, 7), rotation(10))
SIDES = {"fixed": phantom(GRID), "moving": shifted(GRID)}


def write_inputs(folder):
    """The shifted phantom pair with named segments and landmarks, as paths by `register`'s keywords."""
    paths = {}
    segments = tuple(Segment(value, name=name) for value, name in enumerate(("upper", "middle", "lower"), 1))
    for side, (image, labels) in SIDES.items():
        names = {side: f"{side}.nii.gz", f"{side}_labels": f"{side}.seg.nrrd", f"{side}_landmarks": f"{side}.csv"}
        paths |= {key: folder / name for key, name in names.items()}
        points = CENTRE + 10 * np.eye(3) + SHIFT_MM * (side == "moving")
        io.write_image(image, paths[side])
        io.write_segmentation(Segmentation((labels,), segments), paths[f"{side}_labels"])
        io.write_landmarks(Landmarks(points, ("A", "B", "C")), paths[f"{side}_landmarks"])
    return paths


def known_result(shift_mm=SHIFT_MM, fixed=SIDES["fixed"][0], moving=SIDES["moving"][0], **optional):
    return Result(
        fixed_to_moving=Transform.linear(about_centre(np.eye(3), shift_mm)),
        inputs=Inputs.read(fixed, moving, **optional),
        settings=Settings(preset="fast"),
        measure="ncc",
        device="cpu",
        similarity=(0.3, 0.9),
        notes=[],
        image_warnings=["Check it."],
        seconds={"align": 1.0},
    )
