"""Ten million multiclass forecasts beside scikit-learn, and a large tournament beside the start-up of `score`.

Usage: python benchmarks/tournaments.py [--forecasts N] [--repeats N]

Compilation is not timed. Each time is the least of the repeats, and the contenders take turns.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import measure_in_turns

FORECASTER_COUNT, QUESTION_COUNT, OPTION_COUNT = 3000, 100, 3


def benchmark_multiclass(forecast_count: int, repeat_count: int) -> None:
    from sklearn import metrics

    import attainable
    from attainable import scoring

    attainable.configure("cpu")
    generator = np.random.default_rng(0)
    forecast = generator.dirichlet(np.ones(OPTION_COUNT), forecast_count)
    outcome = (generator.random((forecast_count, 1)) > forecast.cumsum(axis=1)[:, :-1]).sum(axis=1)
    title = f"{forecast_count:,} forecasts"
    print(f"{title:24}{'wall s':>8}{'CPU s':>8}{'scikit-learn':>14}{'CPU s':>8}{'speed-up':>10}{'in CPU':>8}")
    for name, peer in {"brier": metrics.brier_score_loss, "log": metrics.log_loss}.items():
        run = partial(scoring.score, name, outcome=outcome, forecast=forecast)
        np.testing.assert_allclose(run().loss, peer(outcome, forecast), rtol=1e-9)
        own, other = measure_in_turns([run, partial(peer, outcome, forecast)], repeat_count)
        speedup = np.divide(other, own)
        print(f"{name:24}{own[0]:8.2f}{own[1]:8.2f}{other[0]:14.2f}{other[1]:8.2f}{speedup[0]:10.1f}{speedup[1]:8.1f}")


def write_tournaments(directory: Path) -> dict[str, list[str]]:
    """The same tournament in each layout, and one of four cells. Returns the arguments of `score` for each."""
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 1.5, (QUESTION_COUNT, 1))
    noise = generator.normal(0, generator.uniform(0.3, 2, FORECASTER_COUNT), (QUESTION_COUNT, FORECASTER_COUNT))
    forecasts = pd.DataFrame((1 / (1 + np.exp(-logits - noise))).round(2).clip(0.01, 0.99))
    forecasts = (
        forecasts.add_prefix("person").rename_axis(index="question", columns="forecaster").rename(index="q{}".format)
    )
    outcomes = pd.Series((generator.logistic(size=QUESTION_COUNT) < logits[:, 0]) * 1, forecasts.index, name="outcome")
    tables = {
        "start-up": forecasts.iloc[:2, :2].join(outcomes),
        "row for each question": pd.concat([forecasts, outcomes], axis=1),
        "row for each forecast": forecasts.stack().to_frame("probability").join(outcomes),
        "row for each person": forecasts.T,
        "outcomes": outcomes,
    }
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv")
    arguments = {name: [str(directory / f"{name}.csv")] for name in tables}
    arguments["row for each person"] += ["--questions", *arguments.pop("outcomes")]
    return arguments


def benchmark_command(repeat_count: int) -> None:
    command = [sys.executable, "-m", "attainable", "score", "--rule", "brier", "--budget", "10000", "--json"]
    with tempfile.TemporaryDirectory() as directory:
        runs = {
            name: partial(subprocess.run, command + arguments, check=True, capture_output=True)
            for name, arguments in write_tournaments(Path(directory)).items()
        }
        # The first run fills the cache.
        seconds = dict(zip(runs, measure_in_turns(list(runs.values()), repeat_count + 1), strict=True))
    title = f"{FORECASTER_COUNT:,} by {QUESTION_COUNT} questions"
    print(f"\n{title:24}{'wall s':>8}{'CPU s':>8}{'over start-up':>14}{'in CPU':>8}")
    for name, (wall, cpu) in seconds.items():
        wall_ratio, cpu_ratio = np.divide(seconds[name], seconds["start-up"])
        print(f"{name:24}{wall:8.2f}{cpu:8.2f}{wall_ratio:14.2f}{cpu_ratio:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forecasts", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    benchmark_multiclass(arguments.forecasts, arguments.repeats)
    benchmark_command(arguments.repeats)


if __name__ == "__main__":
    main()
