"""Batches from RecordIO files of images, which threads decode and augment ahead of their use."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from graphc import _pixels, _records, _sources, ndarray
from graphc._exceptions import BadValueError, UnsupportedError
from graphc._pixels import Picture
from graphc._sources import PathLike
from graphc.io._augmenting import Augmentation, DetectionAugmentation
from graphc.io._batch import DataDesc
from graphc.io._files import MXDataIter, Samples, as_sample_shape, optional_path, warn_of_unknown
from graphc.ndarray._dtypes import as_dtype
from graphc.ndarray.sparse._rules import Operand

Settings = TypeVar("Settings")

_BATCHES_AHEAD = 2


def _taken(kind: type[Settings], arguments: dict[str, Any]) -> Settings:
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: arguments.pop(name) for name in names if name in arguments})


@dataclasses.dataclass(frozen=True)
class _Source:
    """Which records are read, and in which order."""

    path_imgrec: PathLike = ""
    path_imgidx: PathLike = ""
    path_imglist: PathLike = ""
    preprocess_threads: int = 4
    num_parts: int = 1
    part_index: int = 0
    shuffle: bool = False
    shuffle_chunk_size: int = 0
    shuffle_chunk_seed: int = 0
    seed: int = 0
    seed_aug: int | None = None
    round_batch: bool = True
    aug_seq: str = "aug_default"
    data_name: str = "data"
    label_name: str = "softmax_label"

    def records(self) -> list[tuple[_records.RecordFile, int]]:
        if not self.path_imgrec:
            raise BadValueError("path_imgrec is missing; give the .rec file.")
        if self.aug_seq not in ("aug_default", "det_aug_default"):
            raise UnsupportedError(f"aug_seq {self.aug_seq!r} is unknown; for your own changes use mx.image.ImageIter.")
        files = [
            _records.RecordFile(path)
            for path in _sources.files_at(self.path_imgrec)
            if not path.endswith((".idx", ".lst"))
        ]
        if self.path_imgidx and len(files) == 1:
            return [(files[0], offset) for offset in sorted(n for _, n in _records.read_index(self.path_imgidx, str))]
        return [(file, offset) for file in files for offset in file.offsets()]


@dataclasses.dataclass(frozen=True)
class _Normalization:
    mean_img: PathLike = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1


@dataclasses.dataclass(frozen=True)
class _LastChanges:
    mirror: bool = False
    rand_mirror: bool = False
    max_random_contrast: float = 0
    max_random_illumination: float = 0


class _Coming(NamedTuple):
    data: Picture
    labels: Picture
    ids: Samples
    jobs: list[Future[None]]


class _RecordIter(MXDataIter):
    def _open(self, data_shape: Sequence[int], arguments: dict[str, Any]) -> None:
        self._source, self._normalization = _taken(_Source, arguments), _taken(_Normalization, arguments)
        self._shape = as_sample_shape("data_shape", data_shape)
        if len(self._shape) != 3 or self._shape[0] not in (1, 3, 4):
            raise BadValueError(
                f"data_shape is {self._shape}, but must be (channels, height, width), of 1, 3 or 4 channels."
            )
        _pixels.pillow()
        self._records = self._source.records()
        listed = optional_path(self._source.path_imglist)
        self._listed = None if listed is None else _sources.read_image_list(listed)

    def _start(self, batch_size: int, label_width: int, dtype: DTypeLike | None) -> None:
        source, settings = self._source, vars(self._normalization)
        part = _sources.part_of(len(self._records), source.num_parts, source.part_index)
        self._records, self._dtype = self._records[part.start : part.stop], as_dtype(dtype)
        means, deviations = ([settings[f"{what}_{c}"] for c in "rgba"[: self._shape[0]]] for what in ("mean", "std"))
        self._mean = np.array(means, np.float32).reshape(-1, 1, 1)
        self._gain = np.array([settings["scale"] / (std or 1) for std in deviations], np.float32).reshape(-1, 1, 1)
        self._label_width, self._epoch = label_width, 0
        self._threads = ThreadPoolExecutor(max(source.preprocess_threads, 1), "graphc-images")
        self._coming: dict[int, _Coming] = {}
        if self._normalization.mean_img:
            self._mean = self._mean_image(self._normalization.mean_img)
        described = DataDesc(source.data_name, self._shape, self._dtype), DataDesc(source.label_name, (label_width,))
        shuffler = np.random.default_rng([source.seed % 2**64, source.shuffle_chunk_seed]) if source.shuffle else None
        super().__init__(len(self._records), batch_size, *described, round_batch=source.round_batch, shuffler=shuffler)

    def _mean_image(self, path: PathLike) -> Picture:
        """The file's one array. If there is no file, the mean of these images is saved there first."""
        if not os.path.exists(path):
            total = np.zeros(self._shape)
            for sample in range(len(self._records)):
                picture = self._sample(sample, np.random.default_rng(sample))[0].transpose(2, 0, 1)
                total[:, : picture.shape[1], : picture.shape[2]] += picture
            ndarray.save(path, {"mean_img": ndarray.array(total / max(len(self._records), 1))})
        loaded = ndarray.load(path)
        arrays = list(loaded.values() if isinstance(loaded, Mapping) else loaded)
        if [array.shape for array in arrays] != [self._shape]:
            raise BadValueError(
                f"mean_img {path} must hold one array of shape {self._shape}; delete it to have it made."
            )
        return arrays[0].asnumpy().astype(np.float32)

    def _read(self, sample: int) -> tuple[int, Picture, bytes, str]:
        """The image's id, its labels, its file's contents, and its name for errors."""
        file, offset = self._records[sample]
        header, contents = file.unpacked(offset)
        if self._listed is not None and header.id not in self._listed:
            raise BadValueError(f"{self._source.path_imglist} lacks the id {header.id} of {file.name(offset)}.")
        label = header.label if self._listed is None else self._listed[header.id][0]
        return header.id, np.atleast_1d(np.asarray(label, np.float32)), contents, file.name(offset)

    def _sample(self, sample: int, rng: Generator) -> tuple[Picture, Picture, int]:
        """The picture in bytes, a row of labels, and the id."""
        raise NotImplementedError

    def _gain_and_shift(self, rng: Generator) -> tuple[Any, Any]:
        return self._gain, 0

    def _fill(self, batch: _Coming, row: int, sample: int, seed: list[int]) -> None:
        rng = np.random.default_rng(seed)
        picture, batch.labels[row], identifier = self._sample(sample, rng)
        batch.ids[row] = identifier % 2**63
        height, width, _ = picture.shape
        target, values = batch.data[row, :, :height, :width], picture.transpose(2, 0, 1)
        gain, shift = self._gain_and_shift(rng)
        if self._mean.any() or np.any(shift) or (gain != 1).any() or self._dtype == np.int8:
            values = np.subtract(values, self._mean[:, :height, :width], order="C")
            values *= gain
            values += shift
            if self._dtype.kind in "iu":
                values = np.rint(values).clip(np.iinfo(self._dtype).min, np.iinfo(self._dtype).max)
        target[...] = values

    def _request(self, cursor: int) -> None:
        samples, _ = self._samples_at(cursor)
        labels = np.empty((self.batch_size, self._label_width), np.float32)
        batch = _Coming(np.zeros((self.batch_size, *self._shape), self._dtype), labels, np.empty_like(samples), [])
        seed = self._source.seed if self._source.seed_aug is None else self._source.seed_aug
        for row, sample in enumerate(samples):  # A sample's draws depend on its place, and not on its thread.
            place = [seed % 2**64, self._source.part_index, self._epoch, cursor + row]
            batch.jobs.append(self._threads.submit(self._fill, batch, row, sample, place))
        self._coming[cursor] = batch

    def reset(self) -> None:
        for batch in self._coming.values():
            for job in batch.jobs:
                job.cancel()
        self._coming, self._epoch = {}, self._epoch + 1
        super().reset()

    def _load(self, samples: Samples) -> tuple[Operand, Operand, Samples]:
        for cursor in range(self._cursor, len(self._order), self.batch_size)[: 1 + _BATCHES_AHEAD]:
            if cursor not in self._coming:
                self._request(cursor)
        batch = self._coming.pop(self._cursor)
        for job in batch.jobs:
            job.result()
        return batch.data, batch.labels, batch.ids


