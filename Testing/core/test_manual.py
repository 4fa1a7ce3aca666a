"""The manual's examples, run as they are written on small phantoms; and its links."""

import re
import shlex
import shutil
from dataclasses import replace

import pytest
import SimpleITK as sitk

import fractmorph
from cylinder import beating_cylinder
from dicom_studies import write_studies
from fractmorph import io
from fractmorph.cli import main
from fractmorph.cli.parser import build_parser
from fractmorph.spatial import Landmarks
from fractmorph.training import loop, recipes
from manual import PAGES, ROOT, SLICER_PAGES, examples
from phantoms import labelled_points, phantom, phantom_grid, shifted

FIXED = ("fixed", "ed", "template", "007/ed", "008/ed", "scans/a")
MOVING = ("moving", "es", "007/es", "008/es", "subjects/01/t1", "subjects/02/t1", "scans/b")
FIXED_LABELS = ("f", "ed_seg", "regions", "007/ed_labels", "scans/a_labels")
MOVING_LABELS = ("m", "es_seg", "moving_labels", "007/es_labels", "scans/b_labels")
# These need a cluster, a launcher or the Slicer application, so they are only parsed.
ELSEWHERE = re.compile(r"Cluster|--scheduler|^torchrun|^Slicer ", re.MULTILINE)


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
    (folder / "cases.csv").write_text(
        "id,fixed,moving,fixed_labels,moving_labels\n"
        "a,fixed.nii.gz,moving.nii.gz,f.nii.gz,m.nii.gz\nb,moving.nii.gz,fixed.nii.gz,m.nii.gz,f.nii.gz"
    )
    (folder / "subjects.csv").write_text("id,moving,moving_labels\n01_t1,subjects/01/t1.nii.gz,m.nii.gz")
    return folder


def commands(text):
    """The arguments of each line that calls FractMorph's command."""
    lines = re.findall(
        r"^(?:fractmorph|torchrun .* -m fractmorph|Slicer .* --(?= (?:register|batch))) (.*)", text, re.M
    )
    return [[word for word in shlex.split(line, comments=True) if word != "--scene"] for line in lines]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_a_pages_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setitem(recipes.RECIPES, "default", replace(recipes.RECIPES["default"], steps=1))
    monkeypatch.setattr(loop._Run, "_share_done", lambda run: min(run.record.step, 1))
    names = {"fractmorph": fractmorph}
    if page == "dicom.md":
        write_studies(tmp_path / "work")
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
        elif language == "csv":
            (tmp_path / "work" / "example.csv").write_text(text)
            assert all(path.exists() for case in io.read_cases("example.csv") for path in case.paths.values())
        for arguments in commands(text):
            build_parser().parse_args(arguments)
            assert not runs or main(arguments) == 0, arguments
        for script in re.findall(r"^python (\S+\.py)", text, re.MULTILINE):
            assert (ROOT / script).is_file()


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
