"""Train a convolutional text classifier on a labelled CSV file, and ship it as ONNX and as a shared library.

The file has a header with the columns `text` and `label`.
"""

import argparse
import csv
import json
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import graphc as mx
import graphc_runtime

BATCH, WORDS, VOCABULARY = 32, 32, 20_000
PADDING, UNKNOWN = 0, 1


def read(path: Path) -> tuple[list[list[str]], list[str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file, restval=""))
    if len(rows) < 2 * BATCH or not {"text", "label"} <= rows[0].keys():
        sys.exit(f"{path} needs a header with the columns text and label, and at least {2 * BATCH} rows.")
    return [re.findall(r"\w+", row["text"].lower())[:WORDS] for row in rows], [row["label"] for row in rows]


def network(words: int, classes: int) -> mx.sym.Symbol:
    vectors = mx.sym.Embedding(mx.sym.var("data"), input_dim=words, output_dim=32, name="embed").swapaxes(1, 2)
    features = [
        mx.sym.Convolution(vectors, kernel=(width,), num_filter=32, name=f"conv{width}").relu().max(axis=2)
        for width in (2, 3, 4)
    ]
    hidden = mx.sym.Dropout(mx.sym.concat(*features), p=0.5)
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=classes, name="scores"), name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the CSV file")
    parser.add_argument("--folder", type=Path, default=Path("build"), help="for the results (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    mx.random.seed(0)
    np.random.seed(0)

    texts, labels = read(args.table)
    held_out, train = np.split(np.random.permutation(len(texts)), [len(texts) // 5])
    counts = Counter(word for row in train for word in texts[row])
    vocabulary = {word: number for number, (word, _) in enumerate(counts.most_common(VOCABULARY), UNKNOWN + 1)}
    classes, y = np.unique(labels, return_inverse=True)
    x = np.full((len(texts), WORDS), PADDING, np.float32)
    for row, text in zip(x, texts, strict=True):
        row[: len(text)] = [vocabulary.get(word, UNKNOWN) for word in text]

    module = mx.mod.Module(network(len(vocabulary) + 2, len(classes)))
    batches, settings = mx.io.NDArrayIter(x[train], y[train], BATCH, shuffle=True), {"learning_rate": 0.005}
    module.fit(
        batches, optimizer="adam", optimizer_params=settings, initializer=mx.init.Xavier(), num_epoch=args.epochs
    )

    args.folder.mkdir(parents=True, exist_ok=True)
    model, shapes = mx.Model(module.symbol, module.get_params()[0]), {"data": ("N", WORDS)}
    model.save(args.folder / "text.onnx", shapes)
    mx.compile(model, shapes).export_library(args.folder / "libtext.so")
    (args.folder / "text.json").write_text(json.dumps({"classes": classes.tolist(), "vocabulary": vocabulary}))
    (chances,) = graphc_runtime.load(args.folder / "libtext.so")(data=x[held_out])
    print(f"libtext.so labels {np.mean(chances.argmax(axis=1) == y[held_out]):.1%} of the held-out texts rightly")


if __name__ == "__main__":
    main()
