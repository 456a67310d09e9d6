"""The directory of a fit: its tables, its posterior, and what it takes to reproduce it."""

import json
import os
import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from attainable._boards import Board
from attainable._jax.distributed import get_process_index
from attainable._util.atomic import move_file, translate_os_errors, write_atomically
from attainable._util.errors import InputError
from attainable._util.strict_json import dump_strict_json
from attainable._util.version import __version__
from attainable.files._checkpoints import (
    STAGING_NAME,
    CheckpointStore,
    compute_fingerprint,
    open_checkpoints,
    read_fingerprint,
)
from attainable.files._netcdf import FIT_FORMAT, PosteriorFile, read_posterior, write_posterior
from attainable.files._run_outputs import (
    FORECAST_NAME,
    POSTERIOR_NAME,
    RANKING_NAME,
    RUN_NAME,
    SUMMARY_NAME,
    remove_outputs,
    validate_outputs,
)
from attainable.files._spreadsheet import write_csv
from attainable.records._datatrees import from_datatree
from attainable.records._fitting import cut_boards
from attainable.records._forecast.requests import ForecastRequest
from attainable.records._jobs import Job, Progress
from attainable.records._models import MODELS, RecordModel, choose_model
from attainable.records._prior import Prior
from attainable.records._results import Fit
from attainable.records._settings import DEFAULT_DRAW_COUNT, Settings
from attainable.records._spans import Span, SpanLike

__all__ = ["fit_into", "load_fit", "save_fit"]

Directory = str | os.PathLike[str]
FileWriter = Callable[[Fit, Path], None]

_TABLE_WRITERS: dict[str, FileWriter] = {
    SUMMARY_NAME: lambda fit, path: write_csv(fit.summary(), path),
    FORECAST_NAME: lambda fit, path: write_csv(fit.forecast(), path),
}
_LIBRARIES = ("jax", "jaxlib", "numpyro", "numpy", "scipy", "pandas")
_SAVE_BLOCK_SIZE = 1024


def save_fit(fit: Fit, out: Directory, *, overwrite: bool = False) -> None:
    """Write summary.csv, forecast.csv, posterior.nc, run.json and, with a target, targets.csv into a directory.

    The fit must have its draws.
    """
    write_fit(fit, Path(out), {}, overwrite)


