"""Several outcomes: a design beside the binary one, and scoring beside scikit-learn. Compilation is not timed.

Usage: python benchmarks/rules_multiclass.py [FORECASTS]

The targets are a three-outcome design in under 100 times the binary one's time, and ten million forecasts scored at
least twice as fast as scikit-learn.
"""

import sys
from functools import partial

import numpy as np
from sklearn import metrics
from timing import Seconds, measure_seconds

import attainable
from attainable import scoring


def print_row(name: str, seconds: Seconds, baseline: Seconds) -> None:
    wall_ratio, cpu_ratio = np.divide(seconds, baseline)
    print(f"{name:44}{seconds[0]:9.4f}{baseline[0]:10.4f}{wall_ratio:12.3f}{cpu_ratio:11.3f}", flush=True)


def main() -> None:
    attainable.configure("cpu")
    print(f"{'':44}{'seconds':>9}{'baseline':>10}{'wall ratio':>12}{'CPU ratio':>11}")
    binary, three_outcomes = (measure_seconds(partial(scoring.design, outcomes=count), 4) for count in (2, 3))
    print_row("three-outcome design / binary design", three_outcomes, binary)

    random, row_count = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    outcome, forecast = random.integers(3, size=row_count), random.dirichlet(np.ones(3), row_count)
    log_seconds = measure_seconds(partial(metrics.log_loss, outcome, forecast), 1)
    brier_seconds = measure_seconds(partial(metrics.brier_score_loss, outcome, forecast), 1)
    for name, rule, baseline in [
        ("log / log_loss", scoring.log().for_outcomes(3), log_seconds),
        ("brier / brier_score_loss", scoring.quadratic().for_outcomes(3), brier_seconds),
        ("designed / log_loss", scoring.design(outcomes=3).rule, log_seconds),
    ]:
        seconds = measure_seconds(partial(rule.forecast_loss, outcome=outcome, forecast=forecast), 2)
        print_row(f"{row_count:,} forecasts, {name}", seconds, baseline)


if __name__ == "__main__":
    main()
