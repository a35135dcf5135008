"""The manual as a whole."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("[CR]*.md"), ROOT / "addon" / "DOCS.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


def test_every_file_that_the_page_for_developers_names_is_there():
    named = re.findall(r"`([\w/]+\.(?:py|toml))`", (ROOT / "docs" / "development.md").read_text())
    assert len(named) > 20
    homes = ROOT, ROOT / "wyoming_pockettts"
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []
