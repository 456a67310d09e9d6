"""Priors over the true probability: Beta distributions and their mixtures."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid
from jax.scipy.special import gammaln
from jaxtyping import Bool, Float

from attainable._util.errors import InputError
from attainable.scoring._core.arrays import HostOrTraced, Scalar
from attainable.scoring._core.mesh import Mesh

MIN_SHAPE, MAX_SHAPE = 0.01, 10_000
MAX_COMPONENTS = 16
_FRACTION_DEPTH = 128  # enough for full precision up to MAX_SHAPE

Logits = Float[Array, "*shape"]


class Prior(NamedTuple):
    """A mixture of Beta distributions, as a pytree. Make one with `beta_prior`, `mixture_prior` or `fit_prior`."""

    weights: Float[HostOrTraced, " component"]
    a: Float[HostOrTraced, " component"]
    b: Float[HostOrTraced, " component"]

    def __str__(self) -> str:
        """In the form that `--prior` takes."""
        parts = [(f"{weight:.4g}*", f"beta:{a:.6g},{b:.6g}") for weight, a, b in zip(*self, strict=True)]
        return parts[0][1] if len(parts) == 1 else " + ".join(map("".join, parts))

    @property
    def mean(self) -> Float[HostOrTraced, ""]:
        return (self.weights * self.a / (self.a + self.b)).sum()

    @property
    def logit_mean(self) -> Scalar:
        return jnp.log(self.mean) - jnp.log(Prior(self.weights, self.b, self.a).mean)

    def compute_log_density(self, z: Logits) -> Logits:
        """The log density of z = logit(p)."""
        return self._mix_components(jax.vmap(_compute_log_density, (0, 0, None))(self.a, self.b, z))

    def compute_log_excess(self, z: Logits) -> Logits:
        """log G(t) at t = sigmoid(z): G is E[(t − p)₊] below the mean and E[(p − t)₊] above it."""
        is_below = z < self.logit_mean
        return self._mix_components(jax.vmap(_compute_log_excess, (0, 0, None, None))(self.a, self.b, z, is_below))

    def _mix_components(self, log_components: Float[Array, "component *shape"]) -> Logits:
        return jax.nn.logsumexp(jax.vmap(jnp.add)(jnp.log(self.weights), log_components), axis=0)


def beta_prior(a: float, b: float) -> Prior:
    """Beta(a, b), whose mean is a / (a + b)."""
    for shape in (a, b):
        if not MIN_SHAPE <= shape <= MAX_SHAPE:
            raise InputError(f"A Beta prior cannot have the shape {shape:g}. Give two from {MIN_SHAPE} to {MAX_SHAPE}.")
    return Prior(np.ones(1), np.array([a], float), np.array([b], float))


def mixture_prior(priors: Sequence[Prior], weights: Sequence[float]) -> Prior:
    """Questions drawn from each of `priors` in proportion to its weight."""
    if len(priors) != len(weights) or not all(0 < weight < np.inf for weight in weights):
        raise InputError(f"A mixture of {len(priors)} priors got the weights {weights}. Give each a positive weight.")
    if not 0 < (count := sum(len(prior.a) for prior in priors)) <= MAX_COMPONENTS:
        raise InputError(f"The prior has {count} Beta components. Give from 1 to {MAX_COMPONENTS}.")
    fractions = np.concatenate([weight * prior.weights for prior, weight in zip(priors, weights, strict=True)])
    _, a, b = map(np.concatenate, zip(*priors, strict=True))
    return Prior(fractions / fractions.sum(), a, b)


UNIFORM = beta_prior(1, 1)


def parse_beta_mixture(text: str) -> Prior:
    """`uniform`, `beta:2,5`, or a mixture such as `0.8*beta:1,9 + 0.2*beta:5,5`."""
    terms = re.split(r"(?<!e)\+", "".join(text.lower().split()).replace("uniform", "beta:1,1"))
    try:
        matches = [re.fullmatch(r"(?:(.+)\*)?beta:(.+),(.+)", term) for term in terms]
        parts = [[float(number) for number in match.groups("1")] for match in matches if match]
    except ValueError:
        parts = []
    if len(parts) < len(terms):
        raise InputError(
            f"Cannot read the prior {text!r}. Write beta:2,5, 0.8*beta:1,9+0.2*beta:5,5 or dirichlet:1,2,5."
        )
    return mixture_prior([beta_prior(a, b) for _, a, b in parts], [weight for weight, _, _ in parts])


def validate_prior(prior: object) -> None:
    if not isinstance(prior, Prior):
        raise InputError(
            f"{prior!r} is not a Beta prior. Make one with beta_prior(2, 5) or parse_prior('beta:2,5'). "
            "A Dirichlet prior is for rule.for_outcomes(K).under(prior)."
        )


def stack_priors(priors: Sequence[Prior]) -> Prior:
    """One pytree to `vmap` over. A shorter mixture repeats its components, which leaves it the same distribution."""
    size = max(len(prior.a) for prior in priors)

    def pad_components(prior: Prior) -> Prior:
        if len(prior.a) == size:
            return prior
        repeats = np.arange(size) % len(prior.a)
        return Prior((prior.weights / np.bincount(repeats))[repeats], prior.a[repeats], prior.b[repeats])

    return Prior(*map(np.array, zip(*map(pad_components, priors), strict=True)))


def build_mesh(priors: Prior, breakpoints: Sequence[float] = ()) -> Mesh:
    """A mesh that resolves a prior, or every prior of a stack, with an edge at each probability in `breakpoints`."""
    priors = jax.tree.map(jnp.atleast_2d, priors)
    a, b = priors.a.ravel(), priors.b.ravel()
    means = jax.vmap(lambda prior: prior.logit_mean)(priors)
    mesh, x = Mesh.from_components(means, jnp.log(a / b), jnp.sqrt(1 / a + 1 / b)), np.array(breakpoints)
    return Mesh.from_edges(mesh.edges, np.log(x / (1 - x))) if len(x) else mesh


def _compute_log_density(a: Scalar, b: Scalar, z: Logits) -> Logits:
    # gammaln is some 700 operations in float64, which XLA would otherwise repeat in every kernel that reads it.
    log_gammas = jax.lax.optimization_barrier(gammaln(jnp.stack([a + b, a, b])))
    return a * log_sigmoid(z) + b * log_sigmoid(-z) + log_gammas[0] - log_gammas[1] - log_gammas[2]


def _compute_log_excess(a: Scalar, b: Scalar, z: Logits, is_below: Bool[Array, "*shape"]) -> Logits:
    """log E[(t − p)₊] where `is_below`, and log E[(p − t)₊] elsewhere, for p ~ Beta(a, b).

    `betainc` would underflow in the tails, where the best rule depends on the ratio of two tiny numbers.
    """
    lower = z < jnp.log((a + 1.5) / (b + 1.5))  # the side on which the continued fraction converges
    near, far, z_near = jnp.where(lower, a, b), jnp.where(lower, b, a), jnp.where(lower, z, -z)
    t = jax.nn.sigmoid(z_near)
    correction = ((a + b) * t - near) / (near + 1) * _evaluate_beta_fraction(near + 1, far, t)
    log_near_side = _compute_log_density(a, b, z) + log_sigmoid(z_near) - jnp.log(near) + jnp.log1p(correction)
    far_side = jnp.exp(log_near_side) + near / (a + b) - t
    return jnp.where(lower == is_below, log_near_side, jnp.log(jnp.where(lower == is_below, 1, far_side)))


def _evaluate_beta_fraction(a: Logits, b: Logits, t: Logits) -> Logits:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22)."""

    def prepend_terms(tail: Logits, m: Scalar) -> tuple[Logits, None]:
        odd = -(a + m) * (a + b + m) * t / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * t / ((a + 2 * m + 1) * (a + 2 * m + 2))
        return 1 / (1 + odd / (1 + even * tail)), None

    return jax.lax.scan(prepend_terms, jnp.ones_like(t), jnp.arange(_FRACTION_DEPTH, dtype=t.dtype), reverse=True)[0]
