"""Saved fits, and runs that are interrupted."""

import errno
import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import arviz
import h5py
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from numpyro.distributions import Uniform

from attainable import InputError, records
from attainable._mcmc.batch import Sampler
from attainable.files.fits import fit_into, load_fit, save_fit
from attainable.records._prior import load_builtin_prior

NAMES = ["<script>", "=1+1", "$x^$", "[red]", "../up", "順位表", "", "007", "two\nlines"]
FILES = ["forecast.csv", "posterior.nc", "run.json", "summary.csv", "targets.csv"]


@pytest.fixture(scope="module")
def boards():
    """Of every kind that has to be stored."""
    simulated = records.simulate(len(NAMES), submissions=(60, 200), seed=4).boards
    boards = [replace(board, name=name) for board, name in zip(simulated, NAMES, strict=True)]
    boards[1] = replace(boards[1], times=np.arange(float(len(boards[1]))), bound=None, ahead=0, has_percent_name=True)
    boards[2] = replace(boards[2], target=0.01, ensemble_score=0.9 * boards[2].best, unit="percent", ahead=17)
    boards[3] = boards[3].take_first_rows(0)
    boards[4] = replace(boards[4], scores=-boards[4].scores, direction="max", until=np.datetime64("2025-01-01", "us"))
    boards[5] = replace(boards[5], times=boards[5].times - np.timedelta64(150_000 * 86_400_000_001, "us"))
    row_count = len(boards[6])
    labels, errors = np.resize(np.array(NAMES, object), row_count), np.resize([0.01, np.nan], row_count)
    boards[6] = replace(boards[6], labels=labels, standard_errors=errors, as_of=np.datetime64("2024-06-01", "us"))
    boards[7] = replace(
        boards[7], scores=np.append(1e10, boards[7].scores[1:]), kind="search", group="g", family="f", true_limit=0.1
    )
    return [*boards, replace(boards[0], name="suspect", problem="Line 7 looks mistyped.", problem_row=5)]


@pytest.fixture
def small_blocks(monkeypatch):
    """Three boards to a block, one block at a time. Returns the sizes of the blocks that were sampled."""
    block_sizes, sample = [], Sampler.sample_posteriors
    monkeypatch.setattr(Sampler, "block_size", 3)
    monkeypatch.setattr(Sampler, "concurrent_block_count", 1)
    monkeypatch.setattr(
        Sampler,
        "sample_posteriors",
        lambda self, data, seeds: block_sizes.append(len(seeds)) or sample(self, data, seeds),
    )
    return block_sizes


def interrupt_run(directory, boards, **options):
    calls = []

    def stop_after_two_blocks(count):
        calls.append(count)
        if len(calls) == 3:  # the first call counts the boards that need no sampling
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_into(directory, boards, progress=stop_after_two_blocks, **options)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("model", ["learning", "stationary"])
def test_load_fit_restores_boards_and_forecasts_without_sampling(model, boards, tmp_path, monkeypatch):
    fit = records.fit(boards, model=model, seed=3, target=0.2)
    save_fit(fit, tmp_path)
    monkeypatch.delattr(Sampler, "sample_posteriors")
    loaded = load_fit(tmp_path)
    assert list_names(tmp_path) == FILES
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.forecast(ahead=999), fit.forecast(ahead=999))
    for before, after in zip(boards, loaded, strict=True):
        np.testing.assert_equal(asdict(after.board), asdict(before))


def test_load_fit_restores_prior(boards, tmp_path):
    fit = fit_into(tmp_path, boards, prior="tuning")
    assert not fit.forecast().equals(records.fit(boards).forecast())
    pd.testing.assert_frame_equal(load_fit(tmp_path).forecast(), fit.forecast())


def test_fit_without_estimates_is_saved(boards, tmp_path):
    fit_into(tmp_path, [boards[3], replace(boards[0].take_first_rows(1), name="null\0")])
    loaded = {result.board.name: result.status for result in load_fit(tmp_path)}
    assert loaded == {"[red]": "no_scores", "null␀": "too_few_records"}


