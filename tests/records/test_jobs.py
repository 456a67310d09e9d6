"""The pipeline's blocks, and the code path of a GPU, run on the CPU."""

import cProfile
import pstats
from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

from attainable import records
from attainable._jax import array_api
from attainable._mcmc.batch import Sampler
from attainable._mcmc.results import Posteriors
from attainable.records import _jobs
from attainable.records._models import MODELS

GPU_PATH = {"model": "learning", "width": 8, "devices": jax.devices()[:1]}


def test_blocks_in_threads_equal_one_block(monkeypatch):
    """The stationary model pads the boards with many records to another length, so blocks are split and merged."""
    boards = list(records.simulate(9, submissions=(60, 200), seed=2).boards)
    boards[4] = replace(boards[4], scores=boards[4].scores + np.linspace(2, 0, len(boards[4])))
    boards[6] = boards[6].take_first_rows(1)
    expected = records.fit(boards, model="stationary")
    assert len(boards[4].record_rows) > 16
    monkeypatch.setattr(Sampler, "block_size", 2)
    progress = []
    actual = records.fit(boards, model="stationary", progress=progress.append)
    pd.testing.assert_frame_equal(actual.summary(), expected.summary())
    np.testing.assert_array_equal(actual[5].draws["mu"], expected[5].draws["mu"])
    assert progress == [1, 2, 2, 2, 2]


@pytest.mark.parametrize("model", MODELS)
def test_jitted_forecast_agrees_with_numpy_on_same_draws(model, simulation, monkeypatch):
    boards = [replace(board, target=0.98 * board.best) for board in simulation.boards]
    on_host = records.fit(boards, model=model, until="30d").summary()

    def sample_to_device(self, data, seeds, sample=Sampler.sample_posteriors):
        posteriors = sample(self, data, seeds)
        return replace(posteriors, sites=jax.device_put(posteriors.sites))

    monkeypatch.setattr(Sampler, "sample_posteriors", sample_to_device)
    on_device = records.fit(boards, model=model, until="30d").summary()
    pd.testing.assert_frame_equal(on_device.select_dtypes("number"), on_host.select_dtypes("number"), rtol=0.01)


def test_gpu_path_forecasts_in_one_call_and_copies_no_draws(simulation, monkeypatch):
    records.fit(simulation.boards, until="30d", target=0.1, **GPU_PATH)
    calls, copied_sizes = Counter(), []

    def compile_counted_kernel(kernel, compile_kernel=array_api._compile_kernel):
        calls[type(kernel).__name__] += 1
        return compile_kernel(kernel)

    def copy_to_host(tree, device_get=jax.device_get):
        copied_sizes.extend(leaf[0].size for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array))
        return device_get(tree)

    monkeypatch.setattr(array_api, "_compile_kernel", compile_counted_kernel)
    monkeypatch.setattr(jax, "device_get", copy_to_host)
    monkeypatch.setattr(_jobs, "_MAX_CHECKED_BOARDS", 0)
    fit = records.fit(simulation.boards, until="30d", target=0.1, keep_draws=False, **GPU_PATH)
    assert fit.summary()["forecast_0.5"].notna().all()
    assert calls["ForecastKernel"] == 1
    assert sum(copied_sizes) < 200  # numbers for each board, which has 6,000 draws of its sites


def test_python_calls_do_not_grow_with_boards(simulation, monkeypatch):
    """Beyond reading each board's length, sign and kind of time."""
    fit = records.fit(simulation.boards[0], keep_draws=True)
    posterior, columns = fit.table.posteriors, fit.table.forecast_columns

    def repeat_row(tree, count):
        return jax.tree.map(lambda column: np.broadcast_to(column[0], (count, *column.shape[1:])), tree)

    monkeypatch.setattr(
        Sampler, "sample_posteriors", lambda _, data, seeds: Posteriors(**repeat_row(vars(posterior), len(seeds)))
    )
    monkeypatch.setattr(Posteriors, "map_draws", lambda self, *_, **__: repeat_row(columns, len(self)))

    def count_calls(board_count):
        with cProfile.Profile() as profile:
            records.fit([simulation.boards[0]] * board_count, keep_draws=False).summary()
        return pstats.Stats(profile).total_calls

    count_calls(2)
    assert (count_calls(202) - count_calls(2)) / 200 <= 6


@pytest.mark.parametrize("model", ["learning", "stationary"])
def test_similar_batches_and_backtests_are_not_compiled_again(model, simulation, caplog):
    records.fit(simulation.boards, model=model)
    with jax.log_compiles():
        records.fit(records.simulate(70, submissions=(30, 300), seed=2).boards, model=model, seed=5, ahead=9).summary()
        assert records.backtest(simulation.boards, "28d", model=model).scores["judged"]
        assert not caplog.records
        jax.jit(lambda x: x + 1)(1)
    assert any("tracing" in record.message for record in caplog.records)  # so the log does report compilation
