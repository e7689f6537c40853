"""What `graphc inspect --html` adds: it compiles the model, times its kernels, and writes the page."""

import argparse
import copy
import os
from collections.abc import Mapping
from functools import partial

import numpy as np

import graphc
from graphc._cli import feeding, profile
from graphc._cli.console import Report, shape_text, shortened
from graphc._cli.files import Array
from graphc._models.interface import TensorInfo
from graphc._network.arrays import decided_shapes
from graphc._network.inference import Survey
from graphc._network.network import substitute
from graphc._network.node import Node
from graphc._pictures import page, programs
from graphc._pictures.networks import layer_boxes, operator_name, shape_label
from graphc._program.observing import observing
from graphc.profiler._recording import Recording
from graphc_kernels.target import host_target
from graphc_runtime.files import write_atomically
from graphc_runtime.threads import thread_count

_WIDEST_VALUE = 200


def _runnable_copy(model: graphc.Model, absent: frozenset[str], survey: Survey) -> graphc.Model:
    """One whose layers have distinct names, by which kernels know them, and with ones for the `absent` parameters."""
    names: set[str] = set()
    renamed: dict[Node, str] = {}
    for position, step in enumerate(model.symbol._network.steps, 1):
        if step.node.name in names or not step.node.name:
            renamed[step.node] = f"{step.node.name} #{position}"
        names.add(step.node.name)
    other = copy.copy(model)
    other._symbol = graphc.sym.Symbol(substitute(model.symbol._network, {}, renamed))
    other.params, shapes = dict(model.params), decided_shapes(model._network, survey.shapes) if absent else []
    for name, tensor in model._network.variables.items():
        if name in absent:
            other.params[name] = graphc.nd.ones(shapes[tensor], dtype=survey.dtypes[tensor] or np.float32)
    return other


def write_page(
    model: graphc.Model, absent: frozenset[str], arrays: Mapping[str, Array], report: Report, args: argparse.Namespace
) -> None:
    """`report` is that of `inspect` for the shapes of these `arrays`."""
    survey = model._survey([TensorInfo(name, x.shape, x.dtype) for name, x in arrays.items()])
    model, recording = _runnable_copy(model, absent, survey), Recording()
    with observing() as built:
        compiled = feeding.compile_for(model, arrays, args, args.threads)
        runs = profile.record_calls(recording, partial(compiled, arrays), None, args.seconds)
    seconds = {i: time / 1e9 / runs for i, time in recording.step_times(built[-1].program, programs.STAGE).items()}

    network, params = model._network, model.params
    boxes = layer_boxes(network, params, survey.shapes)
    counted = iter(report["layers"])
    layers = [
        _layer(node, next(counted) if node.operator else {"shapes": [arrays[node.name].shape]}, params)
        for node in boxes
    ]
    notes = ["Sizes depend on the data, and only the last pass over it is shown."] * (len(built) > 1)
    notes += ["No file of parameters was found, so it ran with ones."] * bool(absent)
    threads = min(args.threads or thread_count(), thread_count())
    machine = f"{threads} thread{'s' * (threads > 1)} on {host_target().cpu}"
    facts = {
        "about": f"graphc {graphc.__version__} · {machine} · mean of {runs:,} calls",
        "notes": notes,
        "inputs": [(name, f"{x.dtype} {shape_text(x.shape)}") for name, x in arrays.items()],
        "outputs": [
            (name, f"{x.dtype} {shape_text(x.shape)}")
            for name, x in zip(model._output_names, compiled(arrays), strict=True)
        ],
        "flops": report["flops"],
        "parameters": report["parameters"],
        "weightBytes": sum(x._tensor.form.nbytes for x in params.values()),
        "memory": programs.memory_of(built[-1]),
    }
    kernels = programs.kernels_of(built[-1], seconds)
    text = page.render(os.path.basename(args.model), list(boxes.values()), layers, kernels, facts)
    with write_atomically(args.html) as file:
        file.write(text.encode())


def _layer(node: Node, counts: Report, params: Mapping[str, graphc.nd.NDArray]) -> Report:
    weights = [x.node.name for x in node.inputs if x.node.operator is None and x.node.name in params]
    return {
        "name": node.name,
        "operator": operator_name(node),
        "output": ", ".join(map(shape_label, counts["shapes"][:3])),
        "parameters": counts.get("parameters", 0),
        "flops": counts.get("flops", 0),
        "attributes": [(key, shortened(text, _WIDEST_VALUE)) for key, text in node.attrs.items() if key[:2] != "__"],
        "weights": [(name, f"{params[name]._tensor.dtype} {shape_text(params[name].shape)}") for name in weights],
    }
