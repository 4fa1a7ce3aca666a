"""Takes the pictures of docs/reports.md from generated phantoms: python Resources/report_pictures.py

It needs Chromium, its driver and selenium.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from selenium import webdriver

import fractmorph
from fractmorph.cohort import Outcome
from fractmorph.phantom import heart_phantom
from fractmorph.report import link_to_cohort, write_cohort_report, write_pair_report
from fractmorph.spatial import Segment, Segmentation

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WIDTH, CASES, NOISY_CASE = 1000, 12, 7
SEGMENTS = (Segment(1, name="Right ventricle"), Segment(2, name="Myocardium"), Segment(3, name="Left cavity"))


def register_phantoms(folder: Path) -> None:
    phantom, outcomes = heart_phantom(), []
    labels = {side: Segmentation((getattr(phantom, side),), SEGMENTS) for side in ("fixed_labels", "moving_labels")}
    for number in range(1, CASES + 1):
        noise_sd = 900 if number == NOISY_CASE else 12 * number
        noise = np.random.default_rng(number).normal(0, noise_sd, phantom.moving.grid.shape)
        moving = replace(phantom.moving, array=(phantom.moving.array + noise).astype(np.float32))
        name, result = f"phantom-{number:02}", fractmorph.register(phantom.fixed, moving, **labels)
        outcomes.append(Outcome(name, name, replace(result.record, files=["report.html"])))
        if number == 1:
            write_pair_report(result, folder / "pair.html", title=name, cohort_link=link_to_cohort(name))
    write_cohort_report(outcomes, folder / "cohort.html", title="phantoms")


def photograph(browser: webdriver.Chrome, page: Path, last_element: str) -> None:
    """From the top of the page down to an element."""
    browser.get(page.as_uri())
    browser.execute_script("return typeof ready === 'undefined' || ready")
    bottom = browser.execute_script(f"return document.querySelector('{last_element}').getBoundingClientRect().bottom")
    screen = {"width": WIDTH, "height": int(bottom) + 8, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.save_screenshot(str(IMAGES / f"report-{page.stem}.png"))


options = webdriver.ChromeOptions()
for flag in ("--headless", "--no-sandbox", "--hide-scrollbars", "--disable-background-networking"):
    options.add_argument(flag)
options.add_argument(f"--window-size={WIDTH},900")
with tempfile.TemporaryDirectory() as scratch:
    register_phantoms(Path(scratch))
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as chromium:
        photograph(chromium, Path(scratch, "pair.html"), "#before-and-after")
        photograph(chromium, Path(scratch, "cohort.html"), "#structure-plot .content")
