"""Iterators over images that run Python augmenters, and whose steps a subclass can replace."""

import logging
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from graphc import _pixels, _records, _sources, ndarray, recordio
from graphc._exceptions import BadValueError, UnsupportedError
from graphc._sources import PathLike
from graphc.image import _functions
from graphc.image._augmenters import CreateAugmenter, ForceResizeAug, imagenet_statistics
from graphc.image._box_augmenters import CreateDetAugmenter, Label
from graphc.io import DataBatch, DataDesc, DataIter
from graphc.ndarray import NDArray

_LAST_BATCH_HANDLES = ("pad", "discard", "roll_over")


def _listed(imglist: Sequence[Sequence[Any]]) -> dict[int, tuple[Any, str]]:
    entries = {}
    for position, entry in enumerate(imglist):
        if isinstance(entry, str) or len(entry) < 2:
            raise BadValueError(f"imglist[{position}] is {entry!r:.60}, but must be [label, path].")
        entries[position] = np.array(entry[:-1], np.float32).ravel(), entry[-1]
    return entries


class ImageIter(DataIter):
    """Batches from the records `path_imgrec`, or from the files under `path_root` that a list names.

    That list is the `.lst` file `path_imglist`, or `imglist` with entries `[label, path]`. Given with records, a `.lst`
    file replaces their labels. Without `aug_list`, other arguments go to `CreateAugmenter`. `dtype` is the labels'.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: PathLike | None = None,
        path_imglist: PathLike | None = None,
        path_root: PathLike | None = None,
        path_imgidx: PathLike | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        if not (path_imgrec or path_imglist or imglist):
            raise BadValueError(f"{type(self).__name__} needs images; give path_imgrec, path_imglist or imglist.")
        if batch_size < 1 or last_batch_handle not in _LAST_BATCH_HANDLES:
            raise BadValueError(f"batch_size must be at least 1, and last_batch_handle one of {_LAST_BATCH_HANDLES}.")
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width, self.path_root = tuple(data_shape), label_width, path_root
        self.shuffle, self.last_batch_handle, self._dtype = shuffle, last_batch_handle, dtype
        self.auglist: Sequence[Any] = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, (batch_size, label_width) if label_width > 1 else (batch_size,))]

        self.imglist = _sources.read_image_list(path_imglist) if path_imglist else _listed(imglist) if imglist else None
        self.imgrec: Any = None
        if path_imgrec and path_imgidx:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
            self._offsets = self.imgrec.idx
        elif path_imgrec:
            self.imgrec = recordio.MXRecordIO(path_imgrec, "r")
            self._offsets = dict(enumerate(self.imgrec._file.offsets()))
        keys = list(
            self.imglist if self.imglist and (path_imgidx or not path_imgrec) else getattr(self, "_offsets", ())
        )
        _sources.part_of(len(keys), num_parts, part_index)
        size = len(keys) // num_parts
        self.seq, self.num_image = keys[part_index * size : (part_index + 1) * size], size
        if not self.seq:
            raise BadValueError(
                f"{path_imgrec or path_imglist or 'imglist'} has {len(keys)} images for {num_parts} parts."
            )
        self._is_keyed, self._source = bool(path_imgidx), "the image"
        self.hard_reset()

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur = 0

    def hard_reset(self) -> None:
        """Start an epoch, forgetting any samples that would roll over."""
        self._left_over: list[tuple[NDArray, Any]] = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label and image file, or StopIteration."""
        if self.cur >= len(self.seq):
            raise StopIteration
        self.cur += 1
        return self._sample(self.seq[self.cur - 1])

    def _sample(self, key: int, with_image: bool = True) -> tuple[Any, bytes]:
        if self.imgrec is None:
            assert self.imglist is not None
            label, name = self.imglist[key]
            self._source = os.path.join(self.path_root or "", name)
            return label, self.read_image(name) if with_image else b""
        if key not in self._offsets:
            raise BadValueError(f"The list names the image {key}, which the index of {self.imgrec.uri} lacks.")
        file: _records.RecordFile = self.imgrec._file
        (header, contents), self._source = file.unpacked(self._offsets[key]), file.name(self._offsets[key])
        if self.imglist is None:
            return header.label, contents
        if (listed := key if self._is_keyed else header.id) not in self.imglist:
            raise BadValueError(f"The list lacks the id {listed} of {self._source}.")
        return self.imglist[listed][0], contents

    def _prepared(self, image: NDArray, label: Any) -> tuple[NDArray, Any]:
        if np.size(label) != self.label_width:
            raise BadValueError(f"label_width is {self.label_width}, but {self._source} has {np.size(label)} labels.")
        return self.augmentation_transform(image), np.reshape(label, self.provide_label[0][1][1:])

    def _gather(self, samples: list[tuple[NDArray, Any]]) -> None:
        """Add to `samples` until they fill a batch or the epoch ends."""
        while len(samples) < self.batch_size:
            try:
                label, contents = self.next_sample()
            except StopIteration:
                return
            image = self.imdecode(contents)
            try:
                self.check_valid_image([image])
            except RuntimeError:
                continue
            image, label = self._prepared(image, label)
            if (datum := self.postprocess_data(image)).shape != self.data_shape:
                raise BadValueError(
                    f"After the augmenters {self._source} has the shape {datum.shape}, but data_shape is "
                    f"{self.data_shape}; end aug_list with a crop or a resize."
                )
            samples.append((datum, label))

    def next(self) -> DataBatch:
        samples, self._left_over = self._left_over, []
        rolled_in = len(samples)
        self._gather(samples)
        pad = self.batch_size - (rolled_in or len(samples))
        if len(samples) < self.batch_size and (not samples or self.last_batch_handle != "pad"):
            self._left_over = samples if self.last_batch_handle == "roll_over" else []
            raise StopIteration
        if len(samples) < self.batch_size:
            end, self.cur = self.cur, 0
            self._gather(samples)
            self.cur, samples = end, (samples * self.batch_size)[: self.batch_size]  # One pass may not fill it.
        data = np.stack([_functions.picture_of(image) for image, _ in samples], dtype=np.float32, casting="unsafe")
        labels = ndarray.array(np.stack([label for _, label in samples]), dtype=self._dtype)
        return DataBatch([_functions.image_of(data)], [labels], pad)

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise BadValueError(
                f"data_shape is {data_shape}, but must be (channels, height, width), of 1 or 3 channels."
            )

    def check_valid_image(self, data: Sequence[NDArray]) -> None:
        """A subclass may raise RuntimeError here to skip the image `data[0]`."""

    def imdecode(self, s: bytes) -> NDArray:
        return _functions.image_of(_pixels.decode(s, self.data_shape[0], self._source))

    def read_image(self, fname: str) -> bytes:
        """The contents of a file under `path_root`."""
        return Path(_sources.local_path(self.path_root or ""), fname).read_bytes()

    def augmentation_transform(self, data: NDArray) -> NDArray:
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """Put the channels first."""
        return _functions.image_of(_functions.picture_of(datum).transpose(2, 0, 1).copy(), datum)


