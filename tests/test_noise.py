"""The noise laws against SciPy's, and their constants."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ftpl_jax as fj
from tests.stepping import LINEAR, played

# The law, SciPy's, the constant sqrt(2 density reach), and the worst regret over L D sqrt(T).
LAWS = {
    "exponential": (fj.noise.Exponential(), stats.expon(), 1.414, 1.385),
    "uniform": (fj.noise.Uniform(), stats.uniform(), 1.000, 1.000),
    "Laplace": (fj.noise.Laplace(), stats.laplace(), 0.707, 0.692),
    "logistic": (fj.noise.Logistic(), stats.logistic(), 0.589, 0.583),
    "Gaussian": (fj.noise.Gaussian(), stats.norm(), 0.564, 0.561),
    "centred uniform": (fj.noise.CentredUniform(), stats.uniform(-0.5), 0.500, 0.500),
}
each_law = pytest.mark.parametrize(("noise", "law", "constant", "worst"), LAWS.values(), ids=LAWS)


@each_law
def test_a_law_is_scipys(noise, law, constant, worst):
    levels, line = np.linspace(0.001, 0.999, 101), np.linspace(-30, 30, 600_001)
    np.testing.assert_allclose(noise.quantile(jnp.asarray(levels)), law.ppf(levels), atol=1e-4)
    np.testing.assert_allclose(noise.cdf(jnp.asarray(line[::1000])), law.cdf(line[::1000]), atol=1e-4)
    assert stats.kstest(noise.sample(jax.random.key(0), 10_000), law.cdf).pvalue > 0.001
    assert noise.density == pytest.approx(law.pdf(line).max(), rel=1e-3)
    assert noise.reach == pytest.approx(1e-4 * np.maximum(line, 0) @ law.pdf(line), rel=1e-3)


@each_law
def test_the_table_of_constants(noise, law, constant, worst):
    eta = float(fj.theory.tuned_rate(10_000, [1.0], 1.0, noise.density, noise.reach)[0])
    bound = fj.theory.derived_bound(10_000, eta, [1], 1, density=noise.density, reach=noise.reach)
    assert bound / 100 == pytest.approx(constant, abs=6e-4)
    assert fj.theory.worst_linear_regret(10_000, eta, noise.cdf) / 100 == pytest.approx(worst, abs=6e-4)


class Triangular(fj.noise.Gaussian):
    def sample(self, key, dim):
        return jax.random.triangular(key, -1, 0, 1, (dim,))


def test_a_law_of_ones_own_is_played_and_inherits_nothing_that_it_changed():
    slopes = np.full((8, 1), 0.1)
    problem = fj.Problem(LINEAR, fj.Box(0, 1), slopes, lipschitz=1)
    actions, _ = played(problem, fj.FTPL(1.0, noise=Triangular(), oracle=fj.oracles.Linear()), 4096)
    at_top = (1 - 0.1 * np.arange(8)) ** 2 / 2
    assert (np.abs(actions.mean(0)[:, 0] - at_top) <= 4 * np.sqrt(at_top * (1 - at_top) / 4096)).all()
    assert not Triangular().gives("cdf")
    with pytest.raises(ValueError, match="Triangular's density and reach"):
        fj.FTPL(noise=Triangular()).describe(problem.setting)
