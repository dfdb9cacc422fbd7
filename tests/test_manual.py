"""Check that the links in the README and the manual lead somewhere."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def links(page: Path) -> list[str]:
    """Return the targets of a page's links to files of this repository."""
    blocks = MarkdownIt().parse(page.read_text())
    spans = [span for block in blocks for span in block.children or ()]
    targets = [str(span.attrs["href"]) for span in spans if span.type == "link_open"]
    return [target for target in targets if "://" not in target]


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub gives to a page's headings."""
    blocks = MarkdownIt().parse(page.read_text())
    headings = [blocks[i + 1].content for i, b in enumerate(blocks) if b.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_an_existing_file_and_heading(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_index_links_to_every_page():
    linked = {"index.md", *links(ROOT / "docs/index.md")}
    assert {page.name for page in PAGES[1:]} <= linked
