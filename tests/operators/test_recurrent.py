"""The fused RNN and the Sequence operators, against step-by-step numpy."""

import numpy as np
import pytest

import graphc as mx
from directional import assert_matches, bound
from graphc._ir import evaluate, gradients, prim
from graphc._ops import REGISTRY, Lowering, apply

SIZE = 3


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(mode, from_input, from_state, hidden, cell, projection, clip):
    if mode == "lstm":
        i, f, g, o = np.split(from_input + from_state, 4)
        cell = np.clip(sigmoid(f) * cell + sigmoid(i) * np.tanh(g), *clip)
        return projection @ (sigmoid(o) * np.tanh(cell)), cell
    if mode == "gru":
        (xr, xz, xn), (hr, hz, hn) = np.split(from_input, 3), np.split(from_state, 3)
        return (1 - sigmoid(xz + hz)) * np.tanh(xn + sigmoid(xr + hr) * hn) + sigmoid(xz + hz) * hidden, cell
    total = from_input + from_state
    return np.tanh(total) if mode == "rnn_tanh" else np.maximum(total, 0), cell


def rnn(settings, data, parameters, state, state_cell=None, sequence_length=None):
    mode, sides, width = settings["mode"], 1 + settings.get("bidirectional", 0), state.shape[2]
    rows = SIZE * {"lstm": 4, "gru": 3}.get(mode, 1)
    clip = settings.get("lstm_state_clip_min", -np.inf), settings.get("lstm_state_clip_max", np.inf)
    numbers, biases = iter(parameters), parameters[-2 * rows * len(state) :].reshape(-1, 2, rows)
    hidden, cells = state.copy(), np.zeros_like(state) if state_cell is None else state_cell.copy()

    def matrix(*shape):
        return np.fromiter(numbers, float, np.prod(shape)).reshape(shape)

    for layer in range(settings["num_layers"]):
        out = np.zeros((*data.shape[:2], sides, width))
        for side in range(sides):
            k, w, u = layer * sides + side, matrix(rows, data.shape[2]), matrix(rows, width)
            projection = matrix(width, SIZE) if "projection_size" in settings else np.eye(SIZE)
            for n in range(data.shape[1]):
                for t in range(len(data) if sequence_length is None else sequence_length[n])[:: 1 - 2 * side]:
                    terms = w @ data[t, n] + biases[k, 0], u @ hidden[k, n] + biases[k, 1]
                    hidden[k, n], cells[k, n] = step(mode, *terms, hidden[k, n], cells[k, n], projection, clip)
                    out[t, n, side] = hidden[k, n]
        data = out.reshape(*out.shape[:2], -1)
    return [data, hidden, cells][: 3 if mode == "lstm" else 2]


def network(settings, steps, batch):
    slots = ["data", "parameters", "state", *["state_cell"] * (settings["mode"] == "lstm")]
    lengths = (
        {"sequence_length": np.arange(batch, dtype=np.int32) * 2 % (steps + 1)}
        if "use_sequence_length" in settings
        else {}
    )
    symbol = mx.sym.RNN(
        **{s: mx.sym.var(s) for s in (*slots, *lengths)}, state_size=SIZE, state_outputs=True, **settings
    )
    rng, shapes = np.random.default_rng(0), symbol.infer_shape(data=(steps, batch, 2))[0]
    return (
        symbol,
        {slot: rng.normal(size=shape) * 0.7 for slot, shape in zip(slots, shapes, strict=False)} | lengths,
        slots,
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "rnn_relu", "num_layers": 2},
        {"mode": "rnn_tanh", "num_layers": 1, "use_sequence_length": True},
        {"mode": "gru", "num_layers": 1, "bidirectional": True, "use_sequence_length": True},
        {"mode": "lstm", "num_layers": 2, "lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.4},
        {"mode": "lstm", "num_layers": 2, "projection_size": 2, "use_sequence_length": True},
    ],
    ids=str,
)
def test_rnn_and_its_gradients(settings):
    symbol, inputs, wanted = network(settings, 4, 3)
    assert_matches(symbol, lambda **arrays: rnn(settings, **arrays), inputs, wanted)


def test_rnn_at_other_lengths_and_batches():
    settings = {"mode": "gru", "num_layers": 1}
    for steps, batch in (3, 2), (5, 4), (1, 7):
        symbol, inputs, wanted = network(settings, steps, batch)
        assert_matches(symbol, lambda **arrays: rnn(settings, **arrays), inputs, wanted)


