import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from attainable import scoring


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_design_finds_optimum(cli, configs):
    result = cli("design", "--config", configs / "optimum.toml", "--device", "cpu", "--json").json
    assert (result["converged"], result["device"], result["max_loss"]) == (True, "cpu", None)
    assert [result["index"], np.exp(result["log_index"])] == pytest.approx([0.252596035695] * 2)


def test_designed_rule_works_in_other_commands(cli, configs, tmp_path):
    design = ["design", "--config", configs / "rare-events.toml", "--out", "rule.json", "--table", "payouts.csv"]
    assert "10.6% less error for the same budget" in cli(*design).out
    payouts = pd.read_csv("payouts.csv", index_col="forecast")
    assert (len(payouts), payouts.min(axis=None), payouts.max(axis=None)) == pytest.approx((101, 0, 100))
    assert "--overwrite" in cli(*design).err

    index = cli(*design, "--overwrite", "--json").json["index"]
    assert cli("index", "rule.json", "--power", 2, "--json").json["index"] == pytest.approx(index)
    log, saved = cli("compare", "log", "rule.json", "--power", 2, "--json").json["rules"]
    assert (log["rule"], saved["rule"], saved["power"]) == ("log", "rule.json", 2)
    assert [log["index"], saved["ratio"]] == pytest.approx([0.016804855, (0.015482880 / index) ** 0.5])

    table = configs / "forecasts.csv"
    run = cli("score", table, "--rule", "rule.json", "--outcome", "happened", "--budget", 300, "--out", "paid.csv")
    paid = pd.read_csv("paid.csv", index_col="name").payout
    assert paid.between(0, 100).all()
    assert run.out.splitlines()[1].startswith(paid.idxmax())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["paid.csv", "payouts.csv", "rule.json"]


def test_design_loads_custom_family(cli, configs):
    result = cli("design", "--config", configs / "custom-family.toml", "--allow-code", "--json").json
    assert result["converged"]
    assert 0.252596 < result["index"] < 0.2527
    assert len(result["parameters"]["hidden.weights"]) == 3


def test_design_worst_case(cli, configs):
    result = cli("design", "--config", configs / "worst-case.toml", "--json").json
    assert result["converged"]
    assert 0.98 < result["ratio"] < 0.999


def test_commands_print_summaries(cli):
    assert "6.8% less error for the same pay, or 24.4% less pay" in cli("index", "log").out
    assert "optimal:inf 0.812 0.861" in " ".join(cli("compare").out.split())
    assert "128.4834" in cli("expert", "brier", "--cost", 1.1e-4).out
    assert "0.5174%" in cli("design", "--family", "beta", "--family", "free").out
    assert "did not converge" in cli("design", "--steps", 3).err


def test_expert_prints_exact_figures(cli):
    result = cli("expert", "quadratic", "--cost", 1.1e-4, "--strategy", "optimal", "--json").json
    figures = [result[field] for field in ("flips", "mean_error", "mean_squared_error")]
    assert figures == pytest.approx([128.876316, 0.0271388767, 0.00119003339])


def test_prior_is_fitted_to_file(cli):
    pd.DataFrame({"p": np.random.default_rng(0).beta(2, 5, 20_000)}).to_csv("past.csv", index=False)
    run = cli("index", "log", "--prior", "past.csv", "--json")
    assert run.json["index"] == pytest.approx(0.20907663, rel=0.01)
    assert "20,000 past forecasts" in run.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("design --power 0", "The power ℓ is 0"),
        ("design --power one", "Cannot read the power"),
        ("design --power -1..4", "The power ℓ is -1"),
        ("design --power 1..4 --out rule.json", "--worst-case"),
        ("design --max-loss 1", "nearest possible"),
        ("design --budget -5 --out rule.json", "positive amount"),
        ("design --objective mean", "FILE.py:NAME"),
        ("index log --outcomes 1", "from 2 to"),
        ("index log --outcomes 3 --prior beta:2,5", "dirichlet:1,1,1"),
        ("design --family missing.py:family", "no file missing.py"),
        ("design --optimiser adm", "Did you mean 'adam'"),
        ("design --optimiser adam", "--learning-rate"),
        ("index missing.json", "Cannot read missing.json"),
        ("index brie", "Did you mean 'brier'"),
        ("index log --prior beta:2", "Write beta:2,5"),
        ("index log --prior uniform --prior uniform", "more than once"),
        ("expert log --cost -1", "The cost of a flip is -1"),
    ],
)
def test_commands_reject_invalid_input(cli, tmp_path, command, message):
    run = cli(*command.split(), "--json")
    assert (run.status, run.out, list(tmp_path.iterdir())) == (2, "", [])
    assert message in run.err


