"""Calling a compiled model: its inputs, its outputs, new shapes, threads and memory."""

import copy
import gc
import pickle
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphc as mx
from graphc._models import callers, compiled, planning
from graphc._program import build
from graphc_runtime import extents
from small_models import assert_close, classified, classifier, random

DYNAMIC = {"data": ("N", 3, "H", "W")}


@pytest.fixture
def compilations(monkeypatch):
    made, original = [], build.build_program
    monkeypatch.setattr(build, "build_program", lambda *args: made.append(original(*args)) or made[-1])
    return made


def difference(dtype="float32"):
    a, b = mx.sym.var("input.1", dtype=dtype), mx.sym.var("self")
    return mx.compile(mx.Model(mx.sym.Group([mx.sym.elemwise_sub(a, b, name="less"), a])))


class Foreign:
    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=3)[..., ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.float64),
        lambda x: np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
        lambda x: Foreign(np.asfortranarray(x)),
        mx.nd.array,
        np.ndarray.tolist,
    ],
)
def test_any_form_of_array_is_taken(form):
    model, x = classifier(), random(2, 3, 4, 5)
    assert_close(mx.compile(model, DYNAMIC)(data=form(x))[0], classified(model, x))


def test_inputs_go_by_name_by_position_or_in_a_dict_and_outputs_by_name():
    run, a, b = difference(), random(3), random(3, seed=1)
    for outputs in run(a, b), run(a, self=b), run({"self": b, "input.1": a}), run(**{"input.1": a, "self": b}):
        assert isinstance(outputs, list)
        assert list(dict(outputs)) == ["less_output", "input.1"]
        np.testing.assert_array_equal(outputs["less_output"], a - b)
        np.testing.assert_array_equal(outputs[1], a)
    with pytest.raises(KeyError, match="did you mean 'less_output'"):
        outputs["less_outpt"]


def test_outputs_are_fresh_and_inputs_untouched():
    run, a = difference(), random(3)
    first = run(a, a)
    run(a + 1, a)
    np.testing.assert_array_equal(first, [[0, 0, 0], random(3)])
    np.testing.assert_array_equal(a, random(3))
    assert not np.shares_memory(first[1], a)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run, x: run(dat=x), r"no input named 'dat' \(did you mean 'data'"),
        (lambda run, x: run(), r"lacks the input 'data' \(float32 \('N', 3, 'H', 'W'\)\)"),
        (lambda run, x: run(x, x), "Got 2 arrays"),
        (lambda run, x: run(x, data=x), "'data' was given twice"),
        (lambda run, x: run(x[0]), r"'data' has the shape \(3, 4, 5\), .* \('N', 3, 'H', 'W'\)"),
        (lambda run, x: run(x[:, :2]), r"'data' has the shape \(2, 2, 4, 5\), .* \('N', 3, 'H', 'W'\)"),
        (lambda run, x: run("cat.jpg"), "'data' is 'cat.jpg', but must be an array of numbers"),
        (lambda run, x: run(None), "'data' is None"),
        (lambda run, x: run([[1], [1, 2]]), "'data', a list, is no array"),
        (lambda run, x: run(x * 1j), "'data' is complex64, but must be float32"),
    ],
)
def test_a_bad_call_is_explained_and_harms_nothing(call, message):
    model, x = classifier(), random(2, 3, 4, 5)
    run = mx.compile(model, DYNAMIC)
    with pytest.raises(mx.MXNetError, match=message):
        call(run, x)
    assert_close(run(x)[0], classified(model, x))


