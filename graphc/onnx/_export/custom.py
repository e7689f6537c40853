"""Running a user's converter, and taking its nodes into the graph."""

from collections.abc import Mapping, Sequence

import onnx

from graphc._ir import Value
from graphc._ir.compound import Spec
from graphc._ops import Operator, OperatorError
from graphc._ops.custom import Custom
from graphc._ops.slots import Dims, Shapes
from graphc.onnx._converters import CONVERTERS, ExportNode
from graphc.onnx._export.builder import Builder, Measured, node
from graphc_runtime.extents import Atom, Extent, evaluate, recording_guards, typical, variables_of


def converter_name(operator: Operator) -> str | None:
    names = (operator.op_type,) if isinstance(operator, Custom) else (operator.name, *getattr(operator, "aliases", ()))
    return next((name for name in names if name in CONVERTERS), None)


def converted(
    b: Builder,
    operator: Operator,
    inputs: Sequence[Value],
    name: str,
    attrs: Mapping[str, str],
    domains: dict[str, int],
) -> list[Value] | None:
    """The outputs by the user's converter, if there is one and it does not decline. It adds to `domains`."""
    if (key := converter_name(operator)) is None:
        return None
    converter, versions = CONVERTERS[key]
    layer = ExportNode(
        name=name,
        attrs=attrs,
        opset=b.opset,
        inputs=tuple(f"{name}/input{i}" for i in range(len(inputs))),
        outputs=tuple(f"{name}/output{i}" for i in range(operator.output_count)),
        input_shapes=tuple(tuple(n if isinstance(n, int) else None for n in x.shape) for x in inputs),
        input_dtypes=tuple(x.dtype for x in inputs),
    )
    if (protos := converter(layer)) is None:
        return None
    if not isinstance(protos, list | tuple) or not all(isinstance(proto, onnx.NodeProto) for proto in protos):
        raise OperatorError(f"its converter returned {protos!r:.100}, but must return a list of onnx.NodeProto")
    specs = dict(zip(layer.outputs, output_specs(b, operator, inputs), strict=True))
    tensors = dict(zip(layer.inputs, inputs, strict=True))
    for proto in protos:
        if proto.domain:
            domains[proto.domain] = versions.get(proto.domain, 1)
        _check(proto, tensors, b.opset)
        # Only the layer's outputs are looked into, so the other tensors need no true shape or dtype.
        made = [specs.get(output, ((), "float32")) for output in proto.output]
        reads = [tensors.get(x) for x in proto.input]
        results = node(proto.op_type, reads, made, proto.domain, **{f"_{x.name}": x for x in proto.attribute})
        tensors |= {output: x for output, x in zip(proto.output, results, strict=True) if output}
    if missing := [output for output in layer.outputs if output not in tensors]:
        raise OperatorError(f"its converter does not write {missing[0]!r}; write each of node.outputs")
    return [tensors[output] for output in layer.outputs]


def _check(proto: onnx.NodeProto, tensors: Mapping[str, Value], opset: int) -> None:
    for name in proto.input:
        if name and name not in tensors:
            raise OperatorError(f"its converter reads {name!r}, which is neither in node.inputs nor written earlier")
    if any(x.type in (x.GRAPH, x.GRAPHS) for x in proto.attribute):
        raise OperatorError(f"its converter wrote a {proto.op_type} with a subgraph, which is not supported")
    if not proto.domain:
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
        try:
            onnx.checker.check_node(proto, context)
        except onnx.checker.ValidationError as error:
            raise OperatorError(f"its converter wrote an invalid node: {' '.join(str(error).split())}") from None


def output_specs(b: Builder, operator: Operator, inputs: Sequence[Value]) -> list[Spec]:
    """A CustomOp infers shapes from plain numbers, so it is asked at several sizes, to see which extents vary."""
    extents = list(dict.fromkeys(n for x in inputs for n in x.shape if variables_of(n)))
    if not isinstance(operator, Custom) or not extents:
        return b.outputs
    with recording_guards() as guards:
        specs = b.outputs
        guards.clear()
    variables = sorted({x for n in extents for x in variables_of(n)}, key=lambda x: x.key)
    trials: list[tuple[dict[Atom, int], list[Dims | None]]] = []
    for group in (variables, *([x] for x in variables)):
        sizes = {x: typical(x) * (3 if x in group else 1) for x in variables}
        given: list[Dims | None] = [tuple(evaluate(n, sizes) for n in x.shape) for x in inputs]
        shapes = Shapes(operator.positions, given + [None] * operator.output_count)
        try:
            operator.infer_shapes(shapes)
        except OperatorError:
            continue
        trials.append((sizes, shapes.values[len(inputs) :]))

    def general(output: int, axis: int, size: Extent) -> Extent:
        seen = [(sizes, (found[output] or ())[axis : axis + 1]) for sizes, found in trials]
        fitting = (n for n in (size, *extents) if all((evaluate(n, sizes),) == got for sizes, got in seen))
        return next((n for n in fitting if seen and typical(n) == typical(size)), Measured(typical(size)))

    return [(tuple(general(i, *pair) for pair in enumerate(shape)), dtype) for i, (shape, dtype) in enumerate(specs)]
