"""What the passes achieve, as `debug_str` and the dumps show it."""

import re

import numpy as np
import pytest

import graphc as mx
from graphc._ir import Graph, composites, evaluate, gradients, prim, topological_order
from graphc._program import ProgramFamily, Workspace, compile_graph, instantiate
from graphc._program.observing import observing
from graphc_kernels import llvm
from graphc_runtime import Tensor
from graphc_runtime.abi import ARENA_SLOT, PREPARED_SLOT
from guarded import run_guarded


def conv_block(x, name, filters=16):
    x = mx.sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=filters, name=f"{name}_conv")
    return mx.sym.relu(mx.sym.BatchNorm(x, fix_gamma=False, name=f"{name}_norm"), name=f"{name}_relu")


def kernels_of(executor, stage="forward"):
    listing = re.search(rf"^{stage}: .*\n((?: .*\n)*)", executor.debug_str(), re.MULTILINE)
    return listing.group(1).splitlines()


def test_a_residual_block_is_one_kernel_for_each_convolution():
    first = conv_block(mx.sym.var("data"), "a")
    net = mx.sym.relu(conv_block(conv_block(first, "b"), "c") + first)
    executor = net.simple_bind(mx.cpu(), grad_req="null", data=(1, 16, 9, 9))
    edge, *convolutions = kernels_of(executor)
    assert "copy" in edge  # The layout changes once on the way in, and inside the last store on the way out.
    assert len(convolutions) == 3
    assert all("conv" in line and "'" + name in line for line, name in zip(convolutions, "abc", strict=True))
    assert not any("sqrt" in line or "sub" in line for line in convolutions)
    assert re.search(r"arena: [\d,]+ bytes", executor.debug_str())


def test_a_replaced_weight_is_prepared_again():
    executor = conv_block(mx.sym.var("data"), "a", 3).simple_bind(mx.cpu(), grad_req="null", data=(1, 1, 1, 1))
    executor.arg_dict["data"][:] = 1
    executor.arg_dict["a_norm_gamma"][:] = 1
    executor.aux_dict["a_norm_moving_var"][:] = 4 - 1e-3
    for weight in 2, 6:
        executor.arg_dict["a_conv_weight"][1] = weight
        np.testing.assert_allclose(executor.forward()[0].asnumpy().ravel(), [0, weight / 2, 0], rtol=1e-6)


def test_duplicates_constants_and_dead_code_go():
    x = prim.placeholder("x", (8, 8), "float32")
    prim.exp(x)
    twice = prim.matmul(x, x) + prim.matmul(x * 1, x) * prim.sqrt(prim.constant(4.0, "float32"))
    (launch,) = compile_graph(Graph({"run": {"y": twice}})).stages["run"]
    assert launch.label.startswith("matmul+fma ")


def test_a_dense_block_holds_two_of_its_concatenations():
    rng, rows, width, layers = np.random.default_rng(0), 64, 16, 12
    arrays = {f"w{i}": rng.normal(0, 0.2, (width * (i + 1), width)) for i in range(layers)}
    arrays["x"] = rng.normal(size=(rows, width))
    inputs = {name: prim.placeholder(name, x.shape, x.dtype) for name, x in arrays.items()}
    parts, want = [inputs["x"]], [arrays["x"]]
    for i in range(layers):
        parts.append(prim.tanh(prim.matmul(prim.concat(parts, 1), inputs[f"w{i}"])))
        want.append(np.tanh(np.concatenate(want, 1) @ arrays[f"w{i}"]))
    # This one starts like the others, and then differs.
    odd = prim.matmul(prim.concat([*parts[:2], parts[-1]], 1), inputs["w2"])
    want = np.concatenate([*want[:2], want[-1]], 1) @ arrays["w2"]
    program = compile_graph(Graph({"run": {"y": odd}}, frozenset(arrays) - {"x"}))
    np.testing.assert_allclose(run_guarded(program, arrays, {"y": want})["y"], want, atol=1e-12)
    assert program.plans[ARENA_SLOT].lay_out({})[1] < 3 * rows * width * layers * 8


def test_a_chain_of_layers_needs_two_buffers(monkeypatch):
    def arena():
        x, w = prim.placeholder("x", (64, 64), "float32"), prim.placeholder("w", (64, 64), "float32")
        for _ in range(9):
            x = prim.tanh(prim.matmul(x, w))
        return compile_graph(Graph({"run": {"y": x}}, frozenset("w"))).plans[ARENA_SLOT].lay_out({})[1]

    assert arena() == 2 * 64 * 64 * 4
    monkeypatch.setenv("GRAPHC_DISABLE", "reuse_memory")
    assert arena() == 8 * 64 * 64 * 4


def test_an_element_wise_result_replaces_its_dying_input():
    x, w = prim.placeholder("x", (64, 64), "float32"), prim.placeholder("w", (64, 64), "float32")
    y = prim.matmul(composites.softmax(prim.matmul(x, w), [1]), w)
    arena = compile_graph(Graph({"run": {"y": y}}, frozenset("w"))).plans[ARENA_SLOT].lay_out({})[1]
    assert arena < 1.1 * 64 * 64 * 4


def test_updates_in_place_all_see_the_old_values():
    a, b = (prim.placeholder(name, (3, 3), "int32") for name in "ab")
    graph = Graph({"first": {"a": prim.transpose(b, (1, 0)), "b": prim.transpose(a, (1, 0))}, "later": {"c": a + b}})
    start = {"a": np.arange(9).reshape(3, 3), "b": np.arange(9).reshape(3, 3) ** 2, "c": np.zeros((3, 3))}
    tensors = {name: Tensor.copy_of(array.astype(np.int32)) for name, array in start.items()}
    instance = instantiate(compile_graph(graph), tensors)
    for stage in "first", "later", "later":
        instance.run(stage)
    want = start["b"].T, start["a"].T, start["a"] + start["b"]
    assert [tensor.array.tolist() for tensor in tensors.values()] == [array.tolist() for array in want]


