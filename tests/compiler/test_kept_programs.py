"""A Program from the disk cache is the one that would be built."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from graphc._ir import Graph, Routine, control, prim
from graphc._ir.compound import host_call
from graphc._program import ProgramFamily, build, instantiate, keeping
from graphc_runtime import Tensor
from graphc_runtime.program import Launch

F32 = np.dtype(np.float32)


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    """One item for each Program that is really built."""
    found, plan_memory = [], build.plan_memory
    monkeypatch.setenv("GRAPHC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(keeping, "LEAST_VALUES", 0)
    monkeypatch.setattr(build, "plan_memory", lambda *args, **kwargs: found.append(1) or plan_memory(*args, **kwargs))
    return found


def program_of(function, size=9):
    def graph(shapes):
        return Graph({"run": {"y": function(prim.placeholder("x", shapes["x"], F32))}})

    return ProgramFamily(graph).program_for({"x": (size, 3)}, {("x", 0): "N"})


def run(program, x, rows=None):
    tensors = {"x": Tensor(x), "y": Tensor.zeros((rows or len(x), 3), F32)}
    instantiate(program, tensors).run("run")
    return tensors["y"].array


class OnHost(NamedTuple):
    """A function that is a tuple too, and must not be written down as one."""

    name: str

    def __call__(self, state, inputs, outputs):
        getattr(np, self.name)(inputs[0], out=outputs[0])


def network(scale=(1, 2, 3), turns=2, on_host="negative"):
    def function(x):
        half = prim.slice_axis(x, 0, 0, x.shape[0] // 2) * prim.constant(np.array(scale, F32))
        (carried,), _ = control.loop(lambda _, carries, __: control.Turn([carries[0] + half]), turns, [half])
        (y,) = host_call("f", OnHost(on_host), [carried], [(half.shape, F32)])
        return y

    return function


X = np.arange(60, dtype=F32).reshape(20, 3)


def test_it_has_the_same_steps_and_serves_other_sizes(builds):
    built, kept = program_of(network()), program_of(network(on_host="square"))
    assert len(builds) == 1
    for field in "inputs", "destinations", "plans", "dimensions", "derived", "guards":
        assert getattr(kept, field) == getattr(built, field)
    launches = [[replace(x, address=0) for x in p.stages["run"] if isinstance(x, Launch)] for p in (built, kept)]
    assert launches[0] == launches[1] != []
    np.testing.assert_array_equal(run(built, X, 10), -3 * X[:10] * [1, 2, 3])
    np.testing.assert_array_equal(run(kept, X, 10), (3 * X[:10] * [1, 2, 3]) ** 2)  # It calls this graph's function.


def test_another_constant_loop_or_switch_is_another_program(builds, monkeypatch):
    program_of(network())
    np.testing.assert_array_equal(run(program_of(network(scale=(1, 2, 4))), X, 10), -3 * X[:10] * [1, 2, 4])
    np.testing.assert_array_equal(run(program_of(network(turns=3)), X, 10), -4 * X[:10] * [1, 2, 3])
    monkeypatch.setenv("GRAPHC_DISABLE", "reuse_memory")
    program_of(network())
    assert len(builds) == 4


def test_the_guards_of_tracing_are_each_graphs_own(builds):
    checking, plain = program_of(lambda x: -x if x.shape[0] < 12 else x), program_of(lambda x: -x)
    (size,) = plain.dimensions
    assert (len(builds), checking.serves({size: 20}), plain.serves({size: 20})) == (1, False, True)


def test_a_damaged_entry_is_built_again(builds, tmp_path):
    program_of(lambda x: -x)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    np.testing.assert_array_equal(run(program_of(lambda x: -x), X), -X)
    assert len(builds) == 2


def test_routines_of_one_name_are_not_taken_for_each_other():
    def filled(x, number):
        r = Routine("fill", parallel=x.shape[0])
        r.output(x.shape, F32)[r.index, 0] = number
        return r.results()[0] + x

    assert [run(program_of(lambda x, n=n: filled(x, n)), X)[0, 0] for n in (1, 2)] == [1, 2]
