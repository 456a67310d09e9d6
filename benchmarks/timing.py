"""The timer that the benchmarks share."""

import resource
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Seconds(NamedTuple):
    """`cpu` includes all threads, and child processes that have exited."""

    wall: float
    cpu: float


def measure_seconds(function: Callable[[], object], repeat_count: int = 1) -> Seconds:
    """Return the minimum over the repeats."""
    return measure_in_turns([function], repeat_count)[0]


def measure_in_turns(functions: list[Callable[[], object]], repeat_count: int) -> list[Seconds]:
    """The functions alternate, so that a change in the machine's speed affects them alike."""
    seconds = np.full((len(functions), 2), np.inf)
    for _ in range(repeat_count):
        for index, function in enumerate(functions):
            start = _read_clocks()
            function()
            seconds[index] = np.minimum(seconds[index], _read_clocks() - start)
    return [Seconds(*row) for row in seconds.tolist()]


def _read_clocks() -> np.ndarray:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime])