def test_after_two_sizes_no_kernel_is_compiled(monkeypatch):
    pooled = mx.sym.Pooling(conv_block(mx.sym.var("data"), "a"), kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    pooled = mx.sym.Pooling(conv_block(pooled, "b"), global_pool=True, pool_type="avg")
    net = mx.sym.FullyConnected(pooled, num_hidden=7)

    def run(*shape):
        return net.simple_bind(mx.cpu(), grad_req="null", data=shape).forward()[0].shape

    for shape in (1, 3, 20, 20), (2, 3, 20, 20), (1, 3, 14, 14):
        run(*shape)
    monkeypatch.setattr(llvm, "LoadedCode", None)
    monkeypatch.setattr("graphc._program.build.build_program", None)
    assert [run(5, 3, 33, 8), run(1, 3, 1, 1)] == [(5, 7), (1, 7)]


def test_a_failed_guard_gets_another_program():
    def build(shapes):
        x = prim.placeholder("x", shapes["x"], "float32")
        return Graph({"run": {"y": x + 1 if x.shape[0] > 4 else x - 1}})

    family = ProgramFamily(build)
    for size, want in (2, -1), (3, -1), (9, 1), (4, -1), (5, 1):
        tensors = {name: Tensor.zeros((size,), "float32") for name in "xy"}
        instantiate(family.program_for({"x": (size,)}), tensors).run("run")
        assert tensors["y"].array.tolist() == [want] * size
    with pytest.raises(ValueError, match="not compiled for"):
        instantiate(family.program_for({"x": (3,)}), tensors)


def test_every_stage_is_dumped_and_names_stay_out_of_the_code(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHC_DUMP", str(tmp_path))
    name = 'we"ird\n@name'
    mx.sym.tanh(mx.sym.var(name) * 1.2345, name=name).simple_bind(mx.cpu(), grad_req="null", **{name: (5,)}).forward()
    files = {path.name.split("-", 1)[1]: path.read_text() for path in tmp_path.glob("*/*")}
    assert {"graph.txt", "simplify.txt", "fold_scales.txt", "fused.txt", "memory.txt", "kernel.s"} <= set(files)
    assert repr(name) in files["graph.txt"]
    assert "ird" not in files["kernel.ll"]


def test_an_unknown_pass_is_refused(monkeypatch):
    monkeypatch.setenv("GRAPHC_DISABLE", "fusion")
    with pytest.raises(mx.MXNetError, match=r"\['fusion'\].*fuse"):
        compile_graph(Graph({"run": {"y": prim.placeholder("x", (1,), "float32")}}))


def test_the_gradients_of_many_slices_are_joined_not_added():
    x = prim.placeholder("x", (2, 40), "float32")
    ranges = [*((n, n + 1) for n in range(3, 30)), (5, 6), (0, 9), (8, 35)]
    parts = [prim.slice_axis(x, 1, *ends) for ends in ranges]
    (grad,) = gradients(parts, parts, [x])
    assert sum(value.size == 80 for value in topological_order([grad])) < 8
    counts = sum((begin <= np.arange(40)) & (np.arange(40) < end) for begin, end in ranges)
    np.testing.assert_array_equal(evaluate([grad], {"x": np.ones((2, 40), np.float32)})[0], [counts] * 2)


def test_a_shared_program_is_described_in_each_network_s_own_names():
    for name in "first", "second":
        executor = mx.sym.exp(mx.sym.var("x") * 0.731, name=name).simple_bind(mx.cpu(), grad_req="null", x=(3,))
        assert repr(name) in executor.debug_str()


def test_instances_share_a_workspace_and_take_new_tensors():
    def build(shapes):
        x, y = (prim.placeholder(name, shapes[name], "float32") for name in "xy")
        return Graph({"run": {"out": composites.softmax(x + y, [0])}})

    family, workspace, instances = ProgramFamily(build), Workspace(), {}
    for size in 2, 3000:
        program = family.program_for({"x": (size,), "y": (size,)}, {("x", 0): "N", ("y", 0): "N"})
        tensors = {name: Tensor.zeros((size,), "float32") for name in ("x", "y", "out")}
        instances[size] = instantiate(program, tensors, threads=1, memory=workspace)
    assert instances[2].program is instances[3000].program
    instances[2].rebind("x", Tensor.copy_of(np.log(np.float32([1, 3]))))
    instances[2].rebind("out", out := Tensor.zeros((2,), "float32"))
    instances[2].run("run")
    np.testing.assert_allclose(out.array, [0.25, 0.75], rtol=1e-6)
    with pytest.raises(ValueError, match=r"float32\(3,\) is not float32\(2,\)"):
        instances[2].rebind("x", Tensor.zeros((3,), "float32"))


def test_layers_that_share_a_weight_share_its_packed_copy():
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal(shape, np.float32) / 6 for shape in ((5, 37), (37, 37)))
    net, weight, want = mx.sym.var("x"), mx.sym.var("w"), x
    for _ in range(6):
        net = mx.sym.tanh(mx.sym.FullyConnected(net, weight, num_hidden=37, no_bias=True))
        want = np.tanh(want @ w.T)
    net, want = mx.sym.dot(net, weight), want @ w  # Another layout of the same weight.
    with observing() as built:
        (found,) = mx.compile(mx.Model(net, {"w": w}))(x=x)
    np.testing.assert_allclose(found, want, atol=1e-6)
    assert len(built[-1].program.plans[PREPARED_SLOT].sizes) == 2
