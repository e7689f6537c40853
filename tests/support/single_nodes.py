"""One ONNX node, as a model to run or as a lowering to look into."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from graphc._ir import Value, prim
from graphc._ops.onnx.base import OnnxNode, lowering_of
from graphc._ops.operator import Lowering
from graphc.onnx import backend
from onnx_models import require_opset


class Node:
    """An input that is a numpy array is fed at run time. A list or a numpy scalar is a constant, and None is absent."""

    def __init__(self, op, opset, *inputs, outputs=1, **attributes):
        self.op, self.opset, self.inputs, self.outputs, self.attributes = op, opset, inputs, outputs, attributes
        self.feeds = {f"x{i}": x for i, x in enumerate(inputs) if isinstance(x, np.ndarray)}

    def __repr__(self):
        return f"{self.op}-{self.opset}"

    def model(self):
        require_opset(self.opset)
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        results = [f"y{i}" for i in range(self.outputs)]
        constants = [
            numpy_helper.from_array(_constant(x), name)
            for name, x in zip(names, self.inputs, strict=True)
            if name and name not in self.feeds
        ]
        graph = helper.make_graph(
            [
                *(helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in constants),
                helper.make_node(self.op, names, results, name="tested", **self.attributes),
            ],
            "one node",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in self.feeds.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def in_graphc(self):
        return list(backend.prepare(self.model()).run(list(self.feeds.values())))

    def in_onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(self.model().SerializeToString(), options).run(None, self.feeds)

    def lowered(self, fed, is_train=False):
        """The outputs as Values, given a Value for each input that is fed."""
        require_opset(self.opset)
        schema = onnx.defs.get_schema(self.op, self.opset).attributes.items()
        defaults = {name: helper.get_attribute_value(a.default_value) for name, a in schema if a.default_value.type}
        defaults = {name: value.decode() if isinstance(value, bytes) else value for name, value in defaults.items()}
        node = OnnxNode(self.op, self.opset, self.attributes, defaults, self.outputs, Lowering(is_train))
        inputs = [
            None if x is None else fed[f"x{i}"] if f"x{i}" in self.feeds else prim.constant(_constant(x))
            for i, x in enumerate(self.inputs)
        ]
        results = lowering_of("", self.op, self.opset)(node, *inputs)
        return [results] if isinstance(results, Value) else list(results)


def _constant(x):
    return np.array(x, np.int64) if isinstance(x, list) else np.asarray(x)
