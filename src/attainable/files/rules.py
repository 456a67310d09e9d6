"""Rules on disk: versioned JSON that holds numbers and no code, and tables of payouts."""

import json
import os
from pathlib import Path
from typing import Any, get_args

import numpy as np
from jaxtyping import Float

from attainable._util.atomic import validate_output_path, write_atomically
from attainable._util.errors import InputError
from attainable._util.format_header import FormatHeader
from attainable._util.strict_json import dump_strict_json
from attainable.scoring._core.mesh import MAX_LOGIT, ORDER, Mesh
from attainable.scoring._core.priors import Prior, beta_prior, mixture_prior
from attainable.scoring._core.rewards import Form
from attainable.scoring._core.rule import Rule
from attainable.scoring._multiclass.dirichlet import dirichlet_prior
from attainable.scoring._multiclass.formulas import NAMED_FORMULAS, Coupling, TableFormula
from attainable.scoring._multiclass.normalization import compute_pay
from attainable.scoring._multiclass.rule import AnyRule, MulticlassRule

HEADER = FormatHeader("attainable scoring rule", 2, "a saved rule", "Make one with attainable design --out.")
"""Version 2 adds `zero_per_outcome`, the form `spherical`, and rules for several outcomes."""

MAX_BYTES = 10_000_000
_NOT_NORMALIZED = "it is not normalised under its prior, so its numbers have been altered"


def save_rule(rule: AnyRule, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a rule as JSON. Loaded again, it pays the same to the last digit, without the code that made it."""
    validate_output_path(Path(path), overwrite)
    fields = _encode_binary_rule(rule) if isinstance(rule, Rule) else _encode_multiclass_rule(rule)
    stored = HEADER.to_dict() | {"name": rule.name, "form": rule.form} | fields
    with write_atomically(Path(path), overwrite=overwrite) as temporary_path:
        temporary_path.write_text(dump_strict_json(stored) + "\n", encoding="utf-8")


def load_rule(path: str | os.PathLike[str]) -> AnyRule:
    """Read a file from `save_rule` or `attainable design --out`."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} exceeds the maximum of {MAX_BYTES:,} bytes for a saved rule. {HEADER.hint}")
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not {HEADER.description}: it is not JSON ({error}). {HEADER.hint}") from error
    version = HEADER.read_version(stored, path)
    try:
        if stored["form"] not in get_args(Form):
            raise ValueError(f"its form {stored['form']!r} is unknown")
        if version > 1 and "concentration" in stored["prior"]:
            return _decode_multiclass_rule(stored)
        return _decode_binary_rule(stored, version)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(f"{path} is not a saved rule that can be used: {cause}. {HEADER.hint}") from error


def save_payouts(
    rule: AnyRule, path: str | os.PathLike[str], *, budget: float | None = None, overwrite: bool = False
) -> None:
    """Write `rule.payout_table(budget=budget)` as CSV."""
    from attainable.files._spreadsheet import write_csv

    validate_output_path(Path(path), overwrite)
    write_csv(rule.payout_table(budget=budget), Path(path), overwrite=overwrite)


def _encode_binary_rule(rule: Rule) -> dict[str, Any]:
    return {
        "prior": {"weights": rule.prior.weights, "a": rule.prior.a, "b": rule.prior.b},
        "zero_per_outcome": rule.zero_per_outcome,
        "logit_edges": rule.mesh.edges,
        "log_curvature": rule.log_h,
    }


def _decode_binary_rule(stored: dict[str, Any], version: int) -> Rule:
    prior = Prior(*(np.array(stored["prior"][key], float) for key in ("weights", "a", "b")))
    mixture_prior([beta_prior(a, b) for a, b in zip(prior.a, prior.b, strict=True)], list(prior.weights))
    if abs(prior.weights.sum() - 1) > 1e-9:
        raise ValueError("the weights of its prior do not sum to 1")
    zero_per_outcome = version > 1 and bool(stored["zero_per_outcome"])
    rule = Rule(*_decode_tables(stored, 1), prior, str(stored["name"]), stored["form"], zero_per_outcome)
    if not rule.is_normalized:
        raise ValueError(_NOT_NORMALIZED)
    return rule


def _encode_multiclass_rule(rule: MulticlassRule) -> dict[str, Any]:
    fields = {"prior": {"concentration": rule.prior.concentration}, "scale": rule.scale}
    if isinstance(formula := rule.formula, TableFormula):
        fields |= {"logit_edges": formula.meshes.edges, "log_curvature": formula.log_h}
        if (coupling := formula.coupling) is not None:
            fields["coupling"] = {
                "log_weights": coupling.log_weights,
                "slopes": coupling.slopes,
                "offsets": coupling.offsets,
            }
    return fields


def _decode_multiclass_rule(stored: dict[str, Any]) -> MulticlassRule:
    prior, scale = dirichlet_prior(stored["prior"]["concentration"]), np.float64(float(stored["scale"]))
    formula: Any = NAMED_FORMULAS.get(stored["form"])
    if formula is None:
        meshes, log_h = _decode_tables(stored, 2)
        if len(log_h) != prior.outcome_count and not (len(log_h) == 1 and prior.is_symmetric):
            raise ValueError(f"it has {len(log_h)} tables for {prior.outcome_count} outcomes")
        coupling = _decode_coupling(stored["coupling"], prior.outcome_count) if "coupling" in stored else None
        formula = TableFormula(meshes, log_h, coupling)
    # The pay of a non-separable rule is estimated on Sobol points, which may differ between versions of SciPy.
    if not abs(scale * compute_pay(formula, prior) - 1) < 1e-3:
        raise ValueError(_NOT_NORMALIZED)
    return MulticlassRule(formula, scale, prior, str(stored["name"]))


def _decode_coupling(stored: dict[str, Any], outcome_count: int) -> Coupling:
    log_weights, slopes, offsets = (np.array(stored[key], float) for key in ("log_weights", "slopes", "offsets"))
    if offsets.ndim != 2 or log_weights.shape != offsets.shape[:1] or slopes.shape != (*offsets.shape, outcome_count):
        raise ValueError("its coupling is incomplete")
    return Coupling(log_weights, slopes, offsets)


def _decode_tables(stored: dict[str, Any], edge_ndim: int) -> tuple[Mesh, Float[np.ndarray, "... panel node"]]:
    """One mesh and its log R″, or for an `edge_ndim` of 2, a stack of them."""
    edges, log_h = np.array(stored["logit_edges"], float), np.array(stored["log_curvature"], float)
    if edges.ndim != edge_ndim or log_h.shape != (*edges[..., 1:].shape, ORDER) or not np.isfinite(log_h).all():
        raise ValueError("its table of curvatures is incomplete")
    if not (np.diff(edges) >= 0).all() or (edges[..., [0, -1]] != [-MAX_LOGIT, MAX_LOGIT]).any():
        raise ValueError("its edges are out of order")
    return Mesh(edges), log_h
