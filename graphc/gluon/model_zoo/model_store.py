"""Finding weight files in a folder. Nothing is downloaded here."""

import glob
import os
from pathlib import Path

from graphc._exceptions import BadValueError, MissingFileError
from graphc.base import data_dir
from graphc.gluon._parameter_dict import File

__all__ = ["get_model_file", "purge", "short_hash"]

_TAG = "[0-9a-f]" * 8

_PUBLISHED = {
    "alexnet": "44335d1f",
    "densenet121": "f27dbf2d",
    "densenet161": "b6c8a957",
    "densenet169": "2603f878",
    "densenet201": "1cdbc116",
    "inceptionv3": "ed47ec45",
    "mobilenet0.25": "9f83e440",
    "mobilenet0.5": "8e9d539c",
    "mobilenet0.75": "529b2c7f",
    "mobilenet1.0": "6b8c5106",
    "mobilenetv2_0.25": "ae8f9392",
    "mobilenetv2_0.5": "aabd26cd",
    "mobilenetv2_0.75": "e2be7b72",
    "mobilenetv2_1.0": "36da4ff1",
    "resnet101_v1": "d988c13d",
    "resnet101_v2": "18e93e4f",
    "resnet152_v1": "671c637a",
    "resnet152_v2": "f2695542",
    "resnet18_v1": "a0666292",
    "resnet18_v2": "a81db45f",
    "resnet34_v1": "48216ba9",
    "resnet34_v2": "9d6b80bb",
    "resnet50_v1": "0aee57f9",
    "resnet50_v2": "ecdde353",
    "squeezenet1.0": "264ba497",
    "squeezenet1.1": "33ba0f93",
    "vgg11": "dd221b16",
    "vgg11_bn": "ee79a809",
    "vgg13": "6bc5de58",
    "vgg13_bn": "7d97a06c",
    "vgg16": "e660d456",
    "vgg16_bn": "7f01cf05",
    "vgg19": "ad2f660d",
    "vgg19_bn": "f360b758",
}
"""The start of the SHA-1 of each file that MXNet published, which is also part of that file's name."""


def _folder(root: File | None) -> Path:
    return Path(data_dir(), "models") if root is None else Path(root).expanduser()


def short_hash(name: str) -> str:
    """The eight digits in the name of the file that MXNet published for this model."""
    if name not in _PUBLISHED:
        raise BadValueError(f"MXNet published no weights for {name!r}.")
    return _PUBLISHED[name]


def _candidates(name: str, root: File | None) -> list[Path]:
    folder = _folder(root)
    preferred = [folder / f"{name}.params", folder / f"{name}-{_PUBLISHED.get(name)}.params"]
    return [path for path in preferred if path.is_file()][:1] or sorted(
        folder.glob(f"{glob.escape(name)}-{_TAG}.params")
    )


def get_model_file(name: str, root: File | None = None) -> str:
    """The path of `NAME.params` or `NAME-HASH.params` in `root`: by default `models` in `MXNET_HOME` or `~/.mxnet`."""
    match _candidates(name, root):
        case [path]:
            return os.fspath(path)
        case []:
            raise MissingFileError(
                f"There are no weights for {name} in {_folder(root)}. Put {name}.params or MXNet's "
                f"{name}-{_PUBLISHED.get(name, 'HASH')}.params there, or pass the folder that has it as root."
            )
        case several:
            names = ", ".join(path.name for path in several)
            raise BadValueError(f"{_folder(root)} has {names}; rename the one that you want to {name}.params.")


def purge(root: File | None = None) -> None:
    """Delete every `.params` file in `root`."""
    for path in _folder(root).glob("*.params"):
        path.unlink()
