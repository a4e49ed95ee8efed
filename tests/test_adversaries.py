"""The ready-made adversaries play what they say."""

import jax
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.problems.drawing import draw_sequence
from tests.helpers import assert_near
from tests.stepping import LINEAR, linear_regrets, played

adversaries = fj.adversaries


def on_a_line(adversary, rounds):
    return fj.Problem(LINEAR, fj.Box(-1, 1), adversary=adversary, rounds=rounds)


@pytest.mark.parametrize(
    ("adversary", "expected"),
    [
        (adversaries.Drifting([0], [3], duration=3), [0, 1, 2, 3, 2, 1, 0, 1]),
        (adversaries.Periodic([[5], [6], [7]]), [5, 6, 7, 5, 6, 7, 5, 6]),
        (adversaries.Switching([[5], [6]], every=3), [5, 5, 5, 6, 6, 6, 5, 5]),
        (adversaries.Predictable(np.arange(8.0)[:, None]), range(8)),
    ],
    ids=["drifting", "periodic", "switching", "predictable"],
)
def test_a_pattern_without_noise(adversary, expected):
    sequence = draw_sequence(on_a_line(adversary, 8), jax.random.key(0), 0)
    np.testing.assert_allclose(sequence[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("shared", [True, False])
def test_a_patterns_noise_has_its_size_and_is_shared_on_request(shared):
    forecasts = np.linspace(-1, 1, 2000)[:, None]
    problem = on_a_line(adversaries.Predictable(forecasts, noise=0.3, shared=shared), 2000)
    _, (one, other) = played(problem, fj.OGD(0.1), 2)
    assert np.std(one - forecasts) == pytest.approx(0.3, abs=4 * 0.3 / np.sqrt(4000))
    assert np.array_equal(one, other) == shared


def test_random_signs_give_their_regret():
    actions, signs = played(fj.catalog.random_signs(rounds=25, dim=3), fj.OGD(), 4096)
    assert_near(fj.Estimate.of(linear_regrets(actions, signs, 0.5)), fj.theory.random_signs_regret(25, dim=3))


def test_foreseeing_aims_at_a_deterministic_action_and_cannot_see_fresh_noise():
    problem = on_a_line(adversaries.Foreseeing(lambda action: 0.5 * action + 0.1), 30)
    actions, slopes = played(problem, fj.OGD(3.0))
    np.testing.assert_allclose(slopes, 0.5 * actions + 0.1, atol=1e-6)
    # With this much noise the learner tosses a coin, and so does the copy.
    tossing = fj.FTPL(1e-4, noise=fj.noise.Gaussian(), oracle=fj.oracles.Linear())
    actions, slopes = played(problem, tossing, 256)
    assert_near(fj.Estimate.of((actions * (slopes - 0.1)).mean((1, 2))), 0)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="start has shape"):
        adversaries.Drifting([0, 0], [1], duration=3)
    with pytest.raises(ValueError, match="noise must be positive or 0"):
        adversaries.Periodic([[1.0]], noise=-1)
    with pytest.raises((TypeError, ValueError), match="plays in 1 dimension"):
        fj.Problem(LINEAR, fj.Box(-1, 1, dim=2), adversary=adversaries.NoiseProbing(), rounds=4)
