"""Boards and rule searches a second, with each stage's time, on a GPU if JAX finds one.

Usage: python benchmarks/throughput.py [--boards N] [--peer-draws N]

A fit's time runs from `Board` objects to `summary()`, and is the median of five runs after one that compiles. The
stages are timed in a further run with no overlap, so their sum exceeds it. Plain NumPyro is vmapped over the same
boards on the same device, and only its sampling is timed. By default it runs 150 + 150 iterations, because the usual
1,000 + 1,000 take minutes.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import jax
import numpy as np
import peers_jax
import rules_throughput
from timing import measure_seconds

import attainable
from attainable import records
from attainable._jax.array_api import map_rows
from attainable._mcmc import batch
from attainable._mcmc.diagnostics import diagnose_draws
from attainable.records import _jobs
from attainable.records._models import DEFAULT_MODEL

DEFAULT_BOARD_COUNTS = {"cpu": 256, "gpu": 10_000}
MAX_PEER_BOARDS_ON_CPU = 8


def time_stages(run_fit: Callable[[], object]) -> Counter[str]:
    """Run the blocks one after another, and wait for the device at the end of each stage."""
    seconds: Counter[str] = Counter()

    def wrap_stage(function: Callable, get_name: Callable[..., str]) -> Callable:
        def run_stage(*arguments: object) -> object:
            start = time.perf_counter()
            result = jax.block_until_ready(function(*arguments))
            seconds[get_name(*arguments)] += time.perf_counter() - start
            return result

        return run_stage

    stages = [
        (_jobs.Histories, "from_boards", lambda *_: "scanning the rows"),
        (_jobs, "build_batches", lambda *_: "summaries and priors"),
        (batch.Sampler, "_run_attempt", lambda *arguments: "retries" if arguments[-1] else "whitening and NUTS"),
        (batch, "build_posteriors", lambda *arguments: "retries" if arguments[-1] > 1 else "diagnostics"),
        (batch.Posteriors, "replace_rows", lambda *_: "retries"),
        (_jobs, "forecast_batch", lambda *_: "forecasts"),
    ]
    with ExitStack() as stack:
        stack.enter_context(patch.object(batch.Sampler, "concurrent_block_count", 1))
        for owner, name, get_name in stages:
            stack.enter_context(patch.object(owner, name, wrap_stage(getattr(owner, name), get_name)))
        total = measure_seconds(run_fit).wall
    seconds["the table and the rest"] = total - seconds.total()
    return seconds


def print_fit_time(boards: list[records.Board], model: str) -> tuple[float, float]:
    """Return the seconds of a fit, and its total ESS."""

    def run_fit() -> object:
        return records.fit(boards, model=model, keep_draws=False).summary()

    start = time.perf_counter()
    fit = records.fit(boards, model=model, keep_draws=False)
    summary, first_seconds = fit.summary(), time.perf_counter() - start
    seconds, ess = float(np.median([measure_seconds(run_fit).wall for _ in range(5)])), summary["ess"].sum()
    print(
        f"{len(boards):,} boards, {model} model, on {fit.device}: {seconds:.3f} s, {ess / seconds:,.0f} ESS/s. "
        f"{(summary['attempts'] > 1).sum()} retried, {(summary['status'] == 'not_converged').sum()} not converged. "
        f"The first run took {first_seconds:.0f} s."
    )
    for name, stage_seconds in time_stages(run_fit).items():
        print(f"    {name:26}{stage_seconds:8.3f} s", flush=True)
    return seconds, ess


def print_peer_time(
    boards: list[records.Board], draw_count: int, our_seconds_per_board: float, our_rate: float
) -> None:
    program = peers_jax.build_vmap(partial(peers_jax.run_numpyro_chain, draw_count=draw_count))
    seconds, _, draws = peers_jax.time_program(program, boards)
    ess = map_rows(diagnose_draws, np.stack([draws[name] for name in peers_jax.SITES], axis=1)).ess.min(axis=1)
    rate = np.nansum(ess) / seconds
    print(
        f"{len(boards):,} boards, plain vmapped NumPyro, {draw_count} + {draw_count} iterations: {seconds:.1f} s, "
        f"{rate:,.0f} ESS/s. The stationary fit is {seconds / len(boards) / our_seconds_per_board:,.0f} times as fast, "
        f"and has {our_rate / rate:,.0f} times the ESS/s.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boards", type=int)
    parser.add_argument("--peer-draws", type=int, default=150, help="0 skips plain NumPyro")
    options = parser.parse_args()
    attainable.configure()
    platform = jax.default_backend()
    board_count = options.boards or DEFAULT_BOARD_COUNTS[platform]
    boards = list(records.simulate(board_count).boards)
    print(f"JAX {jax.__version__}; {sum(map(len, boards)):,} rows")
    print_fit_time(boards, DEFAULT_MODEL)
    seconds, ess = print_fit_time(boards, "stationary")
    if options.peer_draws:
        peer_boards = peers_jax.select_boards(boards, MAX_PEER_BOARDS_ON_CPU if platform == "cpu" else board_count)
        print_peer_time(peer_boards, options.peer_draws, seconds / board_count, ess / seconds)
    with patch("sys.argv", ["rules_throughput"]):
        rules_throughput.main()


if __name__ == "__main__":
    main()
