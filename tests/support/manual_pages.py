"""Runs the code of a page of the manual in the current folder, on small stand-ins for the files that it names."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import graphc as mx
from graphc._cli import main
from quantized_models import integer_weights
from small_models import perceptron, random

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}

# Python blocks that do not run, by a text in them. The C program runs in tests/library/test_c_programs.py.
SKIPPED = {
    "VOCSegmentation(": "it reads Pascal VOC; tests/data builds that layout",
}
IMAGES = {"data": ("N", 3, "H", "W")}


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(text):
    """The arguments of each `graphc` command. Other lines install, or start a script that the page does not show."""
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("graphc ")]


def has_code(page):
    return any(language == "python" or (language == "sh" and commands(text)) for language, text in blocks(page))


def run_page(page):
    mx.random.seed(0)
    np.random.seed(0)
    names = {"__name__": "__main__"} | _GIVEN.get(page, dict)()
    for language, text in blocks(page):
        if language == "python" and not any(mark in text for mark in SKIPPED):
            exec(compile(text, page, "exec"), names)  # noqa: S102
        for words in commands(text) if language == "sh" else ():
            briefly = ["--runs", "2"] if words[0] == "bench" else []
            assert main(words + briefly) == 0, words
    assert _RESULTS.get(page, bool)(names)


def _model(symbol, **shapes):
    sizes = dict(zip(symbol.list_arguments(), symbol.infer_shape(**shapes)[0], strict=True))
    return mx.Model(symbol, {name: random(*sizes[name]) / 4 for name in sizes if name.endswith(("weight", "bias"))})


def _resnet(data="data"):
    x = mx.sym.Convolution(mx.sym.var(data), kernel=(1, 1), stride=(8, 8), num_filter=4, name="conv0").relu()
    x = mx.sym.Convolution(x, kernel=(1, 1), num_filter=4, name="stage1_conv")
    x = mx.sym.FullyConnected(mx.sym.mean(x, axis=(2, 3), name="pool"), num_hidden=2, name="fc")
    return _model(mx.sym.softmax(x, name="softmax"), **{data: (1, 3, 8, 8)})


def _photos():
    for number in range(10):
        path = Path("photos", ["cat", "dog"][number % 2], f"{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.randint(0, 256, (32, 40, 3), np.uint8)).save(path)
    shutil.copy(path, "cat.jpg")


def _files():
    """What the pages call ResNet and BERT, with inputs for them."""
    _photos()
    resnet, images = _resnet(), random(2, 3, 224, 224)
    for path in "resnet-symbol.json", "resnet.onnx", "net.onnx", "model.onnx":
        resnet.save(path, IMAGES)
    for path in "x.npy", "samples.npy":
        np.save(path, images)
    np.savez("batch.npz", data=images)
    Path("synset.txt").write_text("cat\ndog\n")

    x = mx.sym.Embedding(mx.sym.var("input_ids", dtype="int64"), input_dim=9, output_dim=4, name="words")
    x = mx.sym.broadcast_mul(x, mx.sym.var("attention_mask", dtype="int64").astype("float32").expand_dims(2))
    ids = np.ones((1, 5), np.int64)
    tokens = {"input_ids": ids, "attention_mask": ids}
    bert = _model(mx.sym.FullyConnected(x, num_hidden=2, flatten=False, name="fc"), **dict.fromkeys(tokens, ids.shape))
    bert.save("bert.onnx", dict.fromkeys(tokens, ("N", "L")))
    np.savez("tokens.npz", **tokens)
    for path in "ids.npy", "mask.npy":
        np.save(path, ids)
    return {"mx": mx, "graphc": mx, "np": np, "images": images, "x": images, "ids": ids, "mask": ids}


def _for_cuda():
    return _files() | {"symbol": perceptron(), "net": mx.gluon.nn.Dense(2)}


def _for_data():
    _photos()
    Path("vectors/glove").mkdir(parents=True)
    Path("vectors/glove/glove.6B.100d.txt").write_text("cat" + " 0.5" * 100 + "\n")
    return {"mx": mx, "Path": Path, "files": [("cat.jpg", 0)], "corpus": "a cat a cat", "lines": ["a cat"]}


def _for_deployment():
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
    _model(net, data=(1, 784)).save("mlp-symbol.json")
    return _files()


def _for_onnx():
    _resnet("input.1").save("resnet.onnx", {"input.1": IMAGES["data"]})
    text = onnx.printer.to_text(onnx.load("resnet.onnx")).replace("pool_output", "pooled")
    onnx.save(onnx.parser.parse_model(text), "resnet.onnx")
    return {"images": random(32, 3, 8, 8), "labels": np.arange(32) % 5}


def _for_profiling():
    Path("train.py").write_text("import graphc\ngraphc.nd.ones(3).sum()\n")
    module, batches = mx.mod.Module(perceptron()), mx.io.NDArrayIter(random(4, 6), np.arange(4), 4)
    module.bind(batches.provide_data, batches.provide_label)
    module.init_params()
    module.init_optimizer()
    return _files() | {"module": module, "batch": batches.next()}


def _output_shape(block):
    block.initialize()
    return block(mx.nd.ones((4, 3))).shape


# What a page takes for granted: the names of its variables, after making its files.
_GIVEN = {
    **dict.fromkeys(
        ["cli.md", "debugging.md", "models.md", "onnx-export.md", "pictures.md", "quantization.md"], _files
    ),
    "cuda.md": _for_cuda,
    "data.md": _for_data,
    "deployment.md": _for_deployment,
    "onnx.md": _for_onnx,
    "profiling.md": _for_profiling,
}

# What must hold afterwards, where the page does not assert it.
_RESULTS = {
    "README.md": lambda n: np.mean(n["chances"].argmax(axis=1) == (n["x"][:, 0] * n["x"][:, 1] > 0)) > 0.9,
    "gluon.md": lambda n: n["losses"].mean() < 0.2 and _output_shape(n["Scaled"](2)) == (4, 2),
    "memory.md": lambda n: "again" in n["executor"].debug_str(),
    "precision.md": lambda n: n["loss"].mean() < 0.3 and n["module"].score(n["batches"], "acc")[0][1] > 0.9,
    "quantization.md": lambda n: (
        max(n["report"].outputs.values()) < 0.03
        and {np.abs(x).max() for x in integer_weights(n["trained"]).values()} == {8}
    ),
    "training.md": lambda n: n["module"].score(n["valid"], "acc")[0][1] > 0.85,
    "tutorial.md": lambda n: n["int8_accuracy"] > 0.94,
}
