"""Operators that move, cut, repeat or create data, against numpy."""

import numpy as np
import pytest

import graphc as mx
from bound_runs import check_at_sizes, gradients, normal, outputs

nd, sym, internal = mx.nd, mx.sym, mx.sym._internal
x, y = sym.var("x"), sym.var("y")
WIDTHS = (0, 0, 0, 1, 2, 1, 0, 3)


def assigned(data, value):
    result = data.copy()
    result[1:, ::-2] = value
    return result


def spread_over_blocks(data):
    batch, channels, height, width = data.shape
    result = np.empty((batch, channels // 4, 2 * height, 2 * width), data.dtype)
    for block, part in enumerate(np.split(data, 4, axis=1)):
        result[:, :, block // 2 :: 2, block % 2 :: 2] = part
    return result


def gathered_from_blocks(data):
    return np.concatenate([data[:, :, i::2, j::2] for i in range(2) for j in range(2)], axis=1)


def padded(mode, **options):
    return lambda a: np.pad(a, np.reshape(WIDTHS, (4, 2)), mode, **options)


PART = {"begin": (1, None), "end": (None, None), "step": (1, -2)}
CASES = {
    "swapaxes": (x.swapaxes(0, -1), lambda a: a.swapaxes(0, -1), "n, 2, 3"),
    "flip": (x.flip((0, -1)), lambda a: a[::-1, :, ::-1], "3, 2, n"),
    "stack": (sym.stack(x, y, axis=-2), lambda *a: np.stack(a, -2), "n, 3; n, 3"),
    "tile": (x.tile((2, 1, 3)), lambda a: np.tile(a, (2, 1, 3)), "2, n"),
    "repeat": (x.repeat(3, axis=-1), lambda a: a.repeat(3, -1), "2, n"),
    "repeat flat": (x.repeat(2), lambda a: a.repeat(2), "n, 3"),
    "broadcast_to": (x.broadcast_to((3, 0)), lambda a: a.repeat(3, 0), "1, n"),
    "broadcast_axes": (x.broadcast_axes(-1, 4), lambda a: a.repeat(4, -1), "n, 1"),
    "broadcast_like": (x.broadcast_like(y, (1,), (0,)), lambda a, b: a.repeat(len(b), 1), "2, 1; n,"),
    "reshape_like": (x.reshape_like(y, -1, None, 0, -1), lambda a, b: a.reshape(3, -1, 2), "3, 2n; n, 2, 4"),
    "slice_like": (x.slice_like(y, (-1,)), lambda a, b: a[:, : b.shape[1]], "3, 2n; 1, n"),
    "slice_assign": (internal._slice_assign(x, y, **PART), assigned, "3, 2n; 2, n"),
    "slice_assign_scalar": (internal._slice_assign_scalar(x, 2.5, **PART), lambda a: assigned(a, 2.5), "3, n"),
    "split at places": (x.split_v2((1, 1, 4), axis=1), lambda a: np.split(a, (1, 1, 4), 1), "2, n"),
    "split in sections": (x.split_v2(3), lambda a: np.array_split(a, 3), "n, 2"),
    "split and squeeze": (x.split_v2(2, squeeze_axis=True), list, "2, n"),
    "depth_to_space": (x.depth_to_space(2), spread_over_blocks, "2, 8, 3, n"),
    "space_to_depth": (x.space_to_depth(2), gathered_from_blocks, "2, 3, 4, 2n"),
    "diag of a vector": (x.diag(-2), lambda a: np.diag(a, -2), "n,"),
    "diag of a tensor": (x.diag(1, axis1=2, axis2=0), lambda a: a.diagonal(1, 2, 0), "9, 2, n"),
    "pad": (x.pad("constant", WIDTHS, -1.5), padded("constant", constant_values=-1.5), "1, 2, 3, n"),
    "pad with edges": (x.pad("edge", WIDTHS), padded("edge"), "1, 2, 3, n"),
    "pad with reflection": (x.pad("reflect", WIDTHS), padded("reflect"), "1, 2, 3, n"),
    "shape_array": (x.shape_array(), lambda a: np.array(a.shape), "2, n"),
    "size_array": (x.size_array(), lambda a: np.array([a.size]), "2, n"),
    "deduced range": (x + sym.arange(2, step=3, infer_range=True), lambda a: a + range_of(len(a)), "n,"),
}


def range_of(count):
    return 2 + 3 * np.arange(count, dtype=np.float32)


def arrays_of(shapes, n):
    sizes = {"n": n, "2n": 2 * n}
    extents = [shape.replace(",", " ").split() for shape in shapes.split(";")]
    return [normal(*(sizes.get(word) or int(word) for word in shape)) + i for i, shape in enumerate(extents)]


@pytest.mark.parametrize("name", CASES)
def test_values_at_several_sizes(name):
    symbol, reference, shapes = CASES[name]
    check_at_sizes(symbol, reference, lambda n: arrays_of(shapes, n))


@pytest.mark.parametrize("name", ["tile", "pad with edges", "pad with reflection", "diag of a tensor"])
def test_each_element_gets_the_gradient_of_all_its_copies(name):
    symbol, reference, shapes = CASES[name]
    (data,) = arrays_of(shapes, 5)
    sources = reference(np.arange(data.size).reshape(data.shape))
    head = normal(*sources.shape)
    want = np.bincount(sources.ravel(), head.ravel(), data.size).reshape(data.shape)
    np.testing.assert_allclose(gradients(symbol, head, data)[0], want, atol=1e-5)


def test_a_zero_border_wins_a_max_pool_of_negative_data():
    net = sym.Pooling(x.pad("constant", (0, 0, 0, 0, 1, 1, 1, 1)), kernel=(2, 2), stride=(2, 2), pool_type="max")
    (got,) = outputs(net, np.full((1, 1, 4, 4), -1, np.float32))
    assert got[0, 0].tolist() == [[0, 0, 0], [0, -1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("symbol", "want"),
    [
        (sym.arange(4), np.float32([0, 1, 2, 3])),
        (sym.arange(3, 1.2, -0.75, repeat=2, dtype="float64"), np.repeat([3, 2.25, 1.5], 2)),
        (sym.arange(0, 4, 1.5, dtype="int32"), np.int32([0, 1, 2])),
        (sym.arange(2**60 + 1, 2**60 + 3, 1, dtype="int64"), np.int64([2**60 + 1, 2**60 + 2])),
        (sym.linspace(0, 10, 4, dtype="int32"), np.int32([0, 3, 6, 10])),
        (sym.linspace(-1, 1, 4, endpoint=False), np.float32([-1, -0.5, 0, 0.5])),
        (sym.linspace(3, 7, 1), np.float32([3])),
        (sym.eye(3, 4, -1, dtype="uint8"), np.eye(3, 4, -1, np.uint8)),
        (internal._zeros_without_dtype((2,), dtype=4), np.int32([0, 0])),
    ],
)
def test_creation(symbol, want):
    np.testing.assert_array_equal(outputs(symbol)[0], want, strict=True)


def test_shapes_follow_from_consumers():
    for symbol, output, data in [
        (sym.stack(x, x, axis=1), (3, 2, 5), (3, 5)),
        (x.depth_to_space(2), (1, 2, 4, 6), (1, 8, 2, 3)),
        (x.pad("edge", WIDTHS), (1, 3, 7, 7), (1, 2, 4, 4)),
    ]:
        assert (symbol + y).infer_shape(y=output)[0][0] == data


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: nd.broadcast_to(a, (4, 3)), "axis 0 has extent 2 and not 1"),
        (lambda a: nd.broadcast_like(a, nd.ones(3)), "differ in rank"),
        (lambda a: a.reshape_like(nd.ones(5)), "differ in size"),
        (lambda a: a.slice_like(nd.ones((2, 4))), "exceeds data"),
        (lambda a: a.split_v2((1, 7), axis=1), "past the extent 3"),
        (lambda a: a.split_v2((2, 1), axis=1), "rise from 0"),
        (lambda a: a.split_v2(2, axis=1), "no 2 equal parts"),
        (lambda a: a.diag(3), "no diagonal 3"),
        (lambda a: a.flip((1, -1)), "twice"),
        (lambda a: a.pad("reflect", (2, 0, 0, 0)), "at least 3 elements"),
        (lambda a: a.pad("edge", (1, 1)), "two widths for each"),
        (lambda a: a.reshape(1, 1, 2, 3).space_to_depth(2), "multiples of block_size"),
        (lambda a: nd.stack(a, a.T), "one shape"),
        (lambda a: nd.moveaxis(a, (0, 1), (0, 0)), "each once"),
        (lambda a: sym.arange(0, 1, 0), "never end"),
        (lambda a: sym.arange(float("nan")), "never end"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(nd.ones((2, 3)))


def test_array_methods_that_differ_from_their_operators():
    data = normal(3, 4)
    assert nd.array([1, 2]).broadcast_like(nd.ones((3, 2))).asnumpy().tolist() == [[1, 2]] * 3
    array = nd.array(data)
    assert array.slice_assign_scalar(9, **PART) is array
    np.testing.assert_array_equal(array.asnumpy(), assigned(data, 9))
    array.slice_assign(nd.array(data[:2, :2]), **PART)
    np.testing.assert_array_equal(array.asnumpy(), assigned(data, data[:2, :2]))
    cube = normal(2, 3, 4)
    np.testing.assert_array_equal(nd.moveaxis(nd.array(cube), (0, 1), (-1, 0)), np.moveaxis(cube, (0, 1), (-1, 0)))


def test_symbols_take_the_inplace_flag_of_arrays():
    net = x.flatten(inplace=True).expand_dims(0, inplace=True).expand_dims(-1).squeeze(0, inplace=True)
    assert net.infer_shape(x=(2, 3, 4))[1] == [(2, 12, 1)]
    assert net.squeeze(name="last").list_outputs() == ["last_output"]


def test_hypot_takes_numbers_on_either_side():
    assert sym.hypot(3, 4) == 5
    both = sym.Group([sym.hypot(x, 4), sym.hypot(4, x), sym.hypot(x, x + 1)])
    np.testing.assert_allclose(outputs(both, np.float32([3])), [[5]] * 3, rtol=1e-6)