def test_integers_are_converted_only_where_they_keep_their_values():
    run = difference("int32")
    assert run([5], np.array([2], np.uint8))[0].tolist() == [3]
    with pytest.raises(mx.MXNetError, match="'self' is float64, but must be int32"):
        run([5], [0.5])
    with pytest.raises(mx.MXNetError, match="values from 2147483648"):
        run([5], [2**31])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "metal"}, "'metal' is not supported"),
        ({"threads": 0}, "threads is 0"),
        ({"shapes": {"image": (1,)}}, "no input named 'image'"),
        ({"shapes": {"data": (-1, 3, 4, 4)}}, "sizes and names"),
        ({"shapes": {"data": ("N", 2, 4, 4)}}, "Convolution 'conv'"),
        ({"dtypes": {"data": "float64"}}, "float64"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(mx.MXNetError, match=message):
        mx.compile(classifier(), **options)


@pytest.mark.parametrize("head", ["SoftmaxOutput", "SVMOutput", "LinearRegressionOutput"])
def test_a_label_is_not_needed_even_behind_a_reshape(head):
    label = mx.sym.reshape(mx.sym.var("label"), (-1,))
    model, x = mx.Model(getattr(mx.sym, head)(mx.sym.var("data"), label)), random(2, 3)
    want = np.exp(x) / np.exp(x).sum(1, keepdims=True) if head == "SoftmaxOutput" else x
    run = mx.compile(model, {"data": (2, 3), "label": (2,)})
    assert [info.name for info in run.inputs] == ["data"]
    assert_close(run(x)[0], want)
    assert_close(run(data=x, label=np.zeros(2))[0], want)


def test_a_weight_written_after_the_first_call_is_used():
    model, x = classifier(), random(2, 3, 4, 5)
    run = mx.compile(model, DYNAMIC, threads=1)
    run(x)
    model.params["bn_gamma"][:] = 0.25
    assert_close(run(x)[0], classified(model, x))


def test_an_input_that_is_named_like_a_weight_is_read_at_every_call():
    symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, no_bias=True, name="fc")
    run, x = mx.compile(mx.Model(symbol)), random(2, 5)
    for seed in 1, 2:
        assert_close(run(x, random(4, 5, seed=seed))[0], x @ random(4, 5, seed=seed).T)


def test_sizes_that_depend_on_data():
    x = mx.sym.var("x")
    kept = mx.sym.contrib.boolean_mask(x, x > 0)
    run = mx.compile(mx.Model(mx.sym.Group([kept, mx.sym.contrib.boolean_mask(kept, kept > 1)])))
    for values in [1, -1, 2, 3], [-1, -1, -1, -1], [5, 5, 5, 5], [1, -1, 2, 3], [2, 0]:
        assert [y.tolist() for y in run(values)] == [[v for v in values if v > least] for least in (0, 1)]


def test_random_operators_draw_anew_and_follow_the_seed():
    run = mx.compile(mx.Model(mx.sym.random.uniform(shape=(8,))))
    mx.random.seed(3)
    first, second = run()[0], run()[0]
    mx.random.seed(3)
    assert (first != second).all()
    np.testing.assert_array_equal(run()[0], first)


def test_known_sizes_compile_at_once_and_other_sizes_later(compilations):
    model = classifier()
    run = mx.compile(model, {"data": (2, 3, 4, 5)})
    assert len(compilations) == 1
    assert run.outputs == [("softmax_output", (2, 4), np.float32)]
    for batch in 2, 3, 7, 5, 0:
        x = random(batch, 3, 4, 5)
        assert_close(run(x)[0], classified(model, x))
        assert len(compilations) == {2: 1, 0: 3}.get(batch, 2)


def test_named_dimensions_need_one_compilation(compilations):
    model = classifier()
    run = mx.compile(model, DYNAMIC)
    for shape in (2, 3, 4, 5), (7, 3, 9, 2), (3, 3, 6, 6):
        assert_close(run(random(*shape))[0], classified(model, random(*shape)))
    assert len(compilations) == 1


def test_a_name_may_stand_for_two_sizes():
    model = mx.Model(mx.sym.concat(mx.sym.var("a"), mx.sym.var("b"), dim=0))
    run = mx.compile(model, {"a": ("N",), "b": ("N",)})
    for m, n in (2, 2), (3, 3), (2, 5), (4, 1), (6, 6):
        np.testing.assert_array_equal(run(random(m), random(n))[0], np.concatenate([random(m), random(n)]))


