"""Does the limit mean something? Contests of scikit-learn learners on generated tasks whose Bayes error is known.

Usage: python benchmarks/contests.py [--contests N] [--keep FILE] [--prior FILE]

Each entry is scored by its expected loss under the true conditional distribution, on a fixed sample of inputs, so none
can pass the Bayes error. The models see the start of each search, which then runs on to 20 times that length.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from learners import Split, compute_expected_score, fit_and_predict, load_or_simulate_scores
from numpy.typing import NDArray
from scipy.special import softmax

import attainable
from attainable import records

METRICS = ("squared-error", "log-loss", "squared-error", "accuracy")
SEARCHES = ("random", "adaptive")
TRAIN_ROW_COUNTS = (30, 50, 100)
FULL_LENGTH_RATIO = 20
QUERY_COUNT = 2000
ENSEMBLE_SIZE = 10


@dataclass(frozen=True, eq=False)
class Task:
    """`ground_truth` holds each query's class probabilities or mean, and `outcomes` one draw from them."""

    metric: str
    split: Split
    ground_truth: NDArray
    outcomes: NDArray
    noise_variance: float

    @classmethod
    def from_metric(cls, metric: str, rng: np.random.Generator) -> "Task":
        """A linear function plus a small random network, of inputs that matter less and less."""
        rows, dimension = round(sample_log_uniform(rng, 100, 600)), round(sample_log_uniform(rng, 2, 20))
        outputs = 1 if metric == "squared-error" else rng.choice([2, 2, 3, 4])
        inputs = rng.normal(size=(rows + QUERY_COUNT, dimension))
        relevance = np.arange(1, dimension + 1) ** -rng.uniform(0, 1.5)
        weighted_inputs = inputs * relevance / np.linalg.norm(relevance)
        hidden = np.tanh(
            sample_log_uniform(rng, 0.5, 3) * weighted_inputs @ rng.normal(size=(dimension, 8)) + rng.normal(size=8)
        )
        linear, curved = (part @ rng.normal(size=(part.shape[1], outputs)) for part in (weighted_inputs, hidden))
        signal = rng.uniform() * standardize_columns(linear) + standardize_columns(curved)
        noise = sample_log_uniform(rng, 0.15, 1.5)
        if metric == "squared-error":
            ground_truth, variance = standardize_columns(signal), noise**2
            outcomes = rng.normal(ground_truth[:, 0], noise)
        else:
            ground_truth, variance = softmax(standardize_columns(signal) / noise, axis=1), 0
            outcomes = rng.multinomial(1, ground_truth).argmax(axis=1)
        return cls(
            metric, Split(inputs[:rows], outcomes[:rows], inputs[rows:]), ground_truth[rows:], outcomes[rows:], variance
        )

    @property
    def sign(self) -> int:
        return -1 if self.metric == "accuracy" else 1

    def compute_score(self, prediction: NDArray) -> float:
        return compute_expected_score(self.metric, self.ground_truth, prediction) + self.noise_variance


@dataclass
class Entry:
    """A trial that draws its choices at random, or else near those of its parent."""

    rng: np.random.Generator
    parent: dict[str, Any]
    choices: dict[str, Any] = field(default_factory=dict)

    def suggest_categorical(self, name: str, choices: Sequence[str]) -> str:
        return self.choices.setdefault(name, self.parent.get(name) or choices[self.rng.integers(len(choices))])

    def suggest_float(self, name: str, low: float, high: float, *, log: bool) -> float:
        if name in self.parent:
            value = np.clip(self.parent[name] * (high / low) ** self.rng.normal(0, 0.1), low, high)
        else:
            value = sample_log_uniform(self.rng, low, high)
        return self.choices.setdefault(name, float(value))


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.uniform()


def standardize_columns(columns: NDArray) -> NDArray:
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def simulate_contest(number: int) -> pd.DataFrame:
    """A row for each entry. After ten at random, three in four adaptive entrants vary one of the five leaders."""
    rng = np.random.default_rng(number)
    search, seen = SEARCHES[number % 2], TRAIN_ROW_COUNTS[number % len(TRAIN_ROW_COUNTS)]
    task = Task.from_metric(METRICS[number // 2 % len(METRICS)], rng)
    scores, predictions, leaders = [], [], []
    for time in range(FULL_LENGTH_RATIO * seen):
        follows = search == "adaptive" and time >= 10 and rng.uniform() < 0.75
        entry = Entry(rng, leaders[rng.integers(len(leaders))][1] if follows else {})
        prediction = fit_and_predict(entry, task.split)
        scores.append(task.compute_score(prediction))
        leaders = sorted([*leaders, (task.sign * scores[-1], entry.choices)], key=lambda leader: leader[0])[:5]
        if time < seen:
            predictions.append(prediction)
    top = np.argsort(task.sign * np.array(scores[:seen]))[:ENSEMBLE_SIZE]
    blend = records.ensemble(
        {f"entry{time}": predictions[time] for time in top},
        outcome=task.outcomes,
        metric=task.metric,
        best=scores[top[0]],
    )
    return pd.DataFrame(
        {
            "board": f"{number:02} {search} {task.metric}",
            "time": range(len(scores)),
            "score": scores,
            "direction": blend.direction,
            "bound": int(task.sign < 0),
            "ensemble_score": blend.ensemble_score,
            "search": search,
            "seen": np.arange(len(scores)) < seen,
            "bayes": task.compute_score(task.ground_truth),
        }
    )


def evaluate_model(entries: pd.DataFrame, model: str, prior: Path | None, blended: bool) -> pd.DataFrame:
    """A row for each contest that gets an estimate. Scores are turned into gains on the best score seen."""
    columns = ["board", "time", "score", "direction", "bound"] + ["ensemble_score"] * blended
    boards = records.from_frame(entries.loc[entries.seen, columns])
    rows = []
    for result in records.fit(boards, model=model, prior=prior if model == "mixture" else None):
        if result.room is None:
            continue
        board, contest = result.board, entries[entries.board == result.board.name]
        ends = board.bound, contest.bayes.iloc[0], contest.score.agg(board.direction)
        bound, bayes, longer = (board.sign * (board.best - score) for score in ends)
        near, far = result.room[0.05], result.room[0.95]
        rows.append(
            {
                "search": contest.search.iloc[0],
                "covers Bayes": near <= bayes <= far,
                "Bayes beyond": bayes > far,
                "covers longer": near <= longer <= far,
                "longer beyond": longer > far,
                "width": (far - near) / bound,
            }
        )
    return pd.DataFrame(rows)


def summarize_contests(contests: pd.DataFrame) -> pd.DataFrame:
    by_search = pd.concat([contests, contests.assign(search="both")]).groupby("search", sort=False)
    return by_search.mean().assign(width=by_search.width.median(), fitted=by_search.size())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contests", type=int, default=60)
    parser.add_argument("--keep", type=Path, help="a CSV file of staged scores: read if it exists, or else written")
    parser.add_argument("--prior", type=Path, help="from `attainable learn-prior`, in place of the default")
    options = parser.parse_args()
    attainable.configure()
    entries = load_or_simulate_scores(simulate_contest, options.contests, options.keep)
    tables = {
        (model, "yes" if blended else "no"): summarize_contests(evaluate_model(entries, model, options.prior, blended))
        for model in ("mixture", "stationary")
        for blended in (False, True)
    }
    print(
        f"{entries.board.nunique()} contests. Fractions in which the limit's 90% interval covers a score, or the score"
    )
    print("lies beyond its optimistic end; and its median width over the distance from the best score to the bound.\n")
    print(pd.concat(tables, names=["model", "ensemble"]).to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
