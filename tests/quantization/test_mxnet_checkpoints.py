"""Checkpoints that MXNet quantized, as tools/record_quantized_checkpoints.py recorded them."""

import json
from pathlib import Path

import numpy as np
import pytest

import graphc as mx
from quantized_models import error, in_onnx_runtime

with np.load(Path(__file__).with_name("mxnet_checkpoints.npz")) as file:
    RECORDED = dict(file)


def checkpoint(way):
    params = {name.rpartition("/")[2]: x for name, x in RECORDED.items() if name.startswith(f"{way}/params/")}
    return mx.Model(mx.sym.load_json(RECORDED[f"{way}/graph"].tobytes().decode()), params)


@pytest.mark.parametrize("way", ["fused", "fused_by_channel", "fused_uncalibrated", "plain"])
def test_results_are_within_mxnets_own_rounding(way, tmp_path):
    found = in_onnx_runtime(checkpoint(way), tmp_path, data=RECORDED["x"])
    assert 0 < error(found, RECORDED["float"]) < 0.02
    assert error(found, RECORDED.get(f"{way}/output", found)) < 0.03


@pytest.mark.slow("it compiles a convolutional network")
def test_a_module_binds_it():
    model, x = checkpoint("fused"), RECORDED["x"]
    module = mx.mod.Module(model.symbol, label_names=None)
    module.bind([("data", x.shape)], for_training=False)
    module.set_params(model.arg_params, model.aux_params)
    assert error(module.predict(mx.nd.array(x)).asnumpy(), RECORDED["fused/output"]) < 0.03


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph, number: graph["nodes"][number]["inputs"].pop(), "_sg_mkldnn_conv .* inputs, but needs"),
        (lambda graph, number: graph["nodes"][number].pop("subgraphs"), "needs one subgraph"),
        (lambda graph, number: graph.update(heads=[[number, 0, 0]]), "dequantize them first"),
    ],
)
def test_graphs_that_cannot_be_restated(damage, message):
    graph = json.loads(RECORDED["fused/graph"].tobytes())
    damage(graph, [node["op"] for node in graph["nodes"]].index("_sg_mkldnn_conv"))
    with pytest.raises(mx.MXNetError, match=message):
        mx.sym.load_json(json.dumps(graph))
