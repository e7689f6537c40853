"""Logs for TensorBoard, with the calls of mxboard. They need the extra `tensorboard`."""

import importlib
import io
import itertools
import json
import os
import re
import threading
import time
import wave
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray as Array

import graphc
from graphc._exceptions import BadValueError
from graphc._network.network import Network
from graphc._network.node import Node
from graphc._pictures.networks import operator_name
from graphc._pictures.svg import visible
from graphc.base import MXNetError
from graphc_runtime.files import write_atomically

__all__ = ["LogMetricsCallback", "SummaryWriter"]

_writers = itertools.count()


def _tensorboardx(module: str) -> Any:
    try:
        return importlib.import_module(f"tensorboardX.{module}")
    except ImportError:
        raise MXNetError(
            "Logging for TensorBoard needs tensorboardX: pip install '.[tensorboard]' in graphc's clone."
        ) from None


class SummaryWriter:
    """Writes events to a new file in the folder `logdir`. An array is an NDArray, a numpy array or a list.

    Each event is in the file when its call returns, so `max_queue` and `flush_secs` change nothing; nor does `verbose`.
    """

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str | None = None,
        verbose: bool = True,
    ) -> None:
        self._logdir, self._suffix = os.fspath(logdir), filename_suffix or ""
        self._summaries, self._lock = _tensorboardx("summary"), threading.RLock()
        self._files: dict[str, Any] = {}
        self._scalars: dict[str, list[tuple[float, int | None, float]]] = {}
        self.reopen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def get_logdir(self) -> str:
        return self._logdir

    def add_scalar(self, tag: str, value: Any, global_step: int | None = None) -> None:
        """`value` is one number, a pair of a name and a number, or a dict of such. Each name gets a curve."""
        if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
            value = {value[0]: value[1]}
        for name, number in value.items() if isinstance(value, Mapping) else [(None, value)]:
            if (array := _array(number)).size != 1:
                raise BadValueError(
                    f"The scalar {tag!r} has the shape {array.shape}; give one number, such as its mean."
                )
            run = "" if name is None else os.path.join(_file_name(tag), _file_name(name))
            self._write(global_step, run, summary=self._summaries.scalar(tag, float(array.item())))
            history = self._scalars.setdefault(tag if name is None else f"{tag}/{name}", [])
            history.append((time.time(), None if global_step is None else int(global_step), float(array.item())))

    def export_scalars(self, path: str | os.PathLike[str]) -> None:
        """Write `[time, step, value]` for each scalar since the last export, by tag, as JSON."""
        with write_atomically(path) as file:
            file.write(json.dumps(self._scalars).encode())
        self._scalars = {}

    def add_histogram(self, tag: str, values: Any, global_step: int | None = None, bins: Any = "default") -> None:
        """`bins` is as for `numpy.histogram`. By default each is a tenth wider than the one nearer to zero."""
        array = _array(values).astype(np.float64).ravel()
        if not (array.size and np.isfinite(array).all()):
            problem = "NaN or infinity; GRAPHC_CHECK=nan finds their source" if array.size else "no values"
            raise BadValueError(f"The histogram {tag!r} has {problem}.")
        if isinstance(bins, str) and bins == "default":
            edges = 1e-12 * 1.1 ** np.arange(1230)  # Up to the largest float32.
            bins = np.concatenate([-edges[::-1], [0], edges])
        self._write(global_step, summary=self._summaries.histogram(tag, array, bins))

    def add_image(self, tag: str, image: Any, global_step: int | None = None) -> None:
        """(H, W), (C, H, W), or (N, C, H, W) for a grid, with 1 or 3 channels. Floats run from 0 to 1."""
        pixels = _pixels(tag, image)
        self._write(global_step, summary=self._summaries.image(tag, pixels, dataformats="NCHW"))

    def add_audio(self, tag: str, audio: Any, sample_rate: int = 44100, global_step: int | None = None) -> None:
        """One channel of samples from -1 to 1."""
        samples, sound = np.atleast_1d(_array(audio).squeeze()), io.BytesIO()
        if samples.ndim != 1 or not (np.abs(samples) <= 1).all():
            raise BadValueError(f"The audio {tag!r} must be one row of numbers from -1 to 1.")
        with wave.open(sound, "wb") as file:
            file.setparams((1, 2, sample_rate, samples.size, "NONE", ""))
            file.writeframes((samples.astype(np.float32) * 32767).astype("<i2").tobytes())
        facts = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": samples.size}
        clip = {"encoded_audio_string": sound.getvalue(), "content_type": "audio/wav", **facts}
        self._write(global_step, summary={"value": [{"tag": tag, "audio": clip}]})

    def add_text(self, tag: str, text: str, global_step: int | None = None) -> None:
        self._write(global_step, summary=self._summaries.text(tag, text))

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        num_thresholds: int = 127,
        global_step: int | None = None,
        weights: Any = None,
    ) -> None:
        """Precision against recall, for `labels` of 0 or 1 and `predictions` from 0 to 1."""
        arrays = _array(labels).ravel(), _array(predictions).ravel()
        weights = None if weights is None else _array(weights).ravel()
        self._write(global_step, summary=self._summaries.pr_curve(tag, *arrays, num_thresholds, weights))

    def add_embedding(
        self, tag: str, embedding: Any, labels: Any = None, images: Any = None, global_step: int | None = None
    ) -> None:
        """A point for each row. `labels` has a name for each, or a row for each after one of headings.

        `images` are square, and otherwise as for `add_image`.
        """
        points, pictures = _array(embedding), None if images is None else _pixels(tag, images)
        if points.ndim != 2:
            raise BadValueError(f"The embedding {tag!r} has the shape {points.shape}; give a row for each point.")
        lines = None if labels is None else _label_lines(tag, labels, len(points))
        if pictures is not None and (len(pictures), pictures.shape[2]) != (len(points), pictures.shape[3]):
            raise BadValueError(f"The embedding {tag!r} needs {len(points)} square images, but got {pictures.shape}.")
        projector, step, name = _tensorboardx("embedding"), global_step or 0, _file_name(tag)
        (folder := Path(self._logdir, place := f"{step:05}/{name}")).mkdir(parents=True, exist_ok=True)
        projector.make_mat(points, str(folder))
        if lines is not None:
            projector.make_tsv(lines, str(folder))
        if pictures is not None:
            projector.make_sprite(pictures / 255, str(folder))
        projector.append_pbtxt(lines, pictures, self._logdir, place, step, name)

    def add_graph(self, net: Any) -> None:
        """A Symbol, a Model, or a HybridBlock. One with several inputs must have been hybridized and called."""
        if isinstance(net, graphc.gluon.HybridBlock):
            traced = net._cached_graph[1] if net._cached_graph else net(graphc.sym.var("data"))
            net = traced if isinstance(traced, graphc.sym.Symbol) else graphc.sym.Group(traced)
        if not isinstance(net, graphc.sym.Symbol | graphc.Model):
            raise TypeError(f"add_graph takes a Symbol, a Model or a HybridBlock, not a {type(net).__name__}.")
        graph = _tensorboardx("proto.graph_pb2").GraphDef(node=_graph_nodes(net._network), versions={"producer": 22})
        self._write(None, graph_def=graph.SerializeToString())

    def flush(self) -> None:
        """Nothing is ever waiting to be written."""

    def close(self) -> None:
        """A later event starts a new file."""
        with self._lock:
            while self._files:
                self._files.popitem()[1].close()

    def reopen(self) -> None:
        self._file("")

    def _file(self, run: str) -> Any:
        with self._lock:
            if run not in self._files:
                os.makedirs(folder := os.path.join(self._logdir, run), exist_ok=True)
                suffix = f".{os.getpid()}.{next(_writers)}{self._suffix}"  # The name has the time only in seconds.
                self._files[run] = _tensorboardx("event_file_writer").EventsWriter(
                    os.path.join(folder, "events"), suffix
                )
            return self._files[run]

    def _write(self, step: int | None, run: str = "", **contents: Any) -> None:
        event = _tensorboardx("proto.event_pb2").Event(wall_time=time.time(), step=int(step or 0), **contents)
        with self._lock:
            self._file(run).write_event(event)
            self._file(run).flush()


