"""NVIDIA's assembler takes our kernels, and the largest tiles stay in registers."""

import importlib.metadata
import runpy
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from graphc._ir import Graph, Window, composites, gradients, prim
from graphc._program.build import build_program
from graphc_kernels.cuda.target import Gpu
from graphc_runtime.extents import Dimension
from random_graphs import RandomGraph

pytestmark = pytest.mark.slow("needs NVIDIA's ptxas")


@pytest.fixture(scope="module")
def tool():
    names = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "check_ptx.py"))
    try:
        names["ptxas"]()
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs ptxas: pip install nvidia-cuda-nvcc-cu12")
    return names


def layer(dtype):
    x, w = prim.placeholder("x", (63, 128, 27, 29), dtype), prim.placeholder("w", (250, 128, 3, 3), dtype)
    y = prim.tanh(prim.conv(composites.relu(x), w, Window(*[(n, n) for n in (3, 1, 1, 1, 1)]), 1))
    return Graph({"run": dict(zip("yuv", (y, *gradients([y], [y], [x, w])), strict=True))})


@pytest.mark.parametrize(("card", "dtype"), [(0, np.float32), (0, np.float16), (1, np.float16), (2, np.float32)])
def test_kernels_assemble_and_products_do_not_spill(tool, card, dtype):
    gpu = tool["GPUS"][card]
    graphs = layer(np.dtype(dtype)), RandomGraph(card, dtype=dtype).graph
    kernels = tool["kernels_of"](build_program(lambda graph=graph: graph, {}, gpu) for graph in graphs)
    assert sum("bar.sync" in ptx for ptx in kernels) >= 3
    assert [tool["fault_of"](ptx, gpu.sm) for ptx in kernels] == [None] * len(kernels)


@pytest.mark.parametrize(
    ("gpu", "dtype", "width"),
    [(Gpu(75, 40), np.float16, 64), (Gpu(80, 108), bfloat16, 64), (Gpu(90, 132, tf32=True), np.float32, 128)],
)
def test_attention_does_not_spill(tool, gpu, dtype, width):
    q, k, v = (prim.placeholder(name, (96, Dimension("length", 384), width), dtype) for name in "qkv")
    weights = composites.softmax(prim.cast(prim.matmul(q, prim.swap_last_axes(k)), np.float32), [2])
    graph = Graph({"run": {"y": prim.matmul(prim.cast(weights, dtype), v)}})
    (ptx,) = tool["kernels_of"]([build_program(lambda: graph, {}, gpu)])
    assert tool["fault_of"](ptx, gpu.sm) is None


def test_the_assembler_refuses_what_is_wrong(tool):
    assert "fatal" in tool["fault_of"](".version 7.8\n.target sm_75\nnonsense;", 75)
