"""Subnormal numbers are zero where weights are applied and exact elsewhere, and the caller's mode is its own."""

import ctypes
import ctypes.util
import platform
from contextlib import contextmanager

import numpy as np
import pytest

import graphc as mx
from graphc_kernels import llvm
from graphc_kernels.cpu.pool import pool_module

TINY, LARGE = np.float32(1e-40), np.float32(1e30)
X, W = mx.sym.var("x"), mx.sym.var("w")
UPWARD = {"x86_64": 0x800, "aarch64": 0x400000, "arm64": 0x400000}  # FE_UPWARD

pytestmark = pytest.mark.skipif(platform.machine() not in UPWARD, reason="needs an x86-64 or aarch64 CPU")


def run(symbol, **inputs):
    model = mx.Model(symbol)
    return mx.compile(model, {k: x.shape for k, x in inputs.items()}, dtypes={k: x.dtype for k, x in inputs.items()})(
        **inputs
    )[0]


def test_a_product_takes_subnormal_weights_as_zero_and_restores_the_mode():
    assert not run(mx.sym.dot(X, W), x=np.full((64, 64), LARGE), w=np.full((64, 64), TINY)).any()
    assert TINY * LARGE > 0
    assert np.float32(1e-30) * np.float32(1e-10) > 0


@pytest.mark.parametrize("groups", [1, 16])
def test_so_does_a_convolution(groups):
    symbol = mx.sym.Convolution(X, W, kernel=(3, 3), num_filter=16, num_group=groups, no_bias=True)
    assert not run(symbol, x=np.full((1, 16, 5, 5), LARGE), w=np.full((16, 16 // groups, 3, 3), TINY)).any()


def test_other_kernels_of_the_same_program_are_exact():
    w, y = np.ones((64, 64), np.float32), np.full((64, 64), TINY)
    found = run(mx.sym.concat(mx.sym.dot(W, W), X * 2 + X, dim=0), x=y, w=w)
    np.testing.assert_array_equal(found[64:], y * 3)


@pytest.mark.parametrize(
    ("epilogue", "expected"),
    [
        (lambda product: product + mx.sym.log(X), lambda product: product + np.log(TINY)),
        (lambda product: product * 1e-20 / X, lambda product: product * 1e-20 / float(TINY)),
    ],
)
def test_a_kernel_that_would_magnify_the_flush_is_exact(epilogue, expected):
    found = run(epilogue(mx.sym.dot(W, W)), x=np.full((16, 16), TINY), w=np.ones((16, 16), np.float32))
    np.testing.assert_allclose(found, expected(16), rtol=1e-5)


def test_float64_is_exact():
    found = run(mx.sym.dot(X, W), x=np.full((16, 16), 1e300), w=np.full((16, 16), 1e-310))
    np.testing.assert_allclose(found, 16 * 1e300 * 1e-310)


@contextmanager
def rounding_upward():
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    assert libm.fesetround(UPWARD[platform.machine()]) == 0
    try:
        yield
    finally:
        libm.fesetround(0)


def rounds_upward():
    return bool(np.float32(1) + np.float32(1e-20) > 1)


def test_the_callers_mode_holds_in_python_and_not_in_kernels():
    seen = []

    @mx.operator.register("float_mode_probe")
    class Probe(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            class Copy(mx.operator.CustomOp):
                def forward(self, is_train, req, in_data, out_data, aux):
                    seen.append((rounds_upward(), bool(TINY * LARGE > 0)))
                    self.assign(out_data[0], req[0], in_data[0])

            return Copy()

    symbol = mx.sym.Custom(mx.sym.dot(W, W), op_type="float_mode_probe") + X
    compiled = mx.compile(mx.Model(symbol), {"w": (16, 16), "x": (16, 16)})
    inputs = {"w": np.ones((16, 16), np.float32), "x": np.full((16, 16), 1e-20, np.float32)}
    with rounding_upward():
        found, afterwards = compiled(**inputs)[0], rounds_upward()
    assert (seen, afterwards) == ([(True, True)], True)
    assert (found == 16).all()


def test_the_walker_for_aarch64_saves_sets_and_restores_the_mode():
    triple = "aarch64-unknown-linux-gnu"
    text = llvm.assembly(str(pool_module(triple)), triple, "generic", "")
    walker = text[text.index("graphc_run:") :]
    assert [line.split()[0] for line in walker.splitlines() if "FPCR" in line] == ["mrs", "msr", "msr"]
