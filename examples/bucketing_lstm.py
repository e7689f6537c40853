"""Train an LSTM to predict the next word, on sentences that are batched by length.

It reads a text file, or by default the language reference that comes with Python.
"""

import argparse
import random
import re
from collections import Counter
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import graphc as mx

BATCH, HIDDEN, VOCABULARY = 32, 64, 500
BUCKETS = [8, 16, 24, 32]
PADDING = 0


def sentences_of(text: str) -> list[list[str]]:
    found = (re.findall(r"\w+", sentence) for sentence in re.split(r"[.!?]\s", text.lower()))
    sentences = list(dict.fromkeys(tuple(words[: BUCKETS[-1]]) for words in found if len(words) > 1))
    common = dict(Counter(word for words in sentences for word in words).most_common(VOCABULARY))
    return [[word if word in common else "<rare>" for word in words] for words in sentences]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?")
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()
    for seed in mx.random.seed, np.random.seed, random.seed:
        seed(0)

    text = args.text.read_text(encoding="utf-8") if args.text else " ".join(topics.values())
    sentences, vocabulary = mx.rnn.encode_sentences(sentences_of(text), invalid_label=PADDING)
    random.shuffle(sentences)
    cut = len(sentences) // 5
    train, held_out = (
        mx.rnn.BucketSentenceIter(x, BATCH, BUCKETS, PADDING) for x in (sentences[cut:], sentences[:cut])
    )
    cell = mx.rnn.FusedRNNCell(HIDDEN, mode="lstm")

    def graph_for(length: int) -> tuple[mx.sym.Symbol, list[str], list[str]]:
        vectors = mx.sym.Embedding(mx.sym.var("data"), input_dim=len(vocabulary), output_dim=HIDDEN, name="embed")
        states, _ = cell.unroll(length, vectors, merge_outputs=True)
        scores = mx.sym.FullyConnected(states.reshape((-1, HIDDEN)), num_hidden=len(vocabulary), name="scores")
        labels = mx.sym.var("softmax_label").reshape((-1,))
        loss = mx.sym.SoftmaxOutput(scores, labels, use_ignore=True, ignore_label=PADDING, name="softmax")
        return loss, ["data"], ["softmax_label"]

    module = mx.mod.BucketingModule(graph_for, train.default_bucket_key)
    module.fit(
        train,
        held_out,
        mx.metric.Perplexity(PADDING),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.01},
        eval_end_callback=lambda end: print(f"epoch {end.epoch + 1}: perplexity {end.eval_metric.get()[1]:.1f}"),
        initializer=mx.init.Xavier(),
        num_epoch=args.epochs,
    )


if __name__ == "__main__":
    main()
