"""ResNets from Hugging Face, in the layouts of timm and of transformers."""

import re
import warnings
from collections.abc import Callable

from graphc._exceptions import BadValueError, MissingFileError
from graphc._models import safetensors
from graphc.gluon._parameter import Contexts
from graphc.gluon._parameter_dict import File, load_into
from graphc.gluon.block import Block
from graphc.gluon.model_zoo import model_store
from graphc.ndarray import NDArray

_DEFAULTS = {"resnet18_v1": "timm/resnet18.a1_in1k", "resnet50_v1": "timm/resnet50.a1_in1k"}

_Renaming = dict[str, str | Callable[[re.Match[str]], str]]

_TRANSFORMERS_TO_TIMM: _Renaming = {
    r"^resnet\.embedder\.embedder\.convolution": "conv1",
    r"^resnet\.embedder\.embedder\.normalization": "bn1",
    r"^resnet\.encoder\.stages\.(\d)\.layers": lambda found: f"layer{int(found[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
    r"^classifier\.1": "fc",
}
_TIMM_TO_GLUON: _Renaming = {
    r"(bn\d|downsample\.1)\.weight$": r"\1.gamma",
    r"(bn\d|downsample\.1)\.bias$": r"\1.beta",
    r"^conv1": "features.0",
    r"^bn1": "features.1",
    r"^layer(\d)": lambda found: f"features.{int(found[1]) + 3}",
    r"\.conv(\d)": lambda found: f".body.{3 * int(found[1]) - 3}",
    r"\.bn(\d)": lambda found: f".body.{3 * int(found[1]) - 2}",
    r"^fc": "output",
}


def repository_for(name: str, pretrained: bool | str, root: File | None) -> str | None:
    """The repository that was asked for, or that stands in where no folder was named and the usual one has no file."""
    if isinstance(pretrained, str):
        if not name.endswith("_v1"):
            raise BadValueError(f"Weights from Hugging Face fit version 1 of ResNet, and not {name}.")
        return pretrained
    if not pretrained or root is not None or name not in _DEFAULTS or model_store._candidates(name, None):
        return None
    warnings.warn(
        f"{model_store._folder(None)} has no weights for {name}, so it gets {_DEFAULTS[name]} from Hugging Face, which "
        f"are not MXNet's. Pass pretrained={_DEFAULTS[name]!r} to choose them, or root= to name another folder.",
        stacklevel=4,
    )
    return _DEFAULTS[name]


def gluon_path(name: str) -> str:
    """Where a tensor of either layout belongs in a `ResNetV1`."""
    for pattern, replacement in (_TRANSFORMERS_TO_TIMM | _TIMM_TO_GLUON).items():
        name = re.sub(pattern, replacement, name)
    return name


def load_resnet(network: Block, repository: str, ctx: Contexts) -> None:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise MissingFileError(f"Fetching {repository} needs `pip install huggingface-hub`.") from None
    with open(hf_hub_download(repository, "model.safetensors"), "rb") as stream:
        tensors, _ = safetensors.read(stream, repository)
    arrays = {gluon_path(name): NDArray(x) for name, x in tensors.items() if not name.endswith("num_batches_tracked")}
    load_into(network._collect_params_with_prefix(), arrays, repository, ctx, False, False, True, "current")
