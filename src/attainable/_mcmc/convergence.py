"""From the diagnostics of each parameter to a decision for each problem."""

import math

import numpy as np
from jaxtyping import Int, Int8, Real

from attainable._jax.array_api import AnyArray, map_rows
from attainable._mcmc.config import MAX_DIVERGENCES, MAX_R_HAT, MIN_ESS
from attainable._mcmc.diagnostics import Diagnostics, diagnose_draws
from attainable._mcmc.posterior import Output
from attainable._mcmc.results import Posteriors


def build_posteriors(output: Output, problem_count: int, attempt_count: int) -> Posteriors:
    """Diagnose the first `problem_count` rows of a program's output, wherever it is."""
    sites = output.latent | output.deterministic
    columns = map_rows(_diagnose_sites, list(sites.values()), output.diverged, output.leapfrog_steps)
    r_hat, ess, tail_ess, is_constant, divergences, leapfrog_steps = (column[:problem_count] for column in columns)
    site_names = np.repeat(list(sites), [math.prod(site.shape[3:]) for site in sites.values()])

    # A deterministic site may be constant, unless nothing else varies: then there is no evidence of mixing.
    is_ignored = is_constant & np.isin(site_names, list(output.deterministic))
    is_diagnosed = ~is_ignored | is_ignored.all(axis=1, keepdims=True)
    # How far each parameter is from passing: 1 at a threshold. `argmax` treats NaN as the maximum.
    severity = np.maximum((r_hat - 1) / (MAX_R_HAT - 1), MIN_ESS / np.minimum(ess, tail_ess))
    r_hat = r_hat.astype(float).max(axis=1, where=is_diagnosed, initial=0)
    ess, tail_ess = (each.astype(float).min(axis=1, where=is_diagnosed, initial=np.inf) for each in (ess, tail_ess))
    return Posteriors(
        sites={name: site for name, site in (sites | output.conditional).items() if not name.startswith("_")},
        diverged=output.diverged,
        r_hat=r_hat,
        ess=ess,
        tail_ess=tail_ess,
        divergences=divergences.astype(int),
        leapfrog_steps=leapfrog_steps.astype(int),
        attempts=np.full(problem_count, attempt_count),
        converged=(r_hat <= MAX_R_HAT) & (np.minimum(ess, tail_ess) >= MIN_ESS) & (divergences <= MAX_DIVERGENCES),
        worst_site=site_names[np.where(is_diagnosed, severity, -np.inf).argmax(axis=1)],
    )


def _diagnose_sites(
    sites: list[Real[AnyArray, "problem chain draw ..."]],
    diverged: Int8[AnyArray, "problem chain draw"],
    leapfrog_steps: Int[AnyArray, " problem"],
) -> tuple[AnyArray, ...]:
    """The `Diagnostics`, shaped (problem, parameter), and then two counts: all that the host needs, in one transfer."""
    xp = diverged.__array_namespace__()
    parameters = [xp.moveaxis(xp.reshape(site, (*diverged.shape, -1)), -1, 1) for site in sites]
    diagnostics: Diagnostics = diagnose_draws(xp.concat(parameters, axis=1))
    return *diagnostics, xp.sum(diverged, axis=(1, 2), dtype=xp.int32), leapfrog_steps
