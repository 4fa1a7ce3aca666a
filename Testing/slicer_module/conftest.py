import types

import pytest

slicer = pytest.importorskip("slicer")

from FractMorphRegistrationLib.Logic import RegistrationLogic  # noqa: E402
from phantoms import labelled_points, phantom, shifted  # noqa: E402

from . import mrml  # noqa: E402


@pytest.fixture(scope="package", autouse=True)
def sharedWorker(tmp_path_factory):
    """One warm worker for all the tests, which never sees the user's own private packages."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRACTMORPH_SLICER_PACKAGES", str(tmp_path_factory.mktemp("packages")))
        mrml.boot()
        yield
        RegistrationLogic().stopWorker()


@pytest.fixture(autouse=True)
def scene():
    yield slicer.mrmlScene
    slicer.mrmlScene.Clear()


@pytest.fixture
def logic():
    return RegistrationLogic()


@pytest.fixture
def pair():
    """The shift pair as nodes, with segments called a, b and c; and LPS points within the fixed ones."""
    nodes = {}
    for side, (image, labels) in {"fixed": phantom(), "moving": shifted()}.items():
        nodes[side] = mrml.volumeNode(image, side)
        masks = {name: labels.array == value for value, name in enumerate("abc", 1)}
        nodes[f"{side}Segmentation"] = mrml.segmentationNode(masks, nodes[side], f"{side} segments")
    return types.SimpleNamespace(**nodes, points=labelled_points(phantom()[1])[::40])
