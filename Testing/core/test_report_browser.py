"""The reports in headless Chromium, opened from files as users open them."""

import base64
import json
import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from core.test_report import known_result
from fractmorph.batch.folders import folder_name
from fractmorph.cohort import Outcome
from fractmorph.registration.record import read_record
from fractmorph.report import write_cohort_report, write_pair_report

webdriver = pytest.importorskip("selenium.webdriver")

NAMES = ("<script>document.title='run'</script>", "$x^$ 患者", "=1+1")
SIMILARITIES = {"case 10": 0.81, "<b>": 0.2, "case 9": 0.83, "../x #1": 0.80, "007": 0.82}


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
    folder, result = tmp_path_factory.mktemp("cohort"), known_result()
    named = {
        side: replace(labels, segments=tuple(replace(s, name=n) for s, n in zip(labels.segments, NAMES, strict=True)))
        for side in ("fixed_labels", "moving_labels")
        if (labels := getattr(result.inputs, side))
    }
    result = replace(result, inputs=replace(result.inputs, **named), notes=["<i>A note.</i>"])
    outcomes = [Outcome("broken", error="<img src=x> is damaged.")]
    for name, similarity in SIMILARITIES.items():
        path = folder / folder_name(name)
        replace(result, similarity=(0.1, similarity)).save(
            path, write_report=lambda saved, page, name=name: write_pair_report(saved, page, title=name)
        )
        outcomes.append(Outcome(name, path.name, read_record(path)))
    write_cohort_report(outcomes, folder / "report.html")
    return folder


def visit(browser, path):
    """Open a page, which must ask for nothing but itself and raise no complaint."""
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(path.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith("data:")} == {path.as_uri()}
    assert browser.get_log("browser") == []
    assert browser.execute_script("return document.body.scrollWidth <= innerWidth")


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    return [element.text for element in find(browser, selector)]


def test_a_pairs_report_stands_alone_and_draws_every_panel(browser, cohort, tmp_path):
    shutil.copy(cohort / "007" / "report.html", tmp_path)
    visit(browser, tmp_path / "report.html")
    widths = browser.execute_script(
        """return Promise.all([...document.querySelectorAll("svg image")].map(async (source) => {
            const image = Object.assign(new Image(), {src: source.getAttribute("href")});
            await image.decode();
            return Math.min(image.naturalWidth, source.getBoundingClientRect().width);
        }))"""
    )
    assert len(widths) == 3 * 7
    assert min(widths) >= 32
    assert browser.title == "007 · FractMorph"
    assert texts(browser, "#scores td:first-child") == [*NAMES, "Mean", "All merged"]
    dice = read_record(cohort / "007").scores.mean("dice_after")
    assert texts(browser, "#scores .total td:nth-child(3)")[0] == f"{dice:.3f}"
    assert texts(browser, "#notes li") == ["<i>A note.</i>"]
    contours = find(browser, ".contours")[0]
    assert contours.is_displayed()
    find(browser, "#contours")[0].click()
    assert not contours.is_displayed()


def test_a_cohorts_report_plots_every_structure(browser, cohort):
    visit(browser, cohort / "report.html")
    plots = find(browser, "img")
    assert [plot.get_property("naturalWidth") > 500 for plot in plots] == [True, True]
    words = "".join(ElementTree.fromstring(base64.b64decode(plots[0].get_attribute("src").split(",")[1])).itertext())
    assert all(word in words for word in ("Dice", "HD95 (mm)", "<script>", *NAMES[1:]))
    assert texts(browser, "#structures td:first-child") == list(NAMES)


def test_the_cases_start_with_the_doubtful_and_sort_and_link(browser, cohort):
    def order(heading=None):
        if heading:
            next(button for button in find(browser, "th button") if button.text == heading).click()
        return texts(browser, "#cases tr:first-child td:nth-child(2)")

    visit(browser, cohort / "report.html")
    rising = sorted(SIMILARITIES, key=SIMILARITIES.get)
    assert order() == ["broken", *rising]
    assert texts(browser, ".reason")[0] == "<img src=x> is damaged."
    assert order("Similarity after") == [*rising, "broken"]
    assert order("Similarity after") == [*rising[::-1], "broken"]
    assert order("Case")[-3:] == ["broken", "case 9", "case 10"]
    assert order("Rank") == ["broken", *rising]
    browser.find_element("link text", "../x #1").click()
    assert texts(browser, "h1") == ["../x #1"]


def test_cohorts_with_no_labels_or_no_results_have_reports_too(browser, tmp_path):
    known_result(labels=False).save(tmp_path / "a")
    write_cohort_report([Outcome("a", "a", read_record(tmp_path / "a")), Outcome("b")], tmp_path / "unlabelled.html")
    visit(browser, tmp_path / "unlabelled.html")
    assert [plot.get_attribute("id") for plot in find(browser, "img")] == ["case-plot"]
    assert texts(browser, ".status") == ["Done", "Not yet run"]
    assert not find(browser, "a")
    write_cohort_report([Outcome("a", error="No.")], tmp_path / "failed.html")
    visit(browser, tmp_path / "failed.html")
    assert texts(browser, ".tile dd") == ["0 of 1", "1", "0"]
