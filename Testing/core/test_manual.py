"""The manual's examples, run as they are written on small phantoms; its links; and the messages that it quotes."""

import ast
import csv
import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import fractmorph
from cylinder import beating_cylinder
from dicom_studies import assert_is_planned_dose, write_studies
from fractmorph import io
from fractmorph.cli import main
from fractmorph.cli.parser import build_parser
from fractmorph.spatial import Landmarks
from fractmorph.training import loop, recipes
from manual import PAGES, ROOT, SLICER_PAGES, examples
from phantoms import SHIFT_MM, labelled_points, phantom, phantom_grid, shifted

FIXED = ("fixed", "ed", "template", "007/ed", "008/ed", "scans/a", "scan", "baseline", "ct")
MOVING = ("moving", "es", "007/es", "008/es", "subjects/01/t1", "subjects/02/t1", "scans/b", "follow_up", "mr", "pet")
FIXED_LABELS = ("f", "fixed_labels", "ed_seg", "regions", "007/ed_labels", "scans/a_labels")
MOVING_LABELS = ("m", "es_seg", "moving_labels", "007/es_labels", "scans/b_labels", "mr_tumour", "tumour")
# These need a cluster, a launcher, a download or the Slicer application, so they are only parsed.
ELSEWHERE = re.compile(r"Cluster|--scheduler|train ACDC|^torchrun|^Slicer ", re.MULTILINE)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with every file that the examples name."""
    folder, grid = tmp_path_factory.mktemp("manual"), phantom_grid((16, 14, 20), (5, 3, 3.6))
    (fixed, fixed_labels), (moving, moving_labels) = phantom(grid), shifted(grid)
    frames, cine_labels = beating_cylinder(20, grid=phantom_grid((2, 24, 24), (10, 3.5, 3.5)))
    images = zip(
        (FIXED, MOVING, FIXED_LABELS, MOVING_LABELS), (fixed, moving, fixed_labels, moving_labels), strict=True
    )
    for names, image in [*images, (["ed_labels"], cine_labels)]:
        for name in names:
            io.write_image(image, folder / f"{name}.nii.gz")
    for name in ("dose", "planning_dose"):
        io.write_image(moving, folder / f"{name}.nrrd")
    sitk.WriteImage(sitk.JoinSeries([frame.to_sitk() for frame in frames]), folder / "cine.nii.gz")
    sitk.WriteImage(sitk.JoinSeries([fixed.to_sitk(), moving.to_sitk()]), folder / "series.nii.gz")
    io.write_landmarks(Landmarks(labelled_points(fixed_labels)[:3], ("a", "b", "c")), folder / "fixed_points.mrk.json")
    header = "id,fixed,moving,fixed_labels,moving_labels"
    there, back = "a,fixed.nii.gz,moving.nii.gz,f.nii.gz,m.nii.gz", "b,moving.nii.gz,fixed.nii.gz,m.nii.gz,f.nii.gz"
    tables = {
        "cases.csv": [header, there, back],
        "ants.csv": [f"{header},initial_transform", f"{there},ants_a.h5", f"{back},"],
    }
    for name, lines in tables.items():
        (folder / name).write_text("\n".join(lines), encoding="utf-8")
    write_ants_result(folder, grid)
    return folder


def write_ants_result(folder, grid):
    """A warp and a matrix that each make up a quarter of the phantom's shift, so that they leave room to improve."""
    warp = sitk.GetImageFromArray(np.tile(SHIFT_MM / 4, (*grid.shape, 1)), isVector=True)
    warp.CopyInformation(phantom(grid)[0].to_sitk())
    sitk.WriteImage(warp, folder / "ants_1Warp.nii.gz")
    matrix = sitk.AffineTransform(np.eye(3).ravel(), SHIFT_MM / 4)
    sitk.WriteTransform(matrix, str(folder / "ants_0GenericAffine.mat"))


