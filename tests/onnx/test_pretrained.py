"""Pretrained models give ONNX Runtime's results, to 1e-3 of the output's scale."""

from importlib.util import find_spec

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import graphc
import pretrained_models as models

pytestmark = pytest.mark.slow(reason="downloads pretrained weights from Hugging Face")

needs_pytorch = pytest.mark.skipif(
    not all(map(find_spec, ["torch", "transformers", "onnxscript"])),
    reason='exports a model from PyTorch: pip install ".[pytorch-tests]"',
)


def check_agreement(path, *calls):
    """Run every call on one Compiled, and return the first output of the last."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    compiled = graphc.compile(graphc.load(path), {name: array.shape for name, array in calls[0].items()})
    for inputs in calls:
        found = compiled(**inputs)
        for got, want in zip(found, session.run(None, inputs), strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-3 * np.abs(want).max(), equal_nan=False, strict=True)
    return found[0]


def test_minilm_at_several_batch_sizes_and_lengths():
    name = "Xenova/all-MiniLM-L6-v2"
    calls = [models.padded_text(name, *size) for size in [(1, 16), (3, 7), (8, 33), (1, 1), (2, 128), (1, 512)]]
    for inputs in calls:
        inputs["token_type_ids"] = inputs["input_ids"] % 2
    check_agreement(hf_hub_download(name, "onnx/model.onnx"), *calls)


# PyTorch has two exporters, which write very different graphs. Each gets two of the models.
@needs_pytorch
@pytest.mark.parametrize(("name", "dynamo"), [("microsoft/resnet-50", False), ("google/vit-base-patch16-224", True)])
def test_image_classifier(name, dynamo, tmp_path):
    path = models.image_classifier(name, tmp_path / "model.onnx", dynamo)
    cat, coffee = check_agreement(path, models.photographs(1), models.photographs(2)).argmax(axis=1)
    assert cat in range(281, 286)  # ImageNet's house cats
    assert coffee in (967, 968)  # An espresso, a cup


@needs_pytorch
def test_distilgpt2(tmp_path):
    name = "distilbert/distilgpt2"
    path = models.language_model(name, tmp_path / "model.onnx", dynamo=True)
    check_agreement(path, models.padded_text(name, 1, 32), models.padded_text(name, 3, 11))


@needs_pytorch
def test_whisper_encoder(tmp_path):
    name = "openai/whisper-tiny"
    check_agreement(models.speech_encoder(name, tmp_path / "model.onnx", dynamo=False), models.chirps(name, 1))
