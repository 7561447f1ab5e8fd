"""For Hugging Face's Trainer: `Trainer(..., callbacks=[TorchmemCallback()])`."""

from typing import Any

from transformers import TrainerCallback

from .. import step
from . import PhaseMarker


class TorchmemCallback(TrainerCallback):  # type: ignore[misc]
    """Takes the options of `agent.start()`. `phases` has each phase's change and peak for each pool."""

    def __init__(self, **options: Any) -> None:
        self._marker = PhaseMarker(options)
        self.phases = self._marker.results

    def on_init_end(self, *_: Any, **__: Any) -> None:
        self._marker.start()

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._marker.end_all()  # Those that an exception left open.
        self._marker.begin("train")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step()
        self._begin_what_follows(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._begin_what_follows(control)

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        # Trainer has no hook before evaluate() or predict(), so there the phase begins after the first batch.
        self._marker.begin("eval")

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._marker.end("eval")
        self._begin_what_follows(control)

    def on_predict(self, *_: Any, **__: Any) -> None:
        self._marker.end("eval", as_name="predict")

    def on_save(self, *_: Any, **__: Any) -> None:
        self._marker.end("save")

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._marker.end_all()

    def _begin_what_follows(self, control: Any) -> None:
        if control.should_evaluate:
            self._marker.begin("eval")
        elif control.should_save:
            self._marker.begin("save")
