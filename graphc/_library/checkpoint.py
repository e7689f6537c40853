"""The fingerprints by which a library's MXPred calls know the graph and the parameters that were compiled."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graphc._exceptions import UnsupportedError
from graphc._library.c_text import Unit, braces, string
from graphc._library.weights import bytes_of, checksum
from graphc._models import checkpoints
from graphc._models.model import Model
from graphc._network.declarations import code_of

_STRING_OR_SPACE = re.compile(rb'("(?:[^"\\]|\\.)*")|[ \t\r\n]+', re.DOTALL)


def known_checkpoint(unit: Unit, model: Model, unread: Sequence[str]) -> str:
    """The graph may come as the file that it was loaded from, or as graphc saves it."""
    if model._network.is_traced:
        raise UnsupportedError(
            "The MXPred calls take MXNet checkpoints, and this model is from ONNX; leave mxpred out."
        )
    saved = (
        model.symbol.tojson(remove_amp_cast=False).encode(),
        checkpoints.graph_text(model.symbol, model._description(None, None)),
    )
    texts = dict.fromkeys(saved, False)
    if (origin := model._origin) is not None:
        texts[origin.text] = origin.was_cut
    graphs = [
        braces(f"{checksum([_STRING_OR_SPACE.sub(lambda match: match[1] or b'', text)])}u", int(is_uncut))
        for text, is_uncut in texts.items()
    ]
    arrays = {name: x._tensor.array for name, x in model._arrays().items() if name in model._network.variables}
    parameters = [
        braces(string(name), int(code_of(x.dtype)), x.nbytes, f"{checksum([bytes_of(x)])}u")
        for name, x in arrays.items()
    ]
    lists = unit.array("KnownGraph", graphs), unit.array("KnownParameter", parameters), unit.strings(unread)
    return unit.array("Checkpoint", [braces(len(graphs), len(parameters), len(unread), *lists)])
