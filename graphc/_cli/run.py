"""Run a model on .npy or .npz arrays, or on an image.

An image is turned upright, scaled to cover the input's size, and cut to its
middle. Its pixels are RGB from 0 to 255, before --mean, --std and --bgr.
"""

import argparse
from collections.abc import Sequence

import numpy as np

from graphc._cli import classes, feeding, files, options, runnable, saving
from graphc._cli.console import Report, UsageError, shape_text, table, working
from graphc._cli.files import Array

EXAMPLES = """
graphc run model.onnx x.npy -o y.npy
graphc run bert.onnx input_ids=ids.npy attention_mask=mask.npy -o results.npz
graphc run resnet-symbol.json cat.jpg --shape 1,3,224,224 --labels synset.txt \\
    --mean 123.7,116.3,103.5 --std 58.4,57.1,57.4
"""

MOST_VALUES = 10_000
_VALUES_SHOWN, _ROWS_RANKED = 8, 8


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model_options(parser, also=runnable.ALSO)
    parser.add_argument("files", nargs="*", metavar="[NAME=]FILE", help="the inputs; a .npz may hold several, by name")
    feeding.add_input_option(parser, "another way to give one")
    parser.add_argument("-o", "--output", metavar="FILE", help="save the outputs as .npz, or the only one as .npy")
    parser.add_argument("--labels", metavar="FILE", help="class names, one on each line (default: the model's own)")
    parser.add_argument("--top", type=options.whole_number(0), default=5, metavar="K", help="best scores (default: 5)")
    parser.add_argument("--threads", type=options.whole_number(1), metavar="N", help="default: all cores")


def execute(args: argparse.Namespace) -> Report:
    if args.output is not None:
        if not args.output.lower().endswith((".npy", ".npz")):
            raise UsageError("--output names a .npy or .npz file to write. To choose layers, pass --outputs.")
        saving.check_destination(args.output, args)
    model = runnable.open_runnable(args)
    class_names = classes.read_names(args.labels) if args.labels else classes.stored_names(model.metadata)
    inputs, names = model.inputs, model.output_names
    if args.output and args.output.lower().endswith(".npy") and len(names) > 1:
        raise UsageError(
            f"A .npy holds one array, but the model gives {len(names)}; use .npz, or --outputs {names[0]}."
        )
    arrays = feeding.read_inputs([*args.files, *args.input], inputs, args)
    if missing := [info for info in inputs if info.name not in arrays]:
        needs = ", ".join(f"{name!r} ({dtype} {shape_text(shape)})" for name, shape, dtype in missing)
        raise UsageError(f"No data for {needs}; pass a file, as in {missing[0].name}=x.npy")

    compiled = model.ready_for(arrays)
    with working("Running"):
        outputs = compiled(arrays)
    if args.labels and not any(_is_scores(x) and x.shape[1] == len(class_names) for x in outputs):
        shapes = ", ".join(shape_text(x.shape) for x in outputs)
        raise UsageError(
            f"{args.labels} has {len(class_names)} names, but the model gives {shapes}; list one per score."
        )
    if args.output:
        keys = [name if names.count(name) == 1 else f"{name}:{i}" for i, name in enumerate(names)]
        files.write_arrays(args.output, dict(zip(keys, outputs, strict=True)))
    summaries = [_summary(name, x, class_names, args.top) for name, x in zip(names, outputs, strict=True)]
    return {"outputs": summaries, "saved": args.output}


def _is_scores(x: Array) -> bool:
    """Whether it is (samples, classes), perhaps with further axes of 1."""
    return x.dtype.kind == "f" and x.ndim >= 2 and x.shape[1] > 1 and x.size == x.shape[0] * x.shape[1] > 0


def _summary(name: str, x: Array, class_names: Sequence[str], top: int) -> Report:
    finite = x[np.isfinite(x)]
    summary: Report = {"name": name, "shape": x.shape, "dtype": x.dtype.name, "not_finite": x.size - finite.size}
    if finite.size:
        summary |= {"min": finite.min().item(), "max": finite.max().item(), "mean": finite.mean(dtype=float).item()}
    summary["values"] = x.tolist() if x.size <= MOST_VALUES else None
    if top and _is_scores(x):
        labels = class_names if len(class_names) == x.shape[1] else [None] * x.shape[1]
        summary["top"] = [
            [
                {"index": i, "score": row[i].item(), "label": labels[i]}
                for i in np.argsort(-row, kind="stable")[:top].tolist()
            ]
            for row in x.reshape(x.shape[:2])[:_ROWS_RANKED]
        ]
    return summary


def describe(report: Report) -> list[str]:
    lines = []
    for output in report["outputs"]:
        facts = [f"{output['name']}: {output['dtype']} {shape_text(output['shape'])}"]
        facts += [f"{key} {output[key]:.6g}" for key in ("min", "mean", "max") if key in output]
        facts += [f"{output['not_finite']:,} NaN or infinite"] if output["not_finite"] else []
        lines.append(", ".join(facts))
        for number, best in enumerate(output.get("top", ())):
            title = f"sample {number}" if output["shape"][0] > 1 else ""
            rows = [("" if i else title, x["index"], f"{x['score']:.4f}", x["label"] or "") for i, x in enumerate(best)]
            lines += table(rows, right=(1, 2))
        if "top" not in output and output["values"] is not None and (values := np.ravel(output["values"])).size:
            shown = [f"{x:.6g}" if isinstance(x, float) else str(x) for x in values[:_VALUES_SHOWN].tolist()]
            lines.append("  " + " ".join(shown) + " ..." * (values.size > _VALUES_SHOWN))
    return lines + ([f"Saved {report['saved']}"] if report["saved"] else [])
