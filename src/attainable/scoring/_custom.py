"""Rules and families from users' own JAX functions, by automatic differentiation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from attainable._jax.float64 import compile_float64, is_traced
from attainable._util.errors import InputError, suggest_name
from attainable._util.user_code import CodeReference
from attainable.scoring._core.arrays import HostOrTraced
from attainable.scoring._core.priors import UNIFORM, Prior
from attainable.scoring._core.rule import Rule
from attainable.scoring._core.validation import to_float_array
from attainable.scoring.families import MAX_SIZE, Family, LogCurvatureFunction, Logits

Formula = Callable[[Any, Array], Array]
GridValues = Float[HostOrTraced, " forecast"]

# Past |z| = 18, 1 − x has lost half of its digits, so R″ is continued as the power law that it follows from 15 to 18.
_ANCHORS = np.array([-18.0, -15.0, 15.0, 18.0])
_SCALAR_HINT = "Write it with jax.numpy, to give one number for one x."
_FORECASTS = np.linspace(0.001, 0.999, 999)


def custom_family(
    function: Formula,
    start: Any,
    *,
    gives: Literal["log_curvature", "expected_reward"] = "log_curvature",
    name: str | None = None,
    breakpoints: Sequence[float] = (),
) -> Family:
    """A family from any JAX function of (parameters, x), for one number x in (0, 1).

    Args:
        function: Gives log R″(x), up to a constant. Every member is then proper.
        start: The parameters that a search begins with: any pytree of floats, such as a neural network's weights.
        gives: `expected_reward` if the function gives R(x) instead. The search then keeps to where R is convex.
        name: By default the function's.
        breakpoints: The values of x at which R″ may jump or have a kink. The quadrature gets a panel edge at each.

    Example:
        >>> import jax.numpy as jnp
        >>> from attainable.scoring import design
        >>> tilted = custom_family(lambda p, x: p[0] * jnp.log(x * (1 - x)) + p[1] * x, jnp.zeros(2))
        >>> design(family=tilted).converged
        True
    """

    def differentiate_twice(parameters: Any, x: Array) -> Array:
        return jnp.log(jax.grad(jax.grad(function, 1), 1)(parameters, x))

    formulas = {"log_curvature": function, "expected_reward": differentiate_twice}
    if gives not in formulas:
        raise InputError(f"A family's function cannot give {gives!r}. {suggest_name(gives, formulas)}")
    if not jax.tree.leaves(start):
        raise InputError("A family needs parameters. Give their starting values, or make one rule with from_reward.")
    name = name or getattr(function, "__name__", "custom")
    return Family(name, _extend_to_logits(formulas[gives]), start, breakpoints=_parse_breakpoints(breakpoints))


def from_log_curvature(
    log_h: Callable[[Array], Array], prior: Prior = UNIFORM, name: str = "custom", *, breakpoints: Sequence[float] = ()
) -> Rule:
    """The rule with this log R″(x), normalised. `breakpoints` is as for `custom_family`."""
    family = Family(name, _extend_to_logits(lambda _, x: log_h(x)), None, breakpoints=_parse_breakpoints(breakpoints))
    return family.rule(None, prior)


def from_expected_reward(
    expected: Callable[[Array], Array],
    prior: Prior = UNIFORM,
    name: str = "custom",
    *,
    breakpoints: Sequence[float] = (),
) -> Rule:
    """The rule with this strictly convex R(x), normalised. `breakpoints` is as for `custom_family`."""
    rule = from_log_curvature(lambda x: jnp.log(jax.grad(jax.grad(expected))(x)), prior, name, breakpoints=breakpoints)
    _validate_smooth(rule, expected, rule.expected_reward(_FORECASTS), _FORECASTS)
    return rule


def from_reward(
    positive_reward: Callable[[Array], Array],
    negative_reward: Callable[[Array], Array] | None = None,
    prior: Prior = UNIFORM,
    name: str = "custom",
) -> Rule:
    """The rule that pays f(x) = `positive_reward(x)` if the event happens, and by default f(1 − x) if it does not."""
    payouts = negative_reward or (lambda x: positive_reward(1 - x)), positive_reward
    negative_slope, positive_slope = map(jax.grad, payouts)

    def compute_weighted_slopes(x: Array) -> tuple[Array, Array]:
        return x * positive_slope(x), (x - 1) * negative_slope(x)

    with wrap_user_errors(_SCALAR_HINT):
        upwards, downwards = compile_float64(jax.vmap(compute_weighted_slopes), None)(_FORECASTS)
    _validate_proper(name, upwards, downwards)
    # Each payout's slope is least affected by rounding where that payout is lowest.
    rule = from_log_curvature(
        lambda x: jnp.log(jnp.where(x < 0.5, positive_slope(x) / (1 - x), -negative_slope(x) / x)), prior, name
    )
    for function, rebuilt in zip(payouts, rule.payouts(_FORECASTS), strict=True):
        _validate_smooth(rule, function, rebuilt)
    return rule


def _validate_proper(name: str, upwards: GridValues, downwards: GridValues) -> None:
    """The first-order condition of properness: x f₁′(x) = (x − 1) f₀′(x)."""
    if is_traced(upwards, downwards):
        return
    sizes = np.abs(upwards) + np.abs(downwards)
    imbalance = np.abs(upwards - downwards) - 1e-6 * sizes - 1e-12 * np.nanmax(sizes, initial=0)
    if (imbalance > 0).any():
        worst = np.nanargmax(imbalance)
        direction = "higher" if upwards[worst] > downwards[worst] else "lower"
        raise InputError(
            f"The rule {name!r} is not proper: someone who believes {_FORECASTS[worst]:.3g} expects more from a "
            f"{direction} forecast. Give a convex R to from_expected_reward, which derives payouts that are proper."
        )


def _validate_smooth(
    rule: Rule, function: Callable[[Array], Array], rebuilt: GridValues, *free_terms: GridValues
) -> None:
    """Derivatives miss a jump or a kink, so the rule must match the function's values too, up to an affine map."""
    if is_traced(rebuilt) or is_traced(values := compile_float64(jax.vmap(function), None)(_FORECASTS)):
        return
    terms = np.column_stack([rebuilt / np.ptp(rebuilt), np.ones(len(rebuilt)), *free_terms])
    fitted = np.linalg.lstsq(terms, values)[0]
    residuals = values - terms @ fitted
    if np.ptp(residuals) > 1e-4 * abs(fitted[0]):
        x = _FORECASTS[1 + np.abs(np.diff(residuals / np.ptp(residuals), 2)).argmax()]
        raise InputError(
            f"The rule {rule.name!r} has a jump or a kink near x = {x:.3g}, so it is not proper or has no "
            "R″ there. Smooth the function at that x."
        )