class LogMetricsCallback:
    """A `batch_end_callback` or an `eval_end_callback` that logs each metric by epoch, as "`prefix`-name"."""

    def __init__(self, logging_dir: str | os.PathLike[str], prefix: str | None = None) -> None:
        self.prefix, self.summary_writer = prefix, SummaryWriter(logging_dir)

    def __call__(self, param: Any) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric is not None else ():
            self.summary_writer.add_scalar(name if self.prefix is None else f"{self.prefix}-{name}", value, param.epoch)


def _array(data: Any) -> Array[Any]:
    return np.asarray(data.asnumpy() if hasattr(data, "asnumpy") else data)


def _file_name(name: object) -> str:
    """One that stays in its folder, and needs no quoting in the projector's settings."""
    return re.sub(r"^\.|[^\w. -]", lambda found: f"%{ord(found[0]):02x}", str(name)) or "%"


def _pixels(tag: str, image: Any) -> Array[np.uint8]:
    """As (N, C, H, W)."""
    array = _array(image)
    if not 2 <= array.ndim <= 4 or not array.size or (array.ndim > 2 and array.shape[-3] not in (1, 3)):
        raise BadValueError(f"The image {tag!r} has the shape {array.shape}; put its 1 or 3 channels before H and W.")
    brightest = 1 if array.dtype.kind in "fb" else 255
    if not ((array >= 0) & (array <= brightest)).all():
        raise BadValueError(
            f"The image {tag!r} runs from {array.min()} to {array.max()}; scale it to 0 to {brightest}."
        )
    pixels: Array[np.uint8] = np.rint(array.astype(np.float32) * (255 / brightest)).astype(np.uint8)
    return pixels.reshape((1,) * (4 - array.ndim) + array.shape)


