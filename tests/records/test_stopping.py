import json
import logging
import math
import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from attainable import InputError, records
from attainable.records import StopWhenUnpromising
from attainable.records import _early_stopping as early_stopping

# Errors that saturate near 0.2 in the first trials, and errors that fall by a constant fraction.
SATURATED = 0.2 + np.random.default_rng(0).uniform(size=400) ** 3
FALLING = 0.97 ** np.arange(60)


def create_study(**options):
    return optuna.create_study(sampler=optuna.samplers.RandomSampler(), **options)


def run_study(values, stopper, study=None, **options):
    """None stands for a pruned trial, and NaN for one that fails."""

    def evaluate_trial(trial):
        if values[trial.number] is None:
            trial.report(-1e9, step=0)  # Optuna keeps it as the trial's value
            raise optuna.TrialPruned
        return values[trial.number]

    study = study or create_study()
    study.optimize(evaluate_trial, len(values) - len(study.trials), callbacks=[stopper] if stopper else [], **options)
    return study


def get_verdict(study):
    return study.user_attrs["stopping"]


def test_saturated_study_stops_with_a_reason(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    with caplog.at_level(logging.INFO, "optuna"):
        study = run_study(SATURATED, StopWhenUnpromising(0.1, within=50))
    verdict = get_verdict(study)
    assert 30 <= len(study.trials) == verdict["trials"] < 100
    assert verdict["stop"]
    assert verdict["chance"] < 0.1
    assert f"improving on {study.best_value:.6g} by 0.1 within 50 more trials" in verdict["reason"]
    assert verdict["reason"] in caplog.text


def test_improving_study_goes_on():
    study = run_study(FALLING, StopWhenUnpromising())
    assert len(study.trials) == len(FALLING)
    assert get_verdict(study)["chance"] > 0.3


@pytest.mark.parametrize("gain", [0.0, 0.002])
def test_chance_is_that_of_a_fit(gain):
    study = run_study(SATURATED[:60], None)
    board = records.from_study(study, bound=0)
    forecast = records.fit(board, ahead=200, target=study.best_value - gain, seed=3)[0].estimate.forecast
    verdict = StopWhenUnpromising(gain, within=200, bound=0, seed=3).assess(study)
    assert verdict.chance == pytest.approx(forecast.chance_of_target if gain else forecast.chance_of_record, abs=0.03)
    assert 0 < verdict.chance < 1
    assert not study.user_attrs


def test_prior_of_ones_own_is_read_once_and_used(tmp_path):
    stored, path = records.Learning().prior.to_dict(), tmp_path / "prior.json"
    stored["baseline"][stored["parameters"].index("pace")] -= 4
    path.write_text(json.dumps(stored))
    slow, study = StopWhenUnpromising(0, prior=path), run_study(SATURATED[:60], None)
    path.unlink()
    assert slow.assess(study).chance < StopWhenUnpromising(0, model="learning").assess(study).chance / 2


def test_direction_and_units_change_the_verdict_only_accordingly():
    errors = StopWhenUnpromising(bound=0).assess(run_study(SATURATED[:60], None))
    percentages = run_study(100 - 100 * SATURATED[:60], None, create_study(direction="maximize"))
    accuracies = StopWhenUnpromising(bound=100).assess(percentages)
    assert accuracies.gain == pytest.approx(100 * errors.gain)
    assert accuracies.chance == pytest.approx(errors.chance, abs=0.03)


def test_default_gain_ignores_outliers_and_late_trials():
    early = [1e6, 0.5] * 15
    verdict = StopWhenUnpromising().assess(run_study([*early, *np.linspace(0.31, 0.3, 100)], None))
    assert verdict.gain == pytest.approx((0.5 - 0.3) / 20)


def test_failed_and_pruned_trials_give_no_score_but_use_up_the_horizon():
    mixed = [entry for value in SATURATED[:40] for entry in (None, value, math.nan, math.inf)]
    among_failures = StopWhenUnpromising(0.002, within=400).assess(run_study(mixed, None))
    alone = StopWhenUnpromising(0.002, within=100).assess(run_study(SATURATED[:40], None))
    assert among_failures.chance == pytest.approx(alone.chance)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([None, math.nan] * 3, "No trial has completed"),
        ([math.inf] * 3, "score is 0, and min_trials is 4"),
        ([None, 3, None, 2, 1, None], "score is 3, and min_trials is 4"),
        ([1, 2, 3, 4, 5, 6], "needs at least 2 records"),
        ([1] * 6, "needs at least 2 records"),
    ],
)
def test_study_without_an_estimate_goes_on(values, reason):
    study = run_study(values, StopWhenUnpromising(100, min_trials=4))
    assert len(study.trials) == len(values)
    assert reason in get_verdict(study)["reason"]
    assert get_verdict(study)["chance"] is None


def test_study_at_its_bound_stops_at_once():
    study = run_study([0.9, 1.0, 0.8, 0.7], StopWhenUnpromising(bound=1), create_study(direction="maximize"))
    assert len(study.trials) == 2
    assert "at the bound" in get_verdict(study)["reason"]


