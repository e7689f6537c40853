"""Graph JSON: what is written, what old releases wrote, and damaged files."""

import json
import random

import numpy as np
import pytest

import graphc as mx

sym = mx.sym


def network():
    hidden = sym.BatchNorm(sym.FullyConnected(sym.var("données"), num_hidden=4, name="fc"), name="bn")
    return sym.concat(*hidden.split(2, name="halves"), dim=0, name="joined")


def node(op, name, *inputs, **rest):
    return {"op": op, "name": name, "inputs": [[i, 0] for i in inputs], **rest}


def graph(*nodes, **rest):
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]], **rest})


def test_the_written_form():
    text = network().tojson()
    written = json.loads(text)
    assert "données" in text  # MXNet cannot read \u escapes.
    assert written["nodes"][8] == {
        "op": "BatchNorm",
        "name": "bn",
        "inputs": [[3, 0, 0], [4, 0, 0], [5, 0, 0], [6, 0, 1], [7, 0, 1]],
    }
    assert (written["nodes"][9]["op"], written["nodes"][10]["inputs"]) == ("SliceChannel", [[9, 0, 0], [9, 1, 0]])
    assert (written["arg_nodes"], written["heads"]) == ([0, 1, 2, 4, 5, 6, 7], [[10, 0, 0]])
    assert written["attrs"] == {"mxnet_version": ["int", 10901]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_saved_file_loads_however_it_was_saved_again(tmp_path, encoding):
    path = tmp_path / "net-symbol.json"
    network().save(path)
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert sym.load(path).tojson() == network().tojson()


def test_a_graph_of_release_0_8_is_brought_up_to_date():
    variables = [node("null", name) for name in ("x", "gamma", "beta")]
    norm = node("BatchNorm", "bn", 0, 1, 2, param={"eps": "0.1"}, attr={"lr_mult": "2", "gamma_wd_mult": "0"})
    loaded = sym.load_json(graph(*variables, norm, node("argmax", "best", 3, param={"axis": "-1"})))
    assert loaded.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    attrs = loaded.attr_dict()
    assert (attrs["bn"]["__lr_mult__"], attrs["gamma"]["__wd_mult__"]) == ("2", "0")
    assert json.loads(attrs["bn_moving_var"]["__init__"]) == ["one", {}]
    assert loaded.infer_shape(x=(5, 3))[1] == [(1,)]
    assert sym.load_json(loaded.tojson()).tojson() == loaded.tojson()


def test_nodes_come_in_any_order_and_unreachable_ones_are_dropped():
    nodes = node("_MulScalar", "m", 2, attr={"scalar": "2"}), node("Unheard", "u"), node("null", "x")
    (output,) = sym.load_json(graph(*nodes, heads=[[0, 0]])).eval(x=mx.nd.array([3]))
    np.testing.assert_array_equal(output.asnumpy(), [6])


X = node("null", "x")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        ("<html>Not found</html>", "HTML"),
        ("version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (graph(X)[:-9], "truncated"),
        (graph(X).replace(":", "=", 1), "line 1, column 9"),
        ("[" * 100_000, "nesting"),
        ("{}", "nodes"),
        (graph(X, heads=[]), "no output"),
        (graph(node("relu", "a", 1), node("relu", "b", 0)), "cycle"),
        (graph(X, node("relu", "a", -1)), "out of range"),
        (graph(X, heads=[[0, 1]]), "output 1 of 'x'"),
        (graph(X, node("elemwise_add", "a", 0), attrs={"mxnet_version": ["int", 900]}), "has 1 inputs, but needs 2"),
        (graph(X, node("Concat", "a", 0, attrs={"num_args": "99999"})), "num_args"),
        (graph(X, node("split", "a", 0, attrs={"num_outputs": "9" * 15})), "num_outputs"),
        (graph(X, node("softmax", "a", 0, atrs={"axis": "0"})), "did you mean 'attrs'"),
        (graph(X, node("softmax", "a", 0, attrs={"axis": "len('')"})), "must be int"),
        (graph(node("null", "x", attrs={"__shape__": "big"})), "tuple of integers"),
        (
            graph(X, node("One", "a", 0), node("Two", "b", 1), node("One", "c", 2)),
            r"'One' \(2 nodes\), 'Two' \(1 node\)",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, contents, message):
    path = tmp_path / "bad.json"
    path.write_text(contents)
    with pytest.raises(mx.MXNetError, match=message) as caught:
        sym.load(path)
    assert "bad.json" in str(caught.value)


def test_a_later_error_names_the_file(tmp_path):
    network().save(tmp_path / "net.json")
    with pytest.raises(mx.MXNetError, match=r"(?s)FullyConnected 'fc'.*loaded from .*net\.json"):
        sym.load(tmp_path / "net.json").infer_shape((2, 3), (4, 9))


def test_mutated_files_load_or_are_refused_cleanly():
    rng, text, loaded = random.Random(0), network().tojson(), 0
    strays = [None, True, -1, 3, 2**70, 1.5, "", "null", "relu", "(1,", [], [[0, 0]], [[]], {}, {"axis": []}]
    for _ in range(1500):
        holder = mutated = json.loads(text)
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not holder[key] or not isinstance(holder[key], dict | list) or rng.random() < 0.15:
                break
            holder = holder[key]
        holder[key] = rng.choice(strays)
        try:
            sym.load_json(json.dumps(mutated)).infer_shape_partial((2, 3))
            loaded += 1
        except mx.MXNetError:
            pass
    assert 0 < loaded < 1500
