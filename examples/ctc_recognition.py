"""Read strings of digits from noisy pictures: a convolution, an LSTM, the CTC loss, and a beam search.

The pictures are drawn here from a 3x5 font, with gaps of random width, so no label says where its digits are.
"""

import argparse
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

import graphc as mx

BATCH, WIDTH, MOST_DIGITS, BLANK = 32, 24, 4, 0
GLYPHS = [0x7B6F, 0x2C97, 0x73E7, 0x73CF, 0x5BC9, 0x79CF, 0x79EF, 0x7249, 0x7BEF, 0x7BCF]  # Rows of three bits.
FONT = (np.array(GLYPHS)[:, None] >> np.arange(14, -1, -1) & 1).reshape(10, 5, 3)
Floats = NDArray[np.float32]


def draw(count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Pictures, and their labels: each digit plus 1, padded with BLANK."""
    pictures = rng.normal(0, 0.15, (count, 5, WIDTH)).astype(np.float32)
    labels = np.full((count, MOST_DIGITS), BLANK, np.float32)
    for picture, label in zip(pictures, labels, strict=True):
        end = 0
        for place, digit in enumerate(rng.integers(0, 10, rng.integers(1, MOST_DIGITS + 1))):
            end += int(rng.integers(4, 7))
            picture[:, end - 3 : end] += FONT[digit]
            label[place] = digit + 1
    return pictures, labels


def network() -> mx.sym.Symbol:
    """The chances of each class in each column, as (column, picture, class), and the loss."""
    features = mx.sym.Convolution(mx.sym.var("data"), kernel=(5,), pad=(2,), num_filter=32, name="conv").relu()
    states, _ = mx.rnn.FusedRNNCell(32).unroll(WIDTH, features.transpose((2, 0, 1)), layout="TNC", merge_outputs=True)
    scores = mx.sym.FullyConnected(states, num_hidden=len(FONT) + 1, flatten=False, name="scores")
    loss = mx.sym.MakeLoss(mx.sym.ctc_loss(scores, mx.sym.var("label")), name="loss")
    return mx.sym.Group([mx.sym.BlockGrad(scores.softmax()), loss])


def beam_search(chances: Floats, width: int = 4) -> tuple[int, ...]:
    """The likeliest label, summed over the paths that spell it, among `width` prefixes kept at each column."""
    beams: dict[tuple[int, ...], list[float]] = {(): [1.0, 0.0]}  # The chance of ending in a blank, and of not.
    for column in chances.tolist():
        longer: dict[tuple[int, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (after_blank, after_class) in beams.items():
            longer[prefix][0] += (after_blank + after_class) * column[BLANK]
            for symbol, chance in enumerate(column[1:], 1):
                repeats = prefix[-1:] == (symbol,)  # Only a blank parts two equal symbols.
                longer[prefix][1] += after_class * chance * repeats
                longer[*prefix, symbol][1] += (after_blank + after_class * (not repeats)) * chance
        beams = dict(sorted(longer.items(), key=lambda beam: -sum(beam[1]))[:width])
    return next(iter(beams))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()
    mx.random.seed(0)
    rng = np.random.default_rng(0)

    module = mx.mod.Module(network(), label_names=["label"])
    module.fit(
        mx.io.NDArrayIter(*draw(100 * BATCH, rng), BATCH, label_name="label"),
        eval_metric=mx.metric.Loss(output_names=["loss_output"]),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.01},
        initializer=mx.init.Xavier(),
        num_epoch=args.epochs,
    )

    right = []
    for batch in mx.io.NDArrayIter(*draw(4 * BATCH, rng), BATCH, label_name="label"):
        module.forward(batch, is_train=False)
        assert batch.label is not None
        for chances, label in zip(
            module.get_outputs()[0].asnumpy().swapaxes(0, 1), batch.label[0].asnumpy(), strict=True
        ):
            right.append(beam_search(chances) == tuple(label[label != BLANK]))
    print(f"{np.mean(right):.1%} of the new strings are read without a mistake")


if __name__ == "__main__":
    main()
