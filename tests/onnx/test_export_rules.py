"""The rules that write coarse ONNX operators: ONNX Runtime must compute from their nodes what graphc does."""

import numpy as np
import onnx
import onnxruntime
import pytest

import graphc as mx
from everyday import sampled
from graphc._ops import REGISTRY
from graphc._ops.attributes import as_text
from graphc.onnx._export import export
from graphc.onnx._export.builder import RULES
from operator_cases import Case, draw_case

LATER_OPSETS = (13, 16, 17, 20, 22, min(25, onnx.defs.onnx_opset_version()))
ON_ROUTINES = (
    *("_contrib_box_nms", "_contrib_MultiBoxDetection", "_contrib_MultiBoxTarget", "_contrib_bipartite_matching"),
    *("_contrib_MultiProposal", "_histogram", "CTCLoss"),
    *(f"_linalg_{name}" for name in ("trsm", "potrf", "potri", "inverse", "det", "slogdet", "gelqf")),
)
WITH_RULES = sorted(name for name, function in RULES.items() if ".rules." in function.__module__)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def case_of(name, *inputs, **attrs):
    return Case(*inputs, **attrs).having(name=name)


def own_outputs(case, arrays):
    """Through `nd`, where small calls compile nothing."""
    kind, function = REGISTRY[case.name], getattr(mx.nd._internal, case.name)
    inputs = [mx.nd.array(x, dtype=x.dtype) for x in arrays.values()]
    if kind.variadic:
        results = function(*inputs, **case.attrs)
    else:
        operator = kind.parse({key: as_text(value) for key, value in case.attrs.items()})
        results = function(**dict(zip(operator.slots, inputs, strict=False)), **case.attrs)
    return [y.asnumpy() for y in (results if isinstance(results, list) else [results])]


def exported(symbol, arrays, opset, shapes=None, params=None):
    shapes = {name: x.shape for name, x in arrays.items()} | (shapes or {})
    model = export(symbol, params or {}, shapes, {name: x.dtype for name, x in arrays.items()}, opset)
    onnx.checker.check_model(model, full_check=True)
    return model


def run(model, arrays):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    return session.run(None, {x.name: arrays[x.name] for x in session.get_inputs()})


def op_types(model):
    return [node.op_type for node in model.graph.node]


def compare(case, model, arrays):
    for got, want in zip(run(model, arrays), own_outputs(case, arrays), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=2e-5, strict=True, err_msg=repr(case))


def check(case, opset, dtype=np.float32):
    arrays = case.arrays(dtype)
    compare(case, exported(case.symbol(), arrays, opset), arrays)


def check_drawn(name, opset):
    case = draw_case(name, opset)
    if not case.is_random:
        check(case, opset)


@pytest.mark.parametrize("name", [*WITH_RULES, *ON_ROUTINES])
def test_random_attributes(name):
    check_drawn(name, 11)


@pytest.mark.slow(reason="exports each operator at six opsets")
@pytest.mark.parametrize("name", [*WITH_RULES, *ON_ROUTINES])
def test_random_attributes_at_later_opsets(name):
    for opset in LATER_OPSETS:
        check_drawn(name, opset)


def detections(batch, count, classes=3):
    """Crowded boxes on a coarse grid, so that scores tie, overlaps meet thresholds and some boxes are inside out."""
    rng = np.random.default_rng([batch, count])
    corners = rng.integers(0, 4, (batch, count, 2))
    sizes, scores = rng.integers(-1, 5, corners.shape), rng.integers(-1, 6, (batch, count, 1)) / 5
    ids = rng.integers(-1, classes, scores.shape) * 10**6
    return np.concatenate([ids, scores, corners, corners + sizes], 2).astype(np.float64)


def regions(n):
    return np.array([[0, 0.5, 1.5, 4.5, 5], [n - 1, -3, 2, 30, 4], [-1, 0, 0, 3, 3], [n, 0, 0, 3, 3], [0, 2, 2, 2, 2]])


def images(n):
    return normal(n, 4, n + 5, 2 * n + 4)


def recurrent(mode, gates, n):
    states = [normal(2, n, 3) + i for i in range(1 + (mode == "lstm"))]
    lengths = np.arange(n, dtype=np.float32) * 2  # The first sample makes no step, and the last may claim too many.
    return normal(n + 2, n, 4), normal(2 * gates * 3 * 9), *states, lengths