def _names(*kinds: type) -> list[str]:
    return [field.name for kind in (_Source, _Normalization, *kinds) for field in dataclasses.fields(kind)]


class ImageRecordIter(_RecordIter):
    """Batches of RGB images and their labels from the `.rec` file `path_imgrec`. docs/data.md lists the arguments."""

    _default_dtype: ClassVar[str] = "float32"

    def __init__(
        self,
        *,
        data_shape: Sequence[int],
        batch_size: int,
        label_width: int = 1,
        dtype: DTypeLike | None = None,
        **kwargs: Any,
    ) -> None:
        warn_of_unknown(self, kwargs, _names(Augmentation, _LastChanges))
        self._augment, self._last = _taken(Augmentation, kwargs), _taken(_LastChanges, kwargs)
        self._open(data_shape, kwargs)
        self._start(batch_size, label_width, self._default_dtype if dtype is None else dtype)

    def _sample(self, sample: int, rng: Generator) -> tuple[Picture, Picture, int]:
        identifier, label, contents, name = self._read(sample)
        if label.size != self._label_width:
            raise BadValueError(f"label_width is {self._label_width}, but {name} has {label.size} labels.")
        channels, height, width = self._shape
        picture = self._augment(_pixels.decode(contents, channels, name), height, width, rng)
        mirrors = self._last.mirror or (self._last.rand_mirror and rng.random() < 0.5)
        return picture[:, ::-1] if mirrors else picture, label, identifier

    def _gain_and_shift(self, rng: Generator) -> tuple[Any, Any]:
        contrast, light = rng.uniform(-1, 1, 2) * (self._last.max_random_contrast, self._last.max_random_illumination)
        return self._gain * float(1 + contrast), self._gain * float(light)


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with uint8 data."""

    _default_dtype = "uint8"


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with int8 data. Subtract a mean, as values above 127 saturate."""

    _default_dtype = "int8"


