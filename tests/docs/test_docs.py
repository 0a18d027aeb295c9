"""The examples in the manual work, and what it points to exists."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from tidewheel import limits
from tidewheel.cli.app import app
from tidewheel.local import oneshot

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def dag_blocks(page):
    return [block for block in blocks(page, "python") if re.search(r"^(with DAG\(|@dag\b)", block, re.MULTILINE)]


def commands(page):
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if line.startswith("tidewheel "):
                words = shlex.split(line, comments=True)
                yield words[1 : next((n for n, word in enumerate(words) if word in ("|", ">", "<", "&", "&&")), None)]


def errors_in(path):
    with oneshot.load(path) as workbench:
        assert workbench.graphs
        # Examples on one page may share an id.
        return [error for error in workbench.errors if error not in workbench.duplicates]


@pytest.mark.parametrize("page", [page for page in PAGES if dag_blocks(page)], ids=lambda page: page.name)
def test_dags_load(page, tmp_path):
    for number, block in enumerate(dag_blocks(page)):
        (tmp_path / f"example_{number}.py").write_text(block)
    assert not errors_in(tmp_path)


def test_the_examples_folder_loads():
    assert not errors_in(ROOT / "examples")


@each_page
def test_commands_and_their_options_exist(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        given = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}
        assert given <= options, f"tidewheel {command.name}"


@each_page
def test_links_and_paths_lead_somewhere(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for path in re.findall(r"`((?:tests|examples|benchmarks|events)/[\w/.-]*)`", text):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_page_of_limits_has_each_value():
    stated = set(re.findall(r"\d[\d,]*\d|\d", (ROOT / "docs/limits.md").read_text()))
    for name, value in vars(limits).items():
        if name.isupper() and name not in ("KB", "MB"):
            assert f"{value // limits.MB if name.endswith('_BYTES') else value:,}" in stated, name
