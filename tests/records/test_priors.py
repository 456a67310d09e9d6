"""Learning, storing and choosing priors."""

import json
from dataclasses import replace

import numpy as np
import pytest

from attainable import InputError, records
from attainable.files.priors import save_prior
from attainable.records._prior import examples, load_builtin_prior
from attainable.records._prior.features import FEATURES


def make_boards(is_stalling, count, seed):
    """Losses that fall steadily towards 1, or else stop falling a third of the way in."""
    rng, steps = np.random.default_rng(seed), np.arange(60.0)
    trend = np.exp(-0.03 * (np.minimum(steps, 20) if is_stalling else steps))
    return [records.Board(str(i), steps, 1 + trend * rng.lognormal(0, 0.05, 60), "min", 0.0) for i in range(count)]


@pytest.fixture(scope="module")
def priors():
    stalling = [replace(board, true_limit=board.best) for board in make_boards(True, 60, seed=0)]
    return {False: records.learn_prior(make_boards(False, 60, seed=0)), True: records.learn_prior(stalling)}


@pytest.mark.parametrize("is_stalling", [False, True])
@pytest.mark.parametrize(("model", "max_ratio"), [("mixture", 0.6), ("learning", 0.75)])
def test_learn_prior_forecasts_what_its_boards_went_on_to_do(priors, is_stalling, model, max_ratio):
    unseen = make_boards(is_stalling, 30, seed=1)
    matching, other = (
        records.backtest(unseen, "35%", model=model, prior=priors[key]) for key in (is_stalling, not is_stalling)
    )
    assert matching.fit.settings.model.name == model
    assert matching.scores["loss"] < max_ratio * other.scores["loss"]


def test_learn_prior_uses_true_limits(priors):
    summary = records.fit(make_boards(True, 30, seed=1), prior=priors[True]).summary()
    assert summary["chance_at_limit"].mean() > 0.4


def test_learn_prior_is_invariant_to_board_order_and_survives_saving(priors, tmp_path):
    save_prior(priors[False], tmp_path / "prior.json")
    relearned = records.learn_prior(make_boards(False, 60, seed=0)[::-1])
    assert records.Prior.load(tmp_path / "prior.json").to_dict() == relearned.to_dict()


def test_learn_prior_rejects_too_few_boards():
    with pytest.raises(InputError, match=r"needs 5 boards .* and found 3"):
        records.learn_prior(make_boards(False, 3, seed=0))


@pytest.mark.parametrize(("is_by_date", "growth"), [(False, 0.5), (True, 7.0)])
def test_example_has_horizon_by_count_or_by_date(is_by_date, growth):
    """Eight daily rows, and then four more over 56 days."""
    dates = np.datetime64("2024-01-01", "us") + np.array([*range(8), 20, 30, 40, 63], "m8[D]")
    board = records.Board("", dates, np.array([9, 8, 7, 6, 5, 4, 3, 2, 3, 1.5, 4, 1]), "min", true_limit=0.25)
    example = examples.build_examples([examples.Cut(board, 8, is_by_date)], np.random.default_rng(0))
    assert (example.growth[0, 0], example.record_count[0, 0]) == (growth, 2)
    assert (example.gain[0, 0], example.gap[0]) == pytest.approx((1 / 3.5, 1.75 / 3.5))
    assert (example.rate_variance[0, 0] > 0) == is_by_date


def test_label_families_uses_each_familys_mean():
    families = np.array(["a", "a", "b", "b", "c", "c", ""])
    automated, learning, s_curve, undrawn = [0.5, 0.5, 0, 0], [0.4, 0, 0.6, 0], [0, 0, 0.1, 0.9], [np.nan] * 4
    masses = np.array([automated, learning, learning, undrawn, learning, s_curve, automated])
    features = np.zeros((7, len(FEATURES)))
    features[1::2, FEATURES.index("has_dates")], features[5, FEATURES.index("is_fraction")] = 1, 1
    unlabelled = examples.Examples(*[None] * 10)._replace(features=features, is_possible_kind=np.ones((7, 4), bool))
    labels = examples.label_families(unlabelled, families, masses).is_possible_kind.astype(int).tolist()
    assert labels == [[1, 1, 0, 0]] * 2 + [[0, 0, 1, 0]] * 2 + [[0, 0, 0, 1]] * 2 + [[1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "mixture"), ({"prior": "tuning"}, "learning"), ({"model": "learning", "prior": "default"}, "learning")],
)
def test_prior_selects_its_model(options, expected, make_board, improving_scores):
    assert records.fit(make_board(improving_scores), **options).settings.model.name == expected


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("default", {"format": "other"}, "not a prior for leaderboards"),
        ("default", {"version": 3}, "format version 3"),
        ("default", {"hidden_bias": [1, 2]}, "'hidden_bias' lacks numbers"),
        ("default", {"typical_gains": [None] * 7}, "'typical_gains' lacks numbers"),
        ("learning", {"baseline": [1, 2]}, "'baseline' lacks numbers"),
        ("learning", {"effects": {}}, "'effects' lacks numbers"),
    ],
)
def test_load_rejects_damaged_prior(name, change, message, tmp_path):
    (tmp_path / "prior.json").write_text(json.dumps(load_builtin_prior(name).to_dict() | change))
    with pytest.raises(InputError, match=message):
        records.Prior.load(tmp_path / "prior.json")