IMAGES = {"x0": ("N", 4, "H", "W")}
VECTORS = [normal(4) + i for i in (0, 1, 2, 9)]
FILTERS = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "num_filter": 4, "no_bias": True}
WINDOWS = {"kernel": (3, 3), "stride": (2, 2), "pooling_convention": "full"}
BINS = {"pooled_size": (2, 3), "spatial_scale": 1}
RECURRENT = {
    "state_size": 3,
    "num_layers": 1,
    "bidirectional": True,
    "state_outputs": True,
    "use_sequence_length": True,
}


def on_images(op_type, name, *others, **attrs):
    return op_type, name, lambda n: (images(n), *others), IMAGES, attrs


def on_sequences(op_type, mode, gates):
    states = {f"x{i}": (2, "N", 3) for i in range(2, 3 + (mode == "lstm"))}
    shapes = {"x0": ("T", "N", 4), **states, f"x{len(states) + 2}": ("N",)}
    return op_type, "RNN", lambda n: recurrent(mode, gates, n), shapes, RECURRENT | {"mode": mode}


COARSE = [
    on_images("Conv", "Convolution", normal(4, 4, 3, 3), **FILTERS),
    on_images("ConvTranspose", "Deconvolution", normal(4, 4, 3, 3), adj=(1, 0), **FILTERS),
    on_images("BatchNormalization", "BatchNorm", *VECTORS),
    on_images("InstanceNormalization", "InstanceNorm", *VECTORS[:2]),
    on_images("InstanceNormalization", "GroupNorm", normal(2), normal(2), num_groups=2),
    on_images("LayerNormalization", "LayerNorm", *VECTORS[:2], axis=1),
    on_images("LRN", "LRN", nsize=3, alpha=0.5),
    on_images("MaxPool", "Pooling", pad=(1, 1), **WINDOWS),
    on_images("AveragePool", "Pooling", pool_type="avg", **WINDOWS),
    on_images("GlobalAveragePool", "Pooling", pool_type="avg", global_pool=True),
    on_images("PRelu", "LeakyReLU", VECTORS[0], act_type="prelu"),
    on_images("Softmax", "softmax", axis=1),
    on_images("Resize", "UpSampling", scale=3, sample_type="nearest"),
    on_images("Resize", "_contrib_BilinearResize2D", scale_height=1.5, scale_width=0.5, align_corners=False),
    (
        "Gemm",
        "FullyConnected",
        lambda n: (normal(n, 2, 2), normal(4, 4), normal(4)),
        {"x0": ("N", 2, 2)},
        {"num_hidden": 4},
    ),
    ("Gather", "take", lambda n: (normal(n, 2), normal(9) * 4), {"x0": ("N", 2)}, {}),
    ("GridSample", "BilinearSampler", lambda n: (images(n), normal(n, 2, 3, 3)), IMAGES | {"x1": ("N", 2, 3, 3)}, {}),
    ("MaxRoiPool", "ROIPooling", lambda n: (images(n), regions(n)), IMAGES, BINS),
    ("RoiAlign", "_contrib_ROIAlign", lambda n: (images(n), regions(n)), IMAGES, BINS | {"aligned": True}),
    (
        *("NonMaxSuppression", "_contrib_box_nms", lambda n: (detections(n, 9 * n),)),
        *({"x0": ("N", "boxes", 6)}, {"id_index": 0, "topk": 20}),
    ),
    on_sequences("LSTM", "lstm", 4),
    on_sequences("GRU", "gru", 3),
    on_sequences("RNN", "rnn_relu", 1),
]


@pytest.mark.parametrize(("op_type", "name", "inputs", "shapes", "attrs"), COARSE, ids=[row[0] for row in COARSE])
@pytest.mark.slow(reason="compiles each operator at three sizes")
def test_one_coarse_node_serves_every_size(op_type, name, inputs, shapes, attrs):
    cases = [case_of(name, *inputs(n), **attrs) for n in (1, 2, 5)]
    model = exported(cases[0].symbol(), cases[0].arrays(np.float32), 18, shapes)
    assert op_type in op_types(model)
    for case in cases:
        compare(case, model, case.arrays(np.float32))


