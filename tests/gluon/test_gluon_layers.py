"""Layers, losses and cells against their definitions in numpy."""

import numpy as np
import pytest
from scipy.special import expit, gammaln, log_softmax

import graphc as mx
from graphc import gluon, nd
from graphc.gluon import contrib, loss, nn, rnn

RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((2, 3, 4), np.float32)
BITS = np.float32(B > 0)
SEQUENCE, LENGTHS = RNG.standard_normal((2, 3, 2), np.float32), [3, 1]

both_ways = pytest.mark.parametrize("hybrid", [False, True])


def call(block, hybrid, *inputs):
    block.initialize(mx.init.Normal(0.7))
    block.hybridize(hybrid)
    return block(*map(nd.array, inputs))


def assert_close(got, want):
    np.testing.assert_allclose(got.asnumpy(), want, rtol=2e-5, atol=2e-6)


def sdml(a, b):
    labels = np.where(np.eye(3), 0.7, 0.15)
    return (labels * (np.log(labels) - log_softmax(-np.square(a[:, None] - b).sum(2), 1))).sum(1)


COSINES = (A * B).sum(1) / np.linalg.norm(A, axis=1) / np.linalg.norm(B, axis=1)
LOSSES = {
    "huber": (loss.HuberLoss(0.5), [B], np.where(abs(A - B) > 0.5, abs(A - B) - 0.25, (A - B) ** 2).mean(1)),
    "bce": (loss.SigmoidBCELoss(), [BITS], -np.log(np.where(BITS, expit(A), expit(-A))).mean(1)),
    "softmax": (loss.SoftmaxCELoss(weight=2), [[1, 0, 3]], -2 * log_softmax(A, 1)[[0, 1, 2], [1, 0, 3]]),
    "cosine": (loss.CosineEmbeddingLoss(), [B, [1, -1, 1]], np.where([1, 0, 1], 1 - COSINES, COSINES.clip(0))[:, None]),
    "sdml": (loss.SDMLLoss(weight=2), [B], 2 * sdml(A, B)),
}


@both_ways
@pytest.mark.parametrize("name", LOSSES)
def test_losses(name, hybrid):
    block, others, wanted = LOSSES[name]
    assert_close(call(block, hybrid, A, *others), wanted)


def test_the_full_poisson_loss_is_finite_at_a_count_of_zero():
    counts = np.float32([0, 1, 50])
    got = loss.PoissonNLLLoss(compute_full=True)(nd.zeros(3), nd.array(counts))
    assert got.asscalar() == pytest.approx(1 + gammaln(counts + 1).mean(), abs=1e-3)


def test_binary_cross_entropy_has_its_gradient_at_a_logit_of_zero():
    logits = nd.zeros((2, 1))
    logits.attach_grad()
    with mx.autograd.record():
        losses = loss.SigmoidBCELoss()(logits, nd.array([0, 1]))
    losses.backward()
    assert_close(logits.grad, [[0.5], [-0.5]])


def test_pixel_shuffle():
    x = np.arange(2 * 12 * 2 * 3, dtype=np.float32).reshape(2, 12, 2, 3)
    wanted = x.reshape(2, 2, 2, 3, 2, 3).transpose(0, 1, 4, 2, 5, 3).reshape(2, 2, 4, 9)
    assert_close(call(contrib.nn.PixelShuffle2D((2, 3)), True, x), wanted)


def test_a_slice_of_branches_keeps_its_axis():
    branches = contrib.nn.HybridConcurrent(axis=0)
    branches.add(contrib.nn.Identity(), nn.HybridLambda("negative"), nn.HybridLambda(lambda F, x: x * 3))
    assert_close(branches[1:](nd.array(A)), np.concatenate([-A, 3 * A]))


@pytest.mark.parametrize("layer", [contrib.cnn.DeformableConvolution, contrib.cnn.ModulatedDeformableConvolution])
def test_a_new_deformable_convolution_is_an_ordinary_one(layer):
    block, image = layer(2, (3, 4)), A[None, None]
    got = call(block, True, image)
    assert_close(got, (block.deformable_conv_weight.data().asnumpy() * image).sum((1, 2, 3)).reshape(1, 2, 1, 1))


def test_a_grouped_transposed_convolution_infers_its_inputs():
    layer = nn.Conv2DTranspose(6, 3, groups=2)
    layer.infer_shape(nd.ones((1, 4, 5, 5)))
    assert layer.weight.shape == (4, 3, 3, 3)


