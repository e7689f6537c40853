"""The Gluon examples learn what they set out to."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import graphc as mx

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.slow(reason="trains a network")


def figures(name, pattern, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    return [float(figure) for figure in re.findall(pattern, done.stdout)]


def test_super_resolution_beats_bicubic():
    bicubic, network = figures("super_resolution.py", r"([\d.]+) dB")
    assert network > bicubic + 0.2


def test_segmentation_tells_discs_from_squares():
    _, *shapes = figures("fcn_segmentation.py", r": ([\d.]+)")
    assert min(shapes) > 0.9


def test_channel_attention_reads_digits():
    assert figures("channel_attention.py", r"([\d.]+)%", "--epochs", "2")[-1] > 93


def test_fine_tuning_tells_textures_apart_and_exports(tmp_path):
    assert figures("fine_tune_gluon.py", r"(\d+)%", "--prefix", tmp_path / "net")[-1] > 90
    assert mx.load(tmp_path / "net-symbol.json").symbol.infer_shape(data=(1, 3, 96, 96))[1] == [(1, 3)]
