"""Wrappers and subclasses from outside the package, with public names only."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ftpl_jax as fj
from tests.helpers import linear, simulate, squared

NUMBERS = np.random.default_rng(0).random(12)
PROBLEM = fj.Problem(squared, fj.Box(0, 1), NUMBERS)
ROUGH = fj.oracles.Grid(3)


class Counting(fj.Wrapper):
    """Plays as its learner does, and reports the round's number too."""

    def act(self, state, past, key):
        action, info = self.learner.act(state, past, key)
        return action, {"round": past.rounds, "inner": info}


class Silent(fj.Learner):
    """A wrapper with no help from `fj.Wrapper`, which reports nothing."""

    inner: fj.Learner

    def init(self, setting, key):
        return self.inner.init(setting, key)

    def act(self, state, past, key):
        return self.inner.act(state, past, key)[0], None

    def update(self, state, action, round_loss):
        return self.inner.update(state, action, round_loss)


class Mirrored(fj.Wrapper):
    def act(self, state, past, key):
        action, info = self.learner.act(state, past, key)
        return 1 - action, info


class Jittery(fj.Learner):
    """Keeps what `act` found, and draws while it learns."""

    def init(self, setting, key):
        return setting.domain.centre

    def act(self, state, past, key):
        return state, jax.random.uniform(key, (1,))

    def observe(self, state, action, info, feedback, key):
        return (info + jax.random.uniform(key, (1,))) / 2


def assert_same_run(wrapped, bare):
    assert_allclose(wrapped.losses, bare.losses, rtol=1e-6)
    for name in ("lipschitz", "lipschitz_source", "eta", "oracle", "oracle_source"):
        assert wrapped.settings[name] == bare.settings[name]
    assert_allclose(wrapped.audit.gaps, bare.audit.gaps, atol=1e-6)
    assert_allclose(list(wrapped.bounds().values()), list(bare.bounds().values()), rtol=1e-4)


@pytest.fixture(scope="module")
def bare():
    return simulate(PROBLEM, fj.FTPL(oracle=ROUGH), 8)


@pytest.mark.parametrize("wrapper", [Counting, pytest.param(Silent, marks=pytest.mark.slow)])
def test_a_wrapper_keeps_its_learners_estimated_constant_audit_and_bounds(wrapper, bare):
    wrapped = simulate(PROBLEM, wrapper(fj.FTPL(oracle=ROUGH)), 8)
    assert wrapped.audit.worst_gap > 0.01
    assert_same_run(wrapped, bare)
    assert f"derived bound, if {wrapper.__name__} changes no action, L estimated" in wrapped.bounds()
    assert ("without the wrapper" in str(wrapped)) == (wrapper is Silent)


@pytest.mark.slow
def test_a_wrapped_default_oracle_is_chosen_and_counted_as_a_bare_one_is():
    wrapped, bare = (
        simulate(PROBLEM, learner, 8, method="seeds")
        for learner in (fj.Wrapper(Counting(fj.FTPL())), fj.FTPL())
    )
    assert_same_run(wrapped, bare)
    assert_allclose(wrapped.regret, bare.regret, rtol=1e-5)


@pytest.mark.slow
def test_the_audit_scores_the_actions_that_the_wrapper_plays(bare):
    audit = simulate(fj.Problem(squared, fj.Box(0, 1), NUMBERS), Mirrored(fj.FTPL(oracle=ROUGH)), 8).audit
    assert_allclose(audit.gaps, bare.audit.gaps, atol=1e-6)
    assert np.abs(audit.shifts - bare.audit.shifts).max() > 0.05


def test_a_subclass_keeps_its_bounds_and_shortcuts_until_it_changes_the_play():
    class Mine(fj.FTPL):
        pass

    class Greedy(fj.FTPL):
        def followed(self, state, past):
            return past.scaled(100.0)

    class Claimed(Greedy):
        analysed_as = "FTPL"

    mine, theirs = (simulate(PROBLEM, kind()) for kind in (Mine, fj.FTPL))
    assert mine.settings["method"] == "law"
    assert_allclose(mine.regret, theirs.regret)
    assert "derived bound, L estimated" in mine.bounds()
    assert_array_equal(list(mine.bounds().values()), list(theirs.bounds().values()))
    assert [learner.analysed_as for learner in (Greedy(), Claimed(), fj.Wrapper(Mine()))] == [
        None,
        "FTPL",
        "FTPL",
    ]
    with pytest.raises(ValueError, match="independent_rounds"):
        simulate(PROBLEM, Greedy(), method="sobol")


