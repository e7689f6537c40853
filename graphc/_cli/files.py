"""The data files that commands read and write: .npy, .npz and images, told apart by their contents."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graphc.base import MXNetError
from graphc_runtime.files import write_atomically

if TYPE_CHECKING:
    from PIL.Image import Image

Array: TypeAlias = NDArray[Any]

_NPY, _ZIP = b"\x93NUMPY", b"PK"


def read_data(path: str) -> "Array | dict[str, Array] | Image":
    with open(path, "rb") as file:
        start = file.read(len(_NPY))
    if not start:
        raise MXNetError(f"{path} is empty.")
    return _read_arrays(path) if start.startswith((_NPY, _ZIP)) else read_image(path)


def _read_arrays(path: str) -> Array | dict[str, Array]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, OSError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise MXNetError(f"{path} holds Python objects, which are not read; save plain arrays.") from None
        raise MXNetError(f"{path} is damaged or cut short ({str(error).splitlines()[0]}); save it again.") from None
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise MXNetError(f"{path} is a zip file, but its entry {name!r} is not an array; use numpy.savez.")
        if array.dtype.kind not in "biuf":
            raise MXNetError(f"{path} holds {array.dtype} data; save real numbers.")
    return loaded if isinstance(loaded, np.ndarray) else arrays


def read_image(path: str) -> "Image":
    """Upright, in RGBA."""
    from graphc import _pixels  # It loads LLVM, which most commands can do without.

    try:
        image: Image = _pixels.to_pillow(_pixels.decode(Path(path).read_bytes(), 4, path))
    except MXNetError as error:
        raise MXNetError(f"{path} is not a .npy or .npz file, as numpy.save writes them. {error}") from None
    return image


def pixels(image: "Image", channels: int, height: int | None, width: int | None) -> Array:
    """uint8 (height, width, channels): grey, RGB or RGBA. It is scaled to cover that size, and cut to the middle."""
    from PIL import Image, ImageOps

    image = image.convert({1: "L", 3: "RGB", 4: "RGBA"}[channels])
    if height or width:
        height = height or max(1, round(image.height * (width or 1) / image.width))
        width = width or max(1, round(image.width * height / image.height))
        image = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image))


def write_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    with write_atomically(path) as file:
        if path.lower().endswith(".npy"):
            (only,) = arrays.values()
            np.save(file, only, allow_pickle=False)
            return
        with zipfile.ZipFile(file, "w") as archive:  # numpy.savez cannot take an array named "file".
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, array, allow_pickle=False)
