"""Checking optimizers and Gluon blocks."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from graphc import autograd, initializer
from graphc.io import DataBatch, DataIter
from graphc.ndarray import NDArray
from graphc.optimizer import Optimizer
from graphc.test_utils._comparing import assert_almost_equal, compare_ndarray_tuple
from graphc.test_utils._generating import rand_ndarray


class DummyIter(DataIter):
    """The first batch of `real_iter`, for ever: for timing a model without its data."""

    def __init__(self, real_iter: Any) -> None:
        super().__init__(real_iter.batch_size)
        self.real_iter, self.provide_data, self.provide_label = (
            real_iter,
            real_iter.provide_data,
            real_iter.provide_label,
        )
        self.the_batch: DataBatch = next(real_iter)

    def next(self) -> DataBatch:
        return self.the_batch


def compare_optimizer(
    opt1: Optimizer,
    opt2: Optimizer,
    shape: Any,
    dtype: DTypeLike,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Assert that one update on random arrays agrees. `opt1` gets them dense, and `opt2` in the storage types given.

    `shape` may be a list of `ntensors` shapes.
    """
    for index, one in enumerate(shape if isinstance(shape, list) else [shape] * ntensors):
        weight, grad = rand_ndarray(one, w_stype, 1, dtype), rand_ndarray(one, g_stype, dtype=dtype)
        results = []
        for optimizer, arrays in (opt1, [x.tostype("default") for x in (weight, grad)]), (opt2, [weight, grad]):
            state = optimizer.create_state_multi_precision(index, arrays[0])
            optimizer.update_multi_precision(index, *arrays, state)  # type: ignore[call-arg]
            results.append((arrays[0], state if compare_states else None))
        compare_ndarray_tuple(results[0], results[1], rtol, atol)


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[NDArray],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Assert that a block gives the same output and input gradients when hybridized, and matches `numpy_func`."""
    results = []
    for hybrid in False, True:
        net, inputs = net_builder(), [x.copy() for x in data_l]
        net.initialize(initializer.One())
        net.hybridize(hybrid)
        for x in inputs if test_grad else ():
            x.attach_grad()
        with autograd.record():
            output = net(*inputs)
        if test_grad:
            output.backward()
        results.append((output, *(x.grad for x in inputs)))
    compare_ndarray_tuple(results[0], results[1], rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(results[0][0], numpy_func(*(x.asnumpy() for x in data_l)), rtol, atol)
