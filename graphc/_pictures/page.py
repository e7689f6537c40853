"""One HTML file that holds its pictures, data, style and script, and is allowed to fetch nothing."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files

from graphc._pictures.programs import Record
from graphc._pictures.svg import Box, draw, visible

_SCRIPTS = "format.js", "graph.js", "memory.js", "table.js", "details.js", "main.js"
_SHORT = {"Convolution": "Conv", "Deconvolution": "Deconv", "FullyConnected": "FC", "BatchNorm": "BN"}
_SHORT |= {"BatchNormalization": "BN", "LayerNormalization": "LayerNorm"}


def render(title: str, boxes: Sequence[Box], layers: Sequence[Record], kernels: Sequence[Record], facts: Record) -> str:
    """`layers` go with `boxes`. No two operators among them have one name."""
    positions = {layer["name"]: i for i, layer in enumerate(layers) if boxes[i].kind != "data"}
    layers = [
        {**layer, "sources": box.sources, "kernels": [], "seconds": 0} for layer, box in zip(layers, boxes, strict=True)
    ]
    kernels = [{**x, "layers": sorted(positions[name] for name in x["layers"] if name in positions)} for x in kernels]
    for kernel in reversed(kernels):
        kernel["layers"].sort(key=lambda i: not layers[i]["flops"])  # It goes by the name of its first product.
        for source in (kernels[k] for k in kernel["sources"]):  # A copy that packs or pads is its reader's.
            source["layers"] = source["layers"] or kernel["layers"][:1]
    for number, kernel in enumerate(kernels):
        _share_time(number, kernel, [layers[i] for i in kernel["layers"]])
    seconds = sum(kernel["seconds"] for kernel in kernels)
    data = _visible({**facts, "layers": layers, "kernels": kernels})
    script = "\n".join(map(_asset, _SCRIPTS))
    parts = {
        "title": escape(visible(title)),
        "style": _asset("page.css"),
        "script": script,
        "hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        "layers": draw(boxes),
        "kernels": draw([_kernel_box(kernel, boxes, seconds) for kernel in kernels]),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], _asset("page.html"))


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _share_time(number: int, kernel: Record, layers: Sequence[Record]) -> None:
    """A fused kernel's time goes to its layers by their FLOPs, or equally if none has any."""
    shares = [layer["flops"] or 0 for layer in layers]
    shares = shares if any(shares) else [1] * len(layers)
    for layer, share in zip(layers, shares, strict=True):
        layer["kernels"].append(number)
        layer["seconds"] += kernel["seconds"] * share / sum(shares)


def _kernel_box(kernel: Record, layer_boxes: Sequence[Box], seconds: float) -> Box:
    share, sources = f"{kernel['seconds'] / (seconds or 1):.1%}", kernel["sources"]
    if not kernel["layers"]:
        return Box(kernel["name"], share, kernel["loops"], "other", sources)
    main = layer_boxes[kernel["layers"][0]]
    if kernel["name"] == "copy":
        return Box("copy", share, main.name, "other", sources)
    titles = (re.sub("^_|^elemwise_|^broadcast_", "", layer_boxes[i].title) for i in kernel["layers"])
    return Box("+".join(_SHORT.get(title, title) for title in titles), share, main.name, main.kind, sources)


def _visible(data: object) -> object:
    if isinstance(data, Mapping):
        return {key: _visible(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return list(map(_visible, data))
    return visible(data) if isinstance(data, str) else data
