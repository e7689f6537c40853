"""Name what is in photographs, with a pretrained ResNet-18 built from mx.sym.

Needs `pip install ".[examples]"` in the checkout. The first run downloads timm's weights (47 MB) from Hugging Face.
"""

import argparse
import json
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import graphc as mx

Array = NDArray[np.float32]

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # Its configuration lists the ImageNet classes; that of the weights does not.
SIZE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def conv_norm(x: mx.sym.Symbol, conv: str, norm: str, filters: int, size: int, stride: int) -> mx.sym.Symbol:
    """A convolution and its BatchNorm, whose variables are named as in the weights file."""
    window: dict[str, Any] = {"kernel": (size, size), "stride": (stride, stride), "pad": (size // 2, size // 2)}
    x = mx.sym.Convolution(x, mx.sym.var(f"{conv}.weight"), num_filter=filters, no_bias=True, name=conv, **window)
    gamma, beta, mean, var = (mx.sym.var(f"{norm}.{p}") for p in ("weight", "bias", "running_mean", "running_var"))
    return mx.sym.BatchNorm(x, gamma, beta, mean, var, eps=1e-5, fix_gamma=False, name=norm)


def residual_block(x: mx.sym.Symbol, name: str, filters: int, stride: int) -> mx.sym.Symbol:
    y = mx.sym.relu(conv_norm(x, f"{name}.conv1", f"{name}.bn1", filters, 3, stride))
    y = conv_norm(y, f"{name}.conv2", f"{name}.bn2", filters, 3, 1)
    if stride > 1:
        x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", filters, 1, stride)
    return mx.sym.relu(x + y)


def resnet18() -> mx.sym.Symbol:
    x = mx.sym.relu(conv_norm(mx.sym.var("data"), "conv1", "bn1", 64, 7, 2))
    x = mx.sym.Pooling(x, pool_type="max", kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    for layer, (filters, stride) in enumerate([(64, 1), (128, 2), (256, 2), (512, 2)], 1):
        x = residual_block(x, f"layer{layer}.0", filters, stride)
        x = residual_block(x, f"layer{layer}.1", filters, 1)
    x = mx.sym.Pooling(x, pool_type="avg", global_pool=True)
    return mx.sym.FullyConnected(x, mx.sym.var("fc.weight"), mx.sym.var("fc.bias"), num_hidden=1000, name="fc")


def load_weights() -> dict[str, Array]:
    return load_file(hf_hub_download(WEIGHTS, "model.safetensors"))


def load_class_names() -> list[str]:
    names = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_text("utf-8"))["id2label"]
    return [names[str(number)].split(",")[0] for number in range(len(names))]


def sample_photos() -> list[Path]:
    folder = Path(str(metadata.distribution("scikit-image").locate_file("skimage/data")))
    return [folder / "coffee.png", folder / "chelsea.png"]


def load_photo(path: Path) -> Array:
    """The middle of the photograph as (3, SIZE, SIZE), scaled as the network was trained."""
    with Image.open(path) as photo:
        upright = ImageOps.exif_transpose(photo).convert("RGB")
    middle = ImageOps.fit(upright, (SIZE, SIZE), Image.Resampling.BICUBIC, bleed=(1 - CROP) / 2)
    return np.array((np.asarray(middle) / 255 - MEAN) / DEVIATION, np.float32).transpose(2, 0, 1)


def compute_logits(images: Array, weights: dict[str, Array]) -> mx.nd.NDArray:
    executor = resnet18().simple_bind(mx.cpu(), grad_req="null", data=images.shape)
    for name, array in (executor.arg_dict | executor.aux_dict).items():
        array[:] = images if name == "data" else weights[name]
    return executor.forward()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path, help="image files (default: two that scikit-image ships)")
    photos = parser.parse_args().photos or sample_photos()
    try:
        images = np.stack([load_photo(path) for path in photos])
    except OSError as error:
        parser.error(f"cannot read a photograph: {error}")

    names = load_class_names()
    probabilities = mx.nd.softmax(compute_logits(images, load_weights())).asnumpy()
    for path, row in zip(photos, probabilities, strict=True):
        print(path.name)
        for best in np.argsort(-row)[:3]:
            print(f"  {row[best]:6.1%}  {names[best]}")


if __name__ == "__main__":
    main()