def test_the_stated_gradient_can_be_differentiated_again():
    settings = {"mode": "lstm", "num_layers": 1}
    _, inputs, _ = network(settings, 3, 2)
    values = [prim.placeholder(name, x.shape, x.dtype) for name, x in inputs.items()]
    operator = REGISTRY["RNN"].parse({"mode": "lstm", "num_layers": "1", "state_size": str(SIZE)})
    (output,) = apply(operator, values, Lowering(is_train=True))
    (first,) = gradients([output], [output], values[1:2])
    penalty = prim.reduce_sum(first * first, [0])
    (second,) = gradients([penalty], [prim.constant(1.0)], values[1:2])
    shift = np.random.default_rng(1).normal(size=first.shape) * 1e-6
    ends = [evaluate([penalty], inputs | {"parameters": inputs["parameters"] + s * shift})[0] for s in (1, -1)]
    np.testing.assert_allclose(evaluate([second], inputs)[0] @ shift, (ends[0] - ends[1]) / 2, rtol=1e-6)


def test_dropout_acts_between_layers_and_only_in_training():
    settings = {"mode": "rnn_relu", "num_layers": 2, "p": 0.5}
    symbol, inputs, _ = network(settings, 4, 3)
    executor = bound(symbol, inputs)
    plain = rnn(settings, **inputs)
    np.testing.assert_allclose(executor.forward()[0].asnumpy(), plain[0], atol=1e-12)
    output, states = (x.asnumpy() for x in executor.forward(is_train=True))
    np.testing.assert_allclose(states[0], plain[1][0], atol=1e-12)
    assert not np.allclose(output, plain[0])


def test_the_batch_of_a_zero_state_is_deduced():
    state = mx.sym.zeros((1, 0, SIZE))
    symbol = mx.sym.RNN(mx.sym.var("x"), state=state, mode="gru", state_size=SIZE, num_layers=1)
    assert symbol.simple_bind(mx.cpu(), x=(4, 5, 2)).forward()[0].shape == (4, 5, SIZE)


def test_two_unknown_input_matrices_share_what_is_left():
    parts = mx.sym.var("left"), mx.sym.var("right"), mx.sym.var("rest", shape=(30,))
    parameters = mx.sym._internal._rnn_param_concat(*parts, dim=0)
    symbol = mx.sym.RNN(mx.sym.var("x"), parameters, mode="rnn_tanh", state_size=3, num_layers=1, bidirectional=True)
    assert symbol.infer_shape(x=(2, 2, 5))[0][1:3] == [(15,), (15,)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mode": "gru", "projection_size": 2}, "only an LSTM"),
        ({"mode": "lstm", "lstm_state_clip_min": 0}, "give both"),
    ],
)
def test_contradictory_settings_are_refused(settings, message):
    with pytest.raises(mx.MXNetError, match=message):
        mx.sym.RNN(mx.sym.var("x"), state_size=3, num_layers=1, **settings)


@pytest.mark.parametrize("axis", [0, 1])
def test_sequence_operators(axis):
    def reference(x, lengths):
        samples = np.moveaxis(x, axis, 1)
        masked, flipped = samples.copy(), samples.copy()
        for n, length in enumerate(lengths):
            masked[n, length:], flipped[n, :length] = -2, samples[n, :length][::-1]
        last = samples[range(len(lengths)), lengths - 1]
        return [np.moveaxis(masked, 1, axis), np.moveaxis(flipped, 1, axis), last]

    given = {
        "data": mx.sym.var("x"),
        "sequence_length": mx.sym.var("lengths"),
        "use_sequence_length": True,
        "axis": axis,
    }
    symbol = mx.sym.Group(
        [mx.sym.SequenceMask(value=-2, **given), mx.sym.SequenceReverse(**given), mx.sym.SequenceLast(**given)]
    )
    for shape in (4, 3, 2), (5, 6, 2):
        inputs = {
            "x": np.random.default_rng(0).normal(size=shape),
            "lengths": np.arange(shape[1 - axis]) * 2 % shape[axis] + 1,
        }
        assert_matches(symbol, reference, inputs, ["x"])


def test_lengths_out_of_range_are_clipped():
    x, lengths = mx.nd.array([[1, 2], [3, 4]]), mx.nd.array([0, 99])
    assert mx.nd.SequenceLast(x, lengths, True).asnumpy().tolist() == [1, 4]
    assert mx.nd.SequenceReverse(x, lengths, True).asnumpy().tolist() == [[1, 4], [3, 2]]