def test_arviz_opens_the_posterior_and_agrees_with_the_diagnostics(boards, tmp_path, small_blocks):
    summary = fit_into(tmp_path, boards, model="learning").summary().dropna(subset="ess")
    posterior = arviz.from_netcdf(tmp_path / "posterior.nc")["posterior"]
    assert list(posterior["board"].values) == list(summary["board"])
    sites = [posterior[name].values for name in ("gap", "pace", "stride")]
    for index, row in enumerate(summary.itertuples()):
        assert row.ess == pytest.approx(min(arviz.ess(site[..., index]) for site in sites), rel=2e-3)
        assert row.r_hat == pytest.approx(max(arviz.rhat(site[..., index]) for site in sites), abs=1e-4)
    np.testing.assert_allclose(posterior["limit"].median(["chain", "draw"]), summary["limit_0.5"], rtol=0.01)


def test_summary_csv_escapes_formulas(boards, tmp_path):
    fit_into(tmp_path, boards)
    assert list(pd.read_csv(tmp_path / "summary.csv")["board"][:6]) == ["<script>", "'=1+1", *NAMES[2:6]]


def test_fit_into_requires_overwrite(boards, tmp_path, small_blocks):
    (tmp_path / "summary.csv").write_text("mine")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        fit_into(tmp_path, boards)
    assert (small_blocks, (tmp_path / "summary.csv").read_text()) == ([], "mine")
    fit_into(tmp_path, boards, overwrite=True)
    assert list_names(tmp_path) == sorted([*FILES, "notes.txt"])


def test_interrupted_run_resumes_with_same_result(boards, tmp_path, small_blocks):
    interrupt_run(tmp_path, boards)
    assert list_names(tmp_path) == [".unfinished"]
    fit_into(tmp_path, boards)
    assert (small_blocks, list_names(tmp_path)) == ([3, 3, 2], FILES)
    pd.testing.assert_frame_equal(load_fit(tmp_path).summary(), records.fit(boards).summary())


@pytest.mark.parametrize("change", ["score", "bound", "seed", "model"])
def test_resume_rejects_changed_input_or_setting(change, boards, tmp_path, small_blocks):
    interrupt_run(tmp_path, boards)
    edit = {"score": {"scores": boards[0].scores + 1e-9}, "bound": {"bound": -1.0}}.get(change, {})
    options = {"seed": {"seed": 1}, "model": {"model": "stationary"}}.get(change, {})
    changed = [replace(boards[0], **edit), *boards[1:]]
    with pytest.raises(InputError, match="unfinished run with other input"):
        fit_into(tmp_path, changed, **options)
    fit_into(tmp_path, changed, overwrite=True, **options)
    assert small_blocks == [3, 3, 3, 3, 2]


@pytest.mark.parametrize("failing", ["6.npz", "posterior.nc", "forecast.csv"])
def test_full_disk_raises_input_error_and_keeps_checkpoints(failing, boards, tmp_path, small_blocks, monkeypatch):
    def replace_unless_failing(path, target, replace=Path.replace):
        if target.name == failing:
            raise OSError(errno.ENOSPC, "")
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_failing)
        with pytest.raises(InputError, match="No space left on device"):
            fit_into(tmp_path, boards)
    assert list_names(tmp_path) == [".unfinished"]
    fit_into(tmp_path, boards)
    assert small_blocks == [3, 3, 2] + [2] * (failing == "6.npz")


@pytest.mark.parametrize("max_bytes", [120_000, 250_000, 400_000])
def test_write_failure_inside_hdf5_raises_input_error(max_bytes, boards, tmp_path, small_blocks):
    resource = pytest.importorskip("resource")
    expected, original = records.fit(boards, model="learning").summary(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original[1]))
    try:
        with pytest.raises(InputError, match=r"posterior\.nc: File too large"):
            fit_into(tmp_path, boards, model="learning")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)
    fit_into(tmp_path, boards, model="learning")
    pd.testing.assert_frame_equal(load_fit(tmp_path).summary(), expected)


