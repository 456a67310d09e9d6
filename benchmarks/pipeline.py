"""The host's share of a fit, how time and memory grow with the boards, and `track` against `fit`.

Usage: python benchmarks/pipeline.py [host] [scaling] [track] [memory]

By default all but `memory`, which fits 100,000 boards and takes minutes on a CPU. Compilation is not timed.
"""

import resource
import sys
import time
from collections.abc import Callable
from unittest.mock import patch

import jax
import numpy as np
from timing import measure_seconds

import attainable
from attainable import records
from attainable._mcmc.batch import Sampler
from attainable._mcmc.results import Posteriors
from attainable._util.strict_json import dump_strict_json
from attainable.records import _history, _rows


def print_host_time(board_count: int = 10_000) -> None:
    """Time everything but the sampler and the forecast kernel, by replaying their results for one board."""
    boards = records.simulate(board_count).boards
    results, row_seconds = {}, []

    def map_timed_groups(function: Callable, *arguments: object) -> object:
        def time_group(indices: np.ndarray) -> object:
            start = time.thread_time()
            result = function(indices)
            row_seconds.append(time.thread_time() - start)
            return result

        return _rows.map_groups(time_group, *arguments)

    def replay_first_row(method: Callable) -> Callable:
        def replay_result(self: object, *arguments: object, **options: object) -> object:
            if method not in results:
                results[method] = method(self, *arguments, **options)
            count, result = len(self if isinstance(self, Posteriors) else arguments[1]), results[method]
            is_posteriors = isinstance(result, Posteriors)
            columns = vars(result.to_host()) if is_posteriors else result
            columns = jax.tree.map(lambda column: np.broadcast_to(column[0], (count, *column.shape[1:])), columns)
            return Posteriors(**columns) if is_posteriors else columns

        return replay_result

    with (
        patch.object(_history, "map_groups", map_timed_groups),
        patch.object(Sampler, "sample_posteriors", replay_first_row(Sampler.sample_posteriors)),
        patch.object(Posteriors, "map_draws", replay_first_row(Posteriors.map_draws)),
    ):
        records.fit(boards[:2], keep_draws=False)
        fit = records.fit(boards, keep_draws=False)
        stages = {
            "fit and summary()": lambda: records.fit(boards, keep_draws=False).summary(),
            "forecast()": fit.forecast,
            "--json": lambda: dump_strict_json(fit.to_dicts()),
        }
        print(f"Host time for {board_count:,} boards and {sum(map(len, boards)):,} rows")
        for name, stage in stages.items():
            row_seconds.clear()
            wall, cpu = measure_seconds(stage)
            parallel = sum(row_seconds)
            print(f"{name:18}{wall:6.2f} s wall; CPU: {cpu - parallel:5.2f} s serial, {parallel:5.2f} s in row kernels")


def print_scaling(board_count: int = 1000) -> None:
    boards = records.simulate(10 * board_count, submissions=(50, 400)).boards
    records.fit(boards[:board_count], keep_draws=False)
    small, large = (
        measure_seconds(lambda count=count: records.fit(boards[:count], keep_draws=False).summary()).wall
        for count in (board_count, len(boards))
    )
    print(f"{board_count:,} boards: {small:.2f} s. Ten times as many: {large:.2f} s, {large / small:.1f} times as long")


def print_track_time(board_count: int = 100, date_count: int = 50) -> None:
    """The fit has one board of each size that the track has."""
    boards = records.simulate(board_count, submissions=(500, 2000)).boards
    days = max(board.times[-1] - board.times[0] for board in boards) / np.timedelta64(1, "D")
    every = f"{days / (date_count - 0.2):.3f}d"
    track = records.track(boards, every)
    heads = [records.Board(board.name, board.times, board.scores, "min", 0.0) for board in track.fit.boards]
    track_seconds, track_cpu = measure_seconds(lambda: records.track(boards, every).summary())
    fit_seconds, fit_cpu = measure_seconds(lambda: records.fit(heads, keep_draws=False).summary())
    print(
        f"track, {len(track.dates)} dates of {board_count} boards: {track_seconds:.2f} s. "
        f"fit, {len(heads):,} boards: {fit_seconds:.2f} s. "
        f"Ratio {track_seconds / fit_seconds:.2f}, and {track_cpu / fit_cpu:.2f} in CPU time"
    )


def print_memory(board_count: int = 100_000) -> None:
    boards = records.simulate(board_count, submissions=(50, 400)).boards
    seconds = measure_seconds(lambda: records.fit(boards, keep_draws=False).summary()).wall
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{board_count:,} boards and {sum(map(len, boards)):,} rows: {seconds:.0f} s, peak {peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    attainable.configure()
    parts = {"host": print_host_time, "scaling": print_scaling, "track": print_track_time, "memory": print_memory}
    for part in sys.argv[1:] or ("host", "scaling", "track"):
        parts[part]()