class ImageDetIter(ImageIter):
    """`ImageIter` for detection. A batch of labels is (batch, objects, numbers), with rows of -1 for padding.

    A stored label has the header's length, an object's length, the header's rest, and the objects. Boxes with no area
    are dropped. Without `aug_list`, other arguments go to `CreateDetAugmenter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: PathLike | None = None,
        path_imglist: PathLike | None = None,
        path_root: PathLike | None = None,
        path_imgidx: PathLike | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        augmenters = CreateDetAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        source = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts
        super().__init__(
            batch_size, data_shape, 1, *source, augmenters, imglist, data_name, label_name, "float32", last_batch_handle
        )
        shapes = [self._parse_label(self._sample(key, with_image=False)[0]).shape for key in self.seq]
        if len(widths := {width for _, width in shapes}) > 1:
            raise BadValueError(f"Objects have {sorted(widths)} numbers in different labels; give all the same.")
        self.label_shape = max(1, *(count for count, _ in shapes)), widths.pop()
        self.reshape(label_shape=self.label_shape)

    def _parse_label(self, label: Any) -> Label:
        objects = _pixels.objects_of(label, self._source)
        return objects[_pixels.box_areas(objects[:, 1:5]) > 0]

    def _prepared(self, image: NDArray, label: Any) -> tuple[NDArray, Any]:
        image, objects = self.augmentation_transform(image, self._parse_label(label))
        if len(objects) > self.label_shape[0]:
            raise BadValueError(f"{self._source} has {len(objects)} objects; make room with reshape(label_shape=...).")
        padded = np.full(self.label_shape, -1, np.float32)
        padded[: len(objects)] = objects
        return image, padded

    def augmentation_transform(self, data: NDArray, label: Label) -> tuple[NDArray, Label]:  # type: ignore[override]
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        if len(label_shape) != 2 or label_shape[0] < self.label_shape[0] or label_shape[1] != self.label_shape[1]:
            raise BadValueError(f"label_shape {label_shape} must be {self.label_shape}, or that with more objects.")

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Change the shape of a sample's image, or make room for more objects."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            for step in (getattr(each, "augmenter", None) for each in self.auglist):
                if isinstance(step, ForceResizeAug) and tuple(step.size) == self.data_shape[:0:-1]:
                    step.size = data_shape[2], data_shape[1]
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = label_shape[0], label_shape[1]
            self.provide_label = [DataDesc(self.provide_label[0][0], (self.batch_size, *label_shape))]
        self._left_over = []

    def sync_label_shape(self, it: Self, verbose: bool = False) -> Self:
        """Give this iterator and `it` the larger of their label shapes, and return `it`."""
        shape = max(self.label_shape[0], it.label_shape[0]), self.label_shape[1]
        for iterator in it, self:
            iterator.reshape(label_shape=shape)
        if verbose:
            logging.getLogger(__name__).info("Both iterators now have labels of shape %s.", shape)
        return it

    def draw_next(
        self,
        color: Sequence[int] | None = None,
        thickness: int = 2,
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[Any]:
        """Yield each remaining image, augmented and with its boxes drawn, as a numpy array in BGR order.

        `color` is BGR too. `mean` and `std` undo the normalization. `id2labels` has the name to write for each class.
        """
        if waitKey is not None:
            raise UnsupportedError("draw_next opens no window; show or save the images that it yields.")
        from PIL import ImageDraw

        mean, std = imagenet_statistics(mean, std)
        while self.cur < len(self.seq):
            label, contents = self.next_sample()
            image, objects = self.augmentation_transform(self.imdecode(contents), self._parse_label(label))
            values = image.asnumpy() * np.asarray(1.0 if std is None else std) + np.asarray(0 if mean is None else mean)
            canvas = _pixels.to_pillow((values.clip(0, 255) if clip else values % 256).astype(np.uint8)).convert("RGB")
            pen = ImageDraw.Draw(canvas)
            for kind, *box in objects[:, :5].tolist():
                corners = (np.array(box) * np.tile(canvas.size, 2)).tolist()
                rgb = np.random.default_rng(abs(int(kind))).integers(256, size=3) if color is None else color[::-1]
                ink = tuple(map(int, rgb))
                pen.rectangle(corners, outline=ink, width=thickness)
                if id2labels and int(kind) in id2labels:
                    pen.text((corners[0] + thickness + 1, corners[1]), id2labels[int(kind)], fill=ink)
            yield _pixels.swap_red_and_blue(np.asarray(canvas))
