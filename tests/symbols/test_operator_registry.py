"""What comes from an operator's one definition: signatures, manuals, attribute parsing and lowering."""

import inspect
import json

import numpy as np
import pytest

import graphc as mx
from graphc._ir import prim
from graphc._ops import REGISTRY, Lowering, apply
from graphc_runtime.extents import Dimension, recording_guards

x = mx.sym.var("x")


def test_every_operator_has_a_function_and_a_manual_of_its_own():
    for spelling, kind in REGISTRY.items():
        function = getattr(mx.sym._internal if spelling.startswith("_") else mx.sym, spelling)
        assert function.__name__ == spelling
        assert vars(kind)["__doc__"].split("\n")[0] in function.__doc__


def test_signatures_follow_mxnets_order():
    expected = "data weight bias num_hidden no_bias flatten name attr out kwargs"
    assert list(inspect.signature(mx.sym.FullyConnected).parameters) == expected.split()
    assert mx.sym.Flatten(x, "flat").name == "flat"
    with pytest.raises(TypeError, match="both by position and by name"):
        mx.sym.relu(x, data=x)


@pytest.mark.parametrize("text", ["(3, 2)", "[3,2]", "(3L, 2L)", " ( 3 , 2 , ) "])
def test_tuple_spellings(text):
    assert REGISTRY["Pooling"].parse({"kernel": text}).kernel == (3, 2)


@pytest.mark.parametrize("text", ["(3,,2)", "(3, 2", "(3.5, 2)", "(1+2, 2)", "((3, 2))", "(,)", "9" * 5000, ""])
def test_bad_tuples_are_refused(text):
    with pytest.raises(mx.MXNetError, match="must be tuple of int"):
        REGISTRY["Pooling"].parse({"kernel": text})


def test_python_values_are_stored_as_text_that_mxnet_reads():
    layer = mx.sym.Convolution(x, kernel=np.array([3, 3]), pad=(np.int64(1), 1.0), stride=None, num_filter=64 / 2)
    stored = json.loads(layer.astype(np.float16).tojson())["nodes"]
    assert stored[-2]["attrs"] == {"kernel": "[3, 3]", "pad": "(1, 1)", "num_filter": "32"}
    assert stored[-1]["attrs"] == {"dtype": "float16"}
    assert (x * True).attr("scalar") == "1"


def test_operators_are_equal_when_their_settings_are():
    parse = REGISTRY["_div_scalar"].parse
    assert parse({"scalar": "0.5"}) == parse({"scalar": "5e-1", "__note__": "a"})
    assert parse({"scalar": "0.0"}) != parse({"scalar": "-0.0"})


@pytest.mark.parametrize(
    ("name", "attributes", "others"),
    [
        (
            "Convolution",
            {"kernel": "(3, 3)", "pad": "(1, 1)", "stride": "(2, 2)", "num_filter": "4"},
            [(4, 3, 3, 3), (4,)],
        ),
        ("Pooling", {"kernel": "(3, 3)", "pad": "(1, 1)", "pool_type": "avg", "count_include_pad": "0"}, []),
        ("Pooling", {"global_pool": "1"}, []),
        ("BatchNorm", {}, [(3,)] * 4),
        ("broadcast_add", {}, [(1, 3, 1, 1)]),
        ("Reshape", {"shape": "(0, -1)"}, []),
        ("Dropout", {}, []),
    ],
)
def test_lowering_asks_nothing_of_batch_and_image_sizes(name, attributes, others):
    shapes = [(Dimension("N", 1), 3, Dimension("H", 8), Dimension("W", 8)), *others]
    inputs = [prim.placeholder(str(i), shape, np.float32) for i, shape in enumerate(shapes)]
    with recording_guards() as guards:
        (output,) = apply(REGISTRY[name].parse(attributes), inputs, Lowering(is_train=True))
    assert output.shape[0] == shapes[0][0]
    assert not guards
