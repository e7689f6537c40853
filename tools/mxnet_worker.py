"""Runs graphs for compare_with_mxnet.py, in MXNet's interpreter. It imports nothing of graphc's.

Each line of standard input names a folder with `symbol.json`, `job.json` and `inputs.npz`. The worker adds
`results.npz`, and answers with one line of JSON.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np


def run(mx: Any, folder: Path, results: dict[str, Any]) -> None:
    """Shared by both sides. It fills `results` as it goes, so that an error leaves what came before it."""
    job, given = json.loads((folder / "job.json").read_text()), dict(np.load(folder / "inputs.npz"))
    if "call" in job:
        return _call(mx, *job["call"], given, results)
    symbol = mx.sym.load(str(folder / "symbol.json"))
    names = symbol.list_arguments(), symbol.list_auxiliary_states()
    results["names"] = np.array([*names[0], "|", *names[1], "|", *symbol.list_outputs()])
    _, shapes, _ = symbol.infer_shape_partial(**{name: given[name].shape for name in symbol.list_inputs()})
    # MXNet infers nothing for loops, branches and masks.
    results |= {f"inferred shape {i}": np.array(str(shape)) for i, shape in enumerate(shapes) if shape}

    args, states = ({name: mx.nd.array(given[name], dtype=given[name].dtype) for name in group} for group in names)
    grads = {name: mx.nd.zeros_like(args[name]) for name in job["differentiated"]}
    requests = {name: "write" if name in grads else "null" for name in args}
    executor = symbol.bind(mx.cpu(), args, grads or None, requests, states)
    outputs = [output.asnumpy() for output in executor.forward(is_train=job["is_train"])]
    results |= {f"output {i}": output for i, output in enumerate(outputs)}
    if grads:
        heads = [
            np.cos(np.arange(y.size) * 1.7 + i).reshape(y.shape) * (y.dtype.kind == "f" and i in (job["live"] or [i]))
            for i, y in enumerate(outputs)
        ]
        executor.backward([mx.nd.array(head, dtype=y.dtype) for head, y in zip(heads, outputs, strict=True)])
        results |= {f"gradient of {name}": grad.asnumpy() for name, grad in grads.items()}
    results |= {f"state {name}": state.asnumpy() for name, state in states.items()}


def _call(
    mx: Any, name: str, attrs: dict[str, Any], out: list[str], given: dict[str, Any], results: dict[str, Any]
) -> None:
    arrays = {key: mx.nd.array(x, dtype=x.dtype) for key, x in given.items()}
    module = mx.nd.contrib if name.startswith("_contrib_") else mx.nd._internal if name.startswith("_") else mx.nd
    attrs = attrs | ({"out": [arrays[key] for key in out]} if out else {})
    outputs = getattr(module, name.removeprefix("_contrib_"))(*arrays.values(), **attrs)
    outputs = outputs if isinstance(outputs, list) else [outputs]
    results |= {f"output {i}": output.asnumpy() for i, output in enumerate(outputs)}
    results |= {f"state {key}": array.asnumpy() for key, array in arrays.items()}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # MXNet's own chatter must not mix with the answers.
    import mxnet

    print(json.dumps(mxnet.__version__), file=answers)
    for line in sys.stdin:
        folder, results, error = Path(line.rstrip("\n")), {}, None
        try:
            run(mxnet, folder, results)
        except Exception as problem:  # noqa: BLE001 - reported to the caller
            lines = [text for text in str(problem).splitlines() if text.strip() and "[bt]" not in text]
            error = next((text for text in lines if "Error" in text or "Check" in text), lines[0] if lines else "?")
        np.savez(folder / "results.npz", **results)
        print(json.dumps(error), file=answers)


if __name__ == "__main__":
    main()
