"""One file with all that training needs in order to go on. docs/formats.md describes it."""

import json
import operator
import os
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from graphc import random
from graphc._world import world
from graphc.base import MXNetError
from graphc.gluon import Block, Trainer
from graphc.module import BucketingModule, Module
from graphc_runtime.files import write_atomically

_VERSION = 1
_PROGRESS, _PARAMS, _STATES = "progress.json", "model.params", "optimizer.states"


class Checkpoint:
    """The file at `path`, for a Module or BucketingModule, or for a Gluon block and its `trainer`.

    It holds the parameters, the optimizer's states, and each worker's random states in graphc and numpy. All workers
    call `save` and `resume`, but only rank 0 touches the file, so the hosts need share no disk.
    """

    def __init__(
        self, path: str | os.PathLike[str], model: Module | BucketingModule | Block, trainer: Trainer | None = None
    ) -> None:
        self._path = Path(path)
        self._savers: dict[str, Callable[[Path], None]]
        self._load: Callable[[Path, Path], None]
        if isinstance(model, Module | BucketingModule) and trainer is None:
            self._savers = {_PARAMS: model.save_params, _STATES: model.save_optimizer_states}
            self._load = model._resume
        elif isinstance(model, Block) and isinstance(trainer, Trainer):

            def load(params: Path, states: Path) -> None:
                model.load_parameters(params)
                trainer.load_states(states)

            self._savers, self._load = {_PARAMS: model.save_parameters, _STATES: trainer.save_states}, load
        else:
            raise TypeError("A Checkpoint takes a Module or a BucketingModule, or else a Block and its Trainer.")

    def save(self, progress: int) -> None:
        """Replace the file, all at once. `progress` is what `resume` will return, such as the number of epochs done."""
        states = world().gather("the saving of a checkpoint", _random_states())
        if world().rank == 0:
            self._write({"version": _VERSION, "progress": operator.index(progress), "random": states})
        world().meet("a saved checkpoint")

    def _write(self, record: dict[str, Any]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory() as folder,
            write_atomically(self._path) as stream,
            zipfile.ZipFile(stream, "w") as archive,
        ):
            archive.writestr(_PROGRESS, json.dumps(record))
            for name, save in self._savers.items():
                save(Path(folder, name))
                archive.write(Path(folder, name), name)

    def resume(self) -> int:
        """Restore what was saved, and return its `progress`. If there is no file yet, return 0."""
        if not world().meet("the resuming from a checkpoint", world().rank == 0 and self._path.exists()):
            return 0
        with tempfile.TemporaryDirectory() as folder:
            self._fetch(copy := Path(folder, "checkpoint"))
            try:
                return self._restore(copy)
            except (MXNetError, zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
                problem = str(error).replace(folder + os.sep, "")
                raise MXNetError(f"Cannot resume from {self._path}; move it away to start afresh. {problem}") from None

    def _fetch(self, copy: Path) -> None:
        is_first = world().rank == 0
        size = world().gather("a checkpoint", self._path.stat().st_size if is_first else 0)[0]
        contents = np.fromfile(self._path, np.uint8) if is_first else np.empty(size, np.uint8)
        world().broadcast("a checkpoint", contents)
        contents.tofile(copy)

    def _restore(self, copy: Path) -> int:
        with zipfile.ZipFile(copy) as archive:
            record = json.loads(archive.read(_PROGRESS))
            if record["version"] != _VERSION:
                raise MXNetError(f"It has version {record['version']!r}, and this graphc reads version {_VERSION}.")
            self._load(*(Path(archive.extract(name, copy.parent)) for name in (_PARAMS, _STATES)))
        for states in record["random"][world().rank :][:1]:  # A worker that was not there keeps its own.
            random.set_state(states["graphc"])
            np.random.set_state(states["numpy"])
        return operator.index(record["progress"])


def _random_states() -> dict[str, Any]:
    numpy_state = json.loads(json.dumps(np.random.get_state(legacy=False), default=np.ndarray.tolist))
    return {"graphc": random.get_state(), "numpy": numpy_state}
