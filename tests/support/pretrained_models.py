"""Pretrained models from Hugging Face as ONNX files, exported by PyTorch, and real inputs for them."""

import warnings
from pathlib import Path

import numpy as np
import skimage.data
import skimage.transform
from huggingface_hub import hf_hub_download

TEXT = (
    "A compiler reads a whole program before it runs any of it, so it can see which results are never used, which "
    "loops can be joined, and how little memory the rest will need. An interpreter starts sooner and knows less. "
)


def token_ids(repository, batch, length):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return np.resize(np.array(tokenizer.encode(TEXT).ids, np.int64), (batch, length))


def padded_text(repository, batch, length):
    """Rows of different lengths, so that the mask matters."""
    mask = np.arange(length) < np.linspace(length, (length + 1) // 2, batch)[:, None]
    return {"input_ids": token_ids(repository, batch, length) * mask, "attention_mask": mask.astype(np.int64)}


def photographs(batch):
    """A cat, a coffee and a rocket, between -1 and 1."""
    photos = [skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket()][:batch]
    pixels = np.stack([skimage.transform.resize(photo, (224, 224)) for photo in photos])
    return {"pixel_values": (2 * pixels - 1).transpose(0, 3, 1, 2).astype(np.float32)}


def chirps(repository, batch):
    """The log-mel spectrograms of rising tones."""
    from transformers import WhisperFeatureExtractor

    seconds = np.arange(5 * 16000) / 16000
    sounds = [np.sin(2 * np.pi * 100 * (row + 1) * seconds**2) for row in range(batch)]
    features = WhisperFeatureExtractor.from_pretrained(repository)(sounds, sampling_rate=16000, return_tensors="np")
    return {"input_features": features["input_features"]}


def export(model, output, example, axes, path, *, dynamo, **settings):
    """Write `model(**example, **settings)[output]`. `axes` names the leading axes that stay free in every input."""
    import torch

    class Exported(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *inputs):
            return self.model(**dict(zip(example, inputs, strict=True)), **settings)[output]

    free = dict(enumerate(axes))
    shapes = {"dynamic_shapes": ((free,) * len(example),)} if dynamo else {"dynamic_axes": dict.fromkeys(example, free)}
    inputs = tuple(map(torch.from_numpy, example.values()))
    names = {"input_names": list(example), "output_names": [output]}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(Exported().eval(), inputs, str(path), dynamo=dynamo, verbose=False, **names, **shapes)
    return Path(path)


def image_classifier(repository, path, dynamo):
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(repository)
    return export(model, "logits", photographs(2), ["batch"], path, dynamo=dynamo)


def language_model(repository, path, dynamo):
    from transformers import AutoModelForCausalLM

    model, example = AutoModelForCausalLM.from_pretrained(repository), padded_text(repository, 2, 9)
    return export(model, "logits", example, ["batch", "length"], path, dynamo=dynamo, use_cache=False)


def speech_encoder(repository, path, dynamo):
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained(repository).encoder
    return export(encoder, "last_hidden_state", chirps(repository, 2), ["batch"], path, dynamo=dynamo)
