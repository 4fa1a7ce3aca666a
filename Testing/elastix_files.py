"""elastix's transform parameter files, written as elastix writes them."""

import numpy as np

from phantoms import CENTRE


def write_elastix(path, kind, parameters, link="NoInitialTransform", **settings):
    defaults = {
        "Transform": kind,
        "NumberOfParameters": len(parameters),
        "TransformParameters": parameters,
        "InitialTransformParameterFileName": str(link),
        "HowToCombineTransforms": "Compose",
        "FixedImageDimension": 3,
        "MovingImageDimension": 3,
        "UseDirectionCosines": "true",
    }
    if "Spline" not in kind:
        defaults["CenterOfRotationPoint"] = CENTRE
    lines = ["// Transform specific"]
    for key, value in (defaults | settings).items():
        words = [f'"{value}"'] if isinstance(value, str) else [repr(number) for number in np.ravel(value).tolist()]
        toml = f"{key} = [{', '.join(words)}]" if len(words) > 1 else f"{key} = {words[0]}"
        lines.append(toml if path.suffix == ".toml" else f"({key} {' '.join(words)})")
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


def spline_settings(knots, order=3):
    size, origin, spacing, direction = knots.sitk_geometry()
    return {
        "GridSize": size,
        "GridIndex": [0, 0, 0],
        "GridSpacing": spacing,
        "GridOrigin": origin,
        "GridDirection": np.reshape(direction, (3, 3)).T,
        "BSplineTransformSplineOrder": order,
    }
