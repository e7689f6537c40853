"""Damages valid files at random and loads them. Run `python mutations.py FIRST_SEED COUNT`; it caps its own memory."""

import io
import json
import random
import resource
import signal
import struct
import sys
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import graphc as mx
from graphc.ndarray import _format
from graphc.ndarray._dtypes import NAMES, as_dtype
from operator_cases import GENERATORS, draw_case

MEMORY_ALLOWANCE = 256 << 20
SECONDS_ALLOWED = 5  # Of processor time, for one file.

_NUMBERS = [0, 1, -1, 2, 3, 7, 33, 255, -128, 10**5, 10**6, 2**31 - 1, 2**31, -(2**31), 2**32, 2**62, 2**63, 2**64 - 1]
_TEXTS = [
    *("", " ", "None", "True", "nan", "inf", "-inf", "1e400", "0.5", "-0", "()", "[]", "(,)", "((1,),)", "(None,)"),
    *("(0, 0)", "(-1, -1)", "(1,)", "(1, 2, 3, 4, 5, 6, 7, 8, 9)", "(-4, -4)", "(2147483647, 2147483647)", "[0, 0, 0]"),
    *("float16", "int8", "bool", "null", "\0", "\ud800", "%s{}", "1+1", "9" * 5000, "(" * 5000),
    *map(str, _NUMBERS),
]
_VALUES = [None, True, 0.5, float("nan"), 10**400, [], {}, [[]], [0], [0, 0, 0], [[0, 0, 0]], {"nodes": []}]


def valid_graphs():
    """The text of a graph for each operator, with the shapes and dtypes of its inputs."""
    graphs = []
    for name in GENERATORS:
        # Graphs that hold graphs have the most ways to go wrong.
        for seed in range(20 if name in ("_foreach", "_while_loop", "_cond") else 1):
            case = draw_case(name, seed)
            arrays = case.arrays(np.float32)
            declared = [mx.sym.var(key, shape=x.shape, dtype=x.dtype, lr_mult=2) for key, x in arrays.items()]
            with mx.name.NameManager():
                symbol = case.symbol(declared)
                if len(symbol):
                    graphs.append(mx.sym.Group([symbol[0].flatten() * 2, symbol]).tojson())
    return graphs


def _aged(graph, rng):
    """As an older release wrote it."""
    key, version = rng.choice([("param", None), ("attr", 903), ("attr", 1100)])
    for node in graph["nodes"]:
        node[key] = node.pop("attrs", {})
    graph["attrs"] = {"mxnet_version": ["int", version]} if version else {}


def _places(container):
    for key in list(container) if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _places(container[key])


def _restructure(graph, rng):
    places = list(_places(graph))
    settings = [
        place
        for container, key in places
        if key == "attrs" and isinstance(container[key], dict)
        for place in _places(container[key])
    ]
    container, key = rng.choice(settings if settings and rng.random() < 0.5 else places)
    old, other = container[key], rng.choice(places)
    match rng.randrange(10):
        case 0:
            del container[key]
        case 1:
            container[key] = json.loads(json.dumps(rng.choice([*_VALUES, other[0][other[1]]])))
        case 2 if isinstance(container, list):
            container.insert(rng.randrange(len(container)), json.loads(json.dumps(old)))
        case 2:
            container[rng.choice([str(other[1]), key + "x", "subgraphs", "__shape__"])] = container.pop(key)
        case _ if key == "op":
            container[key] = rng.choice(["null", *GENERATORS])
        case _ if isinstance(old, str):
            digits = [i for i, letter in enumerate(old) if letter.isdigit()]
            at = rng.choice(digits) if digits and rng.random() < 0.6 else None
            container[key] = rng.choice(_TEXTS) if at is None else f"{old[:at]}{rng.choice(_NUMBERS)}{old[at + 1 :]}"
        case _:
            container[key] = rng.choice([rng.randrange(8), rng.choice(_NUMBERS)])


def _scramble(contents, rng):
    data = bytearray(contents)
    for _ in range(rng.randint(1, 3)):
        at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 8, 40])
        match rng.randrange(7):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + length]
            case 2:
                data[at:at] = data[at : at + length] * rng.choice([1, 2, 3000])
            case 3:
                data[at : at + length] = rng.randbytes(length)
            case 4:
                data[at : at + 1] = bytes(byte ^ (1 << rng.randrange(8)) for byte in data[at : at + 1])
            case _:
                width = rng.choice([4, 8])
                data[at - at % 4 : at - at % 4 + width] = (rng.choice(_NUMBERS) % 256**width).to_bytes(width, "little")
    return bytes(data)


