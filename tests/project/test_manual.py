"""The README and docs/: their code runs, their links lead somewhere, and they name every flag and variable."""

import re

import pytest

from graphc._cli import _parsers
from graphc._program.switches import PASS_NAMES
from manual_pages import PAGES, ROOT, blocks, has_code
from processes import run_script

QUICK = "README.md", "arrays.md", "contributing.md", "debugging.md", "extending.md", "symbols.md"
TEXTS = {name: page.read_text("utf-8") for name, page in PAGES.items()}


@pytest.mark.parametrize(
    "page",
    [
        page if page in QUICK else pytest.param(page, marks=pytest.mark.slow("compiles the examples"))
        for page in filter(has_code, PAGES)
    ],
)
def test_the_code_runs_and_prints_what_the_page_shows(page, tmp_path):
    printed = run_script(f"from manual_pages import run_page\nrun_page({page!r})", tmp_path)
    assert all(text in printed for language, text in blocks(page) if language == "text")


def anchors(path):
    prose = re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for name, page in PAGES.items():
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", TEXTS[name]):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name}: {file}#{anchor}")
    assert not broken


def test_the_source_files_that_pages_name_exist():
    tops = "benchmarks", "examples", "graphc", "kernels", "runtime", "tests", "tools"
    paths = "\n".join(f"/{path.relative_to(ROOT).as_posix()}" for top in tops for path in (ROOT / top).rglob("*.py"))
    named = {path for text in TEXTS.values() for path in re.findall(r"(?<![\w/.])\w+/[\w/]+\.py\b", text)}
    assert not [path for path in named if f"/{path}" not in paths]


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if f"(docs/{name})" not in TEXTS["README.md"]] == ["README.md"]


def test_every_flag_is_documented():
    text = "".join(TEXTS.values())
    flags = {
        action.option_strings[-1]
        for parser in _parsers().values()
        for action in parser._actions
        if action.option_strings
    }
    assert not [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", text)]


def test_every_variable_and_pass_is_listed():
    source = "".join(
        path.read_text("utf-8") for top in ("graphc", "kernels", "runtime") for path in (ROOT / top).rglob("*.py")
    )
    variables = set(re.findall(r'"((?:GRAPHC|MXNET)_[A-Z0-9_]+)"', source)) - {"GRAPHC_API_VERSION"}  # That is C's.
    assert not [name for name in variables if f"`{name}" not in TEXTS["cli.md"]]
    assert not [name for name in PASS_NAMES if f"`{name}`" not in TEXTS["architecture.md"]]
