import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["debugging.md", "pictures.md"])
def test_the_code_runs_and_prints_what_the_page_says(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHC_CHECK", "")
    text = (DOCS / page).read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})  # noqa: S102
    printed = capsys.readouterr().out
    assert printed and all(shown in printed for shown in re.findall(r"```text\n(.*?)```", text, re.DOTALL))
