"""Module feeds an imported graph in the dtypes that its file declares."""

import numpy as np
import onnx

import graphc as mx


def test_an_integer_input_stays_one_behind_a_float32_iterator(tmp_path):
    text = """
        <ir_version: 8, opset_import: ["": 17]>
        lookup (int64[N] ids) => (float[N, 2] rows) <float[3, 2] table = {0, 1, 2, 3, 4, 5}>
        { rows = Gather(table, ids) }
    """
    onnx.save(onnx.parser.parse_model(text), tmp_path / "lookup.onnx")
    net, args, states = mx.contrib.onnx.import_model(str(tmp_path / "lookup.onnx"))
    batches, module = mx.io.NDArrayIter({"ids": np.array([2, 0])}, batch_size=2), mx.mod.Module(net, ["ids"], None)
    module.bind(batches.provide_data, for_training=False)
    module.set_params(args, states)
    assert module.predict(batches).asnumpy().tolist() == [[4, 5], [0, 1]]
