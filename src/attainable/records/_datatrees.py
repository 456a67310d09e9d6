"""A fit as xarray groups, in the layout that ArviZ expects, and back."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Bool, Float, Int, Shaped

from attainable._boards import Board
from attainable._mcmc.results import DIAGNOSTICS, Posteriors
from attainable._util.errors import InputError
from attainable._util.version import __version__
from attainable.records._batches import make_board_rng
from attainable.records._history import Histories, History
from attainable.records._models.base import Draws
from attainable.records._models.events import RecordEvents
from attainable.records._settings import Settings
from attainable.records._table import FitTable

# The stored schema: the variables of `constant_data` and `observed_data`, and the `Board` field that each holds.
_NUMBER_FIELDS = {
    "bound": "bound",
    "ahead": "ahead",
    "target": "target",
    "ensemble_score": "ensemble_score",
    "true_limit": "true_limit",
    "problem_row": "problem_row",
    "has_percent_name": "has_percent_name",
}
_TEXT_FIELDS = {
    "direction": "direction",
    "unit": "unit",
    "group": "group",
    "family": "family",
    "kind": "kind",
    "problem": "problem",
}
_DATE_FIELDS = {"until": "until", "as_of": "as_of"}
_ROW_FIELDS: dict[str, tuple[str, Any]] = {"label": ("labels", object), "standard_error": ("standard_errors", float)}
_NUMBER_TYPES = {"ahead": int, "problem_row": int, "has_percent_name": bool}
_DIAGNOSTIC_TYPES = {"divergences": int, "leapfrog_steps": int, "attempts": int, "converged": bool}

OBSERVATION_NAME = "record_score"


def to_datatree(table: FitTable, log_likelihood: bool, prior: bool, posterior_predictive: bool) -> xr.DataTree:
    groups, sampled = build_board_groups(table), np.flatnonzero(table.posterior_indices >= 0)
    if len(sampled):
        histories, posteriors = table.histories.take_boards(sampled), table.get_posteriors(sampled)
        groups = build_draw_groups(histories, posteriors) | groups
        if prior:
            groups["prior"] = _build_prior_group(table, histories, posteriors.diverged.shape[1:])
        if log_likelihood or posterior_predictive:
            pointwise = _build_pointwise_groups(
                table.settings, histories, posteriors, log_likelihood, posterior_predictive
            )
            # ArviZ's checks expect `observed_data` to hold only what the other groups predict.
            groups |= pointwise | {"constant_data": groups["constant_data"].merge(groups["observed_data"])}
    return xr.DataTree.from_dict(groups)


def build_draw_groups(histories: Histories, posteriors: Posteriors) -> dict[str, xr.Dataset]:
    """Return `posterior` and `sample_stats`, for boards that were sampled."""
    posterior = _build_site_group(histories, posteriors.sites)
    posterior.attrs = {"inference_library": "attainable", "inference_library_version": __version__}
    diverging = _to_variable("diverging", np.asarray(posteriors.diverged) > 0)
    return {"posterior": posterior, "sample_stats": xr.Dataset({"diverging": diverging}, posterior.coords)}


def build_board_groups(table: FitTable) -> dict[str, xr.Dataset]:
    """Return `constant_data`, with a row for every board, and `observed_data`, with all their rows end to end."""
    histories, is_sampled = table.histories, table.posterior_indices >= 0
    columns = {
        "status": table.statuses,
        "submissions": histories.submission_count,
        "dated": histories.has_dates,
        **{name: histories.get_column(field) for name, field in _NUMBER_FIELDS.items()},
        **{
            name: _to_strings(histories.get_column(field, object))
            for name, field in (_TEXT_FIELDS | _DATE_FIELDS).items()
        },
        **{name: np.where(is_sampled, table.get_diagnostic(name), np.nan) for name in DIAGNOSTICS},
        "worst_site": _to_strings(np.where(is_sampled, table.get_diagnostic("worst_site").astype(str), "")),
    }
    # A variable that only some boards have lists only the rows of those boards.
    rows = {
        "score": ("row", _concatenate_rows(histories.boards, "scores", float)),
        "date": ("dated_row", _concatenate_rows(histories.boards[histories.has_dates], "times", "M8[us]")),
        "step": ("undated_row", _concatenate_rows(histories.boards[~histories.has_dates], "times", float)),
    }
    for name, (field, dtype) in _ROW_FIELDS.items():
        if (has_field := histories.has_field(field)).any():
            values = _concatenate_rows(histories.boards[has_field], field, dtype)
            columns[f"has_{name}"], rows[name] = (
                has_field,
                (f"{name}_row", _to_strings(values) if dtype is object else values),
            )
    constant_data = {name: ("board", column) for name, column in columns.items()}
    return {
        "constant_data": xr.Dataset(constant_data, {"board": _to_strings(table.names)}),
        "observed_data": xr.Dataset(rows),
    }


def from_datatree(tree: xr.DataTree, settings: Settings, run: Mapping[str, Any]) -> FitTable:
    """Invert `to_datatree`. A variable that format version 1 lacks takes its default."""
    columns = _read_group(tree, "constant_data") | {"board": tree.children["constant_data"].coords["board"].values}
    boards = _read_boards(columns, _read_group(tree, "observed_data"))
    is_sampled, posteriors = ~np.isnan(columns["attempts"]), None
    if is_sampled.any():
        sites, statistics = (
            {name: np.ascontiguousarray(np.moveaxis(array, 2, 0)) for name, array in _read_group(tree, group).items()}
            for group in ("posterior", "sample_stats")
        )
        sites.pop("limit", None)  # it follows from the gap
        posteriors = Posteriors(
            dict(sites),
            statistics["diverging"].astype(np.int8),
            worst_site=columns.get("worst_site", np.full(len(boards), ""))[is_sampled].astype(str),
            **{name: columns[name][is_sampled].astype(_DIAGNOSTIC_TYPES.get(name, float)) for name in DIAGNOSTICS},
        )
    return FitTable(
        settings,
        run["device"],
        Histories.from_boards(boards, exclude_penalties=settings.exclude_penalties),
        columns["status"].astype(object),
        posteriors,
        posterior_indices=np.where(is_sampled, is_sampled.cumsum() - 1, -1),
        check_draws={},
        forecast_columns=None,
        stored_run=run,
    )


def _read_boards(
    columns: dict[str, Shaped[np.ndarray, " board"]], rows: dict[str, Shaped[np.ndarray, " _row"]]
) -> list[Board]:
    counts, has_dates = columns["submissions"], columns["dated"].astype(bool)
    times = _split_rows(rows["step"], counts, ~has_dates)
    times[has_dates] = _split_rows(rows["date"].astype("M8[us]"), counts, has_dates)[has_dates]
    fields: dict[str, Iterable[Any]] = {
        "name": columns["board"].tolist(),
        "times": times,
        "scores": _split_rows(rows["score"], counts, np.ones(len(counts), bool)),
    }
    for name, column in columns.items():
        if name in _NUMBER_FIELDS:
            convert = _NUMBER_TYPES.get(name, float)
            fields[_NUMBER_FIELDS[name]] = [convert(value) if value == value else None for value in column.tolist()]
        elif name in _TEXT_FIELDS:
            fields[_TEXT_FIELDS[name]] = [text or None for text in column.tolist()]
        elif name in _DATE_FIELDS:
            fields[_DATE_FIELDS[name]] = [np.datetime64(text, "us") if text else None for text in column.tolist()]
    for name, (field, dtype) in _ROW_FIELDS.items():
        if name in rows:
            fields[field] = _split_rows(rows[name].astype(dtype), counts, columns[f"has_{name}"].astype(bool))
    return [Board(**dict(zip(fields, values, strict=True))) for values in zip(*fields.values(), strict=True)]


def _split_rows(
    values: Shaped[np.ndarray, " row"], counts: Int[np.ndarray, " board"], is_listed: Bool[np.ndarray, " board"]
) -> Shaped[np.ndarray, " board"]:
    """Return each listed board's rows, and None for the others."""
    parts, ends = np.full(len(counts), None), counts[is_listed].cumsum().tolist()
    parts[is_listed] = np.fromiter((values[start:end] for start, end in zip([0, *ends], ends, strict=False)), object)
    return parts


