"""The handler that saves and resumes training."""

import math
import re
from pathlib import Path
from typing import Any

from graphc._exceptions import BadValueError
from graphc._world import writes_checkpoints
from graphc.gluon._parameter_dict import File
from graphc.gluon.contrib.estimator._handlers import Counting
from graphc.gluon.contrib.estimator.utils import _better_direction, _is_due


class CheckpointHandler(Counting):
    """Saves `PREFIX-epochEbatchB.params` and `.states` every so many epochs and batches, and keeps the last few.

    With `save_best`, `PREFIX-best` follows the metric `monitor`, where `mode` says whether "min" or "max" is best.
    `resume_from_checkpoint` loads the latest files, and takes their epochs or batches off those that `fit` was given.
    """

    def __init__(
        self,
        model_dir: File,
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self._direction = _better_direction(monitor, mode) if save_best else 1
        self.model_dir, self.model_prefix, self.monitor, self.verbose = model_dir, model_prefix, monitor, verbose
        self.save_best, self.epoch_period, self.batch_period = save_best, epoch_period, batch_period
        self.max_checkpoints, self.resume_from_checkpoint = max_checkpoints, resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        self.best = -self._direction * math.inf
        Path(model_dir).mkdir(parents=True, exist_ok=True)

    def _files(self, name: str) -> tuple[Path, Path]:
        return Path(self.model_dir, f"{name}.params"), Path(self.model_dir, f"{name}.states")

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.best = -self._direction * math.inf
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if _is_due(self.current_batch + 1, self.batch_period):
            self._checkpoint(estimator)
        super().batch_end(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if _is_due(self.current_epoch + 1, self.epoch_period):
            self._checkpoint(estimator)
        super().epoch_end(estimator)

    def _save(self, estimator: Any, name: str) -> None:
        parameters, states = self._files(name)
        estimator.trainer.save_states(states)
        estimator.net.save_parameters(parameters)  # Last, since resuming looks for this file.
        if self.verbose:
            estimator.logger.info(f"[Epoch {self.current_epoch}] Saved {parameters}")

    def _checkpoint(self, estimator: Any) -> None:
        if not writes_checkpoints():
            return
        if not self.saved_checkpoints and (graph := getattr(estimator.net, "_cached_graph", ())):
            graph[1].save(Path(self.model_dir, f"{self.model_prefix}-symbol.json"))
        self._save(estimator, name := f"{self.model_prefix}-epoch{self.current_epoch}batch{self.current_batch}")
        self.saved_checkpoints = [*(old for old in self.saved_checkpoints if old != name), name]
        while len(self.saved_checkpoints) > self.max_checkpoints:
            for path in self._files(self.saved_checkpoints.pop(0)):
                path.unlink(missing_ok=True)
        if self.save_best and self._direction * ((value := self.monitor.get()[1]) - self.best) > 0:
            self.best = value
            self._save(estimator, f"{self.model_prefix}-best")

    def _resume(self, estimator: Any) -> None:
        by_batches = estimator.max_batch is not None
        if not (self.batch_period if by_batches else self.epoch_period):
            raise BadValueError("To resume, give batch_period with fit(batches=), and epoch_period with fit(epochs=).")
        pattern = re.compile(rf"({re.escape(self.model_prefix)}-epoch(\d+)batch(\d+))\.params")
        matches = (pattern.fullmatch(path.name) for path in Path(self.model_dir).iterdir())
        found = sorted((int(match[2]), int(match[3]), match[1]) for match in matches if match)
        if not found:
            return
        self.saved_checkpoints = [name for _, _, name in found]
        epoch, batch, name = found[-1]
        parameters, states = self._files(name)
        estimator.net.load_parameters(parameters, estimator.context)
        estimator.trainer.load_states(states)
        # A batch's checkpoint is named for that batch, and an epoch's for the next one.
        is_trained = by_batches and estimator.trainer.optimizer.num_update != batch
        self.current_epoch, self.current_batch = epoch + 1, batch + is_trained
        if by_batches:
            estimator.max_batch = max(0, estimator.max_batch - self.current_batch)
        else:
            estimator.max_epoch = max(0, estimator.max_epoch - self.current_epoch)
        estimator.logger.info(f"Resumed from {parameters}")
