"""The catalogue's problems: their constants, their data and their arguments."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.datasets import load_iris

import ftpl_jax as fj
from ftpl_jax.catalog import GAMES, PROBLEMS, sources
from ftpl_jax.problems.drawing import draw_sequence

VARIANTS = [(name, {}) for name in PROBLEMS] + [
    ("wells", {"dim": 8, "width": 0.1}),
    ("phase-retrieval", {"dim": 6, "noise": 0.5}),
    ("pricing", {"smoothing": 1.0}),
]


@jax.jit
def steepest_slope(problem, inner):
    """Over random points, corners, and the points between them."""
    domain, sequence = problem.domain, draw_sequence(problem, jax.random.key(0), 0)
    points = domain.from_cube(inner)
    points = jnp.hstack(
        [points, domain.project(domain.middle[:, None] + 3 * (points - domain.middle[:, None]))]
    )
    return jax.lax.map(lambda z: jnp.abs(problem.round_loss(z).gradients(points)).max(), sequence).max()


@pytest.mark.parametrize(("name", "arguments"), VARIANTS, ids=str)
def test_the_stated_lipschitz_constant_holds_and_is_not_far_off(name, arguments):
    problem = PROBLEMS[name](**arguments)
    unit = np.random.default_rng(0).uniform(1e-6, 1 - 1e-6, (problem.domain.cube_dim, 1024))
    # A mean over flowers is flatter than the steepest flower, and in 8 dimensions few points are near a well.
    least = 0.2 if name == "network-epochs" or arguments.get("dim") == 8 else 0.45 if arguments else 0.7
    assert least * problem.lipschitz <= steepest_slope(problem, unit) <= problem.lipschitz * (1 + 1e-5)


@pytest.mark.parametrize("build", [*PROBLEMS.values(), *GAMES.values()], ids=lambda build: build.__name__)
def test_a_study_file_can_set_every_argument(build):
    parameters = inspect.signature(build).parameters
    assert "rounds" in parameters
    assert all(type(each.default) is each.annotation in (int, float) for each in parameters.values())


def test_bad_arguments_are_named():
    for build in PROBLEMS.values():
        for name in inspect.signature(build).parameters:
            with pytest.raises((TypeError, ValueError), match=name):
                build(**{name: -1})


def test_losses_written_as_features_are_the_plain_losses():
    x = np.array([0.3, -0.5, 0.6])
    phase = fj.catalog.phase_retrieval(rounds=4)
    for probe, square in zip(*phase.adversary.data, strict=True):
        assert phase.round_loss((probe, square))(x) == pytest.approx(
            ((probe @ x) ** 2 - square) ** 2, abs=1e-6
        )
    assert fj.catalog.number_guessing(rounds=4).round_loss(0.9)(x[:1]) == pytest.approx(0.36, abs=1e-6)


def test_the_network_is_a_network_and_an_epoch_is_the_mean_of_its_examples():
    rng = np.random.default_rng(0)
    layers = {"hidden": rng.normal(size=(2, 3)), "output": rng.normal(size=3)}
    petals, labels = fj.catalog.network().adversary.data
    hidden = 1 / (1 + np.exp(-np.c_[petals, np.ones(150)] @ layers["hidden"].T))
    wrong = 1 / (1 + np.exp(labels * (np.c_[hidden, np.ones(150)] @ layers["output"])))
    assert (labels == 1).sum() == 50
    assert fj.catalog.network_epochs().round_loss(1.0)(layers) == pytest.approx(wrong.mean(), rel=1e-5)


def test_the_irises_are_scikit_learns():
    sizes, species = load_iris(return_X_y=True)
    scaled, shipped_species = sources.irises()
    np.testing.assert_array_equal(scaled, (sizes - sizes.min(0)) / np.ptp(sizes, axis=0))
    np.testing.assert_array_equal(shipped_species, species)


def test_fewer_rounds_are_a_prefix():
    short, long = (fj.catalog.wells(rounds, dim=3).adversary.data for rounds in (5, 9))
    np.testing.assert_array_equal(short, long[:5])