class ImageDetRecordIter(_RecordIter):
    """Batches of images with their objects, from the `.rec` file `path_imgrec`. docs/data.md lists the arguments.

    A row of labels has the image's channels, height and width, the length of its label, that label, and padding.
    """

    def __init__(
        self,
        *,
        data_shape: Sequence[int],
        batch_size: int,
        label_width: int = -1,
        label_pad_width: int = 0,
        label_pad_value: float = -1,
        dtype: DTypeLike | None = None,
        **kwargs: Any,
    ) -> None:
        warn_of_unknown(self, kwargs, _names(DetectionAugmentation))
        self._augment, self._pad_value = _taken(DetectionAugmentation, kwargs), label_pad_value
        self._open(data_shape, kwargs)
        widths = {self._read(sample)[1].size for sample in range(len(self._records))}
        if label_width > 0 and widths - {label_width}:
            raise BadValueError(f"label_width is {label_width}, but labels have up to {max(widths)} numbers; use -1.")
        if 0 < label_pad_width < max(widths, default=0):
            raise BadValueError(
                f"label_pad_width is {label_pad_width}, but the longest label has {max(widths)} numbers."
            )
        self._start(batch_size, 4 + max([label_pad_width, *widths]), dtype)

    def _sample(self, sample: int, rng: Generator) -> tuple[Picture, Picture, int]:
        identifier, label, contents, name = self._read(sample)
        (channels, height, width), objects = self._shape, _pixels.objects_of(label, name)
        header = label[: label.size - objects.size]
        picture, objects = self._augment(_pixels.decode(contents, channels, name), objects, height, width, rng)
        used = [channels, *picture.shape[:2], header.size + objects.size, *header, *objects.ravel()]
        return picture, np.array(used + [self._pad_value] * (self._label_width - len(used)), np.float32), identifier
