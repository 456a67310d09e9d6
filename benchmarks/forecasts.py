"""The default model in cross-validation on real boards, beside two curve fits on the dated AI benchmarks.

Usage: python benchmarks/forecasts.py REFERENCE_DIRECTORY [--folds K]

The directory holds forecast_check.py and leaderboards/, which define the cuts and the metrics. With `--folds 0` the
built-in prior is used, which has seen these boards.
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro.distributions import Beta, HalfNormal, LogNormal, Normal
from numpyro.infer import MCMC, NUTS
from scipy import special, stats

FILES = ("corpus.csv", "searches.csv", "benchmarks.csv")
MAX_RECORD_COUNT = 32


def get_records(case) -> tuple[np.ndarray, np.ndarray]:
    """Return the years from the horizon, and the score, of each record of a benchmark whose scores are in [0, 1]."""
    best_by_date = case.past.groupby("time").score.max()
    series = best_by_date[best_by_date > best_by_date.cummax().shift(fill_value=-1)]
    return ((series.index - pd.Timestamp(case.until)).days / 365.25).to_numpy(), series.to_numpy()


def forecast_logit_trend(case, levels: np.ndarray) -> np.ndarray:
    """Return the least-squares prediction interval of a line through the records' logits."""
    years, scores = get_records(case)
    logits = special.logit(scores.clip(0.005, 0.995))
    line, count = stats.linregress(years, logits), len(years)
    if count == 2:
        return np.full(len(levels), special.expit(line.intercept))
    residual_variance = np.square(logits - line.intercept - line.slope * years).sum() / (count - 2)
    scale = np.sqrt(residual_variance + line.intercept_stderr**2)
    return special.expit(line.intercept + scale * stats.t.ppf(levels, count - 2))


def model_logistic_curve(years, scores, mask):
    asymptote = numpyro.sample("asymptote", Beta(6, 1))
    slope = numpyro.sample("slope", LogNormal(0, 1))
    final_logit = numpyro.sample("final_logit", Normal(0, 3))
    noise = numpyro.sample("noise", HalfNormal(0.05)) + 0.005
    numpyro.sample(
        "scores", Normal(asymptote * jax.nn.sigmoid(final_logit + slope * years), noise).mask(mask), obs=scores
    )
    numpyro.sample("final", Normal(asymptote * jax.nn.sigmoid(final_logit), noise))


def forecast_logistic_curves(cases: pd.DataFrame, levels: np.ndarray) -> np.ndarray:
    data = np.zeros((3, len(cases), MAX_RECORD_COUNT))
    for index, case in enumerate(cases.itertuples()):
        years, scores = (column[-MAX_RECORD_COUNT:] for column in get_records(case))
        data[:, index, : len(years)] = years, scores, np.ones(len(years))

    def sample_quantiles(board):
        mcmc = MCMC(NUTS(model_logistic_curve), num_warmup=500, num_samples=1000, progress_bar=False)
        mcmc.run(jax.random.key(0), board[0], board[1], board[2] > 0)
        return jnp.quantile(mcmc.get_samples()["final"], levels)

    return np.asarray(jax.lax.map(sample_quantiles, data.swapaxes(0, 1))).clip(max=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args()
    sys.path.insert(0, str(options.reference))
    check = import_module("forecast_check")
    paths = [options.reference / "leaderboards" / name for name in FILES]
    cases = check.build_cases(paths)
    with tempfile.TemporaryDirectory() as directory:
        arguments = cases, [], directory
        results = check.run_folds(*arguments, paths, options.folds) if options.folds else check.run_fits(*arguments)
    forecast, limit = (check.extract_gains(cases, results, field) for field in ("forecast", "limit"))
    print(check.summarize_cases(cases, forecast, limit).round(3).to_string(na_rep="-"), end="\n\n")

    boards = pd.DataFrame([results[f"case{index}"] for index in range(len(cases))])
    print(pd.crosstab(cases.family, boards.kind.fillna("no estimate"), normalize="index").round(2), end="\n\n")
    is_beaten = cases.gain > limit[:, -1] + check.EPSILON
    determined = is_beaten[boards.limit_determined]
    print(f"limit_determined on {len(determined)} cuts; beaten on {determined.mean():.1%}\n")

    is_dated = cases.until.notna().to_numpy()
    dated = cases[is_dated]
    peers = {
        "logit-linear trend": np.array([forecast_logit_trend(case, check.LEVELS) for case in dated.itertuples()]),
        "logistic curve": forecast_logistic_curves(dated, check.LEVELS),
    }
    gains = {
        name: ((scores + dated[["best"]].to_numpy()) / dated[["spread"]].to_numpy()).clip(0)
        for name, scores in peers.items()
    }
    gains["default model"] = forecast[is_dated]
    rows = {name: check.summarize_cases(dated, values, limit[is_dated]).loc["all"] for name, values in gains.items()}
    print(pd.DataFrame(rows).T[["cases", "relative", "covered", "above"]].round(3).to_string())


if __name__ == "__main__":
    main()
