"""What int8 costs in accuracy: pretrained ResNet-50 and MiniLM beside ONNX Runtime's quantizations, and the digits.

It needs the packages that `make bench` installs. The quantized models are left beside the others, as NAME-graphc.onnx.
"""

from __future__ import annotations

import argparse
import importlib
import pydoc_data.topics
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import graphc
import model_files
import samples
from harness import print_header, print_row, report_target

Array = NDArray[Any]
Run = Callable[[Mapping[str, Array]], Array]

EXAMPLES = Path(__file__).parents[1] / "examples"


def in_graphc(model: graphc.Model) -> Run:
    compiled = graphc.compile(model)
    return lambda inputs: compiled(inputs)[0]


def in_onnx_runtime(path: Path) -> Run:
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, settings)
    return lambda inputs: np.asarray(session.run(None, inputs)[0])


def contestants(name: str, form: str, quantized: graphc.Model) -> Iterable[tuple[str, Run]]:
    """Ours first, and ONNX Runtime's own last."""
    quantized.save(path := model_files.path_of(name).with_stem(f"{name}-graphc"))
    yield "graphc's, in graphc", in_graphc(quantized)
    yield "graphc's, in ONNX Runtime", in_onnx_runtime(path)
    yield "ONNX Runtime's own", in_onnx_runtime(model_files.path_of(f"{name}-{form}"))


def resnet50(**options: Any) -> bool:
    name, crops = model_files.PRETRAINED_RESNET, samples.scored_crops()
    model = graphc.load(model_files.path_of(name))
    quantized = graphc.quantization.quantize(model, samples.calibration_crops(), **options)

    def answers(run: Run) -> Array:
        return np.array([run({"input": crop[None]}).argmax() for crop in crops])

    expected, shares = answers(in_graphc(model)), []
    print_header(f"ResNet-50, {len(crops)} crops", "same top-1")
    for title, run in contestants(name, "qdq", quantized):
        shares.append(np.mean(answers(run) == expected))
        print_row(title, f"{shares[-1]:.1%}")
    return report_target("At least ONNX Runtime's, and at least 85%", shares[0] >= max(shares[-1], 0.85))


def sentences() -> list[str]:
    """Prose that every Python has: the first 200 sentences of `help()`'s topics."""
    text = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
    return list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][A-Za-z ,-]{30,200}\.", text)))[:200]


def minilm(**options: Any) -> bool:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    rows = [np.array([tokenizer.encode(sentence).ids]) for sentence in sentences()]
    feeds = [{"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)} for x in rows]

    def embeddings(run: Run) -> Array:
        means = np.array([run(inputs)[0].mean(0) for inputs in feeds])
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    model = graphc.load(model_files.path_of("minilm"))
    expected, least = embeddings(in_graphc(model)), []
    print_header(f"MiniLM, {len(rows)} sentences", "mean cosine", "least cosine")
    for title, run in contestants("minilm", "dynamic", graphc.quantization.quantize_dynamic(model, **options)):
        cosines = (embeddings(run) * expected).sum(1)
        least.append(cosines.min())
        print_row(title, f"{cosines.mean():.4f}", f"{cosines.min():.4f}")
    return report_target("Every cosine at least 0.98", least[0] >= 0.98)


def digits(**options: Any) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(EXAMPLES / "digits.py"), "--prefix", f"{folder}/digits"]
        subprocess.run(command, check=True, capture_output=True)
        model = graphc.load(f"{folder}/digits")
    sys.path.append(str(EXAMPLES))
    example = importlib.import_module("digits")
    (images, labels), held_out = example.load_digits(), example.HELD_OUT
    quantized = graphc.quantization.quantize(model, images[held_out:][:200], **options)
    print_header(f"{held_out:,} held-out digits", "accuracy")
    right = []
    for title, candidate in (("float32", model), ("int8", quantized)):
        right.append(np.sum(in_graphc(candidate)({"data": images[:held_out]}).argmax(1) == labels[:held_out]))
        print_row(title, f"{right[-1] / held_out:.1%}")
    return report_target("At most 0.5 points lost", right[0] - right[1] <= 0.005 * held_out)


def main() -> None:
    checks = {"resnet50": resnet50, "minilm": minilm, "digits": digits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", choices=checks, action="append", help="only this model; may be repeated")
    parser.add_argument("--weight-bits", type=int, default=7, help="for graphc's models (default: 7)")
    args = parser.parse_args()
    met = [checks[name](weight_bits=args.weight_bits) for name in args.k or checks]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
