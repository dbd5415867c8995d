import dataclasses
import re
from xml.etree import ElementTree

import pytest

import uq_perception
from support.manual import MANUAL, PAGES, ROOT, prose, quoted, table
from uq_perception.cli.main import main
from uq_perception.cli.parser import COMMANDS
from uq_perception.io.datasets.index_csv import FILES, INTRINSICS, MOUNT, TRUTHS
from uq_perception.tools.mine.scores import REASONS
from uq_perception.version import VERSION

MAX_WORDS = 16_000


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
    own = re.findall(
        r"(?<![\w/])(?:config|scripts|examples|deploy|test|uq_perception)/[\w./@-]+\.\w+",
        page.read_text(),
    )
    assert [name for name in own if not (ROOT / name).is_file()] == []
    assert not re.search(r"\.\./(?!uq_perception|CHANGELOG)", page.read_text())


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
    newest = re.search(r"^(.+)\n-+$", (ROOT / "CHANGELOG.rst").read_text(), re.MULTILINE)[1]
    assert newest in (VERSION, "Forthcoming")


def test_the_manual_stays_short():
    assert sum(len(page.read_text().split()) for page in MANUAL) <= MAX_WORDS


def first_column(page, heading):
    return {name for names, *_ in table(page, heading) for name in quoted(names)}


def test_the_tables_of_commands_signals_and_columns_are_complete():
    assert first_column("docs/usage.md", "Commands") == COMMANDS.keys()
    assert first_column("docs/mining.md", "Ranking") == set(REASONS)
    columns = {*FILES, *INTRINSICS, *MOUNT, "stamp", "pose", "camera", "drive", "truth"}
    assert first_column("docs/formats.md", "index.csv") == columns
    assert set(quoted(table("docs/formats.md", "index.csv")[-1][1])) == set(TRUTHS)


def test_every_public_python_name_is_documented():
    names = {name for page in MANUAL for name in quoted(prose(page))}
    fields = {field.name for field in dataclasses.fields(uq_perception.Prediction)}
    public = {name for name in fields if not name.startswith("_")} | set(uq_perception.__all__)
    assert public - names == set()


def test_the_readme_repeats_the_model_cards_figures():
    def figures(row):
        return [float(cell[:-2]) / 100 if "%" in cell else float(cell) for cell in row[1:]]

    frames = [figures(row) for row in table("docs/model_card.md", "Single frames")]
    measured = [row[:2] + row[3:] for row in frames]  # without AbsRel
    measured += [figures(row) for row in table("docs/model_card.md", "Whole drives")]
    for row in table("README.md", "Figures and limits"):
        assert any(figures(row) == pytest.approx(one, abs=0.0051) for one in measured), row
