import pickle

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import optimize, special, stats

from attainable import InputError, scoring
from attainable.scoring._core.integrals import Integrals
from attainable.scoring._search import batches

OPTIMA = {
    1: 0.252596035695,
    2: 0.0718049251606,
    4: 0.00638633158065,
    16: 4.72252160898e-9,
    128: 7.4044375613e-66,
    512: 1.50090001214e-260,
}


def compute_dual_bound(power, cap, a, b):
    """By Lagrangian duality, with SciPy's incomplete beta function and tanh-sinh quadrature in x."""
    k, u = power / 4, np.arange(-4.5, 4.5, 1 / 64)
    fraction = special.expit(np.pi * np.sinh(u))
    widths = np.pi * np.cosh(u) * fraction * special.expit(-np.pi * np.sinh(u)) / 64

    def integrate_side(a, b, pay_price, extra):
        mean = a / (a + b)
        t = np.r_[mean * fraction, mean]
        excess = t * special.betainc(a, b, t) - mean * special.betainc(a + 1, b, t)
        loss_price = max(-pay_price * excess[-1] / (1 - mean), 0) + extra**2
        costs = np.maximum(pay_price * excess + loss_price * (1 - t), 0)
        terms = (stats.beta.pdf(t, a, b) * (t * (1 - t) * costs) ** k) ** (1 / (1 + k))
        return mean * widths @ terms[:-1], loss_price * cap

    def compute_negative_bound(extras, pay_price):
        total, cost = np.add(integrate_side(a, b, pay_price, extras[0]), integrate_side(b, a, pay_price, extras[1]))
        return k * np.log(pay_price + cost) - (1 + k) * np.log(total)

    options = {"xatol": 1e-8, "fatol": 1e-13}
    return -min(
        optimize.minimize(compute_negative_bound, [0.1, 0.1], (sign,), "Nelder-Mead", options=options).fun
        for sign in (1, -1)
    )


@pytest.mark.parametrize("power", [0.5, 0.73, 8, 37, 300, *OPTIMA])
def test_design_matches_closed_form(power):
    design = scoring.design(power)
    assert design.converged
    assert design.log_index / power == pytest.approx(scoring.log_index(design.closed_form, power) / power, abs=1e-11)
    assert power not in OPTIMA or design.index == pytest.approx(OPTIMA[power], rel=1e-9, abs=0)
    forecasts = np.linspace(0.01, 0.99, 99)
    gap = np.abs(design.rule.payouts(forecasts) - design.closed_form.payouts(forecasts)).max()
    assert max(gap, design.distance) < 1e-7


def test_design_with_adam_ignores_closed_form(monkeypatch):
    monkeypatch.setattr(Integrals, "compute_optimum", lambda self, power: jnp.zeros_like(self.log_variance))
    design = scoring.design(1, optimiser=optax.adam(optax.exponential_decay(0.2, 200, 0.5)))
    assert design.index == pytest.approx(OPTIMA[1], rel=1e-7)


def test_sweep_covers_every_prior_and_power():
    priors = [scoring.beta_prior(2, 5), scoring.beta_prior(1, 9), scoring.parse_prior("beta:1,20+beta:30,10")]
    sweep = scoring.sweep([1, 2], priors=priors)
    assert [sweep[0].index, sweep[3].index] == pytest.approx([0.20340080, 0.015482880], rel=1e-7)
    unfloored = scoring.sweep([1, 2], priors=priors, min_curvature=0).columns
    assert unfloored.ratio[unfloored.converged] == pytest.approx([1] * 6, abs=1e-10)
    assert sweep.to_frame().log_index.tolist() == [design.log_index for design in sweep]
    assert "beta:1,9" in repr(sweep)


def test_sweep_builds_designs_only_on_request(monkeypatch):
    monkeypatch.setattr(batches, "Design", None)
    sweep = scoring.sweep([1])
    assert sweep.columns.converged.all()
    assert "converged" in repr(sweep)
    with pytest.raises(TypeError):
        sweep[0]


@pytest.mark.parametrize(("cap", "index"), [(10, 0.27384927), (20, 0.25762247)])
def test_max_loss_matches_adaptive_quadrature(cap, index):
    assert scoring.design(1, max_loss=cap).index == pytest.approx(index, rel=1e-7)


@pytest.mark.parametrize(
    ("power", "cap", "a", "b"), [(1, 2.2, 1, 1), (0.5, 7, 2, 5), (2, 40, 1, 9), (16, 80, 0.5, 20), (4, 30, 30, 40)]
)
def test_max_loss_meets_dual_bound(power, cap, a, b):
    design = scoring.design(power, prior=scoring.beta_prior(a, b), max_loss=cap, min_curvature=0)
    assert design.converged
    assert design.log_index == pytest.approx(compute_dual_bound(power, cap, a, b), abs=1e-7)
    assert cap * (1 - 1e-6) < design.rule.max_loss <= cap


