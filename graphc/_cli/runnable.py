"""What `run` and `bench` take: a model, which they compile, or a library that is compiled already."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import graphc_runtime
from graphc._cli import feeding, options
from graphc._cli.console import UsageError
from graphc._cli.files import Array
from graphc._models.interface import TensorInfo
from graphc_runtime.c_api import is_binary

ALSO = "; or a library from `graphc compile`"

_FIXED_IN_A_LIBRARY = "params", "epoch", "outputs", "dtype", "mean", "scale", "std", "bgr", "uint8_nhwc"


class Runnable(NamedTuple):
    inputs: list[TensorInfo]
    output_names: list[str]
    metadata: Mapping[str, Any]
    ready_for: Callable[[Mapping[str, Array]], Callable[..., list[Array]]]
    """Gives the function to call with arrays like these."""


def open_runnable(args: argparse.Namespace) -> Runnable:
    if not is_binary(args.model):
        model = options.load_model(args)
        inputs, names = options.stated_inputs(model, args), model._output_names
        return Runnable(inputs, names, model.metadata, lambda x: feeding.compile_for(model, x, args, args.threads))
    for name in _FIXED_IN_A_LIBRARY:
        if getattr(args, name) is not None and getattr(args, name) is not False:
            raise UsageError(f"--{name.replace('_', '-')} cannot change a library; give it to `graphc compile`.")
    library = graphc_runtime.load(args.model, threads=args.threads)
    inputs = [TensorInfo(*info) for info in library.inputs]
    inputs = options.with_shapes(inputs, options.by_input("--shape", args.shape, inputs))
    return Runnable(inputs, [info.name for info in library.outputs], library.metadata, lambda _: library)
