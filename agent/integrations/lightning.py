"""For Lightning: `Trainer(callbacks=[TorchmemCallback()])`."""

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from .. import step
from . import PhaseMarker

# Lightning has two import names, and a Trainer takes only callbacks of its own.
if (
    TYPE_CHECKING
    or "lightning" in sys.modules
    or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning"))
):
    from lightning.pytorch import Callback
else:
    from pytorch_lightning import Callback


class TorchmemCallback(Callback):  # type: ignore[misc]
    """Takes the options of `agent.start()`. `phases` has each phase's change and peak for each pool."""

    def __init__(self, **options: Any) -> None:
        self._marker = PhaseMarker(options)
        self.phases = self._marker.results
        self._global_step = 0

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._marker.start(rank=trainer.global_rank)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._global_step = trainer.global_step
        self._marker.begin("train")

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        if trainer.global_step != self._global_step:  # Not while gradients accumulate.
            self._global_step = trainer.global_step
            step()

    def on_train_end(self, *_: Any) -> None:
        self._marker.end("train")

    def on_validation_start(self, *_: Any) -> None:
        self._marker.begin("eval")

    def on_validation_end(self, *_: Any) -> None:
        self._marker.end("eval")

    def on_test_start(self, *_: Any) -> None:
        self._marker.begin("test")

    def on_test_end(self, *_: Any) -> None:
        self._marker.end("test")

    def on_predict_start(self, *_: Any) -> None:
        self._marker.begin("predict")

    def on_predict_end(self, *_: Any) -> None:
        self._marker.end("predict")

    def on_exception(self, *_: Any) -> None:
        self._marker.end_all()