def test_infeasible_max_loss_names_nearest_feasible():
    with pytest.raises(InputError, match=r"just above 2,.*give 2\.002 or more"):
        scoring.design(max_loss=1.5)
    assert scoring.design(max_loss=2.002).converged


def test_sweep_ranks_families():
    best, beta = scoring.sweep([1], families=["beta", "free"])
    assert (best.family, beta.family, beta.converged) == ("free", "beta", True)
    assert beta.index == pytest.approx(0.25390286, rel=1e-7)
    assert list(beta.parameters.values()) == pytest.approx([-0.85954] * 2, abs=5e-6)


def test_max_loss_within_family():
    quadratic = scoring.design(1, family="beta", max_loss=9)
    assert quadratic.converged
    assert list(quadratic.parameters.values()) == pytest.approx([1, 1], abs=1e-5)
    assert quadratic.rule.max_loss <= 9
    with pytest.raises(InputError, match=r"no beta rule.*nearest that it found has a max loss of 4\."):
        scoring.design(1, family="beta", max_loss=2.5)


def test_design_reports_max_steps():
    design = scoring.design(1, steps=3)
    assert (design.converged, design.status) == (False, scoring.SearchStatus.MAX_STEPS)
    assert "--steps" in design.reason
    assert design.ratio < 0.999


def test_sweep_robust_balances_worst_cases_and_beats_each_optimum():
    priors = [scoring.UNIFORM, scoring.beta_prior(2, 5)]
    design, beta = scoring.sweep_robust([1, 4], families=["beta", "free"], priors=priors)
    assert (beta.family, beta.converged, beta.ratio < design.ratio) == ("beta", True, True)
    ratios = np.array([scoring.compare([design.rule], [1, 4], prior).ratios for prior in priors])
    assert design.converged
    assert ratios.min() == pytest.approx(design.ratio, rel=1e-7)
    assert np.sort(ratios, axis=None)[1] == pytest.approx(design.ratio, rel=1e-6)
    for optimum in [scoring.optimal(power, prior) for power in (1, 2, 4) for prior in priors]:
        assert min(scoring.compare([optimum], [1, 4], prior).ratios.min() for prior in priors) < design.ratio


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"power": 0}, "The power ℓ is 0"),
        ({"family": "splin"}, "Did you mean 'spline'"),
        ({"family": "spline:1000"}, "from 1 to 64"),
        ({"max_loss": np.nan}, "nearest possible"),
        ({"optimiser": "adam"}, "not an Optax optimiser"),
        ({"family": "beta", "seed": 1.5}, "The seed is 1.5"),
        ({"budget": 0}, "positive amount"),
        ({"min_curvature": 2}, "from 0 to 0.5"),
        ({"cost": 0.1, "outcomes": 3}, "two outcomes"),
        ({"outcomes": 21}, "from 2 to 20"),
        ({"outcomes": 4, "prior": scoring.dirichlet_prior([1, 2, 3])}, "for 3 outcomes, not 4"),
        ({"constraints": len}, "list of functions"),
        ({"family": "beta", "objective": lambda rule: rule.missing}, "AttributeError"),
        ({"steps": 0}, "number of steps"),
        ({"prior": "beta:2,5"}, "parse_prior"),
        ({"family": lambda parameters, x: x}, "custom_family"),
        ({"family": scoring.custom_family(lambda p, x: p.missing, 1.0)}, "AttributeError"),
    ],
)
def test_design_rejects_invalid_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        scoring.design(**arguments)


def test_sweep_distinguishes_sizes_of_one_family_and_can_be_pickled():
    sweep = scoring.sweep([1], families=["polynomial:2", "polynomial:4"])
    copy = pickle.loads(pickle.dumps(sweep))
    assert ([design.family for design in copy], copy.has_one_case) == (["polynomial:4", "polynomial:2"], True)
    assert copy[0].rule.reward(outcome=1, forecast=0.3) == sweep[0].rule.reward(outcome=1, forecast=0.3)


def test_sweep_on_several_cores_keeps_the_order_of_its_cases(monkeypatch):
    monkeypatch.setattr(batches, "count_usable_cores", lambda: 3)
    powers = [16, 1, 512, 4, 2, 128, 1] * 7  # 49 cases, so the shards need padding
    columns = scoring.sweep(powers, min_curvature=0).columns
    np.testing.assert_allclose(columns.log_index, np.log([OPTIMA[power] for power in powers]), atol=1e-8)