def _build_site_group(histories: Histories, sites: Draws) -> xr.Dataset:
    sites = {"limit": histories.to_scores(sites["gap"]), **sites}
    _, chain_count, draw_count = sites["gap"].shape
    names = _to_strings(histories.get_column("name", object))
    coordinates = {"chain": np.arange(chain_count), "draw": np.arange(draw_count), "board": names}
    return xr.Dataset({name: _to_variable(name, site) for name, site in sites.items()}, coordinates)


def _build_prior_group(table: FitTable, histories: Histories, shape: tuple[int, ...]) -> xr.Dataset:
    model, seed = table.settings.model, table.settings.seed
    if table.stored_run is not None and table.stored_run["own_priors"] != model.user_priors:
        raise InputError("This fit had priors of your own, which are not stored. Pass its model to load_fit.")
    rows = [
        model.sample_prior(model.data(histories[index]), shape[0] * shape[1], seed) for index in range(len(histories))
    ]
    sites = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    return _build_site_group(
        histories, {name: site.reshape(-1, *shape, *site.shape[2:]) for name, site in sites.items()}
    )


def _build_pointwise_groups(
    settings: Settings, histories: Histories, posteriors: Posteriors, log_likelihood: bool, posterior_predictive: bool
) -> dict[str, xr.Dataset]:
    """Return groups over the dimension `record`, which lists every board's observations end to end."""
    model, scores, log_likelihoods, replicas = settings.model, [], [], []
    for index in range(len(histories)):
        history = histories[index]
        draws = {
            name: site[index].reshape(-1, *site.shape[3:]).astype(float) for name, site in posteriors.sites.items()
        }
        events = RecordEvents.from_history(history)
        scores.append(history.board.scores[events.end_row[:-1]])
        if log_likelihood:
            log_likelihoods.append(
                _to_user_log_likelihood(history, model.compute_log_likelihood(history, draws, events))
            )
        if posterior_predictive:
            heights = model.sample_record_heights(history, draws, events, make_board_rng(history, settings.seed))
            replicas.append(history.score_at(-heights[:, :-1]))
    names = _to_strings(histories.get_column("name", object)).repeat([len(values) for values in scores])
    coordinates = {"record": np.arange(len(names)), "record_board": ("record", names)}
    groups = {"observed_data": xr.Dataset({OBSERVATION_NAME: ("record", np.concatenate(scores))}, coordinates)}
    _, chain_count, draw_count = posteriors.diverged.shape
    coordinates |= {"chain": np.arange(chain_count), "draw": np.arange(draw_count)}
    for name, parts in {"log_likelihood": log_likelihoods, "posterior_predictive": replicas}.items():
        if parts:
            values = np.hstack(parts).reshape(chain_count, draw_count, -1)
            groups[name] = xr.Dataset({OBSERVATION_NAME: (("chain", "draw", "record"), values)}, coordinates)
    return groups


