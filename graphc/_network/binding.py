"""Choosing the arrays for `simple_bind`."""

from collections.abc import Container, Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple, Self

import numpy as np

from graphc._exceptions import BadValueError
from graphc._network import arrays, inference, sparse_form
from graphc._network.declarations import checked_dtype, checked_shape
from graphc._network.network import Network
from graphc._ops.slots import from_mxnet
from graphc.context import Context
from graphc.ndarray import NDArray, sparse


class Lent(NamedTuple):
    """The arrays that another executor shares."""

    args: Mapping[str, NDArray]
    grads: Mapping[str, NDArray]
    aux: Mapping[str, NDArray]

    @classmethod
    def by(cls, executor: Any, names: Iterable[str]) -> Self:
        if executor is None:
            return cls({}, {}, {})
        args = {name: executor.arg_dict.get(name) for name in names}
        grads = {name: grad for name in args if (grad := executor.grad_dict.get(name)) is not None}
        return cls(args, grads, executor.aux_dict)


def allocate(
    network: Network,
    places: Mapping[str, Context],
    shapes: Mapping[str, Any],
    dtypes: Mapping[str, Any],
    wants_gradient: Container[str],
    lent: Lent,
    pool: MutableMapping[str, NDArray] | None,
) -> tuple[dict[str, NDArray], dict[str, NDArray], dict[str, NDArray]]:
    """The arguments, gradients and auxiliary states. A shape for a label that the graph lacks is no error."""
    dims = {name: from_mxnet(checked_shape(name, shape)) for name, shape in shapes.items()}
    given = {name: checked_dtype(name, dtype) for name, dtype in dtypes.items()}
    found = inference.survey(network, dims, given if network.is_traced else None)
    all_shapes = arrays.decided_shapes(network, found.shapes, shapes)
    all_types = inference.infer_types(network, given, default=np.dtype(np.float32))

    def array_for(name: str, shared: Mapping[str, NDArray], pool_key: str | None) -> NDArray:
        tensor = network.variables[name]
        shape, dtype, ctx = all_shapes[tensor], np.dtype(all_types[tensor]), places[name]
        if name not in shared:
            return arrays.pooled(pool, pool_key, shape, dtype, ctx) if pool_key else arrays.zeros(shape, dtype, ctx)
        if shared[name] is None:
            raise BadValueError(f"shared_exec has no argument {name!r} to share; take it out of shared_arg_names.")
        arrays.check_like(f"{name!r} in shared_exec", shared[name], shape, dtype)
        return shared[name]

    return (
        {name: array_for(name, lent.args, name) for name in network.arguments},
        {name: array_for(name, lent.grads, f"grad of {name}") for name in network.arguments if name in wants_gradient},
        {name: array_for(name, lent.aux, None) for name in network.auxiliary_states},
    )


def declared_stypes(network: Network) -> dict[str, str]:
    """The variables that are declared sparse."""
    codes = {node.name: node.attrs.get("__storage_type__") for node in network.nodes if node.operator is None}
    return {name: "row_sparse" if code == "1" else "csr" for name, code in codes.items() if code in ("1", "2")}


def make_sparse(
    network: Network,
    args: dict[str, NDArray],
    grads: dict[str, NDArray],
    stypes: Mapping[str, str],
    shared: Container[str],
) -> None:
    """Give each argument the storage type in `stypes`, or its declared one. A row-sparse one's gradient has it too."""
    stypes = {**declared_stypes(network), **stypes}
    for name, array in args.items():
        stype = stypes.get(name, "default")
        if stype != "default" and name not in shared:
            args[name] = sparse.zeros(stype, array.shape, array.context, array.dtype)
            if stype == "row_sparse" and name in grads:
                grads[name] = args[name].copy()
    grads.update({name: grad for name, grad in sparse_gradients(network, args, grads).items() if name not in shared})


def sparse_gradients(network: Network, args: Mapping[str, NDArray], wanted: Container[str]) -> dict[str, NDArray]:
    """Row-sparse zeros for the tables of sparse embeddings and of products with csr inputs."""
    csr = [name for name, array in args.items() if array.stype == "csr" and name not in wanted]
    names = [name for name in sparse_form.tables(network, csr, declared=True) if name in wanted]
    return {name: sparse.zeros("row_sparse", args[name].shape, args[name].context, args[name].dtype) for name in names}
