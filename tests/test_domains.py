import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ftpl_jax as fj

DOMAINS = [fj.Box([-1, 0, 5], [1, 500, 5]), fj.Ball(2, centre=[1, 0, -1]), fj.Simplex(3)]
each_domain = pytest.mark.parametrize("domain", DOMAINS, ids=lambda domain: type(domain).__name__)


@each_domain
def test_projection_is_the_nearest_point_and_furthest_is_extreme(domain):
    inside = np.asarray(domain.sample(jax.random.key(0), 2000))
    np.testing.assert_allclose(domain.project(inside), inside, atol=1e-5)
    outside = 5 * jax.random.normal(jax.random.key(1), (3, 50))
    nearest = np.asarray(domain.project(outside))
    np.testing.assert_allclose(domain.project(nearest), nearest, atol=1e-5)
    # Every point of a convex set makes an obtuse angle with the step that was cut off.
    assert np.einsum("dn,dnm->nm", outside - nearest, inside[:, None] - nearest[..., None]).max() < 1e-3
    furthest = domain.furthest(outside)
    np.testing.assert_allclose(domain.project(furthest), furthest, atol=1e-5)
    assert ((outside * furthest).sum(0) >= (outside.T @ inside).max(1) - 1e-3).all()


@pytest.mark.parametrize(
    ("domain", "statistic", "law"),
    [
        (DOMAINS[0], lambda x: x[1], stats.uniform(0, 500)),
        (DOMAINS[1], lambda x: (x[0] + 1) / 4, stats.beta(2, 2)),
        (DOMAINS[2], lambda x: x[0], stats.beta(1, 2)),
    ],
)
def test_samples_are_uniform(domain, statistic, law):
    assert stats.kstest(statistic(np.asarray(domain.sample(jax.random.key(0), 5000))), law.cdf).pvalue > 1e-3


@pytest.mark.parametrize("dim", [2, 20])
def test_a_finite_set_keeps_its_members_and_finds_the_nearest_to_other_points(dim):
    rng = np.random.default_rng(0)
    spread = (1000 + rng.normal(size=(40, dim))).astype(np.float32)
    members = np.vstack([spread, np.nextafter(spread, np.inf)])  # too close for a matrix product to part
    points = np.vstack([members, 1000 + rng.normal(size=(50, dim))]).astype(np.float32)
    least = np.linalg.norm(points[:, None] - members, axis=-1).min(1)
    domain = fj.Finite(members)
    for found in (jax.jit(domain.project)(points.T).T, jax.jit(jax.vmap(domain.nearest))(points)):
        np.testing.assert_array_equal(found[:80], members)
        np.testing.assert_allclose(np.linalg.norm(found - points, axis=-1), least, atol=1e-3)
        assert (found[:, None] == members).all(-1).any(-1).all()


def test_pytree_bounds_broadcast_to_an_example_action():
    like = {"b": jnp.zeros(2), "w": jnp.zeros((2, 3))}
    box = fj.Box({"b": 0, "w": -4}, 2, like=like)
    assert box.dim == 8
    np.testing.assert_array_equal(box.centre["b"], [1, 1])
    np.testing.assert_array_equal(box.centre["w"], -np.ones((2, 3)))
    np.testing.assert_array_equal(box.flatten(box.unflatten(jnp.arange(8.0))), np.arange(8))


@pytest.mark.parametrize("low", [[0, 1], (0, 1), np.array([0, 1]), jnp.array([0.0, 1.0])])
def test_any_sequence_of_numbers_is_a_vector_of_bounds(low):
    np.testing.assert_array_equal(fj.Box(low, 3).centre, [1.5, 2])
