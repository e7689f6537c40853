"""Run operators on int8 tensors of more than 2^31 elements. It takes 9 GB of memory, and 2 GB in the temporary folder.

python tools/check_large_tensors.py [-k SUBSTRING]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import graphc as mx
import graphc_runtime
from graphc import nd
from graphc.onnx import backend

ROWS, COLUMNS = 32_771, 65_599
SIZE = ROWS * COLUMNS
# The tensor is zeros but for these, which lie on both sides of the place where 32 bits wrap.
MARKS = {5: 1, 2**31 - 1: 2, 2**31: 3, 2**31 + 70_001: 9, SIZE - 1: 4}
PLACES, VALUES = np.array([*MARKS]), np.array([*MARKS.values()])
ROW, COLUMN = np.divmod(PLACES, COLUMNS)


def holds(array, places=PLACES, values=VALUES):
    """Whether it is zeros but for these values."""
    flat = (np.from_dlpack(array) if isinstance(array, nd.NDArray) else array).reshape(-1)
    return np.array_equal(flat[places], values) and np.count_nonzero(flat) == len(set(places))


def sums_by(array, places):
    return holds(array, places, np.bincount(places, VALUES)[places])


def at_any_size(x):
    run = mx.compile(mx.Model(mx.sym.var("x") * 2), {"x": ("N", "M")}, dtypes={"x": "int8"})
    run(np.ones((3, 5), np.int8))
    return holds(run(np.from_dlpack(x))[0], values=VALUES * 2)


def onnx_node(name, *arrays):
    """For what MXNet's operators cannot do with bytes: multiply matrices, and give a position as int64."""
    node = onnx.helper.make_node(name, [f"x{i}" for i in range(len(arrays))], ["y"])
    return backend.run_node(node, [np.from_dlpack(x) for x in arrays])[0]


def outer_product(x):
    """In float16, the smallest type that a product can have."""
    y = nd.dot(x[:, -1:].astype("float16"), x[-1:].astype("float16"))
    return holds(np.from_dlpack(y).view(np.int16), [SIZE - 1], np.float16(VALUES[-1:] ** 2).view(np.int16))


def saved(x, suffix):
    with tempfile.TemporaryDirectory() as folder:
        mx.Model(mx.sym.var("x") * 2, {"x": x}).save(Path(folder, "m.json"), params=Path(folder, f"m{suffix}"))
        return holds(mx.load(Path(folder, "m.json")).params["x"])


def library(x):
    run = mx.compile(mx.Model(mx.sym.var("x") * 2), {"x": ("N", COLUMNS)}, dtypes={"x": "int8"})
    with tempfile.TemporaryDirectory() as folder:
        run.export_library(path := Path(folder, "libm.so"))
        with graphc_runtime.load(path) as loaded:
            return holds(loaded(np.from_dlpack(x))[0], values=VALUES * 2)


def indices(numbers):
    return nd.array(numbers, dtype="int64")


CHECKS = {
    "element-wise": lambda x: holds(x * 2, values=VALUES * 2),
    "element-wise, at any size": at_any_size,
    "broadcast": lambda x: holds(nd.broadcast_mul(x, nd.full((ROWS, 1), 3, dtype="int8")), values=VALUES * 3),
    "sum": lambda x: x.sum().asscalar() == VALUES.sum(),
    "sum of rows": lambda x: sums_by(x.sum(axis=1), ROW),
    "sum of columns": lambda x: sums_by(x.sum(axis=0), COLUMN),
    "max": lambda x: x.max().asscalar() == VALUES.max(),
    "argmax": lambda x: onnx_node("ArgMax", x.reshape(-1)) == PLACES[VALUES.argmax()],
    "take of elements": lambda x: np.array_equal(x.reshape(-1).take(indices(PLACES)).asnumpy(), VALUES),
    "take of rows": lambda x: holds(x.take(nd.array(ROW[-1:], dtype="int32")), COLUMN[-1:], VALUES[-1:]),
    "pick": lambda x: nd.pick(x, nd.full(ROWS, COLUMNS - 1))[-1] == VALUES[-1],
    "index": lambda x: np.array_equal(x[indices(ROW), indices(COLUMN)].asnumpy(), VALUES),
    "slice": lambda x: holds(x.reshape(-1)[2**31 :: 70_001], [0, 1], VALUES[2:4]),
    "reverse": lambda x: holds(nd.reverse(x, axis=(0, 1)), SIZE - 1 - PLACES),
    "concat": lambda x: holds(nd.concat(x[1:], x[:1], dim=0), (PLACES - COLUMNS) % SIZE),
    "transpose": lambda x: holds(x.T, COLUMN * ROWS + ROW),
    "matmul, large left": lambda x: sums_by(onnx_node("MatMulInteger", x, np.ones((COLUMNS, 1), "b")), ROW),
    "matmul, large right": lambda x: sums_by(onnx_node("MatMulInteger", np.ones((1, ROWS), "B"), x), COLUMN),
    "matmul, large result": outer_product,
    "library": library,
    ".params": lambda x: saved(x, ".params"),
    ".safetensors": lambda x: saved(x, ".safetensors"),
    ".npz": lambda x: saved(x, ".npz"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-k", default="", help="only the checks whose names have this")
    wanted = parser.parse_args().k
    x = nd.zeros((ROWS, COLUMNS), dtype="int8")
    x.reshape(-1)[indices(PLACES)] = nd.array(VALUES, dtype="int8")
    failed = not holds(x)
    for name, check in CHECKS.items():
        if wanted in name:
            try:
                verdict = "right" if check(x) else "WRONG"
            except Exception as error:  # noqa: BLE001
                verdict = f"FAILED: {error!r}"
            failed |= verdict != "right"
            print(f"{name}: {verdict}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
