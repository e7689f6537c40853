"""Datasets in Pascal VOC's layout."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray as Array

from graphc import _pixels, _sources, image, ndarray
from graphc._exceptions import BadValueError, MissingFileError
from graphc._sources import PathLike
from graphc.gluon.data._local import default_root
from graphc.gluon.data.dataset import Dataset
from graphc.gluon.data.vision._benchmarks import Transform

_ROOT = default_root("voc")
_OBJECTS = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_VOID = 255


class _VOC(Dataset):
    def __init__(self, root: PathLike, task: str, splits: Any, transform: Transform) -> None:
        self._transform = transform
        self.items: list[tuple[Path, str]] = []
        base = Path(_sources.local_path(root))
        for split in [splits] if isinstance(splits, str) else splits:
            year, name = ("2012", split) if isinstance(split, str) else split
            folders = [base / f"VOC{year}", base / "VOCdevkit" / f"VOC{year}"]
            folders.insert(0 if isinstance(split, str) else 2, base)
            listed = Path("ImageSets", task, f"{name}.txt")
            folder = next((folder for folder in folders if (folder / listed).is_file()), None)
            if folder is None:
                raise MissingFileError(
                    f"There is no {folders[0] / listed}; give the unpacked dataset's folder as root."
                )
            self.items += [(folder, line.strip()) for _, line in _sources.numbered_lines(folder / listed)]

    def __len__(self) -> int:
        return len(self.items)

    def _target(self, folder: Path, name: str, size: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def __getitem__(self, idx: int) -> Any:
        folder, name = self.items[idx]
        paths = [folder / "JPEGImages" / f"{name}{suffix}" for suffix in (".jpg", ".jpeg", ".png", ".JPG")]
        picture = image.imread(next(filter(Path.exists, paths), paths[0]))
        target = self._target(folder, name, picture.shape[:2])
        return (picture, target) if self._transform is None else self._transform(picture, target)


class VOCDetection(_VOC):
    """Images with a float32 numpy row for each object: left, top, right, bottom, class, and 1 if it is difficult.

    Pixels count from 0. `splits` names a list in `ImageSets/Main` of `root`, or is pairs such as `(2007, "trainval")`
    for its folders by year. `classes` are the names in the annotations, in any letter case.
    """

    def __init__(
        self,
        root: PathLike = _ROOT,
        splits: Any = "trainval",
        classes: Sequence[str] = _OBJECTS,
        transform: Transform = None,
    ) -> None:
        super().__init__(root, "Main", splits, transform)
        self.classes = tuple(classes)
        self._numbers = {name.lower(): number for number, name in enumerate(self.classes)}

    def _target(self, folder: Path, name: str, size: tuple[int, ...]) -> Array[np.float32]:
        path, rows = folder / "Annotations" / f"{name}.xml", []
        try:
            objects = ElementTree.parse(path).getroot().findall("object")
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise BadValueError(f"{path} is no valid XML: {error}.") from None
        for position, element in enumerate(objects, 1):
            if (kind := element.findtext("name", "").strip().lower()) not in self._numbers:
                raise BadValueError(f"{path}: object {position} is a {kind!r}, which is unknown; add it to classes.")
            texts = [element.findtext(f"bndbox/{side}", "") for side in ("xmin", "ymin", "xmax", "ymax")]
            try:
                box = np.maximum(np.array(texts, np.float32) - 1, 0)
                if not (box[:2] <= box[2:]).all():
                    raise ValueError
            except ValueError:
                raise BadValueError(
                    f"{path}: the box {texts} of object {position} is not xmin, ymin, xmax, ymax."
                ) from None
            rows.append([*box, self._numbers[kind], element.findtext("difficult", "").strip().lower() in ("1", "true")])
        return np.array(rows, np.float32).reshape(-1, 6)


class VOCSegmentation(_VOC):
    """Images with a float32 (height, width) mask of classes, in which unlabelled pixels are `ignore_label`.

    `splits` is as in `VOCDetection`, for `ImageSets/Segmentation`.
    """

    classes = ("background", *_OBJECTS)

    def __init__(
        self, root: PathLike = _ROOT, splits: Any = "train", ignore_label: float = -1, transform: Transform = None
    ) -> None:
        super().__init__(root, "Segmentation", splits, transform)
        self._ignore_label = ignore_label

    def _target(self, folder: Path, name: str, size: tuple[int, ...]) -> ndarray.NDArray:
        path = folder / "SegmentationClass" / f"{name}.png"
        with _pixels.opened(path.read_bytes(), str(path)) as stored:
            mask = np.array(stored, np.float32)
        if mask.shape != size:
            raise BadValueError(
                f"{path} has the shape {mask.shape}, but must be {size}, a palette or grey image of classes."
            )
        return ndarray.array(np.where(mask == _VOID, self._ignore_label, mask))
