"""For contests.py: a search space of quick scikit-learn learners, and a cache of the staged scores."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits

KINDS = ("polynomial", "kernel", "neighbours", "tree")


class Trial(Protocol):
    """The part of an Optuna trial that the search space uses."""

    def suggest_categorical(self, name: str, choices: Sequence[str]) -> Any: ...
    def suggest_float(self, name: str, low: float, high: float, *, log: bool) -> float: ...


@dataclass(frozen=True, eq=False)
class Split:
    """What an entrant is given: inputs with their outcomes, and the inputs to predict. Classes count from 0."""

    inputs: NDArray
    outcomes: NDArray
    queries: NDArray

    @property
    def is_classification(self) -> bool:
        return self.outcomes.dtype.kind == "i"

    @cached_property
    def relevance(self) -> NDArray:
        """Of each input, as a forest judges it from the training rows. The greatest is 1."""
        forest = ExtraTreesClassifier if self.is_classification else ExtraTreesRegressor
        importances = (
            forest(30, min_samples_leaf=3, random_state=0).fit(self.inputs, self.outcomes).feature_importances_
        )
        return importances / importances.max()


def fit_and_predict(trial: Trial, split: Split) -> NDArray:
    """Fit the learner that the trial chooses. Gives (queries, classes) probabilities, or (queries, 1) amounts."""
    kind = trial.suggest_categorical("kind", KINDS)

    def suggest_value(name: str, low: float, high: float) -> float:
        return trial.suggest_float(f"{kind}_{name}", low, high, log=True)

    max_input_count = min(len(split.relevance), 12 if kind == "polynomial" else np.inf)
    kept = np.argsort(-split.relevance)[: round(suggest_value("inputs", 1, max_input_count))]
    weights = split.relevance[kept] ** suggest_value("focus", 0.05, 1.5)
    inputs, queries = ((rows[:, kept] * weights).astype(np.float32) for rows in (split.inputs, split.queries))
    expansion, learner = _build_learner(kind, suggest_value, split.is_classification)
    if expansion:
        inputs, queries = expansion.fit_transform(inputs), expansion.transform(queries)
    learner.fit(inputs, split.outcomes)
    if not split.is_classification:
        return learner.predict(queries).astype(float)[:, None]
    probabilities = learner.predict_proba(queries) + np.float64(
        suggest_value("smoothing", 1e-4, 0.2)
    )  # keeps log loss finite
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _build_learner(
    kind: str, suggest_value: Callable[[str, float, float], float], is_classification: bool
) -> tuple[Any, Any]:
    """A transformer of the inputs, or None, and the estimator that follows it."""
    if kind == "neighbours":
        neighbours = KNeighborsClassifier if is_classification else KNeighborsRegressor
        return None, neighbours(round(suggest_value("count", 1, 30)))
    if kind == "tree":
        tree = DecisionTreeClassifier if is_classification else DecisionTreeRegressor
        leaves, min_leaf_size = round(suggest_value("leaves", 2, 64)), round(suggest_value("least", 1, 30))
        return None, tree(max_leaf_nodes=leaves, min_samples_leaf=min_leaf_size, random_state=0)
    if kind == "polynomial":
        expansion = PolynomialFeatures(round(suggest_value("degree", 1, 2.4)), include_bias=False)
    else:
        expansion = RBFSampler(
            gamma=suggest_value("gamma", 0.003, 3), n_components=round(suggest_value("size", 10, 150)), random_state=0
        )
    penalty = suggest_value("penalty", 1e-3, 100)
    return expansion, LogisticRegression(alpha=penalty, max_iter=30, tol=1e-3) if is_classification else Ridge(penalty)


def compute_expected_score(metric: str, ground_truth: NDArray, prediction: NDArray) -> float:
    """The expected score, given each query's true class probabilities (or its one-hot class, or its amount)."""
    if metric == "log-loss":
        return float(-(ground_truth * np.log(prediction)).sum(axis=1).mean())
    if metric == "accuracy":
        return float(ground_truth[np.arange(len(ground_truth)), prediction.argmax(axis=1)].mean())
    return float(np.square(ground_truth - prediction).mean())


def load_or_simulate_scores(
    simulate_table: Callable[[int], pd.DataFrame], count: int, cache_path: Path | None
) -> pd.DataFrame:
    """The table in `keep` if that exists. Otherwise `count` newly staged tables in one, which is stored there."""
    if cache_path and cache_path.exists():
        return pd.read_csv(cache_path, float_precision="round_trip")
    with (
        threadpool_limits(1),
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),  # checks outlast the fits
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        numbers = track(range(count), "Staging", console=Console(stderr=True), transient=True)
        table = pd.concat(map(simulate_table, numbers), ignore_index=True)
    if cache_path:
        table.to_csv(cache_path, index=False)
    return table
