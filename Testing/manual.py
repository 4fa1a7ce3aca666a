"""The manual's pages and their examples."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
SLICER_PAGES = ("slicer.md", "tutorial.md")


def examples(page):
    """The language and the text of each fenced block, in order."""
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
