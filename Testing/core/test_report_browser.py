"""The reports in headless Chromium, opened from files as users open them."""

import base64
import json
import os
import shutil
from dataclasses import replace
from functools import partial
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import fractmorph
from fractmorph.batch.folders import folder_name
from fractmorph.batch.light_job import LightOutcome
from fractmorph.batch.summary import write_tables
from fractmorph.cohort import Outcome
from fractmorph.groups.labelling import Labelling
from fractmorph.groups.reports import write_labelling_report, write_template_report
from fractmorph.registration.record import read_record
from fractmorph.report import link_to_cohort, write_cohort_report, write_pair_report
from fractmorph.report.comparison import write_comparison_report
from fractmorph.settings import SegmentSettings
from fractmorph.spatial import Landmarks, Segmentation, Volume
from phantoms import CENTRE, SHIFT_MM, phantom, phantom_grid, shifted
from report_cases import outcome, shifted_result, structure, with_names

webdriver = pytest.importorskip("selenium.webdriver")
Wait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait

NAMES = ("</script><script>document.title='run'</script>", "$x^$ 患者", "=1+1")
LONG = "a_very_long_name_with_nowhere_to_break_" * 3
SIMILARITIES = {"case 10": 0.81, "<b>": 0.2, "case 9": 0.83, "../x #1": 0.80, "007": 0.82}
DESKTOP, PHONE = 1100, 390
RED, LANDMARK_RED, LANDMARK_BLUE = "rgb(192, 26, 16)", (255, 59, 48), (53, 214, 224)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage")
    for flag in ("--headless", "--no-first-run", "--window-size=1100,900", *(f"--disable-{part}" for part in quiet)):
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Saved results of a shift. One landmark moved with it, and one stayed where it was, so that its error rises."""
    fixed = Landmarks(CENTRE + np.array([[0, 0, 20], [10, 5, -25]]), ("moved", "stayed"))
    moving = replace(fixed, points=fixed.points + np.array([SHIFT_MM, (0, 0, 0)]))
    result = with_names(shifted_result(fixed_landmarks=fixed, moving_landmarks=moving), NAMES)
    folder, outcomes = tmp_path_factory.mktemp("cohort"), [Outcome("broken", error="<img src=x> is damaged.")]
    for name, similarity in SIMILARITIES.items():
        path = folder / folder_name(name)
        report = partial(write_pair_report, title=name, cohort_link=link_to_cohort(name))
        replace(result, similarity=(0.3, similarity), notes=["<i>A note.</i>"]).save(path, write_report=report)
        outcomes.append(Outcome(name, path.name, read_record(path)))
    write_cohort_report(outcomes, folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def large_cohort(tmp_path_factory):
    """Forty cases of 100 structures with long names. One structure fails in one case; one case fails, and one waits."""
    outcomes = [Outcome("waiting"), Outcome("broken", error=f"/scans/{LONG}.nii.gz is damaged.")]
    for case, dice in enumerate(np.random.default_rng(0).uniform(0.8, 0.9, (40, 100))):
        dice[99] = 0.31 if case == 7 else dice[99]
        outcomes.append(outcome(f"{LONG}{case}", segments=[structure(f"{LONG}{n}", d) for n, d in enumerate(dice)]))
    folder = tmp_path_factory.mktemp("large")
    write_cohort_report(outcomes, folder / "report.html", title=LONG)
    return folder


def visit(browser, path, width=DESKTOP):
    """Open a page, which must ask for nothing but itself, raise no complaint, and fit the width."""
    browser.get("about:blank")
    browser.get_log("performance")
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(path.as_uri())
    browser.execute_script("return typeof ready === 'undefined' || ready")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith("data:")} == {path.as_uri()}
    assert browser.get_log("browser") == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def of_each(browser, selector, expression):
    """A JavaScript expression of `e`, for each element."""
    return browser.execute_script(
        f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector
    )


def texts(browser, selector):
    return of_each(browser, selector, "e.textContent")


def choose(browser, **values):
    for name, value in values.items():
        of_each(browser, f"input[name={name}][value={value}]", "e.click()")


def drawn(browser, selector="#viewer canvas"):
    """The pixels of the first such canvas."""
    uri = browser.execute_script("return document.querySelector(arguments[0]).toDataURL()", selector)
    return np.array(Image.open(BytesIO(base64.b64decode(uri.split(",")[1]))).convert("RGB"), int)


def printed_pages(browser):
    pypdf = pytest.importorskip("pypdf")
    return pypdf.PdfReader(BytesIO(base64.b64decode(browser.print_page()))).pages


def test_a_pairs_report_stands_alone_opens_with_its_verdict_and_marks_what_got_worse(browser, cohort, tmp_path):
    shutil.copy(cohort / folder_name("<b>") / "report.html", tmp_path)
    visit(browser, tmp_path / "report.html", PHONE)
    record = read_record(cohort / "007")
    assert browser.title == "<b> · FractMorph"
    assert find(browser, "main")[0].text.startswith(record.verdict)
    assert texts(browser, "#scores td:first-child") == [*NAMES, "Mean", "All merged"]
    assert texts(browser, "#scores .total td:nth-child(3)")[0] == f"{record.scores.mean('dice_after'):.3f}"
    assert texts(browser, "#notes li") == ["<i>A note.</i>"]
    red = of_each(browser, "td, dd b", f"getComputedStyle(e).color === '{RED}' && e.textContent")
    assert list(filter(None, red)) == ["0.20", f"{np.linalg.norm(SHIFT_MM):.2f}"]
    assert texts(browser, ".got-worse") == ["Of the landmarks, the error rose in 1 of 2: stayed."]
    assert all(drawn(browser, f"[data-view='{view}'] canvas").std() > 20 for view in ("fixed", "difference before"))
    assert len(printed_pages(browser)[0].images) >= 3


def test_the_viewer_steps_through_the_slices_and_flickers(browser, cohort):
    visit(browser, cohort / "007" / "report.html")
    choose(browser, landmarks="none", view="fixed")
    with_contours = drawn(browser)
    find(browser, "input[name=contours]")[0].click()
    fixed = drawn(browser)
    assert np.ptp(with_contours, axis=2).max() > 100 > 5 > np.ptp(fixed, axis=2).max()
    choose(browser, view="moving")
    after = drawn(browser)
    choose(browser, when="before")
    assert np.abs(after - fixed).mean() < 5 < 10 < np.abs(drawn(browser) - fixed).mean()

    choose(browser, view="flicker", when="after")
    for view in ("fixed", "after", "fixed"):
        Wait(browser, 20, 0.05).until(
            lambda _, view=view: of_each(browser, "#viewer canvas", "e.dataset.view")[0] == view
        )

    choose(browser, view="fixed")
    find(browser, ".pane input")[0].send_keys(webdriver.Keys.HOME, *webdriver.Keys.RIGHT * 9)
    assert texts(browser, ".pane b")[0] == "Axial, slice 10 of 32"
    shown = np.array(Image.fromarray(drawn(browser)[..., 0].astype(np.uint8)).resize((48, 40), Image.BOX))
    likeness = [np.corrcoef(shown.ravel(), values.ravel())[0, 1] for values in phantom()[0].array]
    assert np.argmax(likeness) == 9


def test_a_landmark_is_drawn_where_it_lies_and_in_red_if_it_got_worse(browser, cohort):
    visit(browser, cohort / "007" / "report.html")
    find(browser, "input[name=contours]")[0].click()
    browser.find_element("link text", "stayed").click()
    assert texts(browser, ".pane b")[0] in ("Axial, slice 6 of 32", "Axial, slice 7 of 32")
    for view, colour in (("moving", LANDMARK_RED), ("fixed", LANDMARK_BLUE)):
        choose(browser, view=view)
        pixels = drawn(browser)
        marked = np.argwhere(np.abs(pixels - colour).max(2) < 10)
        mm = marked[:, ::-1] * 72 / pixels.shape[1] - (36, 20)
        # The ring is around the fixed point. The dot is its partner, which the registration moved against the shift.
        ends = np.array([(10, 5), (10, 5) - SHIFT_MM[:2] * (view == "moving")])
        assert np.abs((mm.min(0), mm.max(0)) - np.sort(ends, 0)).max() < 2.2


@pytest.mark.parametrize(
    ("page", "figure"), [("007/report.html", "before-and-after"), ("report.html", "structure-plot")]
)
def test_a_figure_is_saved_as_one_picture(browser, cohort, tmp_path, page, figure):
    visit(browser, cohort / page)
    browser.execute_cdp_cmd("Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    find(browser, f"#{figure} .save")[0].click()
    saved = tmp_path / f"{figure}.png"
    Wait(browser, 20, 0.05).until(lambda _: saved.exists() and saved.stat().st_size)
    picture = np.array(Image.open(saved).convert("L"))
    assert picture.shape[1] > 1.8 * DESKTOP
    assert all(half.min() < 100 for half in np.array_split(picture[len(picture) // 2 :], 2, axis=1))


def test_the_cases_start_with_the_doubtful_and_sort_and_link_both_ways(browser, cohort):
    def order(heading=None):
        if heading:
            next(button for button in find(browser, "th button") if button.text == heading).click()
        return texts(browser, "#cases tr:first-child td:nth-child(2)")

    visit(browser, cohort / "report.html")
    assert texts(browser, "#verdict") == ["Registered 5 of 6 cases. 1 failed. 1 is doubtful: <b>."]
    assert texts(browser, "#structures td:first-child") == list(NAMES)
    assert texts(browser, "#cases .worse") == ["0.20"]
    rising = sorted(SIMILARITIES, key=SIMILARITIES.get)
    assert order() == ["broken", *rising]
    assert texts(browser, ".reason")[0] == "<img src=x> is damaged."
    assert texts(browser, ".reason")[2] == "Its weakest score is the similarity (0.80; the median is 0.81)."
    assert order("Similarity after") == [*rising, "broken"]
    assert order("Similarity after") == [*rising[::-1], "broken"]
    assert order("Case")[-3:] == ["broken", "case 9", "case 10"]
    assert order("Rank") == ["broken", *rising]
    browser.find_element("link text", "../x #1").click()
    assert texts(browser, "h1") == ["../x #1"]
    find(browser, "#cohort")[0].click()
    assert texts(browser, ":target .name") == ["../x #1"]


def test_a_large_cohort_can_be_read_on_a_phone_and_in_print(browser, large_cohort):
    visit(browser, large_cohort / "report.html", PHONE)
    statuses = texts(browser, ".status")
    assert (statuses[:2], statuses.count("Doubtful"), statuses[-1]) == (["Failed", "Doubtful"], 1, "Not yet run")
    assert texts(browser, ".reason")[1].startswith(f"One structure failed: {LONG}99 (Dice 0.31;")
    assert len(find(browser, "#structure-plot .group")) == 200
    boxes = of_each(browser, ".plot text, .reason p", "e.getBoundingClientRect().toJSON()")
    assert all(box["left"] >= 0 and box["right"] <= PHONE and box["height"] >= 12 for box in boxes)

    pages = [" ".join(page.extract_text().split()) for page in printed_pages(browser)[:4]]
    with_cases = [page for page in pages if "Not checked" in page]
    assert len(with_cases) >= 3
    assert all("Case Status" in page for page in with_cases)


def test_cohorts_with_no_labels_or_no_results_have_reports_too(browser, tmp_path):
    write_cohort_report([outcome("a"), Outcome("b")], tmp_path / "unlabelled.html")
    visit(browser, tmp_path / "unlabelled.html")
    assert of_each(browser, "figure", "e.id") == ["case-plot"]
    assert texts(browser, ".status") == ["Not checked", "Not yet run"]
    assert not find(browser, "a[href]")
    write_cohort_report([Outcome("a", error="No.")], tmp_path / "failed.html")
    visit(browser, tmp_path / "failed.html")
    assert texts(browser, ".tile dd") == ["0 of 1", "1", "0"]


def test_a_comparison_opens_with_its_conclusion(browser, tmp_path):
    for name, gain in (("a", 0), (LONG, 0.05)):
        cases = [outcome(str(n), segments=[structure(LONG, 0.7 + gain * (1 + n / 10))]) for n in range(5)]
        write_tables(tmp_path / name, cases)
    write_comparison_report(fractmorph.compare(tmp_path / "a", tmp_path / LONG), tmp_path / "comparison.html")
    visit(browser, tmp_path / "comparison.html", PHONE)
    assert find(browser, "main")[0].text.startswith(f"B ({tmp_path / LONG}) is better: its mean Dice is 0.0600 higher")


def test_the_reports_of_segment_template_and_motion_draw_their_slices(browser, tmp_path):
    grid = phantom_grid((12, 14, 16), (6, 3, 4.5))
    image, labels = phantom(grid)
    share = Volume(np.where(labels.array, 0.6, 1), grid)
    members = [LightOutcome(LONG, verdict="Verified.", similarity=0.9), LightOutcome("b", "It is damaged.")]
    labelling = Labelling(Segmentation.of(labels), share, image, members, SegmentSettings(), [], [])
    write_labelling_report(labelling, tmp_path / "segment.html")
    write_template_report(
        image, replace(share, array=1 - share.array), members, ["Odd."], [], tmp_path / "template.html"
    )
    fractmorph.motion_correct([image, shifted(grid)[0]], tmp_path / "motion", transform="rigid", preset="fast")
    for page, verdict, view in (
        ("segment.html", "Labelled 3 structures from 1 of 2 atlases.", "doubt"),
        ("template.html", "Doubtful: odd.", "doubt"),
        ("motion/report.html", "Verified: every frame", "variation_before"),
    ):
        visit(browser, tmp_path / page, PHONE)
        assert find(browser, "main")[0].text.startswith(verdict)
        first = drawn(browser)
        choose(browser, view=view)
        assert min(first.std(), drawn(browser).std(), np.abs(drawn(browser) - first).mean()) > 10