def commands(text):
    """The arguments of each line that calls FractMorph's command."""
    lines = re.findall(
        r"^(?:fractmorph|torchrun .* -m fractmorph|Slicer .* --(?= (?:register|batch))) (.*)", text, re.M
    )
    return [[word for word in shlex.split(line, comments=True) if word != "--scene"] for line in lines]


@pytest.fixture
def work(files, tmp_path, monkeypatch):
    """The current folder is a copy of `files`, and training takes one step."""
    monkeypatch.chdir(folder := shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setitem(recipes.RECIPES, "default", replace(recipes.RECIPES["default"], steps=1))
    monkeypatch.setattr(loop._Run, "_share_done", lambda run: min(run.history.step, 1))
    return folder


def run_examples(page, folder):
    names = {"fractmorph": fractmorph}
    if page in ("dicom.md", "recipes.md"):
        write_studies(folder)
    if page in ("cohorts.md", "coordinates.md"):
        # These pages build on the first example of the usage page.
        names["result"] = fractmorph.register("fixed.nii.gz", "moving.nii.gz")
        names["result"].save("out")
    for language, text in examples(page):
        runs = not ELSEWHERE.search(text) and page not in SLICER_PAGES
        if language == "python":
            code = compile(text, page, "exec")
            if runs:
                exec(code, names)
        elif language == "csv" and text.startswith("image,"):
            (folder / "atlases.csv").write_text(text, encoding="utf-8")
        elif language == "csv":
            (folder / "example.csv").write_text(text, encoding="utf-8")
            assert all(path.exists() for case in io.read_cases("example.csv") for path in case.paths.values())
        for arguments in commands(text):
            build_parser().parse_args(arguments)
            assert not runs or main(arguments) == 0, arguments
        for script in re.findall(r"^python (\S+\.py)", text, re.MULTILINE):
            assert (ROOT / script).is_file()


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page != "recipes.md"])
def test_a_pages_examples_run(page, work):
    run_examples(page, work)


def test_the_recipes_give_what_they_promise(work):
    run_examples("recipes.md", work)
    named = re.findall(r"`(\w+/[\w.]+)`", PAGES["recipes.md"].read_text(encoding="utf-8"))
    # The model finds no heart in the phantom, so it labels nothing there. The run with given labels stands in.
    paths = [work / name.replace("heart/", "my_heart/") for name in named]
    assert paths
    assert [path for path in paths if not path.exists()] == []

    for carried in ("ct_tumour.nii.gz", "tumour_in_frame_0.nii.gz"):
        assert fractmorph.evaluate("fixed_labels.nii.gz", carried).mean("dice_before") > 0.75
    assert fractmorph.evaluate("week3/RS.dcm", "contours_on_week3.seg.nrrd").mean("dice_before") > 0.9
    assert_is_planned_dose(io.read_volume("dose_on_planning.nrrd"))

    theirs = fractmorph.evaluate("f.nii.gz", "m.nii.gz", ["ants_1Warp.nii.gz", "ants_0GenericAffine.mat"])
    with (work / "by_ants" / "summary.csv").open(encoding="utf-8-sig") as table:
        assert float(next(csv.DictReader(table))["dice_after"]) == pytest.approx(theirs.mean("dice_after"))


def test_troubleshooting_quotes_real_messages():
    sources = [*ROOT.glob("FractMorphCore/**/*.py"), *ROOT.glob("FractMorphRegistration/**/*.py")]
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    texts = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    first_cells = re.findall(r"^\|(.*?)\|", PAGES["troubleshooting.md"].read_text(encoding="utf-8"), re.MULTILINE)
    quotes = re.findall(r'"(.*?)"', "\n".join(first_cells))
    # An ellipsis stands for a name or a number.
    pieces = [piece.strip() for quote in quotes for piece in quote.split("…")]
    assert pieces
    assert [piece for piece in pieces if piece not in texts] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