def gru(cell, x, backwards=False):
    """Each sample alone, over its own length: the outputs, with zeros after it, and the last states."""
    w, u, b, c = (parameter.data().asnumpy() for parameter in cell.params.values())
    outputs, states = np.zeros((*x.shape[:2], len(u[0]))), np.zeros((len(x), len(u[0])))
    for sample, length in enumerate(LENGTHS):
        for t in range(length)[:: -1 if backwards else 1]:
            h = states[sample]
            (xr, xz, xn), (hr, hz, hn) = np.split(w @ x[sample, t] + b, 3), np.split(u @ h + c, 3)
            keep = expit(xz + hz)
            outputs[sample, t] = states[sample] = keep * h + (1 - keep) * np.tanh(xn + expit(xr + hr) * hn)
    return outputs, states


class Unrolled(nn.HybridBlock):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def hybrid_forward(self, F, x, lengths):
        return self.cell.unroll(3, x, valid_length=lengths)


class Looped(Unrolled):
    def hybrid_forward(self, F, x, lengths, state):
        return contrib.rnn.rnn_cell.dynamic_unroll(self.cell, x, [state], layout="NTC", valid_length=lengths)


@both_ways
def test_bidirectional_cells_honour_each_length(hybrid):
    left, right = rnn.GRUCell(2), rnn.GRUCell(2)
    outputs, states = call(Unrolled(rnn.BidirectionalCell(left, right)), hybrid, SEQUENCE, LENGTHS)
    wanted = gru(left, SEQUENCE), gru(right, SEQUENCE, backwards=True)
    assert_close(outputs, np.concatenate([wanted[0][0], wanted[1][0]], 2))
    assert_close(nd.stack(*states), [wanted[0][1], wanted[1][1]])


@both_ways
def test_a_cell_as_a_loop(hybrid):
    cell = rnn.GRUCell(2, input_size=2)
    outputs, (state,) = call(Looped(cell), hybrid, SEQUENCE, LENGTHS, np.zeros((2, 2)))
    assert_close(outputs, gru(cell, SEQUENCE)[0])
    assert_close(state, gru(cell, SEQUENCE)[1])


def test_a_layer_infers_its_inputs_and_its_file_fits_a_stack_of_cells(tmp_path):
    layer, holder = rnn.GRU(2, layout="NTC", use_sequence_length=True), gluon.Block()
    layer.initialize(mx.init.Normal(0.7))
    outputs = layer(nd.array(SEQUENCE), sequence_length=nd.array(LENGTHS, dtype="int32"))
    holder._unfused = rnn.SequentialRNNCell()
    holder._unfused.add(rnn.GRUCell(2))
    layer.save_parameters(tmp_path / "gru")
    holder.load_parameters(tmp_path / "gru")
    assert_close(outputs, gru(holder._unfused[0], SEQUENCE)[0])


class Echo(rnn.DropoutCell):
    def __init__(self):
        super().__init__(0)


@both_ways
def test_variational_dropout_keeps_its_mask_until_reset(hybrid):
    cell, ones = contrib.rnn.VariationalDropoutCell(Echo(), drop_inputs=0.5), nd.ones((1, 64))
    cell.hybridize(hybrid)
    with mx.autograd.train_mode():
        first, second = (cell(ones, [])[0].asnumpy() for _ in range(2))
        cell.reset()
        third = cell(ones, [])[0].asnumpy()
    assert set(first.ravel()) == {0, 2}
    assert (first == second).all()
    assert (first != third).any()


@both_ways
def test_zoneout_keeps_some_earlier_outputs(hybrid):
    cell = rnn.ZoneoutCell(Echo(), zoneout_outputs=0.5)
    cell.hybridize(hybrid)
    with mx.autograd.train_mode():
        *_, last = (cell(nd.full((1, 256), step), [])[0] for step in (1, 2))
    assert set(last.asnumpy().ravel()) == {0, 1, 2}


@pytest.mark.parametrize(
    ("cell", "shape", "states"),
    [
        (contrib.rnn.LSTMPCell(5, 2), (1, 3, 4), [(1, 2), (1, 5)]),
        (contrib.rnn.Conv2DLSTMCell((6, 5, 1), 2, 3, 3, conv_layout="NHWC"), (1, 3, 6, 5, 1), [(1, 4, 3, 2)] * 2),
    ],
)
def test_cells_have_the_states_that_they_declare(cell, shape, states):
    graph = mx.sym.Group(cell.unroll(3, mx.sym.var("data"))[1])
    assert graph.infer_shape(data=shape)[1] == states == [info["shape"] for info in cell.state_info(1)]
