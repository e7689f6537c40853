"""Inference in PyTorch, of the models that the ONNX files were made from. It reads the settings of `pytorch.py`."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import model_files
from drivers.pytorch import DEVICE, compiled_if_asked, placed, torch
from drivers.workloads import Started, feeds_of


def inference(path: str, shape: Sequence[int]) -> Started:
    feeds, is_text = feeds_of(shape), Path(path).stem == "minilm"
    if is_text:
        transformers: Any = importlib.import_module("transformers")
        network = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    else:
        network = model_files.image_model(Path(path).stem).to(memory_format=torch.channels_last)
    run = compiled_if_asked(network.eval().to(DEVICE))

    def step() -> Any:
        with torch.inference_mode():
            inputs = {name: placed(x) for name, x in feeds.items()}
            return (run(**inputs)[0] if is_text else run(inputs["input"])).cpu().numpy()

    return {"output": step()}, step