def test_eight_threads_at_mixed_shapes_share_their_prepared_weights():
    model, start = classifier(), threading.Barrier(8)
    run = mx.compile(model, DYNAMIC)

    def serve(seed):
        start.wait()
        for i, (n, h, w) in enumerate(np.random.default_rng(seed).choice([2, 5, 24], (40, 3))):
            x = random(n, 3, h, w, seed=100 * seed + i)
            assert_close(run(x)[0], classified(model, x))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, range(8)))
    instances = [bound.instance for caller in run._idle for bound in caller._passes.values()]
    assert len({x._prepared for x in instances}) == len({x.program for x in instances})
    assert len(run._idle) <= compiled.MOST_IDLE_CALLERS


def test_compiling_for_one_caller_does_not_hold_up_another(monkeypatch):
    run, x = difference(), random(2, 3)
    run(x, x)
    started, finish, original = threading.Event(), threading.Event(), build.build_program

    def slowly(*args):
        started.set()
        assert finish.wait(30)
        return original(*args)

    monkeypatch.setattr(build, "build_program", slowly)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(run, x[0], x[1])
        assert started.wait(30)
        assert not run(x, x)[0].any()
        finish.set()
        np.testing.assert_array_equal(waiting.result()[0], x[0] - x[1])


def test_memory_stays_bounded_over_many_shapes(monkeypatch):
    monkeypatch.setattr(callers, "MOST_INSTANCES", 16)
    monkeypatch.setattr(planning, "MOST_PLANS", 16)
    run = mx.compile(classifier(), DYNAMIC)

    def held_after(widths):
        for width in widths:
            run(np.zeros((2, 3, 20, width), np.float32))
        gc.collect()
        # The arithmetic of extents has a bounded memory of its own, which takes long to fill.
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, extents.__file__)])
        return sum(trace.size for trace in held.traces)

    run(np.zeros((2, 3, 20, 400), np.float32))
    tracemalloc.start()
    try:
        before, after = held_after(range(399, 360, -1)), held_after(range(360, 280, -1))
    finally:
        tracemalloc.stop()
    assert after - before < 200_000  # One input alone is half of that.
    assert before < 1_000_000


def test_arrays_of_earlier_calls_are_let_go():
    run, x = difference(), random(5)
    references = [weakref.ref(x), weakref.ref(run(x, x)[0])]
    del x
    run(random(6), random(6))
    assert [reference() for reference in references] == [None, None]


def test_outputs_tell_whether_they_have_a_name():
    outputs = mx.compile(classifier(), DYNAMIC)(random(2, 3, 4, 4))
    assert "softmax_output" in outputs
    assert "fc_output" not in outputs


@pytest.mark.parametrize("copying", [copy.deepcopy, pickle.dumps])
def test_copying_is_refused_with_the_alternative(copying):
    with pytest.raises(TypeError, match="a Model can be pickled"):
        copying(mx.compile(classifier(), DYNAMIC))


@pytest.mark.parametrize("operator", ["Convolution", "Deconvolution"])
def test_the_extents_of_a_filter_may_be_named(operator):
    x, w = random(2, 1, 5), random(1, 1, 3, seed=1)
    layer = getattr(mx.sym, operator)(mx.sym.var("x"), mx.sym.var("w"), kernel=(3,), num_filter=1, no_bias=True)
    run = mx.compile(mx.Model(layer), {"x": ("N", "C", "W"), "w": ("O", "I", "K")})
    reference = np.correlate if operator == "Convolution" else np.convolve
    assert_close(run(x, w)[0][:, 0], np.array([reference(row, w[0, 0]) for row in x[:, 0]]))
    with pytest.raises(mx.MXNetError, match=r"weight has shape \(1, 1, 2\)"):
        run(x, w[..., :2])
