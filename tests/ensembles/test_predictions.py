import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, log_loss

from attainable import InputError
from attainable._ensembles import ensemble

ROWS = 60
rng = np.random.default_rng(0)
CLASSES = np.array(["cat", "big_cat", "dog"])
TRUTH = rng.integers(3, size=ROWS)
PROBABILITIES = {name: softmax(np.eye(3)[TRUTH] + rng.normal(size=(ROWS, 3)), axis=1) for name in ("net", "net_2")}
BINARY = pd.DataFrame({"id": range(ROWS), "y": (TRUTH == 0) * 1} | {name: p[:, 0] for name, p in PROBABILITIES.items()})


def make_class_columns(template, classes=CLASSES):
    columns = {
        template.format(model, label): p[:, k] for model, p in PROBABILITIES.items() for k, label in enumerate(classes)
    }
    return pd.DataFrame(columns | {"y": np.asarray(classes)[TRUTH]})


def compute_scores(frame, **options):
    return {model.name: model.score for model in ensemble(frame, outcome="y", **options).models}


MULTICLASS_SCORES = pytest.approx({name: log_loss(TRUTH, p) for name, p in PROBABILITIES.items()})
BINARY_SCORES = pytest.approx({name: log_loss(BINARY.y, BINARY[name]) for name in PROBABILITIES})


@pytest.mark.parametrize("template", ["{}_{}", "{}.{}", "{}: class{}", "{} ({})", "{1}_{0}"])
@pytest.mark.parametrize("classes", [CLASSES, [0, 1, 2], [3.0, 4.0, 5.0]])
def test_class_columns_are_grouped_by_model(template, classes):
    assert compute_scores(make_class_columns(template, classes)) == MULTICLASS_SCORES


def test_unseen_class_keeps_its_probability():
    seen = TRUTH < 2
    expected = {name: log_loss(TRUTH[seen], p[seen], labels=[0, 1, 2]) for name, p in PROBABILITIES.items()}
    assert compute_scores(make_class_columns("{}_{}")[seen]) == pytest.approx(expected)


def test_long_table_matches_wide_table():
    assert compute_scores(BINARY.melt(["id", "y"], var_name="model").sample(frac=1, random_state=0)) == BINARY_SCORES
    parts = [pd.DataFrame(p, columns=CLASSES).assign(model=name, y=CLASSES[TRUTH]) for name, p in PROBABILITIES.items()]
    assert compute_scores(pd.concat(parts).rename_axis("id")) == MULTICLASS_SCORES


def test_long_table_keeps_class_column_named_no():
    long = BINARY.melt(["id", "y"], var_name="model", value_name="yes")
    assert compute_scores(long.assign(no=1 - long.yes, y=np.where(long.y, "yes", "no"))) == BINARY_SCORES


def test_numbered_models_are_not_classes():
    assert set(compute_scores(BINARY.rename(columns={"net": "model_0", "net_2": "model_1"}))) == {"model_0", "model_1"}
    seeds = BINARY.assign(a_0=BINARY.net, a_1=BINARY.net, b_0=BINARY.net, b_1=BINARY.net)
    assert set(compute_scores(seeds, models=["a_0", "a_1", "b_0"])) == {"a_0", "a_1", "b_0"}


@pytest.mark.parametrize(("no", "yes"), [(False, True), ("No", "YES"), (-1, 1), ("0.0", "1.0")])
def test_positive_class_is_inferred_from_labels(no, yes):
    assert compute_scores(BINARY.assign(y=np.where(BINARY.y, yes, no))) == BINARY_SCORES


def test_other_labels_need_the_positive_class():
    frame = BINARY.assign(y=np.where(BINARY.y, "cat", "dog"))
    with pytest.raises(InputError, match=r"'cat', 'dog'.*--positive"):
        compute_scores(frame)
    assert compute_scores(frame, positive="Cat") == BINARY_SCORES


def test_predicted_classes_are_votes():
    votes = {name: p.argmax(axis=1) for name, p in PROBABILITIES.items()}
    expected = pytest.approx({name: accuracy_score(TRUTH, vote) for name, vote in votes.items()})
    numbered = pd.DataFrame(votes | {"y": TRUTH})
    assert compute_scores(numbered.map(CLASSES.__getitem__)) == expected
    assert compute_scores(numbered, metric="accuracy") == expected
    with pytest.raises(InputError, match="classes or amounts"):
        compute_scores(numbered)


def replace_cell(column, value, frame=BINARY):
    frame = frame.astype({column: object})
    frame.loc[3, column] = value
    return frame


def test_incomplete_rows_are_left_out_and_reported():
    result = ensemble(replace_cell("net", "n/a"), outcome="y")
    assert result.rows == ROWS - 1
    assert "Left out 1 row: a prediction is missing (row 3)." in result.notes


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (replace_cell("net", 1.2), {}, r"Row 3, column 'net': '1.2' is not a probability"),
        (replace_cell("net", "high"), {}, r"Row 3, column 'net': 'high' is not a number"),
        (replace_cell("net", np.inf), {"metric": "rmse"}, r"Row 3.*not a finite number"),
        (replace_cell("y", 2), {}, "3 different outcomes"),
        (replace_cell("net_cat", 1.0, make_class_columns("{}_{}")), {}, r"Row 3.*sum to"),
        (make_class_columns("{}_{}").drop(columns="net_dog"), {}, "model 'net' for the class 'dog'"),
        (make_class_columns("{}_{}"), {"metric": "rmse"}, "--metric brier"),
        (make_class_columns("{}_{}"), {"models": ["nett"]}, "Did you mean 'net'"),
        (BINARY.drop(columns="net"), {}, "two or more models"),
        (BINARY.assign(y=1), {}, "two or more different outcomes"),
        (BINARY[:9], {}, "at least 10"),
        (BINARY, {"metric": "breir"}, "Did you mean 'brier'"),
        (BINARY, {"folds": 1}, "--folds"),
        (BINARY, {"best": "nan"}, "--best"),
        (pd.concat([BINARY, BINARY]).melt(["id", "y"], var_name="model"), {}, "predicts one 'id' twice"),
    ],
)
def test_invalid_input_error_names_location_and_remedy(frame, options, message):
    with pytest.raises(InputError, match=message):
        compute_scores(frame, **options)


def test_command_prints_summary_and_json(cli, tmp_path):
    path, config = tmp_path / "predictions.csv", tmp_path / "options.toml"
    BINARY.rename(columns={"net": "[red]net"}).to_csv(path, sep=";", decimal=",", index=False)
    config.write_text('predictions = "predictions.csv"\noutcome = "Y"\nmetric = "brier"\n')
    expected = ensemble(BINARY, outcome="y", metric="brier").ensemble_score

    assert cli("ensemble", "--config", config, "--json").json["ensemble_score"] == pytest.approx(expected)
    assert list(cli("ensemble", "--config", config, "--json").json) == [
        *("task", "metric", "direction", "rows", "folds", "models", "best_score", "average_score", "blend_score"),
        *("gain", "gain_error", "ensemble_score", "notes"),
    ]
    summary = cli("ensemble", path, "--outcome", "y", "--metric", "brier").out
    assert "[red]net" in summary
    assert f"--ensemble-score {expected:.6g}" in summary
    missing = cli("ensemble", path, "--outcome", "label")
    assert (missing.status, missing.out) == (2, "")
    assert "no column 'label'" in missing.err