def test_concurrent_runs_cannot_share_directory(boards, tmp_path):
    with FileLock(tmp_path / ".unfinished" / "lock"), pytest.raises(InputError, match="Another run"):
        fit_into(tmp_path, boards)


def test_load_fit_rejects_other_version_or_kind(boards, tmp_path):
    fit_into(tmp_path, boards[:1])
    assert json.loads((tmp_path / "run.json").read_text())["version"] == 2
    with h5py.File(tmp_path / "posterior.nc", "a") as file:
        file.attrs["version"] = 3
    for path, message in [("", "format version 3"), ("summary.csv", "not netCDF"), ("absent", "There is no file")]:
        with pytest.raises(InputError, match=message):
            load_fit(tmp_path / path)


def test_load_fit_detects_damage_anywhere(boards, tmp_path):
    fit_into(tmp_path, boards[:2])
    content = (path := tmp_path / "posterior.nc").read_bytes()
    versions = [content[: len(content) // 2], content[:-10]]
    versions += [content[: end - 512] + bytes(512) + content[end:] for end in range(len(content), 512, -4999)]
    for damaged in set(versions) - {content}:
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            load_fit(tmp_path)


def test_truncated_checkpoint_is_sampled_again(boards, tmp_path, small_blocks):
    interrupt_run(tmp_path, boards)
    (path := tmp_path / ".unfinished" / "3.npz").write_bytes(path.read_bytes()[:1000])
    fit = fit_into(tmp_path, boards)
    assert small_blocks == [3, 3, 3, 2]
    pd.testing.assert_frame_equal(fit.summary(), records.fit(boards).summary())


@pytest.mark.parametrize("model", [records.Stationary(), records.Learning(load_builtin_prior("tuning"))])
def test_load_fit_rejects_other_model(model, boards, tmp_path):
    fit_into(tmp_path, boards[:1], model="learning")
    with pytest.raises(InputError, match="Give the same model"):
        load_fit(tmp_path, model=model)


def test_saving_again_keeps_origin_and_user_priors(boards, tmp_path):
    fit = records.fit(boards[:1], model="stationary")
    with_prior = replace(fit.settings, model=records.Stationary(limit=Uniform(0, 1)))
    origin = {"command": "attainable fit a.csv", "reading": {"tables": []}}
    save_fit(records.Fit(replace(fit.table, settings=with_prior, stored_run=origin)), tmp_path / "first")
    save_fit(load_fit(tmp_path / "first").asking(until="28d"), tmp_path / "second")
    first, second = (json.loads((tmp_path / name / "run.json").read_text()) for name in ("first", "second"))
    assert (first["command"], list(first["own_priors"])) == (origin["command"], ["limit"])
    assert second == first | {"until": "28d"}
    pd.testing.assert_frame_equal(load_fit(tmp_path / "second").forecast(), fit.forecast(until="28d"))


def test_version_1_fit_keeps_spread_that_includes_penalties(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "release" / "v1" / "learning", tmp_path / "old")
    with h5py.File(tmp_path / "old" / "posterior.nc", "a") as file:
        board = load_fit(Path(__file__).parents[1] / "release" / "v1" / "learning")[0].board
        # Moving the rows beyond the median leaves the spread of version 1 unchanged.
        is_worse = board.sign * board.scores > np.quantile(board.sign * board.scores, 0.6)
        file["observed_data/score"][: len(board)] = np.where(is_worse, board.sign * 1e10, board.scores)
        expected = file["posterior/limit"][:, :, 0]
    save_fit(load_fit(tmp_path / "old"), tmp_path / "new")
    for name in "old", "new":
        result = load_fit(tmp_path / name)[0]
        assert records.Histories.from_boards([result.board]).penalty_count > 0
        np.testing.assert_allclose(result.draws["limit"], expected, rtol=1e-12)
