"""The README and the manual: their Python examples run, and their links lead somewhere."""

import doctest
import re

import pytest

from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("[a-z]*/README.md"))]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/models.md", "docs/conversion.md", "docs/stash.md", "docs/admission.md"]
)
def test_examples(page):
    names, runner = {"__name__": "example"}, doctest.DocTestRunner()
    for language, code in re.findall(r"^```(python|pycon)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.M):
        if language == "python":
            exec(code, names)
        else:
            runner.run(doctest.DocTestParser().get_doctest(code, names, page, page, 0))
    assert runner.tries > 0
    assert runner.failures == 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_manual_stays_short():
    pages = list(ROOT.glob("docs/*.md"))
    assert len(pages) <= 12
    assert sum(len(page.read_text().split()) for page in pages) <= 25_000


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_contributing_names_files_and_targets_that_exist():
    page = (ROOT / "CONTRIBUTING.md").read_text()
    paths = re.findall(r"`(\w+/[a-z0-9_/.-]*)`", page)
    targets = re.findall(r"(?:`|^)make ([a-z-]+)", page, re.MULTILINE)
    assert paths and targets
    for path in paths:
        assert (ROOT / path).exists() or (ROOT / "webhook/crdhook" / path).exists(), path
    assert [target for target in targets if f"\n{target}:" not in (ROOT / "Makefile").read_text()] == []