def _label_lines(tag: str, labels: Any, count: int) -> list[str]:
    rows: Sequence[Any] = _array(labels).tolist() if hasattr(labels, "shape") else labels
    cells = [row if isinstance(row, list | tuple) else [row] for row in rows]
    if len(cells) != (needed := count + (max(map(len, cells), default=1) > 1)):
        raise BadValueError(f"The embedding {tag!r} needs {needed} rows of labels, but got {len(cells)}.")
    # The projector skips blank lines, which would shift all later labels.
    return ["\t".join(visible(str(cell)).strip() or repr(cell) for cell in row) for row in cells]


def _graph_nodes(network: Network) -> list[dict[str, Any]]:
    """A layer and its parameters go in one scope, which TensorBoard draws as one box."""
    owners: dict[Node, Node] = {}
    for node in network.nodes:
        for source in (x.node for x in node.inputs if x.node.operator is None and x.node.name in network.parameters):
            owners.setdefault(source, node)
            owners[node] = node

    def plain(name: str) -> str:
        return re.sub(r"[:^]", "_", visible(name)).strip("/") or "_"  # These mark ports and control edges.

    names: dict[Node, str] = {}
    taken: set[str] = set()
    for position, node in enumerate(network.nodes):
        name = plain(node.name)
        name = f"{plain(owners[node].name)}/{name.rpartition('/')[2]}" if node in owners else name
        while name in taken:
            name += f"_{position}"
        taken.add(names.setdefault(node, name))
    return [
        {
            "name": name,
            "op": "parameter" if node.operator is None and node in owners else operator_name(node),
            "input": [names[source] + f":{output}" * (output > 0) for source, output in node.inputs],
            "attr": {visible(key): {"s": visible(text)[:1000].encode()} for key, text in node.attrs.items()},
        }
        for node, name in names.items()
    ]
