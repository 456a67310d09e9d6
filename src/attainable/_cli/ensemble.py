"""`attainable ensemble`."""

from pathlib import Path
from typing import Annotated

import typer

from attainable._cli import output
from attainable._cli.config import ConfigOption
from attainable._cli.options import JsonOption, SeedOption, make_option
from attainable._cli.reading import DecimalOption, SheetOption


def run_ensemble(
    predictions: Annotated[
        Path,
        typer.Argument(
            metavar="PREDICTIONS", help="A row for each case, and a column for each model or each model and class."
        ),
    ],
    outcome: Annotated[str, make_option("--outcome COL", "The column of what happened.")],
    metric: Annotated[
        str | None,
        make_option("--metric NAME", "The board's metric: log-loss, brier, accuracy, auc, squared-error or rmse."),
    ] = None,
    model: Annotated[
        list[str] | None, make_option("--model NAME", "A model to blend. Repeatable. By default, all.")
    ] = None,
    positive: Annotated[
        str | None, make_option("--positive CLASS", "Which of two classes the probabilities are of.")
    ] = None,
    best: Annotated[
        str | None, make_option("--best X", "The board's best score, to carry the gain over to its scale.")
    ] = None,
    folds: Annotated[int, make_option("--folds N", "Folds of the cross-validation.")] = 10,
    seed: SeedOption = 0,
    sheet: SheetOption = None,
    decimal: DecimalOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Find what blending the top models gains, as a score for `fit --ensemble-score`."""
    from attainable import _ensembles as ensembles

    result = ensembles.ensemble(
        predictions,
        outcome=outcome,
        metric=metric,
        models=model or (),
        positive=positive,
        best=best,
        folds=folds,
        seed=seed,
        sheet=sheet,
        decimal=decimal,
    )
    output.print_stderr("\n".join(result.notes))
    if json:
        output.print_json(result.to_dict())
        return
    output.print_table(
        [
            [f"{result.task}, {result.rows:,} rows", result.metric, "weight"],
            *(
                [model_result.name, f"{model_result.score:.6g}", f"{model_result.weight:.2f}"]
                for model_result in result.models
            ),
            ["(equal weights)", f"{result.average_score:.6g}", ""],
            ["(blend, out of sample)", f"{result.blend_score:.6g}", ""],
        ],
    )
    output.print_stdout(f"\n{result.format_gain()}\nPass this to fit: --ensemble-score {result.ensemble_score:.6g}")