def fit_into(
    out: Directory,
    boards: Iterable[Board],
    *,
    as_of: SpanLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Fit:
    """Like `records.fit` and then `save_fit`, but the draws go to disk as they come, and a stopped run can resume.

    Args:
        out: The directory. If it holds an unfinished run of the same boards and options, that run is continued.
        boards, as_of, progress: As for `records.fit`.
        overwrite: Replace a finished run, or discard an unfinished one of other boards or options.
        options: `model`, `prior`, `ahead`, `until`, `target`, `seed` and `draws`, as for `records.fit`.

    Returns:
        The fit without its draws, which `load_fit` brings back.
    """
    job = Job.from_boards(cut_boards(boards, as_of), Settings.from_options(**options))
    return run_and_save_job(Path(out), job, {"reading": getattr(boards, "reading", None)}, {}, overwrite, progress)


def load_fit(out: Directory, *, model: RecordModel | None = None) -> Fit:
    """Read a saved fit with its draws. It gives the same answers, and answers new questions without sampling again.

    Args:
        out: The directory, or the posterior.nc in it.
        model: Needed only if the fit used a class of your own, since no code is stored.
    """
    path = Path(out, POSTERIOR_NAME) if Path(out).is_dir() else Path(out)
    tree, run = read_posterior(path)
    request = ForecastRequest.from_options(run["ahead"], run["until"], run["target"])
    settings = Settings(
        _restore_model(run, model, out),
        run["seed"],
        replace(request, extension=run.get("extend") and Span.from_value(run["extend"], "extend")),
        run.get("draws", DEFAULT_DRAW_COUNT),
        run.get("exclude_penalties", False),
    )
    return Fit(from_datatree(tree, settings, run))


def write_fit(fit: Fit, output_directory: Path, writers: Mapping[str, FileWriter], overwrite: bool) -> None:
    """Save a fit, with further files by name. A loaded fit keeps the fields of its stored run.json."""
    table = fit.table
    table.validate_draws()
    sampled = np.flatnonzero(table.posterior_indices >= 0)

    def write_draws(_: CheckpointStore, posterior: PosteriorFile) -> Fit:
        for start in range(0, len(sampled), _SAVE_BLOCK_SIZE):
            indices = sampled[start : start + _SAVE_BLOCK_SIZE]
            posterior.append_draws(table.histories.take_boards(indices), table.get_posteriors(indices))
        return fit

    run = {**_describe_settings(fit.settings), "device": fit.device, **(table.stored_run or {})}
    run |= FIT_FORMAT.to_dict() | _describe_request(fit.settings.request)
    writers = _add_table_writers(writers, not np.isnan(table.answers.targets.score).all())
    _write_directory(output_directory, write_draws, "", run, writers, overwrite)


def run_and_save_job(
    output_directory: Path,
    job: Job,
    origin: dict[str, Any],
    writers: Mapping[str, FileWriter],
    overwrite: bool,
    progress: Progress | None,
) -> Fit:
    """Run a job, and save it with further files by name. In a cluster, only rank 0 writes.

    `origin` is merged into run.json.
    """
    if get_process_index() > 0:
        return Fit(job.fit_boards(keep_draws=False))

    def run_job(checkpoints: CheckpointStore, posterior: PosteriorFile) -> Fit:
        return Fit(job.fit_boards(False, progress, checkpoints, posterior.append_draws))

    run = _describe_settings(job.settings)
    fingerprint = compute_fingerprint(job, dump_strict_json(run) + job.get_model_source())
    run |= {"device": job.sampler.description, **origin}
    writers = _add_table_writers(writers, not np.isnan(job.queries.target).all())
    return _write_directory(output_directory, run_job, fingerprint, run, writers, overwrite)


def _add_table_writers(writers: Mapping[str, FileWriter], has_target: bool) -> dict[str, FileWriter]:
    def write_ranking(fit: Fit, path: Path) -> None:
        write_csv(fit.rank_by_target().drop(columns="index"), path)

    return {**_TABLE_WRITERS, **({RANKING_NAME: write_ranking} if has_target else {}), **writers}


def _describe_settings(settings: Settings) -> dict[str, Any]:
    model = settings.model
    prior = getattr(model, "prior", None)
    return {
        **FIT_FORMAT.to_dict(),
        "model": _get_model_name(model),
        "seed": settings.seed,
        **_describe_request(settings.request),
        "draws": settings.draw_count,
        "exclude_penalties": settings.exclude_penalties,
        "float64": jax.config.values["jax_enable_x64"],
        "versions": {
            "python": platform.python_version(),
            "attainable": __version__,
            **{name: version(name) for name in _LIBRARIES},
        },
        "own_priors": model.user_priors,
        "prior": prior.to_dict() if prior is not None and hasattr(prior, "to_dict") else None,
    }


def _describe_request(request: ForecastRequest) -> dict[str, Any]:
    horizon = request.horizon
    ahead, until = (None, horizon.to_text()) if isinstance(horizon, Span) else (horizon, None)
    extension = request.extension and request.extension.text
    return {"ahead": ahead, "until": until, "target": request.target, "extend": extension}


def _get_model_name(model: RecordModel) -> str:
    return model.name if type(model) in MODELS.values() else f"class {type(model).__name__}"


def _restore_model(run: Mapping[str, Any], model: RecordModel | None, source: Directory) -> RecordModel:
    if model is None:
        if run["model"] not in MODELS:
            raise InputError(
                f"{source} was fitted with your own {run['model']}, and no code is stored. Pass an instance of it as "
                "model=, or give --model FILE.py:NAME."
            )
        return choose_model(run["model"], run["prior"] and Prior.from_dict(run["prior"]))
    model = choose_model(model, None)
    if (name := _get_model_name(model)) != run["model"]:
        raise InputError(f"{source} was fitted with {run['model']!r}, and model is {name!r}. Give the same model.")
    description = json.loads(dump_strict_json(_describe_settings(Settings(model, 0, ForecastRequest()))))
    if description["prior"] != run["prior"] or description["own_priors"] not in ({}, run["own_priors"]):
        raise InputError(f"{source} was fitted with other priors than those of model. Give the same model, or none.")
    return model


def _write_directory(
    output_directory: Path,
    produce_fit: Callable[[CheckpointStore, PosteriorFile], Fit],
    fingerprint: str,
    run: dict[str, Any],
    writers: Mapping[str, FileWriter],
    overwrite: bool,
) -> Fit:
    """Stage every file before any is moved into the directory, so that a failure never mixes two runs."""
    names, staging_directory = [POSTERIOR_NAME, *writers, RUN_NAME], output_directory / STAGING_NAME
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"{output_directory} is a file, and a fit is written to a directory. Choose another name.")
    # Once run.json is staged the rest are complete, and any that are in the directory were moved there by this run.
    was_moving = (staging_directory / RUN_NAME).exists() and read_fingerprint(output_directory) == fingerprint
    may_replace = overwrite or was_moving
    stale_paths = validate_outputs(output_directory, names, may_replace)
    run = run | {"files": names}
    with open_checkpoints(output_directory, fingerprint, overwrite) as checkpoints:
        with write_posterior(staging_directory / POSTERIOR_NAME) as posterior:
            fit = produce_fit(checkpoints, posterior)
            posterior.write_boards(fit.table, run)
        for name, write_file in writers.items():
            with translate_os_errors(output_directory):
                (staging_directory / name).unlink(missing_ok=True)
            write_file(fit, staging_directory / name)
        with write_atomically(staging_directory / RUN_NAME) as temporary_path:
            temporary_path.write_text(dump_strict_json(run, indent=2) + "\n")
        remove_outputs(output_directory, stale_paths)
        for name in names:
            move_file(staging_directory / name, output_directory / name, overwrite=may_replace)
    return fit