def _parse_breakpoints(breakpoints: Sequence[float]) -> tuple[float, ...]:
    values = np.unique(to_float_array(breakpoints, "breakpoints"))
    if len(values) > MAX_SIZE or not ((values > 0) & (values < 1)).all():
        raise InputError(f"The breakpoints are {breakpoints}. Give up to {MAX_SIZE}, each strictly between 0 and 1.")
    return tuple(values.tolist())


@contextmanager
def wrap_user_errors(hint: str) -> Iterator[None]:
    """Report an exception in a user's function as an `InputError` that ends with `hint`."""
    try:
        yield
    except InputError:
        raise
    except jax.errors.UnexpectedTracerError as error:
        raise InputError(
            "Your function uses a value that jit, grad or vmap is tracing. "
            "Pass it as a parameter: custom_family(function, start).rule(parameters)."
        ) from error
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"Your function failed with {type(error).__name__}: {cause}. {hint}") from error


def _extend_to_logits(log_h: Formula) -> Callable[[Logits], LogCurvatureFunction]:
    def compute_log_h(z: Logits, parameters: Any) -> Logits:
        inside = jnp.clip(z, _ANCHORS[0], _ANCHORS[-1])
        with wrap_user_errors(_SCALAR_HINT):
            values = jax.vmap(lambda x: jnp.reshape(log_h(parameters, x), ()))(
                jax.nn.sigmoid(jnp.append(inside, _ANCHORS))
            )
        low, _, high = jnp.diff(values[z.size :]) / np.diff(_ANCHORS)
        beyond = jnp.where(z < inside, low, jnp.where(z > inside, high, 0)) * (z - inside)
        return values[: z.size].reshape(z.shape) + beyond

    return lambda z: partial(compute_log_h, z)


def load_family(reference: CodeReference) -> Family:
    """Run a user's Python file, and take a `Family` from it, or a function with its `start` and any `breakpoints`."""
    namespace, name = reference.load_namespace(), reference.name
    if isinstance(namespace[name], Family):
        return namespace[name]
    if not callable(namespace[name]) or "start" not in namespace:
        raise InputError(
            f"{reference.path}: {name!r} is not a family. Make it with scoring.custom_family, or make it a function "
            "of (parameters, x) that gives log R″, and put the first parameters in a variable called start."
        )
    return custom_family(namespace[name], namespace["start"], name=name, breakpoints=namespace.get("breakpoints", ()))
