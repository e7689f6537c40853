"""Runs Programs on a GPU so that the simulator sees any access outside a buffer."""

import numpy as np

from graphc._ir import Graph, interpret, prim
from graphc._program.build import build_program
from graphc_kernels.cuda.target import Gpu
from graphc_runtime import Tensor, cuda
from graphc_runtime.cuda.instance import DeviceInstance, DeviceWorkspace
from graphc_runtime.extents import Dimension, evaluate
from guarded import assert_close

SMALL = Gpu(sm=75, multiprocessors=1)  # It takes the largest tiles, even for small tensors.
LARGE = Gpu(sm=80, multiprocessors=108)
LONE = Gpu(sm=80, multiprocessors=1)
TF32 = Gpu(sm=80, multiprocessors=1, tf32=True)


class SpacedInstance(DeviceInstance):
    """Each block of the plans is an allocation of its own, of just its size."""

    def _lay_out(self):
        super()._lay_out()
        self._blocks = {
            (slot, block): self._device.allocate(evaluate(size, self.sizes))
            for slot, plan in self.program.plans.items()
            for block, size in enumerate(plan.sizes)
        }

    def _address(self, pointer):
        if pointer.block is None:
            return super()._address(pointer)
        return self._blocks[pointer.slot, pointer.block].address + pointer.offset


def run_on_gpu(program, inputs, outputs, kind=SpacedInstance):
    """`outputs` has an array like each destination."""
    stale = {name: np.full_like(array, 7) for name, array in outputs.items()}
    tensors = {name: Tensor.copy_of(np.asarray(array)) for name, array in (stale | inputs).items()}
    instance = kind(program, tensors, DeviceWorkspace(cuda.device(0)), {})
    for stage in program.destinations:
        instance.run(stage)
    return {name: tensors[name].array for name in outputs}


def assert_matches_interpreter(graph, inputs, target=LARGE, kind=SpacedInstance):
    want = interpret(graph, inputs)
    program = build_program(lambda: graph, {}, target)
    for name, got in run_on_gpu(program, inputs, want, kind).items():
        assert_close(got, want[name], name)
    return program


def graph_of(function, **inputs):
    """`function` takes placeholders like `inputs`, and returns a list."""
    results = function(*(prim.placeholder(name, x.shape, x.dtype) for name, x in inputs.items()))
    return Graph({"run": {f"out{i}": x for i, x in enumerate(results)}})


def ptx_of(program):
    return "\n".join(code.ptx for code in program.code)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def check(function, want, target=LARGE, tolerance=None, **inputs):
    """`function` of placeholders gives the arrays `want`. Returns the Program and its results.

    `tolerance` is a dtype that is all the precision to expect.
    """
    graph = graph_of(function, **inputs)
    want = {name: np.asarray(w, x.dtype) for (name, x), w in zip(graph.stages["run"].items(), want, strict=True)}
    program = build_program(lambda: graph, {}, target)
    found = run_on_gpu(program, inputs, want)
    for name, got in found.items():
        assert_close(*(x.astype(tolerance or x.dtype) for x in (got, want[name])), name)
    return program, list(found.values())


def check_sizes(function, want, typical, *others, target=LARGE):
    """One Program for inputs whose shapes are those of `typical`, with a Dimension wherever one of `others` differs."""
    shapes = {
        name: [
            n if all(x[name].shape[i] == n for x in others) else Dimension(f"n{n}", n) for i, n in enumerate(a.shape)
        ]
        for name, a in typical.items()
    }
    graph = graph_of(function, **{name: prim.placeholder(name, shapes[name], a.dtype) for name, a in typical.items()})
    program = build_program(lambda: graph, {}, target)
    for inputs in typical, *others:
        wanted = {
            name: np.asarray(w, x.dtype)
            for (name, x), w in zip(graph.stages["run"].items(), want(**inputs), strict=True)
        }
        for name, got in run_on_gpu(program, inputs, wanted).items():
            assert_close(got, wanted[name], name)
    return program


def launches(program):
    return len(program.stages["run"])
