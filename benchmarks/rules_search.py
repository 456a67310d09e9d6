"""A sweep of 200 powers beside SciPy's BFGS, on the same quadrature, family and start. Compilation is not timed.

Usage: python benchmarks/rules_search.py

SciPy runs on a sample of the powers, and is stopped as soon as its index^(1/ℓ) is within 1e-9 of the sweep's, which
favours it. Where a run stalls or is cut off before it gets there, the ratio is a lower bound, marked with >.
"""

import time

import jax
import numpy as np
from scipy.optimize import minimize

import attainable
from attainable import scoring
from attainable.scoring._core.integrals import Integrals

POWERS = np.geomspace(0.5, 512, 200)
SAMPLES = {"free": slice(33, None, 67), "spline": slice(10, None, 20), "beta": slice(2, None, 5)}
ACCURACY, MAX_SECONDS = 1e-9, 4


class Objective:
    """log Ind^ℓ / ℓ in plain NumPy, for a family in which log R″ is linear. `basis` is None for the free one."""

    def __init__(self, family: str) -> None:
        with jax.enable_x64(True):
            integrals = Integrals.from_prior(jax.device_put(scoring.UNIFORM), scoring.quadratic().mesh)
            self.basis = (
                None if family == "free" else compute_basis(scoring.families.parse_family(family), integrals.mesh.z)
            )
        widths = np.ravel(integrals.mesh.weights)
        used = widths > 0
        self.basis = None if self.basis is None else np.ascontiguousarray(self.basis[used])
        self.density = np.ravel(integrals.log_density)[used] + np.log(widths[used])
        self.pay = np.ravel(integrals.pay_kernel)[used] + np.log(widths[used])
        self.variance = np.ravel(integrals.log_variance)[used]
        self.start = np.zeros(used.sum() if self.basis is None else self.basis.shape[1])

    def __call__(self, parameters: np.ndarray, power: float, with_gradient: bool):
        log_h = parameters if self.basis is None else self.basis @ parameters
        log_error, errors = compute_log_total(self.density + power / 4 * (self.variance - log_h))
        log_pay, pays = compute_log_total(self.pay + log_h)
        value = log_error / power + log_pay / 4
        if not with_gradient:
            return value
        gradient = (pays / pays.sum() - errors / errors.sum()) / 4
        return value, gradient if self.basis is None else gradient @ self.basis


def compute_basis(family: scoring.Family, z: jax.Array) -> np.ndarray:
    start, unflatten = jax.flatten_util.ravel_pytree(family.start)
    return np.asarray(jax.jit(jax.jacfwd(lambda flat: family.bind_logits(z)(unflatten(flat)).ravel()))(start))


def compute_log_total(logs: np.ndarray) -> tuple[float, np.ndarray]:
    terms = np.exp(logs - (peak := logs.max()))
    return peak + np.log(terms.sum()), terms


def time_bfgs(objective: Objective, design: scoring.Design, exact: bool) -> tuple[float, bool]:
    """Seconds, and whether it reached the accuracy."""
    target, start = design.log_index / design.power + ACCURACY, time.perf_counter()

    def stop_early(intermediate_result) -> None:
        if intermediate_result.fun <= target or time.perf_counter() - start > MAX_SECONDS:
            raise StopIteration

    result = minimize(
        objective,
        objective.start,
        (design.power, exact),
        "BFGS",
        jac=exact or None,
        callback=stop_early,
        options={"gtol": 0, "maxiter": 10**6},
    )
    return time.perf_counter() - start, result.fun <= target


def main() -> None:
    attainable.configure("cpu")
    print(f"{'family':8}{'method':26}{'ms a power':>12}{'accurate':>10}{'ratio':>8}")
    for family, sample in SAMPLES.items():
        scoring.sweep(POWERS, families=[family])
        start = time.perf_counter()
        designs = scoring.sweep(POWERS, families=[family])
        seconds_per_power = (time.perf_counter() - start) / len(POWERS)
        print(f"{family:8}{'sweep':26}{1e3 * seconds_per_power:12.2f}{f'{designs.columns.converged.sum()}/200':>10}")
        objective = Objective(family)
        for exact, method in ((False, "BFGS, numerical gradients"), (True, "BFGS, exact gradients")):
            seconds, reached = zip(*(time_bfgs(objective, design, exact) for design in designs[sample]), strict=True)
            ratio = f"{'' if all(reached) else '>'}{np.mean(seconds) / seconds_per_power:.1f}"
            print(f"{'':8}{method:26}{1e3 * np.mean(seconds):12.2f}{f'{sum(reached)}/{len(reached)}':>10}{ratio:>8}")


if __name__ == "__main__":
    main()
