import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphc as mx
from graphc import nd, rnn, sym

X = np.random.default_rng(0).standard_normal((2, 2, 3)).astype(np.float32)


def unrolled(cell, params=None, x=X):
    outputs, _ = cell.unroll(2, sym.var("data"), merge_outputs=True)
    module = mx.mod.Module(outputs, label_names=None)
    module.bind([("data", x.shape)], for_training=False)
    module.init_params(mx.init.Normal(0.5), params)
    return module.predict(x).asnumpy(), module.get_params()[0]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_a_residual_lstm_matches_its_definition():
    got, params = unrolled(rnn.ResidualCell(rnn.LSTMCell(3, forget_bias=2)))
    wi, bi, wh, bh = (params[f"lstm_{name}"].asnumpy() for name in ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias"))
    assert_array_equal(bi, np.repeat([0, 2, 0, 0], 3))
    h = c = np.zeros((2, 3))
    for t in range(2):
        i, f, g, o = np.split(X[:, t] @ wi.T + bi + h @ wh.T + bh, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        assert_allclose(got[:, t], h + X[:, t], atol=1e-5)


@pytest.mark.parametrize(
    ("mode", "layers", "both_ways"), [("gru", 1, True), ("rnn_relu", 2, False), ("lstm", 1, False)]
)
def test_fused_and_unfused_cells_agree_through_a_checkpoint(tmp_path, mode, layers, both_ways):
    fused = rnn.FusedRNNCell(3, layers, mode, both_ways, forget_bias=3)
    want, params = unrolled(fused)
    rnn.save_rnn_checkpoint(fused, tmp_path / "m", 0, sym.var("unused"), params, {})
    stack = fused.unfuse()
    got, apart = unrolled(stack, rnn.load_rnn_checkpoint(stack, tmp_path / "m", 0)[1])
    assert_allclose(got, want, atol=1e-5)
    (vector,) = fused.pack_weights(stack.unpack_weights(apart)).values()
    assert_array_equal(vector.asnumpy(), params[f"{mode}_parameters"].asnumpy())
    assert (vector.asnumpy() == 3).sum() == (6 if mode == "lstm" else 0)


def test_a_convolutional_cell_on_one_pixel_is_a_dense_one():
    want, params = unrolled(rnn.GRUCell(3))
    kernels = {name: x.reshape((*x.shape, 1, 1)) if x.ndim == 2 else x for name, x in params.items()}
    cell = rnn.ConvGRUCell((2, 3, 1, 1), 3, (1, 1), i2h_kernel=(1, 1), i2h_pad=(0, 0), activation="tanh", prefix="gru_")
    assert_allclose(unrolled(cell, kernels, X[..., None, None])[0][..., 0, 0], want, atol=1e-5)


def test_zoneout_keeps_old_states_in_training_only():
    cell = rnn.ZoneoutCell(rnn.RNNCell(500), zoneout_states=0.3)
    executor = cell(sym.var("data"), [sym.var("state")])[1][0].simple_bind(
        mx.cpu(), "null", data=(2, 1), state=(2, 500)
    )
    kept = [executor.forward(is_train, state=nd.ones((2, 500)))[0].asnumpy().mean() for is_train in (True, False)]
    assert kept == pytest.approx([0.3, 0], abs=0.08)


def test_sentences_are_numbered_bucketed_and_shifted():
    sentences, vocab = rnn.encode_sentences(["ab", "bca", "c", "abc", "aaaaa"], invalid_label=1)
    assert vocab == {"\n": 1, "a": 0, "b": 2, "c": 3}
    assert rnn.encode_sentences(["axy"], dict(vocab), unknown_token="?")[0] == [[0, 4, 4]]
    with pytest.raises(mx.MXNetError, match="'x' is not in the vocabulary"):
        rnn.encode_sentences(["ax"], vocab)
    with pytest.warns(UserWarning, match="1 sentences are longer"):
        batches = rnn.BucketSentenceIter(sentences, 2, [3, 2], invalid_label=1, layout="TN")
    pairs = sorted(
        (batch.bucket_key, *pair)
        for batch in batches
        for pair in zip(batch.data[0].T.asnumpy().tolist(), batch.label[0].T.asnumpy().tolist(), strict=True)
    )
    assert pairs == [(2, [0, 2], [2, 1]), (2, [3, 1], [1, 1]), (3, [0, 2, 3], [2, 3, 1]), (3, [2, 3, 0], [3, 0, 1])]
