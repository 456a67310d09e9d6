"""What the models with a learned prior share: their data's shape, and the checks of their record process."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from attainable.records._history import Histories, History
from attainable.records._models.base import Draws, PredictiveCheck, RecordModel
from attainable.records._models.events import MAX_STEP_COUNT, RecordEvents
from attainable.records._models.record_process import RecordProcess


@dataclass(frozen=True, eq=False)
class LearnedModel(RecordModel):
    @abstractmethod
    def get_process(self, history: History, draws: Draws) -> RecordProcess:
        """Return the record process of each draw."""

    def get_padded_lengths(self, histories: Histories) -> Int[np.ndarray, " board"]:
        return np.full(len(histories), MAX_STEP_COUNT + 1)

    def compare(self, history: History, draws: Draws, rng: np.random.Generator) -> PredictiveCheck:
        events = RecordEvents.from_history(history)
        observed, replicas = (
            np.sort((events.previous_height - heights)[..., events.is_record]) * history.spread
            for heights in (events.height, self.sample_record_heights(history, draws, events, rng))
        )
        return PredictiveCheck("Gain of a record", observed, replicas)

    def compute_log_likelihood(
        self, history: History, draws: Draws, events: RecordEvents
    ) -> Float[np.ndarray, "draw event"]:
        return self.get_process(history, draws).compute_log_likelihood(events, len(history))

    def sample_record_heights(
        self, history: History, draws: Draws, events: RecordEvents, rng: np.random.Generator
    ) -> Float[np.ndarray, "draw event"]:
        return self.get_process(history, draws).sample_heights(events, rng)
