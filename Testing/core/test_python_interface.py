"""What editors, `help()` and notebooks show of the package."""

import inspect
import io
import pydoc
import runpy
import subprocess
import sys
from pathlib import Path

import jedi
import numpy as np
import PIL.Image
import pytest

import fractmorph
from cylinder import beating_cylinder
from fractmorph import settings
from fractmorph.spatial import Segment, Segmentation, Volume
from phantoms import phantom, phantom_grid, restored, shifted

ROOT = Path(__file__).resolve().parents[2]
SETTINGS_OF = {
    "register": settings.Settings,
    "register_batch": settings.Settings,
    "segment": settings.SegmentSettings,
    "template": settings.TemplateSettings,
    "motion_correct": settings.MotionSettings,
    "track": settings.TrackingSettings,
    "train": settings.TrainingSettings,
}
GRID = phantom_grid((16, 14, 20), (5, 3, 3.6))


def in_editor(line):
    """A file that ends in this line, as an editor reads it: without running anything."""
    project = jedi.Project(ROOT, added_sys_path=[str(ROOT / "FractMorphCore")])
    return jedi.Script(f"import fractmorph\n{line}", project=project, environment=jedi.InterpreterEnvironment())


@pytest.mark.parametrize("name", SETTINGS_OF)
def test_help_and_editors_show_every_setting(name):
    function = getattr(fractmorph, name)
    parameters, shown = inspect.signature(function).parameters, pydoc.render_doc(function)
    (in_popup,) = in_editor(f"fractmorph.{name}(").get_signatures()
    assert [parameter.name for parameter in in_popup.params] == list(parameters)
    for spec in SETTINGS_OF[name].specs():
        assert parameters[spec.name].default == spec.default
        assert f"{spec.name}: {spec.description}" in shown


def test_an_editor_completes_optional_inputs_and_what_a_result_has():
    assert "fixed_mask=" in [item.name for item in in_editor("fractmorph.register('a', 'b', fixed_m").complete()]
    assert "warped" in [item.name for item in in_editor("fractmorph.register('a', 'b').war").complete()]


def test_a_misspelt_keyword_is_corrected_before_anything_is_read():
    with pytest.raises(fractmorph.InputError, match=r"no setting called fixed_lables\. Did you mean fixed_labels\?"):
        fractmorph.register("missing.nii", "missing.nii", fixed_lables="labels.nii")


def test_the_reference_and_the_stub_are_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    remedy = "Run: python docs/make_api.py"
    assert script["REFERENCE"].read_text(encoding="utf-8") == script["reference"](), remedy
    assert script["STUB"].read_text(encoding="utf-8") == script["stub"](), remedy
    listed = {entry.split()[0] for entries in script["SECTIONS"].values() for entry in entries}
    assert {name for name in dir(fractmorph) if inspect.isfunction(getattr(fractmorph, name))} <= listed


def test_submodules_and_arrays_work_without_torch():
    program = (
        "import sys, numpy, fractmorph\n"
        "assert {'register', 'evaluation', 'report'} <= set(dir(fractmorph))\n"
        "labels = numpy.eye(4, dtype=int)\n"
        "assert fractmorph.evaluation.evaluate(labels, labels, spacing_mm=1).mean('dice_after') == 1\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def pixels_of(shown):
    return np.asarray(PIL.Image.open(io.BytesIO(shown._repr_png_())).convert("RGB"), int)


def test_a_results_picture_shows_that_the_images_agree_only_afterwards():
    (fixed, fixed_labels), (moving, moving_labels) = phantom(GRID), shifted(GRID)
    result = fractmorph.register(
        fixed, moving, fixed_labels=fixed_labels, moving_labels=moving_labels, transform="rigid"
    )
    is_coloured = np.ptp(pixels_of(result), axis=-1) > 80
    before, after = (half.sum() for half in np.array_split(is_coloured, 2))
    assert before > 5 * after
    for part in (result, result.warped, result.warped_labels, result.verified, result.scores):
        assert len(repr(part)) < 200
        assert pixels_of(part).std() > 10
    assert repr(result.moving_to_fixed) == "<Transform: Affine>"


def test_a_tracking_is_shown_with_or_without_labels_whatever_they_are_called():
    frames, labels = beating_cylinder(3, grid=phantom_grid((1, 24, 24), (10, 3.5, 3.5)))
    named = Segmentation((labels,), (Segment(1, name=r"$\cavity$"), Segment(2, name="wall")))
    for given, structures in ((named, 2), (None, 0)):
        tracking = fractmorph.track(frames, labels=given, preset="fast")
        assert repr(tracking).startswith(f"<Tracking of {structures} structures through 3 frames")
        assert pixels_of(tracking).std() > 10


def test_series_and_groups_of_arrays_give_results_with_pictures(tmp_path):
    (fixed, _), (moving, labels) = (map(np.asarray, pair) for pair in (phantom(GRID), shifted(GRID)))
    quick = {"spacing_mm": GRID.spacing_mm, "preset": "fast", "report": False}
    correction = fractmorph.motion_correct(np.stack([fixed, moving]), **quick)
    labelling = fractmorph.segment(fixed, [(moving, labels)], **quick)
    group = fractmorph.template([fixed, moving], tmp_path, **quick)
    assert np.asarray(correction.corrected).shape == (2, *fixed.shape)
    assert group.log_jacobian(1).grid.matches(group.image.grid)
    for result in (correction, correction.corrected, labelling, group):
        assert len(repr(result)) < 200
        assert pixels_of(result).std() > 10


def test_slices_are_shown_as_radiologists_see_them_however_they_are_stored():
    # Brighter towards the patient's left, back and head.
    scan = Volume(GRID.points().sum(-1), GRID)
    for stored in (scan, restored(scan, (2, 0, 1), (0, 2))):
        axial, coronal, sagittal = (view.pixels for view in stored.views())
        assert [view.shape for view in (axial, coronal, sagittal)] == [(14, 20), (16, 20), (16, 14)]
        assert all(view[0, 0] < view[0, -1] for view in (axial, coronal, sagittal))
        assert axial[0, 0] < axial[-1, 0]
        assert all(view[0, 0] > view[-1, 0] for view in (coronal, sagittal))
