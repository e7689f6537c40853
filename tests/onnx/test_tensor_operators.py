"""ONNX's tensor operators, where ONNX's node cases are silent: older opsets, edges, dtypes, gradients and errors."""

import itertools

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from graphc._ir import evaluate, gradients, prim
from graphc.base import MXNetError
from graphc.onnx import backend
from graphc_runtime.extents import Dimension, recording_guards
from single_nodes import Node

LARGEST, SMALLEST = 2**63 - 1, -(2**63)
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def reals(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def doubles(*shape, seed=0):
    return reals(*shape, dtype="float64", seed=seed)


def whole(values, dtype="int64"):
    return np.array(values, dtype)


def codes(*shape, dtype="uint8"):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def interpreted(node):
    fed = {name: prim.placeholder(name, x.shape, x.dtype) for name, x in node.feeds.items()}
    return evaluate(node.lowered(fed), node.feeds)


def assert_agree(got, wanted):
    for mine, theirs in zip(got, wanted, strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(mine, theirs)


X = reals(2, 3, 4)
SCALE = np.float32(0.05)

BESIDE_ONNXRUNTIME = [
    Node("Clip", 7, X, min=-0.5, max=0.25),
    Node("Clip", 7, X, max=0.25),
    Node("Clip", 11, X, None, np.float32(0.25)),
    Node("PRelu", 7, X, reals(3, 1)),
    Node("Slice", 9, X, starts=[1, -3], ends=[LARGEST, -1], axes=[0, 2]),
    Node("Slice", 9, X, starts=[0, 1], ends=[1, 1000]),
    Node("Slice", 10, X, [-1], [SMALLEST], [2], [-3]),
    Node("Pad", 7, X, pads=[0, 1, 2, 1, 0, -1], value=1.5),
    Node("Pad", 7, X, pads=[0, 2, 1, 0, 1, 3], mode="reflect"),
    Node("Pad", 11, X, [0, -1, 2, 0, 2, -1], mode="edge"),
    Node("Pad", 11, X, [0, 1, 0, 0, 0, 2], np.array(3, "float32")),
    Node("Pad", 19, X, [7, 2], None, [1], mode="wrap"),
    Node("Split", 7, X, outputs=2, axis=2, split=[1, 3]),
    Node("Split", 11, X, outputs=3, axis=-2),
    Node("Squeeze", 7, reals(1, 3, 1), axes=[2]),
    Node("Squeeze", 11, reals(1, 3, 1)),
    Node("Unsqueeze", 11, X, axes=[-1, 1]),
    Node("Reshape", 7, X, [0, -1, 2]),
    Node("Flatten", 7, X, axis=3),
    Node("Expand", 8, reals(3, 1), [2, 1, 4]),
    Node("Tile", 7, X, [2, 0, 1]),
    Node("DepthToSpace", 7, reals(1, 8, 2, 3), blocksize=2),
    Node("SpaceToDepth", 7, reals(1, 2, 4, 6), blocksize=2),
    Node("Shape", 7, X),
    Node("TopK", 7, X, outputs=2, k=2, axis=1),
    Node("TopK", 10, whole([[1, 3, 3, 2, 3]], "float32"), [2], outputs=2),
    Node("TopK", 11, X, [0], outputs=2),
    Node("ArgMax", 7, whole([[1, 3, 3], [2, 2, 0]], "float32"), axis=1, keepdims=0),
    Node("Gather", 11, X, np.int64(-1), axis=1),
    Node("Gather", 11, X, whole([[-1, 0]], "int32"), axis=-1),
    Node("GatherElements", 11, X, whole([[[0, -1]], [[1, 2]]]), axis=1),
    Node("GatherND", 11, X, whole([[[1, -1]], [[0, 2]]])),
    Node("Scatter", 9, reals(2, 3), whole([[2, 0]]), reals(1, 2), axis=1),
    Node("OneHot", 11, whole([1, -1, 5]), np.int64(3), whole([2, 7], "float32"), axis=0),
    Node("Compress", 9, X, np.array([False, True]), axis=1),
    Node("NonZero", 9, np.zeros((2, 3), "float32")),
    Node("Unique", 11, whole([[2, 1], [1, 5], [2, 1], [1, 0]]), outputs=4, axis=0, sorted=0),
    Node("Range", 11, whole(10), whole(-3), whole(-4)),
    Node("Range", 11, np.int64(3), np.int64(1), np.int64(1)),
    Node("Dropout", 7, X, ratio=0.25),
    Node("Gemm", 7, reals(3, 2), reals(4, 3), reals(4), transA=1, transB=1, alpha=0.5, beta=2.0),
    Node("MatMul", 9, reals(3), X),
    Node("MatMul", 9, X, reals(4)),
    Node("MatMul", 9, reals(2, 0), reals(0, 3)),
    Node("Pow", 12, whole([3, -7, 2, 1]), whole([30, 3, 0, 99])),
    Node("Pow", 12, whole([4, 2, 10, 7], "int32"), whole([0.5, 5, 3, 1.5], "float32")),
    Node("Pow", 12, X, np.float32(3)),
    Node("ReduceMean", 11, whole([[1, 2, 4], [-1, -2, -4]], "int32"), axes=[1]),
    Node("ReduceSum", 11, X, axes=[0, -1], keepdims=0),
    Node("ReduceMax", 7, X),
    Node("ReduceL2", 13, X, axes=[1]),
    Node("ReduceLogSumExp", 13, X * 100, axes=[2]),
    Node("QuantizeLinear", 10, X * 5, SCALE, np.int8(3)),
    Node("DequantizeLinear", 10, codes(2, 3), SCALE),
    Node("DynamicQuantizeLinear", 11, np.zeros(3, "float32"), outputs=3),
    Node("MatMulInteger", 10, codes(2, 5, 19), codes(19, 3), np.uint8(9), codes(3)),
    Node(
        "QLinearMatMul",
        10,
        codes(4, 7),
        SCALE,
        np.uint8(130),
        codes(7, 3),
        SCALE,
        np.uint8(99),
        SCALE * 9,
        np.uint8(90),
    ),
]


@pytest.mark.parametrize("node", BESIDE_ONNXRUNTIME, ids=repr)
def test_a_node_agrees_with_onnxruntime(node):
    assert_agree(node.in_graphc(), node.in_onnxruntime())


def test_slices_clamp_as_onnxruntime_does():
    bounds = [SMALLEST, -7, -5, -2, 0, 3, 5, 2**31 - 2]
    for start, end, step in itertools.product([*bounds, LARGEST], bounds, [1, 2, -1, -3]):
        node = Node("Slice", 13, reals(5), [start], [end], [0], [step])
        assert_agree(interpreted(node), node.in_onnxruntime())


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 2)]),
        ("iji->j", [(3, 2, 3)]),
        ("bA,a", [(2, 3), (4,)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("i,,ijk->k", [(3,), (), (3, 2, 4)]),
        ("a...b,b->...", [(2, 3, 4), (4,)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    operands = [doubles(*shape) for shape in shapes]
    got = interpreted(Node("Einsum", 12, *operands, equation=equation))
    assert_agree(got, [np.asarray(np.einsum(equation, *operands))])


def test_reflection_goes_on_beyond_the_tensor():
    got = interpreted(Node("Pad", 19, reals(3, 1), [7, 2, 5, 0], mode="reflect"))
    assert_agree(got, [np.pad(reals(3, 1), [(7, 5), (2, 0)], "reflect")])


@pytest.mark.slow(reason="compiles a dozen kernels for each dtype")
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_keep_their_whole_range(dtype):
    a, b, places = codes(3, 37, dtype=dtype), codes(37, dtype=dtype) | 1, whole(np.arange(37) % 8, dtype)
    order = np.argsort(a, kind="stable")[:, :30]
    for node, *wanted in [
        (Node("Max", 13, a, b), np.maximum(a, b)),
        (Node("Less", 13, a, b), a < b),
        (Node("Mod", 13, a, b), a % b),
        (Node("BitwiseXor", 18, a, b), a ^ b),
        (Node("BitShift", 28, a, places, direction="RIGHT"), a >> places),
        (Node("BitShift", 28, a, places, direction="LEFT"), a << places),
        (Node("Sign", 13, a), np.sign(a)),
        (Node("Cast", 13, a, to=11), a.astype("float64")),
        (Node("CastLike", 15, a // 2 * 1.5, a), (a // 2 * 1.5).astype(dtype)),
        (Node("ReduceMin", 18, a, [1]), a.min(1, keepdims=True)),
        (Node("ArgMax", 13, a, axis=1, keepdims=0), a.argmax(1)),
        (Node("CumSum", 14, a, np.int64(1)), a.cumsum(1, dtype)),
        (Node("Einsum", 12, a, b, equation="ij,j"), a @ b),
        (Node("Pad", 18, b, [1, 0], b.max()), np.concatenate([b.max(keepdims=True), b])),
        (Node("TopK", 11, a, [30], outputs=2, largest=0), np.take_along_axis(a, order, 1), order),
    ]:
        assert_agree(node.in_graphc(), wanted)


@pytest.mark.parametrize(
    ("name", "elements", "length"),
    [
        *[(f"q{bits}_{kind}", 32, 4 * bits + 2 + 2 * kind) for bits in (4, 5, 8) for kind in (0, 1)],
        *zip(["q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "q8_k"], [256] * 6, [84, 110, 144, 176, 210, 292], strict=True),
        ("iq4_nl", 32, 18),
        ("mxfp4", 32, 17),
    ],
)
def test_packed_blocks_decode_as_in_the_reference(name, elements, length):
    node = Node("DequantizePacked", 29, codes(6 * length), format=f"gguf:{name}", shape=[3, 2 * elements])
    with np.errstate(all="ignore"):
        assert_agree(interpreted(node), ReferenceEvaluator(node.model()).run(None, node.feeds))


WITH_ZEROS = np.array([[2, 0, 3, -1], [0, 1.5, 0, 2], [0.5, 2, -3, 1]])
PLACES = whole([[0, 0, 2, 1], [0, 1, 2, 1]])

DIFFERENTIABLE = [
    *(Node(op, 24, doubles(7)) for op in ("Celu", "Gelu", "HardSwish", "Mish", "Selu", "Softplus", "Swish", "Shrink")),
    *(Node(f"Reduce{kind}", 18, doubles(3, 4), [1]) for kind in ("L1", "L2", "LogSumExp", "Max", "Mean", "Prod")),
    Node("ReduceMax", 18, np.array([1.0, 1.0, 0.0])),
    Node("Mod", 28, doubles(5), doubles(5, seed=1)),
    Node("Pad", 18, doubles(2, 3), [1, 0, 0, 2], np.array(0.5)),
    Node("Pad", 19, doubles(2, 3), [3, 0, 0, 4], mode="reflect"),
    Node("GatherND", 13, doubles(3, 4), whole([[2], [-1]])),
    Node("TopK", 11, doubles(3, 4), [2], outputs=2),
    Node("CumSum", 14, doubles(3, 4), np.int64(0), exclusive=1, reverse=1),
    Node("CumProd", 26, WITH_ZEROS, np.int64(1)),
    Node("CumProd", 26, WITH_ZEROS, np.int64(0), exclusive=1, reverse=1),
    Node("LogCumSumExp", 29, doubles(3, 4) * 20, axis=1),
    *(
        Node("ScatterElements", 29, doubles(3, 4), PLACES, doubles(2, 4), reduction=how)
        for how in ("max", "min", "mean")
    ),
    Node("ScatterElements", 18, WITH_ZEROS, PLACES, WITH_ZEROS[1:], reduction="mul"),
    Node("Einsum", 12, doubles(3, 3, 2), doubles(2, 4), equation="iij,jk->ki"),
    Node("Det", 11, doubles(2, 3, 3)),
    Node("Dropout", 13, doubles(20), np.float32(0.25), np.True_, seed=3),
]


@pytest.mark.parametrize("node", DIFFERENTIABLE, ids=repr)
def test_gradients_agree_with_finite_differences(node):
    fed = {name: prim.placeholder(name, x.shape, x.dtype) for name, x in node.feeds.items()}
    result = node.lowered(fed)[0]
    head = doubles(*result.shape, seed=2)
    for name, x in node.feeds.items():
        if x.dtype.kind == "f":
            (grad,) = evaluate(gradients([result], [prim.constant(head)], [fed[name]]), node.feeds)
            nudge = doubles(*x.shape, seed=3) * 1e-6
            above, below = (evaluate([result], node.feeds | {name: x + step})[0] for step in (nudge, -nudge))
            assert (grad * nudge).sum() == pytest.approx(((above - below) * head).sum() / 2, rel=1e-5)


N, T = Dimension("N", 2), Dimension("T", 3)


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        (Node("Slice", 13, X, [0], [LARGEST], [1]), (N, T, 4)),
        (Node("Slice", 13, X, [-1], [LARGEST], [1]), (N, 1, 4)),
        (Node("Slice", 13, X, [-1], [SMALLEST], [1], [-1]), (N, T, 4)),
        (Node("Reshape", 14, X, [0, -1, 2, 2]), (N, T, 2, 2)),
        (Node("Reshape", 14, X, [-1, 4]), (N * T, 4)),
        (Node("Gather", 13, X, np.int64(-1), axis=1), (N, 4)),
        (Node("Pad", 18, X, [0, 1, 0, 0, 2, 0]), (N, T + 3, 4)),
        (Node("Split", 18, X, outputs=2, num_outputs=2, axis=2), (N, T, 2)),
        (Node("Tile", 13, X, [1, 2, 1]), (N, 2 * T, 4)),
        (Node("MatMul", 13, X, reals(4)), (N, T)),
    ],
    ids=repr,
)
def test_common_shape_arithmetic_holds_for_all_sizes(node, shape):
    fed = {name: prim.placeholder(name, (N, T, 4)[-x.ndim :], x.dtype) for name, x in node.feeds.items()}
    with recording_guards() as guards:
        assert node.lowered(fed)[0].shape == shape
    assert not guards


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("Add", 13, X, reals(3)), r"\(2, 3, 4\) and \(3,\) do not broadcast"),
        (Node("Reshape", 14, X, whole([5, -1])), r"\(2, 3, 4\) cannot become \(5, -1\)"),
        (Node("Squeeze", 13, X, whole([1])), "its extent is not 1"),
        (Node("Slice", 13, X, [0], [1], [0], whole([0])), "a step cannot be 0"),
        (Node("Split", 13, X, whole([1, 2]), outputs=2), "add up to 2"),
        (Node("MatMul", 13, X, X), "cannot be multiplied"),
        (Node("Einsum", 12, X, X, equation="ijk,kji"), "'k' is 4 in one place and 2 in another"),
        (Node("Gather", 13, X, [2]), "the index 2 is out of range for 2 elements"),
        (Node("Gather", 13, X, whole([0, -3])), "Gather 'y0': the index -3 is out of range for 2 elements"),
        (Node("ScatterND", 13, X, whole([[2]]), reals(1, 3, 4)), "the index 2 is out of range for 2 elements"),
        (Node("TopK", 11, X, whole([5]), outputs=2), "k is 5"),
    ],
    ids=repr,
)
def test_a_misfit_is_explained(node, message):
    with pytest.raises(MXNetError, match=message):
        node.in_graphc()


@pytest.mark.slow(reason="compiles each node twice")
@pytest.mark.parametrize(
    "make",
    [
        lambda n, t: Node("Slice", 13, reals(n, t), [1, -3], [LARGEST, -1]),
        lambda n, t: Node("Slice", 13, reals(n, t), [-2], [-5], [1], [-2]),
        lambda n, t: Node("Pad", 19, reals(n, t), [0, 1, 0, 2], mode="wrap"),
        lambda n, t: Node("CenterCropPad", 18, reals(n, t), [3, 5]),
        lambda n, t: Node("Split", 18, reals(n, t), outputs=2, num_outputs=2, axis=1),
        lambda n, t: Node("NonZero", 13, reals(n, t) > 0),
        lambda n, t: Node("Unique", 11, codes(n, t, dtype="int8") // 32, outputs=4),
        lambda n, t: Node("Range", 11, whole(0.5, "float32"), whole(t, "float32"), whole(n / 4, "float32")),
    ],
)
def test_one_model_serves_changing_sizes(make):
    model = make(2, 3).model()
    for given in model.graph.input:
        for axis, dimension in enumerate(given.type.tensor_type.shape.dim):
            dimension.dim_param = f"{given.name}_{axis}"
    prepared = backend.prepare(model)
    for sizes in [(2, 3), (3, 7), (5, 20), (1, 2)]:
        node = make(*sizes)
        assert_agree(prepared.run(list(node.feeds.values())), node.in_onnxruntime())


def test_random_numbers_follow_their_laws():
    (uniform,) = Node("RandomUniform", 7, shape=[100, 100], low=2.0, high=4.0).in_graphc()
    (normal,) = Node("RandomNormalLike", 7, uniform, mean=1.0, scale=3.0).in_graphc()
    (flips,) = Node("Bernoulli", 15, np.full(10_000, 0.25, "float32")).in_graphc()
    (classes,) = Node("Multinomial", 7, np.log(whole([[1, 3]], "float32")), sample_size=10_000).in_graphc()
    assert 2 <= uniform.min() < 2.01 and 3.99 < uniform.max() < 4
    assert (normal.mean(), normal.std()) == pytest.approx((1, 3), abs=0.2)
    assert (flips.mean(), classes.mean()) == pytest.approx((0.25, 0.75), abs=0.03)


def test_a_seed_fixes_the_numbers():
    first, again, other = (Node("RandomNormal", 7, shape=[9], seed=seed).in_graphc()[0] for seed in (1.0, 1.0, 2.0))
    assert (first == again).all() and (first != other).all()


def test_old_dropout_drops_only_in_training():
    node, ones = Node("Dropout", 10, X, outputs=2, ratio=0.75), {"x0": prim.constant(np.ones(10_000, "float32"))}
    result, mask = evaluate(node.lowered(ones, is_train=True), {"key": whole([1, 2])})
    assert (result == mask * 4).all() and mask.mean() == pytest.approx(0.25, abs=0.03)
    assert all((x == 1).all() for x in evaluate(node.lowered(ones), {}))