@pytest.mark.parametrize(
    ("arguments", "excluded"),
    [
        (["-m", "attainable", "design", "--help"], "jax"),
        (["-m", "attainable", "expert", "log"], "jax"),
        (["-c", "import attainable.scoring, attainable.files.rules"], "pandas"),
    ],
)
def test_slow_imports_are_lazy(arguments, excluded):
    run = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "attainable._util.errors" in imported
    assert excluded not in imported


def test_design_under_budget_reports_error_and_pay_of_each_rule(cli):
    result = cli("design", "--max-loss", 40, "--budget", 100, "--json").json
    rows = {row["rule"]: row for row in result["comparison"]}
    assert result["savings"]["brier"]["error"] == pytest.approx(0.003277452, abs=1e-8)
    assert result["savings"]["log"] == {"error": None, "pay": None}
    assert rows["designed"]["error"] / rows["brier"]["error"] == pytest.approx(1 - 0.003277452)
    assert rows["brier"]["expected_pay"] == pytest.approx(100 * 5 / 6)


def test_index_takes_outcomes_or_dirichlet_prior(cli):
    for options in (["--outcomes", 3], ["--prior", "dirichlet:1,1,1"]):
        assert cli("index", "log", *options, "--json").json["index"] == pytest.approx(0.29843052, rel=1e-6)
    binary = cli("index", "log", "--prior", "dirichlet:2,5", "--json").json
    assert (binary["prior"], binary["index"]) == ("beta:2,5", pytest.approx(0.20907663))


def test_prior_components_fits_mixture(cli):
    random = np.random.default_rng(0)
    pd.DataFrame({"p": np.r_[random.beta(2, 20, 3000), random.beta(9, 3, 1000)]}).to_csv("past.csv", index=False)
    prior = cli("index", "log", "--prior", "past.csv", "--prior-components", 2, "--json").json["prior"]
    np.testing.assert_allclose(scoring.parse_prior(prior), [[0.75, 0.25], [2, 9], [20, 3]], rtol=0.15)


def test_family_all_ranks_every_builtin_family(cli, monkeypatch):
    for name in ("power", "pseudospherical", "polynomial", "mixture"):  # each would add a compilation
        monkeypatch.delitem(scoring.families.BUILTIN_FAMILIES, name)
    designs = cli("design", "--family", "all", "--json").json["designs"]
    indices = [design["index"] for design in designs]
    assert {design["family"].partition(":")[0] for design in designs} == set(scoring.families.BUILTIN_FAMILIES)
    assert indices == sorted(indices)
    assert 0.252596 < indices[0] < 0.2527
    assert all(design["converged"] for design in designs)


@pytest.mark.parametrize(
    "command",
    ["index log --prior beta:2,5 --prior-column p", "index log --prior-components 3", "design --restarts 8"],
)
def test_option_without_effect_gives_note(cli, command):
    run = cli(*command.split())
    assert (run.status, f"Ignored {command.split()[-2]}" in run.err) == (0, True)


def test_prior_in_workbook_of_several_sheets_does_not_suggest_sheet_option(cli):
    with pd.ExcelWriter("past.xlsx") as book:
        for name in "ab":
            pd.DataFrame({"id": [1, 2], "p": [0.2, 0.4]}).to_excel(book, sheet_name=name, index=False)
    run = cli("index", "log", "--prior", "past.xlsx")
    assert (run.status, "Save the one for --prior in a file of its own" in run.err) == (2, True)
