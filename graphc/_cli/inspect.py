"""List a model's inputs, outputs, layers, parameters and FLOPs.

FLOPs are those of matrix products and convolutions, two for each multiply-add.
They and the layers' shapes need the size of every input.

--html also compiles and times the model, and writes one page that needs no
network: the graph before and after fusion, the memory plan, and all layers.
"""

import argparse
import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import graphc
from graphc._cli import feeding, options, saving
from graphc._cli.console import Report, UsageError, quantity, shape_text, shortened, table, working
from graphc._ir import Value, prim
from graphc._ir.value import topological_order
from graphc._models.interface import TensorInfo, as_pattern
from graphc._network import inference
from graphc._network.network import Network
from graphc._ops import Lowering
from graphc._ops.questions import UnansweredError
from graphc._ops.slots import complete
from graphc._pictures.networks import LITERAL, operator_name
from graphc_runtime.extents import Extent, product

EXAMPLES = """
graphc inspect model.onnx
graphc inspect resnet-symbol.json --shape data=1,3,224,224
graphc inspect bert.onnx --shape input_ids=1,128 --summary
graphc inspect resnet.onnx --shape 1,3,224,224 --html resnet.html
"""

_WIDEST_VALUE = 70


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser)
    parser.add_argument("--summary", action="store_true", help="leave out the table of layers")
    add = parser.add_argument_group("the page").add_argument
    add("--html", metavar="FILE", help="write it to this file, in place of the table of layers")
    add("--seconds", type=options.positive_number, metavar="S", help="time the model so long; default: 1")
    add("--threads", type=options.whole_number(1), metavar="N", help="default: all cores")
    feeding.add_input_option(parser, f"for the page, {feeding.IN_PLACE_OF_RANDOM}")


def _load(args: argparse.Namespace) -> tuple[graphc.Model, frozenset[str]]:
    """The model, and the parameters that it lacks: a graph can be inspected without them."""
    try:
        return options.load_model(args), frozenset()
    except FileNotFoundError:
        if args.params or options.is_preprocessed(args) or not os.path.isfile(args.model) or args.model[-5:] != ".json":
            raise
    model = graphc.Model(graphc.sym.load(args.model))
    model = model.cut(layers) if (layers := options.cut_layers(args)) else model
    return model, model._network.parameters


def execute(args: argparse.Namespace) -> Report:
    if args.html is not None:
        saving.check_destination(args.html, args)
    elif stray := [name for name in ("seconds", "threads", "input") if getattr(args, name)]:
        raise UsageError(f"--{stray[0]} is for the page; add --html FILE.")
    model, absent = _load(args)
    inputs = options.stated_inputs(model, args, absent)
    if args.html is None:
        report = _survey(model, absent, inputs, args)
    else:
        from graphc._cli import inspect_page  # It loads LLVM.

        given = feeding.read_inputs(args.input, inputs, args)
        inputs = options.with_shapes(inputs, {name: array.shape for name, array in given.items()})
        arrays = feeding.arrays_for(list(map(_one_sample, inputs)), args)
        inputs = [info._replace(shape=arrays[info.name].shape) for info in inputs]
        report = _survey(model, absent, inputs, args) | {"html": args.html}
        inspect_page.write_page(model, absent, arrays, report, args)
    return {key: value for key, value in report.items() if key != "layers" or not args.summary}


def _survey(model: graphc.Model, absent: frozenset[str], inputs: list[TensorInfo], args: argparse.Namespace) -> Report:
    network = model._network
    params = {name: array._tensor.array for name, array in model.params.items()}
    measured = list(map(_one_sample, inputs))
    if open_inputs := [info for info, sample in zip(inputs, measured, strict=True) if not options.is_sized(sample)]:
        measured = inputs
    with working("Inferring shapes"):
        survey = model._survey(measured)
        flops = [None] * len(network.steps) if open_inputs else _flops_by_step(network, survey)

    tensors = {tensor: name for name, tensor in network.variables.items() if name in params or name in absent}
    sizes = {t: product(shape) if complete(shape := survey.shapes[t]) else None for t in tensors}
    uncounted = dict(sizes)  # A shared parameter counts for the first layer that reads it.
    layers = [
        {
            "name": node.name,
            "operator": operator_name(node),
            "shapes": [as_pattern(survey.shapes[tensor]) for tensor in slots[operator.input_count :]],
            "parameters": _total([uncounted.pop(tensor) for tensor in slots if tensor in uncounted]),
            "flops": count,
        }
        for (node, operator, slots), count in zip(network.steps, flops, strict=True)
        if operator.name != LITERAL
    ]
    outputs = model.outputs
    if args.shape or not (open_inputs or measured != inputs):
        known = model._survey(inputs) if measured != inputs else survey
        shapes = (as_pattern(known.shapes[tensor]) for tensor in network.outputs)
        outputs = [info._replace(shape=shape) for info, shape in zip(outputs, shapes, strict=True)]
    report: Report = {
        "inputs": list(map(_tensor, inputs)),
        "outputs": list(map(_tensor, outputs)),
        "metadata": model.metadata,
        "operators": dict(Counter(layer["operator"] for layer in layers).most_common()),
        "parameters": _total(list(sizes.values())),
        "parameter_bytes": None if absent else sum(x.nbytes for x in params.values()),
        "flops": _total(flops),
    }
    if open_inputs:
        report["note"] = options.missing_shape(open_inputs[0])
    elif report["flops"] is None:
        report["note"] = "Some sizes depend on the data"
    elif measured != inputs:
        report["note"] = "Layers and FLOPs are for a batch of 1; pass --shape for another"
    return report | {"layers": layers}


