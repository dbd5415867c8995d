import re
from xml.etree import ElementTree

import pytest

from support.manual import PAGES, ROOT, prose
from uq_perception.cli.main import main
from uq_perception.version import VERSION


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_points_only_at_what_a_clone_has(page):
    for path, anchor in links(page):
        assert path.is_file()
        assert path.is_relative_to(ROOT)
        assert not anchor or anchor in anchors(path)
    own = re.findall(r"\b(?:config|scripts|examples)/[\w.]+\.\w+", page.read_text())
    assert [name for name in own if not (ROOT / name).is_file()] == []
    assert not re.search(r"\.\./(?!uq_perception)", page.read_text())


def test_the_readme_leads_to_every_page_and_some_page_shows_every_picture():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}
    assert set((ROOT / "docs").iterdir()) <= {path for page in PAGES for path, _ in links(page)}


def test_the_code_names_only_pages_that_exist():
    texts = (
        p.read_text() for part in ("uq_perception", "scripts") for p in (ROOT / part).rglob("*.py")
    )
    named = {ROOT / name for text in texts for name in re.findall(r"docs/\w+\.md", text)}
    assert named
    assert named <= set(PAGES)


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"uq-perception {VERSION}\n"
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == VERSION