def test_a_guess_of_your_own_inherits_no_bound_or_shortcut_and_makes_no_wrapper():
    class Doubled(fj.guesses.Last):
        helper: fj.Learner = None

        def value(self, state, action):
            return 2 * super().value(state, action)

    learner, setting = fj.OFTPL(1.0, Doubled(fj.FTPL(0.5))), PROBLEM.setting
    described = learner.describe(setting)
    assert (learner.analysed_as, described["eta"], described["guess_averages_losses"]) == (
        "OFTPL",
        1.0,
        False,
    )
    state = learner.update(learner.init(setting, jax.random.key(0)), jnp.zeros(1), PROBLEM.round_loss(1.0))
    assert learner.followed(state, fj.History.empty(PROBLEM).add(1.0))(jnp.zeros(1)) == pytest.approx(3)


def test_a_bound_says_that_it_needs_an_exact_oracle_where_none_was_audited():
    result = simulate(PROBLEM, fj.FTPL(1.0, oracle=ROUGH), method="sobol", audit=False)
    assert "derived bound, if the oracle is exact" in result.bounds(lipschitz=2)


@pytest.mark.slow
def test_the_audit_follows_the_path_of_a_learner_that_remembers_its_actions():
    numbers = np.random.default_rng(0).random(300)
    learner = fj.FTRL(0.5, linearised=True, regulariser=lambda x: jnp.sum(x**2), oracle=ROUGH)
    result = simulate(fj.Problem(squared, fj.Box(0, 1), numbers), learner, 2, record_actions=True)
    gradients = 2 * (result.actions[0, :, 0] - numbers)
    slopes = (gradients.cumsum() - gradients)[result.audit.rounds, None]
    coarse, fine = (np.min(slopes * x + 2 * x**2, 1) for x in (np.linspace(0, 1, 3), np.linspace(0, 1, 4001)))
    assert len(slopes) < 300
    assert_allclose(result.audit.gaps[0], coarse - fine, atol=1e-4)


def test_a_learner_states_a_bound_of_its_own_which_is_stored(tmp_path):
    class Still(fj.Learner):
        def act(self, state, past, key):
            return past.domain.centre, None

        def regret_bounds(self, setting, rounds):
            return {"a quarter in each round": rounds / 4}

    simulate(PROBLEM, fj.Wrapper(Still()), 2).save(tmp_path / "still.nc")
    ((label, bound),) = fj.load(tmp_path / "still.nc").bounds().items()
    assert label == "a quarter in each round"
    assert_array_equal(bound, np.arange(1, 13) / 4)


def test_observe_gets_the_info_and_a_key_of_its_own_also_inside_a_wrapper():
    actions = simulate(PROBLEM, fj.Wrapper(Jittery()), 2, record_actions=True).actions[1, 1:, 0]
    streams = fj.Streams(key=0, seed=1)
    found, drawn = (
        np.array([jax.random.uniform(key_of(t), (1,))[0] for t in range(11)])
        for key_of in (streams.learner_act, streams.learner_observe)
    )
    assert_allclose(actions, (found + drawn) / 2, rtol=1e-6)
    assert not np.isclose(found, drawn).any()
    with pytest.raises(TypeError, match="Jittery learns in observe, so Silent must"):
        simulate(PROBLEM, Silent(Jittery()))


@pytest.mark.slow
def test_an_adversarys_copy_and_a_games_player_observe_too():
    class Stepping(fj.Learner):
        def init(self, setting, key):
            return jnp.zeros(1)

        def act(self, state, past, key):
            return state, state + 0.125

        def observe(self, state, action, info, feedback, key):
            return info

    foreseen = fj.Problem(linear, fj.Box(0, 1), adversary=fj.adversaries.Foreseeing(), rounds=8)
    path = np.arange(8) / 8
    assert_allclose(simulate(foreseen, Stepping(), 2).losses[0], np.cumsum(path**2))
    solution = fj.games.solve(
        linear, fj.Box(0, 1), fj.Box(0, 1), 8, x_learner=Stepping(), y_learner=Stepping()
    )
    assert_allclose(solution.y_strategy.actions[:, 0], path)


def test_a_leader_that_reports_nothing_cannot_be_audited():
    class Mute(fj.Leader):
        def act(self, state, past, key):
            return self.search.solve(past, None, key).point, None

    with pytest.raises(TypeError, match="Mute is a Leader, so its act must report"):
        simulate(PROBLEM, Mute(oracle=ROUGH), 2)


@pytest.mark.slow
def test_an_oracle_names_the_search_that_audits_it():
    class Halves(fj.oracles.Grid):
        def stronger(self):
            return fj.oracles.Grid(5)

    audit = simulate(PROBLEM, fj.FTL(oracle=Halves(3)), 2).audit
    sums = np.cumsum((np.linspace(0, 1, 5) - NUMBERS[:, None]) ** 2, 0)[:-1]
    assert_allclose(audit.gaps[0, 1:], sums[:, ::2].min(1) - sums.min(1), atol=1e-6)
    assert audit.worst_gap > 0


def test_simulate_shows_every_argument_that_compare_takes():
    ours, theirs = (
        list(inspect.signature(call).parameters.values())[2:] for call in (fj.simulate, fj.compare)
    )
    assert ours == theirs