def _one_sample(info: TensorInfo) -> TensorInfo:
    return info._replace(shape=(1, *info.shape[1:])) if info.shape and not isinstance(info.shape[0], int) else info


def _tensor(info: TensorInfo) -> Report:
    return {"name": info.name, "shape": info.shape, "dtype": None if info.dtype is None else info.dtype.name}


def _total(counts: Sequence[Extent | None]) -> int | None:
    known = [count for count in counts if isinstance(count, int)]
    return sum(known) if len(known) == len(counts) else None


def _flops_by_step(network: Network, survey: inference.Survey) -> list[int | None]:
    """Counted on the primitives, so no operator needs a rule. None where a size depends on data."""
    values = {
        tensor: prim.placeholder(name, shape, survey.dtypes[tensor] or "float32")
        for name, tensor in network.variables.items()
        if complete(shape := survey.shapes[tensor])
    }
    context, seen, counts = Lowering(is_train=False), set[Value](), list[int | None]()
    for step in network.steps:
        reads, writes = step.tensors[: step.operator.input_count], step.tensors[step.operator.input_count :]
        context.deduced_shape = shape if complete(shape := survey.shapes[writes[0]]) else None
        counts.append(None)
        if all(tensor in values for tensor in reads) and not (step.operator.deduces_shape and not complete(shape)):
            with suppress(UnansweredError):
                step.lower(context, values)
                counts[-1] = _total([_flops([values[tensor] for tensor in writes], seen)])
    return counts


def _flops(results: Sequence[Value], seen: set[Value]) -> Extent:
    total: Extent = 0
    for value in topological_order(results, seen):
        if value.op == "matmul":
            total += 2 * value.size * value.inputs[0].shape[-1]
        elif value.op in ("conv", "conv_input_grad"):
            positions = value if value.op == "conv" else value.inputs[0]
            total += 2 * positions.size * product(value.inputs[1].shape[1:])
        elif value.op == "loop":
            total += value.attrs.limit * _flops(value.attrs.body.results, seen)
    return total


def _count(number: int | None) -> str:
    return "?" if number is None else f"{number:,}" if number else ""


def _shapes(shapes: Sequence[Sequence[object] | None]) -> str:
    return " ".join(map(shape_text, shapes[:3])) + " ..." * (len(shapes) > 3)


def describe(report: Report) -> list[str]:
    lines = []
    if "layers" in report and "html" not in report:
        rows = [
            (x["name"], x["operator"], _shapes(x["shapes"]), _count(x["parameters"]), _count(x["flops"]))
            for x in report["layers"]
        ]
        lines += ["Layers", *table([("name", "operator", "output", "parameters", "FLOPs"), *rows], right=(3, 4))]
    for part in "inputs", "outputs":
        lines += [part.title(), *table((x["name"], x["dtype"] or "?", shape_text(x["shape"])) for x in report[part])]
    if report["metadata"]:
        texts = ((key, json.dumps(value, ensure_ascii=False)) for key, value in report["metadata"].items())
        lines += ["Metadata", *table((key, shortened(text, _WIDEST_VALUE)) for key, text in texts)]
    size, flops, operators = report["parameter_bytes"], report["flops"], report["operators"]
    commonest = ", ".join(f"{count} {name}" for name, count in list(operators.items())[:5])
    stored = "no file of parameters was found" if size is None else quantity(size, "B")
    totals = [
        ("layers", f"{sum(operators.values()):,} ({commonest}{', ...' * (len(operators) > 5)})"),
        ("parameters", f"{_count(report['parameters']) or 0} ({stored})"),
        ("FLOPs", "unknown" if flops is None else f"{flops:,} ({quantity(flops, 'FLOP')})"),
    ]
    lines += ["Total", *table(totals), *([report["note"]] if "note" in report else [])]
    return lines + ([f"Saved {report['html']}"] if "html" in report else [])
