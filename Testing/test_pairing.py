"""Landmarks and segments never pair by accident, and an ROI means the same, through every interface."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import fractmorph
from fractmorph import InputError, io
from fractmorph.cli import main
from fractmorph.evaluation.pairing import pair_segments
from fractmorph.progress import SILENT
from fractmorph.registration.inputs import Inputs
from fractmorph.spatial import LabelMap, Landmarks, Segment, Segmentation, Transform
from fractmorph.spatial.landmarks import pair_landmarks
from fractmorph.training.reading import read_subjects
from fractmorph.training.sources import Listing, Member
from known_results import GRID, SIDES
from phantoms import CENTRE, SHIFT_MM, about_centre, rotation

POINTS = CENTRE + np.outer(range(4), (30.0, 0, 0))
SHIFT = Transform.linear(about_centre(np.eye(3), SHIFT_MM))
LEFT_OUT = "left out: D (fixed), A (moving)."
(FIXED, LABELS), (MOVING, _) = SIDES.values()


@pytest.fixture
def mrml():
    slicer = pytest.importorskip("slicer")
    from slicer_module import mrml

    mrml.boot()
    yield mrml
    slicer.mrmlScene.Clear()


def unplaced_nodes(mrml):
    """Points A to D, with A unplaced on the fixed side and D skipped on the moving one."""
    nodes = mrml.pointsNode(POINTS, "fixed"), mrml.pointsNode(POINTS + SHIFT_MM, "moving")
    for node in nodes:
        for number, label in enumerate("ABCD"):
            node.SetNthControlPointLabel(number, label)
    nodes[0].UnsetNthControlPointPosition(0)
    nodes[1].SetNthControlPointPositionMissing(3)
    return nodes


def saved_by_slicer(mrml, node, path):
    if path.suffix == ".csv":
        assert mrml.slicer.modules.markups.logic().ExportControlPointsToCSV(node, str(path))
        return path
    storage = mrml.add("MarkupsFiducialStorage") if path.suffix == ".fcsv" else node.CreateDefaultStorageNode()
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    return path


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv", ".csv"])
def test_unplaced_landmarks_in_slicers_files_leave_b_and_c_with_a_note(mrml, suffix, tmp_path, capsys):
    fixed, moving = (saved_by_slicer(mrml, node, tmp_path / (node.GetName() + suffix)) for node in unplaced_nodes(mrml))
    errors = fractmorph.evaluate(transform=SHIFT, fixed_landmarks=fixed, moving_landmarks=moving).landmarks
    assert (errors.labels, errors.after_mm) == (("B", "C"), pytest.approx((0, 0), abs=1e-4))

    assert main(["evaluate", "--fixed-landmarks", str(fixed), "--moving-landmarks", str(moving)]) == 0
    printed = capsys.readouterr().out
    assert "over 2 points: median 7.07 mm" in printed
    assert LEFT_OUT in printed

    options = {"transform": "rigid", "preset": "fast", "steer_with_landmarks": True}
    result = fractmorph.register(FIXED, MOVING, fixed_landmarks=fixed, moving_landmarks=moving, **options)
    assert max(result.scores.landmarks.after_mm) < 3
    assert " ".join(result.notes + result.scores.remarks()).count(LEFT_OUT) == 1


@pytest.mark.parametrize("suffix", [".mrk.json", ".csv"])
def test_carried_landmarks_stay_unplaced_also_for_slicer(mrml, suffix, tmp_path):
    source = saved_by_slicer(mrml, unplaced_nodes(mrml)[0], tmp_path / "source.mrk.json")
    io.write_landmarks(fractmorph.apply(SHIFT, source, to="moving"), path := tmp_path / f"carried{suffix}")
    carried, logic = io.read_landmarks(path), mrml.slicer.modules.markups.logic()
    assert carried.unplaced == ((0, "A"),)
    np.testing.assert_allclose(carried.points, POINTS[1:] + SHIFT_MM)
    if suffix == ".csv":
        assert logic.ImportControlPointsFromCSV(node := mrml.add("MarkupsFiducial"), str(path))
    else:
        node = mrml.slicer.mrmlScene.GetNodeByID(logic.LoadMarkups(str(path)))
    assert (node.GetNumberOfControlPoints(), node.GetNumberOfDefinedControlPoints()) == (4, 3)


def test_slicer_leaves_out_unplaced_landmarks_and_unlike_names(mrml):
    from FractMorphRegistrationLib.Logic import RegistrationLogic
    from FractMorphRegistrationLib.Nodes.Tables import remarksOf

    logic, volume = RegistrationLogic(), mrml.volumeNode(FIXED, "volume")
    fixed, moving = unplaced_nodes(mrml)
    organs = [mrml.segmentationNode({name: LABELS.array == 1}, volume, name) for name in ("Kidney", "Spleen")]
    try:
        points = logic.evaluate(None, None, None, volume, fixedLandmarks=fixed, movingLandmarks=moving)
        segments = logic.evaluate(*organs, None, volume)
    finally:
        logic.stopWorker()
    assert mrml.column(points, "Landmark") == ["B", "C"]
    assert mrml.column(points, "Error before (mm)") == pytest.approx([np.linalg.norm(SHIFT_MM)] * 2)
    assert LEFT_OUT in remarksOf(points)
    assert mrml.column(segments, "Note") == ["no partner"] * 2


def listed(text):
    """Points whose first coordinate is their place in the list. A label with ? is unplaced, and _ is no label."""
    words = text.split()
    positions = np.array([[np.nan] * 3 if "?" in word else [n, 0, 0] for n, word in enumerate(words)], float)
    return Landmarks.of_list(positions, [word.strip("?_") for word in words], "a list")


@pytest.mark.parametrize(
    ("fixed", "moving", "pairs", "note"),
    [
        ("B C D", "A B C", [(0, 1), (1, 2)], "D (fixed), A (moving)"),
        ("apex Base", "base Apex tip", [(0, 1), (1, 0)], "tip (moving)"),
        ("A a", "a A", [(0, 1), (1, 0)], ""),
        ("F-1? F-2 F-3 F-4", "G-1 G-2 G-3 G-4?", [(1, 1), (2, 2)], "F-4 (fixed), G-1 (moving)"),
        ("_? _ _", "_ _ _?", [(1, 1)], "3 (fixed), 1 (moving)"),
        ("F-1 F-2", "G-2 G-1", [(0, 1), (1, 0)], ""),
        ("0 1 2", "1 2 3", [(0, 0), (1, 1), (2, 2)], ""),
        ("_ _", "2 5", [(0, 0), (1, 1)], ""),
        ("rib rib", "rib rib", [(0, 0), (1, 1)], ""),
        ("f1 f2", "m1 m2", [(0, 0), (1, 1)], "in the order listed"),
    ],
)
def test_which_landmarks_pair(fixed, moving, pairs, note):
    starts, ends = pair_landmarks(listed(fixed), listed(moving))
    assert list(zip(starts.points[:, 0], ends.points[:, 0], strict=True)) == pairs
    assert note in starts.notes[0] if note else not starts.notes


@pytest.mark.parametrize(
    ("fixed", "moving", "message"),
    [
        ("F-2 F-3 F-4", "G-1 G-2 G-3", "numbered differently"),
        ("F-1 F-2 F-3", "F-1 F-3 F-4", "numbered differently"),
        ("1 2 3", "1 2", "3 points in"),
        ("rib rib apex", "apex rib rib", "used twice"),
        ("A? B", "A B?", "No landmark is placed in both"),
    ],
)
def test_landmarks_that_could_pair_in_two_ways_or_none_are_refused(fixed, moving, message):
    with pytest.raises(InputError, match=message):
        pair_landmarks(listed(fixed), listed(moving))


def named(*names, labels=LABELS):
    return Segmentation((labels,), tuple(Segment(value, name=name) for value, name in enumerate(names, 1)))


def test_unlike_names_with_one_value_are_listed_and_stay_out_of_the_mean(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("f.seg.nrrd", "m.seg.nrrd", "metrics.csv")]
    io.write_segmentation(named("Liver", "Kidney"), paths[0])
    shrunk = replace(LABELS, array=np.where(LABELS.array == 1, 1, 0).astype(np.uint8))
    io.write_segmentation(named("liver", "Spleen", labels=shrunk), paths[1])
    scores = fractmorph.evaluate(*paths[:2])
    assert (scores.mean("dice_after"), scores.unpaired) == (1, ["Kidney (fixed)", "Spleen (moving)"])
    assert main(["evaluate", "--fixed-labels", paths[0], "--moving-labels", paths[1], "-o", paths[2]]) == 0
    assert "not scored: Kidney (fixed), Spleen (moving)" in capsys.readouterr().out
    rows = csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines())
    assert {row["segment"]: row["dice_after"] for row in rows} == dict.fromkeys(("Liver", "Mean", "All merged"), "1.0")


@pytest.mark.parametrize(
    ("fixed", "moving", "values"),
    [
        (("Kidney", "Liver"), (None, None), [(1, 1), (2, 2)]),
        (("Kidney", "Liver"), ("1", "2"), [(1, 1), (2, 2)]),
        (("node", "node"), ("node", "node"), [(1, 1), (2, 2)]),
        (("node", "node"), ("a", "b", "node"), []),
    ],
)
def test_a_value_pairs_only_what_a_name_cannot(fixed, moving, values):
    pairs, _ = pair_segments(named(*fixed), named(*moving))
    assert [(pair.fixed.value, pair.moving.value) for pair in pairs] == values


def training_pair(folder, *segmentations):
    io.write_image(FIXED, folder / "scan.nii")
    members = [Member(folder / "scan.nii", folder / f"{n}.nrrd") for n in range(len(segmentations))]
    for member, segmentation in zip(members, segmentations, strict=True):
        io.write_segmentation(segmentation, member.labels)
    return Listing([(members[0], other) for other in members[1:]])


IN_ORDER = named("Kidney", "Liver", "Spleen")
OTHER_ORDER = named("spleen", "kidney", "liver", labels=LabelMap(np.uint8([0, 2, 3, 1])[LABELS.array], GRID))


@pytest.mark.parametrize("known", [{}, {"spleen": 1, "liver": 2, "kidney": 3}])
def test_training_matches_segments_by_name_and_fine_tuning_keeps_a_models_values(tmp_path, known):
    listing = training_pair(tmp_path, IN_ORDER, OTHER_ORDER)
    subjects, values = read_subjects(listing, SILENT, labels=True, known_names=known)
    assert values == (known or {"kidney": 1, "liver": 2, "spleen": 3})
    expected = np.array([0, values["kidney"], values["liver"], values["spleen"]])[LABELS.in_standard_order().array]
    assert [np.array_equal(subject.labels.array, expected) for subject in subjects.values()] == [True, True]


@pytest.mark.parametrize(
    ("segmentations", "message"),
    [
        ((IN_ORDER, OTHER_ORDER, named(None, None, None)), r"2\.nrrd has labels without names, and .*1\.nrrd"),
        ((IN_ORDER, named("Niere", "Leber", "Milz")), "No segment of"),
    ],
)
def test_training_refuses_labels_that_cannot_be_matched(tmp_path, segmentations, message):
    with pytest.raises(InputError, match=message):
        read_subjects(training_pair(tmp_path, *segmentations), SILENT, labels=True, known_names={})


@pytest.mark.parametrize("inside_out", [False, True])
def test_an_roi_marks_the_voxels_that_slicer_counts_as_a_node_and_as_a_file(mrml, inside_out, tmp_path):
    from FractMorphRegistrationLib.Process.Messages import atOnce
    from FractMorphRegistrationLib.Registration import OPTIONAL_NODES, _inputs

    roi, volume = mrml.add("MarkupsROI"), mrml.volumeNode(FIXED, "volume")
    roi.SetSize(41, 23, 33)
    roi.SetCenter(CENTRE * mrml.RAS)
    mrml.put(mrml.linearNode(about_centre(rotation(25), 3)), roi)
    roi.HardenTransform()
    within = [roi.IsPointInROIWorld(point * mrml.RAS) for point in GRID.points().reshape(-1, 3)]
    assert 30 < sum(within) < 400
    roi.SetInsideOut(inside_out)
    nodes = dict.fromkeys(OPTIONAL_NODES) | {"fixed": volume, "moving": volume, "fixedMask": roi}
    path = saved_by_slicer(mrml, roi, tmp_path / "roi.mrk.json")
    for mask in (
        atOnce(_inputs(nodes))["fixed_mask"].inWorld(),
        Inputs.read(FIXED, MOVING, fixed_mask=path).fixed_mask,
    ):
        np.testing.assert_array_equal(Transform().warp(mask, GRID).array.ravel(), np.not_equal(within, inside_out))


@pytest.mark.parametrize(("size", "message"), [(0, "is empty"), (900, "covers its whole image")])
def test_an_roi_that_leaves_nothing_is_refused(tmp_path, capsys, size, message):
    roi = {"center": list(CENTRE), "orientation": np.eye(3).ravel().tolist(), "size": [size] * 3, "insideOut": True}
    (tmp_path / "roi.mrk.json").write_text(json.dumps({"markups": [roi]}))
    io.write_image(FIXED, scan := str(tmp_path / "scan.nii"))
    assert main(["register", scan, scan, "--moving-mask", str(tmp_path / "roi.mrk.json"), "-o", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err
