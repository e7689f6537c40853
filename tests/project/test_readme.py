import re
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]


def test_the_readme_example_learns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    np.random.seed(0)
    names = {}
    exec(code, names)  # noqa: S102
    x = names["x"]
    assert np.mean(names["chances"].argmax(axis=1) == (x[:, 0] * x[:, 1] > 0)) > 0.9
    assert (tmp_path / "signs.onnx").exists()


def test_links_between_pages_lead_somewhere():
    for page in ROOT / "README.md", *(ROOT / "docs").glob("*.md"):
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
