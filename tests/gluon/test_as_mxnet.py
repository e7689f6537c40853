"""graphc under the name mxnet, and GluonCV on top of it."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent

IMPORTS = """
import graphc.as_mxnet
import mxnet as mx
import mxnet.nd, mxnet.optimizer.optimizer
from mxnet.gluon.model_zoo.vision.alexnet import AlexNet
from mxnet.gluon.nn.basic_layers import Dense
from mxnet import *
import graphc, numpy

assert Dense is graphc.gluon.nn.Dense and mxnet.nd is nd is graphc.ndarray and mx.gluon.__name__ == "graphc.gluon"
assert isinstance(mx.gluon.model_zoo.vision.alexnet(), AlexNet)
assert numpy.ones(1, numpy.float).dtype == numpy.float64
assert (mx.__version__, graphc.__version__ == "1.9.1") == ("1.9.1", False)
for missing in ("mxnet.numpy", "mxnet.gluon.nothing"):
    try:
        __import__(missing)
    except ModuleNotFoundError as error:
        print(error)
"""

SCRIPT = """
import multiprocessing, sys
import mxnet, neighbour

def version():
    return mxnet.__version__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sys.argv[1:], pool.apply(version), mxnet.cpu(1))
    sys.exit(3)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120, check=False)


def test_submodules_are_graphcs_own():
    done = python("-c", IMPORTS)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "graphc stands in for mxnet here, and has no mxnet.numpy.",
        "No module named 'mxnet.gluon.nothing'",
    ]


def test_a_script_runs_as_python_would_run_it_and_so_do_its_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").touch()
    done = python("-m", "graphc.as_mxnet", tmp_path / "script.py", "-h", "x")
    assert (done.returncode, done.stdout) == (3, "['-h', 'x'] 1.9.1 cpu(1)\n"), done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["-m", "graphc.as_mxnet"], "usage"),
        (["-m", "graphc.as_mxnet", "absent.py"], "no file 'absent.py'"),
        (["-c", "import sys; sys.modules['mxnet'] = sys; import graphc.as_mxnet"], "already imported"),
    ],
)
def test_misuse_is_explained(arguments, complaint):
    done = python(*arguments)
    assert done.returncode
    assert complaint in done.stderr


@pytest.mark.slow(reason="compiles three of GluonCV's networks")
@pytest.mark.skipif("GLUONCV_PATH" not in os.environ, reason="needs GluonCV in GLUONCV_PATH; make test-all installs it")
@pytest.mark.parametrize("model", ["resnet18_v1b", "ssd_512_mobilenet1.0_voc", "fastscnn_citys"])
def test_gluoncv_gives_the_results_recorded_from_mxnet(model, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.environ["GLUONCV_PATH"], prepend=os.pathsep)
    tool = runpy.run_path(str(HERE.parents[1] / "tools" / "compare_gluoncv.py"))
    with np.load(HERE / "gluoncv_outputs.npz") as recorded:
        wanted = [output for name, output in recorded.items() if name.split()[0] == model]
    for got, want in zip(tool["on_graphc"](model), wanted, strict=True):
        assert tool["error"](tool["sample"](got), want) <= tool["TOLERANCE"]
