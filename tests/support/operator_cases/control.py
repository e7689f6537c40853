"""Operators that hold graphs."""

import numpy as np

import graphc as mx
from operator_cases.table import Case, fixed, generates


def _cell(d):
    """A function of a state, an input and a weight that are all of one shape."""
    return d.pick(
        lambda state, x, weight: (state * weight + x).tanh(),
        lambda state, x, weight: mx.sym.softmax(state + x) * weight,
        lambda state, x, weight: state * x.sigmoid() - weight,
    )


@generates("_foreach")
def foreach(d):
    shape, cell = d.shape(1, 2), _cell(d)

    def build(items, first, second, weight):
        def body(x, states):
            new = cell(states[0], x, weight)
            return [new * x, states[1] + 1], [new, states[0] * 0.5 + states[1]]

        outputs, states = mx.sym.contrib.foreach(body, items, [first, second])
        return mx.sym.Group([*outputs, *states])

    return Case(d.normal(d.int(1, 5), *shape), *d.normal(3, *shape)).having(build=build)


@generates("_while_loop")
def while_loop(d):
    shape, cell, turns = d.shape(1, 2), _cell(d), d.int(1, 4)
    limit = turns + d.int(-1, 2) or 1

    def build(count, start, x, weight):
        def body(count, state):
            new = cell(state, x, weight)
            return [new * x], [count + 1, new]

        (stack,), (_, last) = mx.sym.contrib.while_loop(lambda count, _: count < turns, body, [count, start], limit)
        # The rows of turns that never ran are undefined.
        return mx.sym.Group([stack.slice_axis(axis=0, begin=0, end=min(turns, limit)), last])

    return Case(fixed([0]), *d.normal(3, *shape)).having(build=build)


@generates("_cond")
def cond(d):
    shape, first, second = d.shape(1, 2), _cell(d), _cell(d)

    def build(choice, x, y, weight):
        return mx.sym.contrib.cond(choice > 0, lambda: first(x, y, weight), lambda: second(y, x, weight) * 2)

    return Case(fixed([d.pick(-1, 1)]), *d.normal(3, *shape)).having(build=build)


class _Sine(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], mx.nd.array(np.sin(in_data[0].asnumpy()), dtype=in_data[0].dtype))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * mx.nd.cos(in_data[0]))


@generates("Custom")
def custom(d):
    @mx.operator.register("case_sine")
    class SineProp(mx.operator.CustomOpProp):
        def create_operator(self, ctx, in_shapes, in_dtypes):
            return _Sine()

    return Case(d.data()).having(build=lambda x: mx.sym.Custom(x, op_type="case_sine"))
