"""The examples that train with `Module`."""

import itertools
import json
import re
import runpy
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def printed_by(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return printed_by


@pytest.mark.slow("trains a model and links a library")
def test_the_text_classifier_learns_word_order_and_ships(run, tmp_path):
    rng, lines = np.random.default_rng(0), ["label,text"]
    for label, phrase in [("praise", "good, not bad"), ("blame", "bad, not good")] * 150:
        before, after = (" ".join(f"w{i}" for i in rng.integers(0, 20, rng.integers(6))) for _ in range(2))
        lines.append(f'{label},"{before} {phrase} {after}"')
    (tmp_path / "reviews.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    printed = run("text_cnn.py", tmp_path / "reviews.csv", "--folder", tmp_path)
    assert float(re.search(r"([\d.]+)%", printed)[1]) > 95
    legend, ids = json.loads((tmp_path / "text.json").read_text()), np.zeros((1, 32), np.float32)
    ids[0, :4] = [legend["vocabulary"][word] for word in ("w3", "bad", "not", "good")]
    (chances,) = onnxruntime.InferenceSession(tmp_path / "text.onnx").run(None, {"data": ids})
    assert legend["classes"][chances.argmax()] == "blame"


@pytest.mark.slow("trains a model")
def test_the_bucketing_lstm_learns(run):
    perplexities = [float(x) for x in re.findall(r"perplexity (\S+)", run("bucketing_lstm.py", "--epochs", 3))]
    assert perplexities[2] < 0.9 * perplexities[0] < 200


@pytest.mark.slow("trains a model")
def test_ctc_reads_digits(run):
    assert float(re.search(r"([\d.]+)%", run("ctc_recognition.py"))[1]) > 90


def test_a_wide_beam_finds_the_likeliest_label():
    beam_search = runpy.run_path(str(EXAMPLES / "ctc_recognition.py"))["beam_search"]
    for chances in np.random.default_rng(0).dirichlet(np.ones(3), (10, 5)):
        totals = Counter()
        for path in itertools.product(range(3), repeat=5):
            totals[tuple(symbol for symbol, _ in itertools.groupby(path) if symbol)] += chances[range(5), path].prod()
        assert beam_search(chances, 100) == totals.most_common(1)[0][0]
