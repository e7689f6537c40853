"""Winograd's convolution, bands, masked tails and products of bytes in libraries for other CPUs."""

import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import graphc as mx
from graphc_kernels.target import host_target
from libraries import FREE, build, floats, needs, run
from onnx_models import parse
from random_networks import lower_thresholds
from small_models import random

ZIG = sys.executable, "-m", "ziglang", "cc", "-O1", "-target", "aarch64-linux-gnu.2.17"
QEMU = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
WIDTH = 21
SHAPES = {"stem": (WIDTH, 3, 1, 1), "full": (WIDTH, WIDTH, 3, 3), "up": (50, WIDTH, 1, 1), "own": (50, 1, 3, 3)}
WEIGHTS = {
    name: random(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)
    for seed, (name, shape) in enumerate((SHAPES | {"down": (WIDTH, 50, 1, 1)}).items())
}


def network():
    def conv(x, name, stride=1):
        outs, ins, size, _ = WEIGHTS[name].shape
        window = {"kernel": (size, size), "pad": (size // 2, size // 2), "stride": (stride, stride)}
        groups = outs if ins == 1 else 1
        return mx.sym.Convolution(x, mx.sym.var(name), num_filter=outs, num_group=groups, no_bias=True, **window)

    x = conv(mx.sym.var("data"), "stem")
    x = mx.sym.relu(x + conv(x, "full"))
    x = conv(mx.sym.relu(conv(mx.sym.relu(conv(x, "up")), "own", 2)), "down")
    x = mx.sym.transpose(mx.sym.reshape(x, (0, 0, -1)), (0, 2, 1))
    weights = mx.sym.softmax(mx.sym.batch_dot(x, x, transpose_b=True) * 0.25, axis=-1)
    return mx.Model(mx.sym.flatten(mx.sym.batch_dot(weights, x)), WEIGHTS)


def expected(x):
    def conv(x, name, stride=1):
        size = (filters := WEIGHTS[name].astype(float)).shape[-1]
        windows = sliding_window_view(np.pad(x, [(0, 0)] * 2 + [(size // 2,) * 2] * 2), (size, size), axis=(2, 3))
        formula = "ncyxij,coij->ncyx" if filters.shape[1] == 1 else "ncyxij,ocij->noyx"
        return np.einsum(formula, windows[:, :, ::stride, ::stride], filters, optimize=True)

    x = conv(x, "stem")
    x = (x + conv(x, "full")).clip(0)
    x = conv(conv(conv(x, "up").clip(0), "own", 2).clip(0), "down")
    x = x.reshape(len(x), WIDTH, -1).swapaxes(1, 2)
    weights = np.exp(x @ x.swapaxes(1, 2) * 0.25)
    return (weights / weights.sum(2, keepdims=True) @ x).reshape(len(x), -1)


def check(folder, patch, target, *emulator, compiler=("cc",)):
    lower_thresholds(patch)
    typical = {"N": 2, "H": 24, "W": 14}
    mx.compile(network(), FREE).export_library(folder / "libnet.so", target=target, typical=typical)
    for n, h, w, threads in (2, 24, 14, 2), (1, 5, 3, 1), (1, 9, 37, 3):
        (x := random(n, 3, h, w, seed=9)).tofile(folder / "x.bin")
        level, y = run(*emulator, build("infer.c", folder, compiler=compiler), n, h, w, threads, folder=folder)
        assert level == target
        np.testing.assert_allclose(floats(y, n, -1), expected(x), rtol=0, atol=2e-5)


@needs("cc")
@pytest.mark.skipif("+avx2" not in host_target().features, reason="needs AVX2")
@pytest.mark.slow("compiles a network for another CPU")
def test_avx2(tmp_path, monkeypatch):
    check(tmp_path, monkeypatch.setattr, "x86-64-v3")


@needs("qemu-aarch64", "ziglang", "/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1")
@pytest.mark.slow("compiles for another CPU, and emulates it")
def test_aarch64(tmp_path, monkeypatch):
    check(tmp_path, monkeypatch.setattr, "aarch64", *QEMU, compiler=ZIG)


@needs("qemu-aarch64", "ziglang", "/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1")
@pytest.mark.slow("compiles for another CPU, and emulates it")
def test_bytes_on_aarch64_with_and_without_dot_products(tmp_path):
    filters = np.random.default_rng(0).integers(-128, 128, (WIDTH, 3, 3, 3), np.int8)
    path = tmp_path / "bytes.onnx"
    text = """g (float[N,3,H,W] data) => (float[N,M] y) {
        levels = QuantizeLinear(data, scale, zero)
        sums = ConvInteger<pads=[1,1,1,1]>(levels, filters, zero)
        real = Cast<to=1>(sums)
        y = Flatten(real)
    }"""
    path.write_bytes(parse(text, filters=filters, scale=np.float32(1 / 64), zero=np.uint8(9)).SerializeToString())
    mx.compile(mx.load(path), FREE).export_library(tmp_path / "libnet.so", target="aarch64,aarch64-dotprod")
    (x := 4 * random(2, 3, 7, 9, seed=9)).tofile(tmp_path / "x.bin")
    padded = np.pad(np.rint(x * 64).clip(-9, 255 - 9), [(0, 0)] * 2 + [(1, 1)] * 2)
    want = np.einsum("ncyxij,ocij->noyx", sliding_window_view(padded, (3, 3), axis=(2, 3)), filters).reshape(2, -1)
    program = build("infer.c", tmp_path, compiler=ZIG)
    for cpu, target in ("cortex-a53", "aarch64"), ("neoverse-n1", "aarch64-dotprod"):
        level, y = run(*QEMU, "-cpu", cpu, program, 2, 7, 9, 2, folder=tmp_path)
        assert level == target
        np.testing.assert_array_equal(floats(y, 2, -1), want)