@pytest.mark.parametrize("dtype", sampled([np.float32, np.float64], 1))
@pytest.mark.parametrize("threshold", [-1, 0, 0.25, 0.5, 1])
def test_suppression_with_ties_and_inside_out_boxes(threshold, dtype):
    for attrs in ({}, {"id_index": 0}, {"id_index": 0, "valid_thresh": 9}):
        check(case_of("_contrib_box_nms", detections(2, 30), overlap_thresh=threshold, **attrs), 11, dtype)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [
        ("ROIPooling", BINS),
        ("_contrib_ROIAlign", BINS),
        ("_contrib_ROIAlign", BINS | {"aligned": True}),
        ("_contrib_ROIAlign", {"pooled_size": (2, 2), "spatial_scale": 0.5, "position_sensitive": True}),
        ("_contrib_PSROIPooling", {"pooled_size": 2, "spatial_scale": 0.5, "output_dim": 1}),
    ],
)
def test_regions_are_pooled_in_a_loop_where_no_node_runs(name, attrs):
    case = case_of(name, images(2), regions(2), **attrs)
    model = exported(case.symbol(), arrays := case.arrays(np.float32), 22, IMAGES | {"x1": ("R", 5)})
    assert "Loop" in op_types(model)
    compare(case, model, arrays)


def test_multibox_detection_drops_a_box_just_at_the_threshold():
    anchors, chances = np.float32([[[0, 0, 1, 1], [0, 0, 1, 0.5]]]), np.float32([[[0.125, 0.25], [0.875, 0.75]]])
    case = case_of("_contrib_MultiBoxDetection", chances, np.zeros((1, 8)), anchors)
    model = exported(case.symbol(), arrays := case.arrays(np.float32), 11)
    assert "NonMaxSuppression" in op_types(model)
    assert run(model, arrays)[0].tolist() == [[[0, 0.875, 0, 0, 1, 1], [-1, 0.75, 0, 0, 1, 0.5]]]


def test_prelu_slopes_follow_the_channels():
    slopes, arrays = np.float32([1, 2, 3, 4]), {"data": -np.ones((1, 4, 4, 4), np.float32)}
    symbol = mx.sym.LeakyReLU(mx.sym.var("data"), act_type="prelu", name="p")
    (got,) = run(exported(symbol, arrays, 13, params={"p_gamma": slopes}), arrays)
    np.testing.assert_array_equal(got, arrays["data"] * slopes[:, None, None])


@pytest.mark.parametrize(("fix_gamma", "scale"), [(True, 1), (False, 0.5)])
def test_a_fixed_gamma_is_one_whatever_is_stored(fix_gamma, scale):
    stored = {"gamma": 0.5, "beta": 0, "moving_mean": 0, "moving_var": 0.75}
    params = {f"bn_{name}": np.full(3, value, np.float32) for name, value in stored.items()}
    symbol = mx.sym.BatchNorm(mx.sym.var("data"), eps=0.25, fix_gamma=fix_gamma, name="bn")
    model = exported(symbol, arrays := {"data": normal(2, 3, 2, 2)}, 13, params=params)
    assert op_types(model) == ["BatchNormalization"]
    np.testing.assert_allclose(run(model, arrays)[0], arrays["data"] * scale, rtol=1e-6)


def test_softmax_at_opset_11_keeps_to_its_axis():
    arrays = {"data": normal(2, 3, 4)}
    (got,) = run(exported(mx.sym.softmax(mx.sym.var("data"), axis=1), arrays, 11), arrays)
    np.testing.assert_allclose(got, np.exp(arrays["data"]) / np.exp(arrays["data"]).sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("opset", [11, 18])
def test_a_border_of_zeros_wins_a_max_pool(opset):
    arrays = {"data": -np.ones((1, 1, 3, 3), np.float32)}
    padded = mx.sym.pad(mx.sym.var("data"), mode="constant", pad_width=(0, 0, 0, 0, 1, 1, 1, 1))
    (got,) = run(exported(mx.sym.Pooling(padded, kernel=(3, 3)), arrays, opset), arrays)
    assert got[0, 0].tolist() == [[0, 0, 0], [0, -1, 0], [0, 0, 0]]


def test_the_weights_of_an_lstm_are_reordered_ahead_of_time():
    symbol = mx.sym.RNN(*map(mx.sym.var, ("data", "weights", "h", "c")), mode="lstm", state_size=3, num_layers=2)
    arrays = {"data": normal(5, 2, 3), "h": normal(2, 2, 3), "c": normal(2, 2, 3)}
    graph = exported(symbol, arrays, 18, params={"weights": normal(192)}).graph
    layers = [node for node in graph.node if node.op_type == "LSTM"]
    assert len(layers) == 2
    assert {name for node in layers for name in node.input[1:4]} <= {x.name for x in graph.initializer}
