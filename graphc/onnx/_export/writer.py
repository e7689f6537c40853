"""From Values to nodes. It works back from the outputs, and expands each primitive until only ONNX nodes are left.

A node goes into the outermost graph that has its inputs, so what is the same on every turn leaves its loop.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from graphc._ir import Value, prim
from graphc.onnx._export import loops
from graphc.onnx._export.constants import Constants
from graphc.onnx._export.document import Node, Scope, Tensor
from graphc.onnx._export.primitives import Target, expanded

_MERGED_BYTES = 1 << 16
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Writer:
    def __init__(self, target: Target, constants: Constants, names: Mapping[Value, str]) -> None:
        self.main = Scope()
        self.variables: dict[Value, Tensor] = {}
        """The inputs that were read."""
        self.refused: dict[Tensor, Value] = {}
        """The stand-ins for routines and host calls that ONNX cannot express."""
        self._target, self._constants, self._names = target, constants, names
        self._scopes = [self.main]
        self._tensors: dict[Value, list[Tensor]] = {}
        self._expansions: dict[Value, Value] = {}
        self._merged: dict[Hashable, list[Tensor]] = {}

    def tensor(self, value: Value) -> Tensor:
        stack = [value]
        while stack:
            top = stack[-1]
            if top in self._tensors:
                stack.pop()
            elif missing := [x for x in self._needs(top) if x not in self._tensors]:
                stack += reversed(missing)
            else:
                made = self._tensors[top] = self._write(top)
                if top in self._names and made[0].name is None and made[0].contents is None:
                    made[0].name = self._names[top]
        return self._tensors[value][0]

    def add_output(self, value: Value, name: str | None = None) -> None:
        """An output of the innermost graph must be made there, and be no other output too."""
        scope, depth, tensor = self._scopes[-1], len(self._scopes) - 1, self.tensor(value)
        given = tensor in self.variables.values()
        shared = any(tensor is x for x, _ in (*scope.inputs, *scope.outputs))
        if tensor.depth < depth or tensor.contents is not None or (tensor.name != name if given else shared):
            source, tensor = tensor, Tensor(depth, f"{tensor.hint}/copy")
            scope.nodes.append(Node("Identity", [source], [tensor], value.origin))
        tensor.name = name or tensor.name
        scope.outputs.append((tensor, value))

    def _needs(self, value: Value) -> Sequence[Value]:
        if value.op in ("input", "constant") or self._constants.is_worth_storing(value):
            return ()
        if value.op == "onnx" or (value.op == "result" and value.inputs[0].op == "onnx"):
            return value.inputs
        if value not in self._expansions:
            with prim.origin(value.origin):
                self._expansions[value] = expanded(self._target, value)
        return () if self._expansions[value] is value else [self._expansions[value]]

    def _write(self, value: Value) -> list[Tensor]:
        if value in self._constants.parameters:
            return [Tensor(0, "", value.attrs, self._constants.parameters[value])]
        if value.op == "input":
            return [self.variables.setdefault(value, Tensor(0, value.attrs, value.attrs))]
        if value in self._expansions:
            if self._expansions[value] is not value:
                return self._tensors[self._expansions[value]]
            self.refused[stand_in := Tensor(0, "")] = value.inputs[0]
            # Its inputs are written too, so that one error can list all that is refused.
            inputs = [self.tensor(x) for x in value.inputs[0].inputs]
            return self._add(Node("", inputs, [stand_in], value.origin))
        if value.op == "result":
            return [self._tensors[value.inputs[0]][value.attrs]]
        if value.op == "onnx":
            return self._loop(value) if isinstance(value.attrs, loops.OnnxLoop) else self._node(value)
        contents = self._constants.contents(value)
        assert contents is not None
        return self._constant(contents, value.origin)

    def _constant(self, contents: NDArray[Any], layer: str) -> list[Tensor]:
        made = [Tensor(0, f"{layer}/constant".lstrip("/"), contents=contents)]
        if contents.nbytes > _MERGED_BYTES:
            return made
        return self._merged.setdefault((contents.dtype, contents.shape, contents.tobytes()), made)

    def _node(self, value: Value) -> list[Tensor]:
        attrs, given = value.attrs, (self._tensors[x][0] for x in value.inputs)
        inputs = tuple(next(given) if present else None for present in attrs.present)
        settings = tuple(attribute.SerializeToString() for attribute in attrs.attributes)
        key = (
            value if attrs.name.startswith(_RANDOM) else (attrs.name, attrs.domain, inputs, settings, len(attrs.specs))
        )
        if key not in self._merged:
            outputs = [Tensor(0, f"{value.origin}/{attrs.name}_output".lstrip("/")) for _ in attrs.specs]
            self._merged[key] = self._add(
                Node(attrs.name, inputs, outputs, value.origin, attrs.attributes, attrs.domain)
            )
        return self._merged[key]

    def _add(self, node: Node, depth: int = 0) -> list[Tensor]:
        depth = max([depth, *(x.depth for x in node.inputs if x is not None)])
        for tensor in node.outputs:
            tensor.depth = depth
        self._scopes[depth].nodes.append(node)
        return list(node.outputs)

    def _loop(self, value: Value) -> list[Tensor]:
        body, depth = Scope(), len(self._scopes)
        self._scopes.append(body)
        for argument in value.attrs.arguments:
            self._tensors[argument] = [Tensor(depth, f"{value.origin}/carried")]
            body.inputs.append((self._tensors[argument][0], argument))
        for result in value.attrs.results:
            self.add_output(result)
        self._scopes.pop()
        reads = [x.depth for node in body.all_nodes() for x in node.inputs if x is not None and x.depth < depth]
        outputs = [Tensor(0, f"{value.origin}/Loop_output") for _ in value.attrs.specs]
        inputs = [self._tensors[x][0] for x in value.inputs]
        return self._add(Node("Loop", inputs, outputs, value.origin, body=body), max(reads, default=0))
