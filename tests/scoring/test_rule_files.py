import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from attainable import InputError, scoring
from attainable.files._spreadsheet import write_csv
from attainable.files.rules import load_rule, save_payouts, save_rule


@given(st.sampled_from(["log", "brier", "hs", "optimal:3"]), st.floats(0.6, 50), st.lists(st.floats(0, 1), max_size=9))
def test_loaded_rule_pays_the_same(tmp_path_factory, max_loss_rule, name, a, forecasts):
    path = tmp_path_factory.getbasetemp() / "rule.json"
    for rule in (max_loss_rule, scoring.named(name, scoring.beta_prior(a, 2))):
        save_rule(rule, path, overwrite=True)
        np.testing.assert_array_equal(load_rule(path).payouts(forecasts), rule.payouts(forecasts))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: [], "is not a saved rule"),
        (lambda saved: saved | {"version": 3}, "version 3"),
        (lambda saved: saved | {"prior": {}}, "no 'weights'"),
        (lambda saved: saved | {"form": "exec"}, "unknown"),
        (lambda saved: saved | {"logit_edges": saved["logit_edges"][::-1]}, "out of order"),
        (lambda saved: saved | {"log_curvature": saved["log_curvature"][1:]}, "incomplete"),
        (lambda saved: saved | {"log_curvature": np.add(saved["log_curvature"], 1).tolist()}, "not normalised"),
    ],
)
def test_load_rule_rejects_damaged_file(tmp_path, max_loss_rule, change, message):
    save_rule(max_loss_rule, path := tmp_path / "rule.json")
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    with pytest.raises(InputError, match=message):
        load_rule(path)


def test_write_csv_escapes_formulas(tmp_path):
    names = ["=1+1", " @SUM(A1)", "-x", "a\r=1", "名前", None]
    write_csv(pd.DataFrame({"+name": names, "value": -1.5}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        written, values = zip(*csv.reader(file), strict=True)
    assert written == ("'+name", "'=1+1", "' @SUM(A1)", "'-x", "a\\r=1", "名前", "")
    assert set(values[1:]) == {"-1.5"}


def test_loaded_rule_keeps_zero_of_each_outcome(tmp_path, budget_rule):
    save_rule(budget_rule, tmp_path / "rule.json")
    payouts = load_rule(tmp_path / "rule.json").payouts([0, 0.3, 1], budget=100)
    np.testing.assert_array_equal(payouts, budget_rule.payouts([0, 0.3, 1], budget=100))
    assert payouts.min(axis=1) == pytest.approx([0, 0], abs=1e-12)


def test_version_1_rule_keeps_common_zero(tmp_path):
    save_rule(scoring.quadratic(scoring.beta_prior(1, 9)), path := tmp_path / "rule.json")
    stored = json.loads(path.read_text())
    del stored["zero_per_outcome"]
    path.write_text(json.dumps(stored | {"version": 1}))
    assert load_rule(path).payouts([0, 1], budget=180).ravel() == pytest.approx([100, 0, 80, 180], abs=1e-9)


def test_save_payouts_writes_each_whole_percentage(tmp_path):
    save_payouts(scoring.quadratic(), path := tmp_path / "payouts.csv", budget=100)
    table = pd.read_csv(path)
    assert table.forecast.tolist() == pytest.approx(np.arange(101) / 100)
    np.testing.assert_allclose(table.if_yes, 100 * (1 - (1 - table.forecast) ** 2), atol=1e-9)
    np.testing.assert_allclose(table.if_no, 100 * (1 - table.forecast**2), atol=1e-9)
    with pytest.raises(InputError, match="overwrite"):
        save_payouts(scoring.quadratic(), path)