def damaged_graph(text, rng):
    if rng.random() < 0.25:
        return _scramble(text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])), rng)
    graph = json.loads(text)
    if rng.random() < 0.2:
        _aged(graph, rng)
    for _ in range(rng.choice([1, 1, 2, 4])):
        _restructure(graph, rng)
    return json.dumps(graph).encode()


def damaged_arrays(rng):
    """A file of any generation, with damage to its fields or to its bytes."""
    count, magic = rng.randint(0, 3), rng.choice([None, 0xF993FAC8, 0xF993FAC9, 0xF993FACA])
    fields = [("Q", 0x112), ("Q", 0), ("Q", count)]
    for _ in range(count):
        shape, code = [rng.randint(1, 3) for _ in range(rng.randint(1, 3))], rng.randrange(len(NAMES))
        fields += [("I", magic), *[("I", 0)] * (magic > 0xF993FAC8)] if magic else []
        fields += [("I", len(shape)), *(("Q" if magic else "I", n) for n in shape), ("I", 1), ("I", 0), ("I", code)]
        fields.append(rng.randbytes(int(np.prod(shape)) * as_dtype(NAMES[code]).itemsize))
    named = count * rng.randint(0, 1)
    fields += [("Q", named), *(field for i in range(named) for field in (("Q", 6), b"arg:w%d" % i))]

    def packed():
        return b"".join(
            f if isinstance(f, bytes) else struct.pack(f"<{f[0]}", f[1] % 256 ** struct.calcsize(f[0])) for f in fields
        )

    assert len(mx.nd.load_frombuffer(packed())) == count
    if rng.random() < 0.5:
        return _scramble(packed(), rng)
    for at in rng.choices([i for i, field in enumerate(fields) if isinstance(field, tuple)], k=rng.randint(1, 3)):
        fields[at] = fields[at][0], rng.choice(_NUMBERS)
    return packed()


def use_graph(contents):
    """A load is clean if the graph can be listed, saved and loaded again, and inference ends cleanly too."""
    symbol = mx.sym.load_json(contents)
    try:
        text = symbol.tojson()
        assert mx.sym.load_json(text).tojson() == text
        assert len(symbol.list_outputs()) == len(symbol)
    except mx.MXNetError as error:
        raise AssertionError("it loaded, but cannot be saved and loaded again") from error
    for infer in symbol.infer_type_partial, symbol.infer_shape_partial:
        try:
            infer()
        except mx.MXNetError:
            return "graphs loaded, with an error in inference"
    return "graphs loaded"


def use_arrays(contents):
    loaded = mx.nd.load_frombuffer(contents)
    arrays = loaded.values() if isinstance(loaded, dict) else loaded
    arrays = [(x if x.stype == "default" else x.data).asnumpy() for x in arrays]
    assert sum(x.nbytes for x in arrays) <= len(contents)
    _format.write(io.BytesIO(), arrays, [])
    return "arrays loaded"


class _HangError(BaseException):
    pass


def _on_timer(*_):
    raise _HangError


def main(first, count):
    graphs, outcomes, faults = valid_graphs(), Counter(), {}
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MEMORY_ALLOWANCE,) * 2)
    signal.signal(signal.SIGPROF, _on_timer)
    warnings.simplefilter("error")
    for seed in range(first, first + count):
        rng = random.Random(seed)
        kind, use = ("graphs", use_graph) if seed % 4 else ("arrays", use_arrays)
        contents = damaged_graph(rng.choice(graphs), rng) if seed % 4 else damaged_arrays(rng)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_ALLOWED)
        try:
            outcomes[use(contents)] += 1
        except mx.MXNetError:
            outcomes[f"{kind} refused"] += 1
        except (Exception, _HangError) as error:  # noqa: BLE001 - these are what it looks for
            places = "".join(traceback.format_tb(error.__traceback__)[-2:])
            faults.setdefault(places, f"seed {seed}: {error!r:.300} from {error.__cause__!r:.300}\n{places}")
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(*faults.values(), sep="\n", file=sys.stderr)
    print(json.dumps(outcomes))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
