"""Scoring, ranking and paying every forecaster in a table."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

from attainable._util.errors import validate_seed
from attainable._util.read_options import DecimalMark
from attainable.scoring._core.builtin_rules import resolve_rule
from attainable.scoring._multiclass.rule import AnyRule
from attainable.scoring._tournament.pay import Payouts, PayScheme, compute_payouts, validate_pay_options
from attainable.scoring._tournament.ranks import bootstrap_ranks
from attainable.scoring._tournament.results import ForecasterResult, Tournament
from attainable.scoring._tournament.scorers import build_scorer
from attainable.scoring._tournament.scores import Score, ScoreBatch
from attainable.scoring._tournament.table import ForecastBlock, ForecastTable, UpdatePolicy

if TYPE_CHECKING:
    from attainable._tables import DateOrder, TableSource


def score_table(
    table: "TableSource",
    rule: AnyRule | str,
    *,
    outcome: str | Sequence[str] = (),
    forecast: str | Sequence[str] = (),
    question: str | Sequence[str] | None = None,
    forecaster: str | None = None,
    option: str | None = None,
    options: Sequence[str] | Sequence[Sequence[str]] = (),
    ordered: bool = False,
    time: str | None = None,
    updates: UpdatePolicy | None = None,
    questions: "TableSource | None" = None,
    weight: str | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    percent: bool = False,
    budget: float | None = None,
    pay: PayScheme = "linear",
    seed: int = 0,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: "DateOrder | None" = None,
) -> Tournament:
    """Score, rank and pay every forecaster in a table.

    A skipped question earns a reward of 0. An honest forecast never has a lower expected reward, so nobody gains by
    skipping. Metaculus and Good Judgment Project exports need no column names.

    Args:
        table: A file, a data frame or a mapping of columns.
        rule: A rule, or a name such as `brier`.
        outcome: The column of outcomes, by default `outcome` or `resolution`. With `options`, it may be a 0/1 column
            for each option.
        forecast: The columns of probabilities. By default, all that hold probabilities.
        question: The column, or columns, that identify the question. By default `question`.
        forecaster: The column that names the forecaster. By default `forecaster`.
        option: In a table with a row for each option, the column that names the option.
        options: One forecaster's column for each option, or a list of these for several forecasters.
        ordered: Whether the options of multiple-choice questions are ordered.
        time: The column that says when each forecast was made.
        updates: Whether to score the `last` forecast of a question (the default), or the `average` score over time.
        questions: A second table with a row for each question, which holds the outcomes.
        weight: The column of question weights. By default `weight`.
        include: Forecasters to keep, although they resemble a summary or a flag.
        exclude: Forecasters to leave out.
        percent: Whether forecasts run from 0 to 100 without a percent sign.
        budget: The total to pay, rounded to cents. Without it, a payout is the weighted sum of rewards.
        pay: `linear` pays each forecaster up to an equal part of the budget. `wagering` spends all of it.
        seed: For the rank intervals and the calibration bands.
        sheet: The sheet of a workbook, or the file of a zip archive.
        decimal: The decimal mark, where the numbers are ambiguous.
        date_order: The order of day, month and year, where the dates are ambiguous.

    Example:
        >>> from attainable import scoring
        >>> columns = {"rained": [1, 0], "Ann": [0.9, 0.3], "Bo": [0.6, None]}
        >>> scoring.score_table(columns, "brier", outcome="rained", budget=100)["Ann"].payout
        47.5
    """
    from attainable.scoring._tournament.reading import TableOptions, read_forecast_table

    rule = resolve_rule(rule)
    validate_pay_options(budget, pay)
    validate_seed(seed)
    is_flat = all(isinstance(name, str) for name in options)
    table_options = TableOptions(
        outcome=_to_tuple(outcome),
        forecast=_to_tuple(forecast),
        question=_to_tuple(question or ()),
        forecaster=forecaster,
        option=option,
        option_sets=tuple(map(_to_tuple, [options] if options and is_flat else options)),  # type: ignore[arg-type]
        ordered=ordered,
        time=time,
        updates=updates,
        weight=weight,
        include=_to_tuple(include),
        exclude=_to_tuple(exclude),
        percent=percent,
        has_budget=budget is not None,
        date_order=date_order,
    )
    forecast_table = read_forecast_table(table, questions, table_options, sheet=sheet, decimal=decimal)
    return _build_tournament(forecast_table, rule, budget, pay, seed)


def _build_tournament(
    table: ForecastTable, rule: AnyRule, budget: float | None, scheme: PayScheme, seed: int
) -> Tournament:
    forecaster_count, question_count = len(table.forecaster_names), table.question_count
    name_ranks = np.argsort(sorted(range(forecaster_count), key=table.forecaster_names.__getitem__))
    blocks = _renumber_blocks(table.forecast_blocks, name_ranks, question_count)
    batch = ScoreBatch(rule, blocks, forecaster_count, seed)
    forecaster_index = np.concatenate([block.forecaster_index for block in blocks])
    question_index = np.concatenate([block.question_index for block in blocks])

    gains = np.concatenate(batch.weighted_rewards if budget is None else _compute_pay_gains(rule, blocks))
    total_gains = np.bincount(forecaster_index, gains, forecaster_count)
    if budget is None:
        payouts = Payouts(total_gains, total_gains, 0.0)
    else:
        skip_score = _compute_skip_score(rule, table)
        payouts = compute_payouts(skip_score + total_gains / table.total_weight, skip_score, budget, scheme)
    shape = forecaster_count, question_count
    ranks = bootstrap_ranks(gains / table.total_weight, forecaster_index, question_index, shape, seed)

    pairs = np.sort(forecaster_index * question_count + question_index)
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]  # several times faster than the hash table of np.unique
    answered_counts = np.bincount(pairs // question_count, minlength=forecaster_count)
    results = tuple(
        ForecasterResult(
            name=name,
            answered=int(answered_counts[index]),
            skipped=question_count - int(answered_counts[index]),
            coverage=min(float(batch.weight[index]) / table.total_weight, 1.0),
            payout=float(payouts.rounded[index]),
            exact_payout=float(payouts.exact[index]),
            rank=int(ranks.rank[index]),
            rank_interval=(int(ranks.interval[index, 0]), int(ranks.interval[index, 1])),
            chance_first=float(ranks.first_probability[index]),
            score=Score(batch, index) if answered_counts[index] else None,
        )
        for name, index in zip(table.forecaster_names, name_ranks.tolist(), strict=True)
    )
    type_counts = Counter[str]()
    for block in table.outcome_blocks:
        type_counts[block.question_type] += len(block.weight)
    notes = (*table.notes, *_build_notes(rule, results, set(type_counts)))
    return Tournament(rule, results, dict(type_counts), budget, scheme, payouts.skip, notes)


def _renumber_blocks(
    blocks: Sequence[ForecastBlock], name_ranks: Int[np.ndarray, " forecaster"], question_count: int
) -> list[ForecastBlock]:
    """Number forecasters by name and questions by a checksum, so that no random draw depends on the table's order."""
    checksums = np.zeros(question_count)
    for block in blocks:
        terms = (block.forecast + np.pi * block.outcome + 1) @ np.sqrt(np.arange(block.forecast.shape[1]) + 2)
        terms *= block.weight * np.log(name_ranks[block.forecaster_index] + np.e)
        checksums += np.bincount(block.question_index, terms, question_count)
    question_ranks = checksums.argsort().argsort()
    return [
        block._replace(
            forecaster_index=name_ranks[block.forecaster_index], question_index=question_ranks[block.question_index]
        )
        for block in blocks
    ]


