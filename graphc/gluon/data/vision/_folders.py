"""Datasets whose images are decoded as they are read."""

import warnings
from pathlib import Path
from typing import Any

from graphc import _pixels, _sources, image
from graphc._exceptions import BadValueError
from graphc.gluon.data.dataset import Dataset, RecordFileDataset
from graphc.gluon.data.vision._benchmarks import Transform
from graphc.image._functions import image_of

_SUFFIXES = ".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"


def _visible(folder: Path) -> list[Path]:
    """Not the hidden files and folders that editors and archivers leave."""
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


class ImageFolderDataset(Dataset):
    """Images in `root/CLASS/`. A label is its class's place in `synsets`, the sorted names of those folders.

    `items` lists each file with its label. `flag=0` gives grey. `transform` gets image and label.
    """

    def __init__(self, root: _sources.PathLike, flag: int = 1, transform: Transform = None) -> None:
        self._root, self._flag, self._transform = _sources.local_path(root), flag, transform
        self._exts = list(_SUFFIXES)
        self._list_images(self._root)

    def _list_images(self, root: str) -> None:
        entries = _visible(Path(root))
        folders = [entry for entry in entries if entry.is_dir()]
        self.synsets: list[str] = [folder.name for folder in folders]
        self.items: list[tuple[str, int]] = []
        skipped = [entry for entry in entries if not entry.is_dir()]
        for label, folder in enumerate(folders):
            for path in _visible(folder):
                if path.suffix.lower() in self._exts:
                    self.items.append((str(path), label))
                else:
                    skipped.append(path)
        if not self.items:
            raise BadValueError(f"{root} has no images in folders, as in {Path(root, 'cat', '1.jpg')}.")
        if skipped:
            message = f"Skipping {len(skipped)} entries that are no images in a class's folder, such as {skipped[0]}."
            warnings.warn(message, stacklevel=3)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: int) -> Any:
        path, label = self.items[idx]
        picture = image.imread(path, self._flag)
        return (picture, label) if self._transform is None else self._transform(picture, label)


class ImageRecordDataset(RecordFileDataset):
    """The images and labels of a RecordIO file. `flag=0` gives grey. `transform` gets image and label."""

    def __init__(self, filename: _sources.PathLike, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: int) -> Any:
        header, contents = self._file.unpacked(offset := self._offsets[idx])
        picture = image_of(_pixels.decode(contents, 3 if self._flag else 1, self._file.name(offset)))
        return (picture, header.label) if self._transform is None else self._transform(picture, header.label)
