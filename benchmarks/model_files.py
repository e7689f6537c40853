"""Make the ONNX files that the benchmarks run: `model_files.py [--folder FOLDER] [MODEL ...]`.

An image model is timm's, with seeded weights and a named batch axis. Any name that timm knows will do; one with
a tag, such as resnet50.a1_in1k, has its pretrained weights. MODEL-qdq, MODEL-qoperator and MODEL-dynamic are ONNX
Runtime's own quantizations of a model.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

from harness import KEPT

LISTED = "resnet18", "resnet50", "mobilenetv2", "vit_small", "minilm"
# Networks of other families, which show whether a gain is general.
UNLISTED = "efficientnet_b0", "densenet121", "convnext_tiny", "mobilenetv3_large_100", "regnety_008"
TIMM_NAMES = {"mobilenetv2": "mobilenetv2_100", "vit_small": "vit_small_patch16_224"}
IMAGE = 3, 224, 224
OPSET = 17
PRETRAINED_RESNET = "resnet50.a1_in1k"


def path_of(model: str, folder: Path = KEPT) -> Path:
    """The model's file. A process of its own makes it the first time, which keeps PyTorch out of this one."""
    path = folder / f"{model}.onnx"
    if not path.exists():
        subprocess.run([sys.executable, __file__, "--folder", folder, model], check=True)
    return path


def import_timm() -> Any:
    """timm imports torchvision for its image loaders alone, and CPU builds of PyTorch often lack a matching one."""
    if "timm" not in sys.modules and not importlib.util.find_spec("torchvision"):
        placeholder = MagicMock(FrozenBatchNorm2d=type("FrozenBatchNorm2d", (), {}))
        parts = "datasets models.feature_extraction ops.misc transforms transforms.functional"
        for name in ["torchvision", *(f"torchvision.{part}" for part in parts.split())]:
            sys.modules[name] = placeholder
    return importlib.import_module("timm")


def image_model(model: str) -> Any:
    """The same weights in every process."""
    torch: Any = importlib.import_module("torch")
    timm = import_timm()
    if "." in model:
        return timm.create_model(model, pretrained=True)
    torch.manual_seed(0)
    network = timm.create_model(TIMM_NAMES.get(model, model))
    with torch.no_grad():
        # Scales and shifts start as zeros and ones, which would switch whole branches off and hide wrong results.
        for name, vector in network.named_parameters():
            if vector.ndim == 1:
                vector.uniform_(*((-0.1, 0.1) if name.endswith("bias") else (0.4, 0.8)))
        # One pass gives every BatchNorm its input's statistics, so that activations stay near 1.
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        network.train()(torch.randn(4, *IMAGE))
    return network


def export_image_model(model: str, path: Path) -> None:
    torch: Any = importlib.import_module("torch")
    network = image_model(model)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            (torch.randn(1, *IMAGE),),
            str(path),
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {0: "batch"}, "output": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )


def quantize_with_onnx_runtime(source: Path, form: str, path: Path) -> None:
    """With a scale for each channel, and 7-bit weights, whose products cannot saturate on AVX2."""
    from onnxruntime import quantization

    from samples import calibration_crops

    weights = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **weights)
        return
    batches = ({"input": crop[None]} for crop in calibration_crops())
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    layout = quantization.QuantFormat.QDQ if form == "qdq" else quantization.QuantFormat.QOperator
    quantization.quantize_static(source, path, reader, layout, activation_type=quantization.QuantType.QUInt8, **weights)


def make(model: str, path: Path) -> None:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    source, _, form = model.rpartition("-")
    if form in ("qdq", "qoperator", "dynamic"):
        quantize_with_onnx_runtime(path_of(source, path.parent), form, partial)
    elif model == "minilm":
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), partial)
    else:
        export_image_model(model, partial)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=LISTED, metavar="MODEL")
    parser.add_argument("--folder", type=Path, default=KEPT, help="(default: $BENCH_CACHE, or build/benchmarks)")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for model in args.models:
        path = args.folder / f"{model}.onnx"
        print(f"Making {path}", file=sys.stderr, flush=True)
        make(model, path)


if __name__ == "__main__":
    main()