def test_bound_that_leaves_no_room_needs_no_estimate():
    study = run_study([0.01, 0.5, 0.4, 0.3], StopWhenUnpromising(0.02, bound=0, min_trials=2))
    assert len(study.trials) == 2
    assert "no room" in get_verdict(study)["reason"]


def test_wrong_bound_warns_and_never_stops():
    with pytest.warns(UserWarning, match="better than the bound"):
        study = run_study([0.5, -0.1, 0.4], StopWhenUnpromising(bound=0))
    assert len(study.trials) == 3


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_bound_is_not_guessed_from_a_name():
    study = create_study(direction="maximize")
    study.set_metric_names(["accuracy"])
    assert len(run_study([1.0, 40.0, 90.0], StopWhenUnpromising(), study).trials) == 3


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_only_the_selected_objective_counts():
    def count_trials(**options):
        study = create_study(directions=["minimize", "minimize"])
        study.set_metric_names(["size", "loss"])
        return len(run_study([(3, 2), (2, 0), (1, 1)], StopWhenUnpromising(bound=0, **options), study).trials)

    assert [count_trials(objective=choice) for choice in (0, "size", 1, "loss")] == [3, 3, 2, 2]
    with pytest.raises(InputError, match="Choose one with objective="):
        count_trials()


def test_trial_that_breaks_a_constraint_does_not_count():
    def evaluate_trial(trial):
        trial.set_constraint("memory", 1 if trial.number < 2 else -1)
        return 0.0

    study = create_study()
    study.optimize(evaluate_trial, 5, callbacks=[StopWhenUnpromising(bound=0)])
    assert len(study.trials) == 3


def test_threads_stop_together():
    study = run_study(SATURATED, StopWhenUnpromising(0.1, within=50), n_jobs=4)
    assert len(study.trials) < 150
    assert get_verdict(study)["stop"]


def test_workers_share_a_verdict_and_a_resumed_study_is_judged_afresh(tmp_path):
    storage = JournalStorage(JournalFileBackend(str(tmp_path / "study.log")))
    first = create_study(storage=storage, study_name="shared")
    stopper = StopWhenUnpromising(0.02, bound=0, min_trials=2)

    def run_slow_trial(trial):
        run_study([None, 0.01, 0.5, 0.5], pickle.loads(pickle.dumps(stopper)), first)
        return 0.5

    second = optuna.load_study(storage=storage, study_name="shared")
    second.optimize(run_slow_trial, 5, callbacks=[stopper])
    assert len(second.trials) == 3

    values = [0.5] * 7
    assert len(run_study(values, stopper, first).trials) == 4
    assert len(run_study(values, StopWhenUnpromising(0.001, bound=0), first).trials) == 7
    assert not get_verdict(first)["stop"]


def test_queued_trials_do_not_put_off_the_checks():
    study = create_study()
    for _ in range(20):
        study.enqueue_trial({})
    study.optimize(lambda trial: 2 - trial.number, 20, callbacks=[StopWhenUnpromising(bound=0)])
    assert get_verdict(study)["trials"] == 3


def test_all_checks_together_read_each_trial_a_bounded_number_of_times(monkeypatch):
    lengths = []

    def assess(self, study):
        lengths.append(len(study.get_trials(deepcopy=False)))
        return early_stopping.Verdict(False, "")

    monkeypatch.setattr(StopWhenUnpromising, "assess", assess)
    run_study(np.ones(2000), StopWhenUnpromising())
    assert sum(lengths) < 12 * 2000
    assert np.all(np.diff([*lengths, 2000]) <= 0.1 * np.array(lengths) + 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gain", -0.1),
        ("gain", math.nan),
        ("within", 0),
        ("within", 2.5),
        ("chance", 10),
        ("min_trials", 1),
        ("bound", "zero"),
        ("model", "lerning"),
        ("prior", "missing.json"),
        ("seed", -1),
    ],
)
def test_bad_setting_is_rejected_before_any_trial(name, value):
    with pytest.raises(InputError, match=name):
        StopWhenUnpromising(**{name: value})


def test_optuna_is_not_imported():
    script = "import sys; from attainable import records; records.StopWhenUnpromising(); print('optuna' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("penalty_count", [12, 28])
def test_default_gain_ignores_a_run_of_penalties(penalty_count):
    losses = 0.235 + np.random.default_rng(0).exponential(0.05, 40)
    verdict = StopWhenUnpromising().assess(run_study([999] * penalty_count + [*losses], None))
    assert 0 < verdict.gain < 0.005


@pytest.mark.parametrize("offset", [0, 0.2, -5])
def test_study_that_has_converged_stops(offset):
    """After its first 20 trials, the best value is within 2e-6 of the optimum and still creeps towards it."""
    rng = np.random.default_rng(0)
    distances = np.append(
        rng.uniform(0, 3, 20), rng.choice([2e-3, 0.3, 3], 200, p=[0.5, 0.35, 0.15]) * rng.uniform(0, 1, 200)
    )
    study = run_study(offset + distances**2, StopWhenUnpromising(), optuna.create_study())
    assert len(study.trials) < 70