def _to_user_log_likelihood(
    history: History, terms: Float[np.ndarray, "draw event"]
) -> Float[np.ndarray, "draw record"]:
    """Convert densities from spreads to the user's units, and add the final run to the last record's term."""
    records = terms[:, :-1] - np.log(history.spread)
    records[:, -1] += terms[:, -1]
    return records


def _to_variable(name: str, site: Shaped[np.ndarray, "board chain draw ..."]) -> xr.Variable:
    inner_dimensions = [f"{name}_dim_{axis}" for axis in range(site.ndim - 3)]
    return xr.Variable(("chain", "draw", "board", *inner_dimensions), np.moveaxis(site, 0, 2))


def _concatenate_rows(boards: Iterable[Board], field: str, dtype: Any) -> Shaped[np.ndarray, " row"]:
    return np.concatenate([np.empty(0, dtype), *(getattr(board, field) for board in boards)])


def _read_group(tree: xr.DataTree, group: str) -> dict[str, np.ndarray]:
    return {str(name): array.values for name, array in tree.children[group].data_vars.items()}


def _to_strings(values: Iterable[Any]) -> Shaped[np.ndarray, " value"]:
    """Return variable-length strings, with '' for None. netCDF cannot hold a null character."""
    return np.array(["" if value is None else str(value).replace("\0", "␀") for value in values], object)
