"""Whatever the manual points to is there."""

import re

import pytest
from manual import PAGES, ROOT, prose_of, spans_in, text_of


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each link within the project."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        file, _, anchor = target.partition("#")
        if "://" not in file:
            yield (PAGES[page].parent / (file or page)).resolve(), anchor


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links_of(page)
        if not file.is_file() or (anchor and anchor not in anchors_of(file.name))
    ]
    assert broken == []


def test_the_readme_links_to_every_page_and_every_image_is_shown():
    assert PAGES.keys() - {file.name for file, _ in links_of("README.md")} <= {"README.md"}
    shown = {file for page in PAGES for file, _ in links_of(page)}
    assert {image.resolve() for image in ROOT.glob("docs/images/*")} <= shown


@pytest.mark.parametrize("page", PAGES)
def test_each_source_file_that_is_named_exists(page):
    named = [word for span in spans_in(prose_of(page)) for word in span.split()]
    sources = [word for word in named if re.fullmatch(r"(\w+/)+\w+\.py", word)]
    assert [
        each for each in sources if not any((top / each).is_file() for top in (ROOT, ROOT / "l2d2c_sim"))
    ] == []
    assert "../shared" not in text_of(page)


def test_each_page_that_the_code_names_exists():
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("l2d2c_sim/**/*.py"))
    named = {page for source in sources for page in re.findall(r"docs/([\w-]+\.md)", source)}
    assert named and named <= PAGES.keys()