def _compute_pay_gains(rule: AnyRule, blocks: Sequence[ForecastBlock]) -> list[Float[np.ndarray, " row"]]:
    """Each row's weighted pay, minus what a skip would have been paid."""
    gains = []
    for block in blocks:
        scorer = build_scorer(rule, block.question_type, block.forecast.shape[1])
        skip_pay = scorer.compute_pay(block.outcome, np.broadcast_to(scorer.skip_forecast, block.forecast.shape))
        gains.append(block.weight * (scorer.compute_pay(block.outcome, block.forecast) - skip_pay))
    return gains


def _compute_skip_score(rule: AnyRule, table: ForecastTable) -> float:
    """The mean pay, from 0 to 1, for skipping every question."""
    total = 0.0
    for question_type, outcome, weight in table.outcome_blocks:
        scorer = build_scorer(rule, question_type, outcome.shape[1])
        total += weight @ scorer.compute_pay(outcome, np.broadcast_to(scorer.skip_forecast, outcome.shape))
    return total / table.total_weight


def _build_notes(rule: AnyRule, results: Sequence[ForecasterResult], question_types: set[str]) -> list[str]:
    skip_forecast = f"{rule.to_binary().prior.mean:.4g}" if question_types == {"binary"} else "the prior's mean"
    counts = {
        f"Skipped forecasts, paid as forecasts of {skip_forecast} and left out of the means": sum(
            result.skipped for result in results
        ),
        "Forecasters with an infinite result from a forecast of exactly 0 or 1, which a max loss would prevent": sum(
            not np.isfinite(result.payout) for result in results
        ),
    }
    return [f"{description}: {count:,}." for description, count in counts.items() if count]


def _to_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
