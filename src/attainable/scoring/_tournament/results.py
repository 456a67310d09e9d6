"""The results of a tournament, and their JSON, CSV and text forms."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from attainable._util.formatting import format_count
from attainable._util.text_tables import Tabular
from attainable.scoring._multiclass.rule import AnyRule
from attainable.scoring._tournament.pay import PayScheme
from attainable.scoring._tournament.scores import Score

if TYPE_CHECKING:
    import pandas as pd

_MIN_BOOTSTRAP_QUESTIONS = 10
# JSON fields that hold a pair, and the two CSV columns that each becomes.
_PAIR_COLUMNS = {
    "rank_interval": ("rank_best", "rank_worst"),
    "miscalibration_band": ("miscalibration_band_lower", "miscalibration_band_upper"),
}


class ForecasterResult(NamedTuple):
    """One forecaster's result.

    Attributes:
        name: As in the table.
        answered: The number of scored questions with a forecast that counts.
        skipped: The number of the other scored questions.
        coverage: The fraction of the questions' weight, and with averaged updates of their time, that has a forecast.
        payout: For all scored questions, skips included. With a budget it is rounded to cents.
        exact_payout: The payout before rounding.
        rank: 1 plus the number of forecasters with a higher exact payout.
        rank_interval: The 90% interval of the rank in skill: best, worst.
        chance_first: The fraction of bootstrap samples in which this forecaster is first.
        score: The means over the answered questions, or None if there is none.
    """

    name: str
    answered: int
    skipped: int
    coverage: float
    payout: float
    exact_payout: float
    rank: int
    rank_interval: tuple[int, int]
    chance_first: float
    score: Score | None

    def to_dict(self) -> dict[str, Any]:
        """The keys are the JSON fields."""
        score = self.score
        return {
            "name": self.name,
            "loss": score.loss if score else math.nan,
            "miscalibration": score.miscalibration if score else math.nan,
            "discrimination": score.discrimination if score else math.nan,
            "uncertainty": score.uncertainty if score else math.nan,
            "reward": score.reward if score else math.nan,
            "payout": self.payout,
            "answered": self.answered,
            "skipped": self.skipped,
            "coverage": self.coverage,
            "rank": self.rank,
            "chance_first": self.chance_first,
            "rank_interval": list(self.rank_interval),
            "miscalibration_band": list(score.miscalibration_band) if score else [math.nan, math.nan],
        }

    def format_rank_interval(self) -> str:
        best, worst = self.rank_interval
        return f"{best:,}" if best == worst else f"{best:,}–{worst:,}"


@dataclass(frozen=True, eq=False, repr=False)
class Tournament(Tabular):
    """Every forecaster's result. `tournament["Ann"]` selects one.

    Attributes:
        rule: The scoring rule.
        forecasters: The results, in the order of the table.
        question_counts: The number of scored questions of each type.
        budget: The budget, or None if payouts are sums of rewards.
        pay_scheme: How the budget is divided.
        skip_payout: The payout for skipping every question.
        notes: How the table was read, and what was left out.
    """

    rule: AnyRule
    forecasters: tuple[ForecasterResult, ...]
    question_counts: dict[str, int]
    budget: float | None
    pay_scheme: PayScheme
    skip_payout: float
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> ForecasterResult:
        return self._results_by_name[name]

    @cached_property
    def _results_by_name(self) -> dict[str, ForecasterResult]:
        return {result.name: result for result in self.forecasters}

    @cached_property
    def standings(self) -> list[ForecasterResult]:
        """The results by rank."""
        return sorted(self.forecasters, key=lambda result: (result.rank, result.name))

    @property
    def question_count(self) -> int:
        return sum(self.question_counts.values())

    @property
    def total_payout(self) -> float:
        total = sum(result.payout for result in self.forecasters)
        return total if self.budget is None else round(total, 2)

    @property
    def skip_fraction(self) -> float:
        """`skip_payout` as a fraction of the highest payout, or NaN if that is not positive."""
        highest_payout = self.standings[0].payout
        return self.skip_payout / highest_payout if highest_payout > 0 else math.nan

    def to_dict(self) -> dict[str, Any]:
        """The keys are the JSON fields."""
        return {
            "forecasters": [result.to_dict() for result in self.forecasters],
            "rule": self.rule.name,
            "questions": self.question_count,
            "question_types": self.question_counts,
            "budget": self.budget,
            "pay": None if self.budget is None else self.pay_scheme,
            "total_payout": self.total_payout,
            "skip_payout": self.skip_payout,
            "skip_fraction": self.skip_fraction,
            "notes": list(self.notes),
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row for each forecaster. The columns are those of `score --out`."""
        import pandas as pd

        frame = pd.DataFrame([result.to_dict() for result in self.forecasters])
        for field, columns in _PAIR_COLUMNS.items():
            frame[list(columns)] = frame.pop(field).tolist()
        return frame

    def to_rows(self) -> list[list[str]]:
        """The standings as text, header first."""
        rows = [["forecaster", "payout", "rank 90%", "P(first)", "answered", "loss", "miscal.", "discrim."]]
        for result in self.standings:
            score = result.score
            means = (score.loss, score.miscalibration, score.discrimination) if score else ()
            rows.append(
                [
                    result.name,
                    self.format_payout(result.payout),
                    result.format_rank_interval(),
                    f"{result.chance_first:.1%}",
                    f"{result.answered:,}",
                    *([f"{mean:z.4f}" for mean in means] or [""] * 3),
                ]
            )
        return rows

    def format_payout(self, payout: float) -> str:
        return f"{payout:z.6g}" if self.budget is None else f"{payout:,.2f}"

    def format_summary(self) -> list[str]:
        """Sentences on the winner, the size of the tournament, the pay and the calibration."""
        winner = self.standings[0]
        tied_count = sum(result.rank == 1 for result in self.forecasters) - 1
        types = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in self.question_counts.items())
        sentences = [
            f"Scored {format_count(len(self.forecasters), 'forecaster')} on "
            f"{format_count(self.question_count, 'question')} ({types}) under the rule {self.rule.name}."
        ]
        if len(self.forecasters) > 1:
            tie = f", tied with {format_count(tied_count, 'other')}," if tied_count else ","
            sentences.insert(
                0,
                f"{winner.name} ranks first{tie} and is first in {winner.chance_first:.0%} of bootstrap samples.",
            )
            if self.question_count < _MIN_BOOTSTRAP_QUESTIONS:
                sentences.append("With so few questions, the rank intervals are too narrow.")
        if self.budget is not None:
            comparison = f", which is {self.skip_fraction:.0%} of the highest payout" if self.skip_fraction > 0 else ""
            sentences += [
                f"The {self.pay_scheme} scheme pays {self.total_payout:,.2f} of the budget of {self.budget:,.2f}.",
                f"Skipping every question pays {self.skip_payout:,.2f}{comparison}.",
            ]
        return [*sentences, self._format_calibration()]

    def _format_calibration(self) -> str:
        scores = [result.score for result in self.forecasters if result.score]
        if len(scores) == 1:
            lower, upper = scores[0].miscalibration_band
            return f"A calibrated forecaster would show a miscalibration of {lower:.4f} to {upper:.4f} (90% band)."
        count = sum(score.miscalibration > score.miscalibration_band[1] + 1e-12 for score in scores)
        return (
            f"Miscalibration is above its 90% band for {count:,} of {len(scores):,} forecasters. "
            "By chance it would be for 5%."
        )
