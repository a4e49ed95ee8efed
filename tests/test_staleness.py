"""A change in anything that the user's code reads changes the answer, in Python and in a study."""

import shutil
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import ftpl_jax as fj
from ftpl_jax.studies import run
from ftpl_jax.studies.plan import load_plan
from tests.studies import STUDY, Workplace

LINE = fj.Box(0, 1)


def total(problem, learner=None):
    """By default the learner stays at 0.5."""
    learner, grid = learner or fj.OGD(1e-9), fj.oracles.Grid(3)
    return fj.simulate(problem, learner, 2, comparator=grid, audit=False, progress=False).total_loss.mean


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_large_array_that_the_loss_reads_is_never_stale(dtype, in_place):
    held = {"weights": np.ones(1000, dtype)}
    problem = fj.Problem(lambda x, z: jnp.mean(x * held["weights"]) * z, LINE, [1.0, 1.0])
    assert total(problem) == pytest.approx(1)
    if in_place:
        held["weights"][:] = 3
    else:
        held["weights"] = np.full(1000, 3, dtype)
    assert total(problem) == pytest.approx(3)
    # This has the first program's fingerprint, and must not read the array that has changed.
    ones = np.ones(1000, dtype)
    assert total(problem.replace(loss=lambda x, z: jnp.mean(x * ones) * z)) == pytest.approx(1)


def test_which_part_of_the_context_is_read_counts():
    part = ["a"]
    problem = fj.Problem(lambda x, z, c: x[0] * c[part[0]], LINE, [1.0, 1.0], context={"a": 1.0, "b": 3.0})
    assert total(problem) == pytest.approx(1)
    part[0] = "b"
    assert total(problem) == pytest.approx(3)


def test_the_function_behind_a_callback_is_never_stale():
    behind = [np.positive]
    problem = fj.Problem(
        lambda x, z: x[0] * jax.pure_callback(behind[0], z, z, vmap_method="expand_dims"), LINE, [1.0, 1.0]
    )
    assert total(problem) == pytest.approx(1)
    behind[0] = np.negative
    assert total(problem) == pytest.approx(-1)


@pytest.mark.slow
def test_a_global_that_a_users_learner_or_oracle_reads_is_never_stale():
    place = [0.25]

    class Still(fj.Learner):
        def act(self, state, past, key):
            return jnp.full(1, place[0]), None

    class Stubborn(fj.oracles.Oracle):
        def solve(self, objective, sigma, key):
            point = jnp.full(1, place[0])
            return fj.Minimum(point, objective(point))

    problem = fj.Problem(lambda x, z: x[0] * z, LINE, [1.0, 1.0])
    for place[0] in (0.25, 0.75):
        assert total(problem, Still()) == pytest.approx(2 * place[0])
        result = fj.simulate(problem, fj.FTL(oracle=Stubborn()), 2, comparator=Stubborn(), audit=False)
        assert result.total_loss.mean == pytest.approx(0.5 + place[0])
        assert result.comparator.value == pytest.approx(2 * place[0])
        solution = fj.games.solve(
            jnp.dot, LINE, LINE, 2, x_learner=Still(), y_learner=Still(), comparator=Stubborn()
        )
        assert solution.value == pytest.approx(place[0] ** 2)


OWN = """
import dataclasses, jax, jax.numpy as jnp, numpy as np
import ftpl_jax as fj

WEIGHTS = np.ones(1000)

def loss(x, z):
    return jnp.mean(WEIGHTS * (x @ z))

def scaled(z):
    return 1 * z

def calling_back(x, z):
    return x @ jax.pure_callback(scaled, z, z, vmap_method="expand_dims")

def printing(x, z):
    jax.debug.callback(lambda z: None, z)
    return x @ z

class Signs(fj.adversaries.Adversary):
    adaptive = False

    @property
    def one_sequence(self):
        return bool(0)

    def step(self, state, last_action, t, key):
        return None, jax.random.rademacher(key, (2,), float)

class Still(fj.Learner):
    place: float = 0.0

    def checked(self, setting):
        return self._with(place=0.25)

    def act(self, state, past, key):
        return past.domain.middle + self.place, None

    def describe(self, setting):
        return {"eta": jnp.float32(0.5)}

@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Scale:
    factor: float

CONTEXT = Scale(2.0)

def in_context(x, z, scale):
    return scale.factor * x @ z
"""
OWN_STUDY = """
seeds = 2
comparator = "linear"
learners.own.kind = "own.py:Still"

[problem]
loss = "own.py:loss"
domain = { low = -1, high = 1, dim = 2 }
adversary.kind = "own.py:Signs"
rounds = 4
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "write_plots", lambda folder: None)
    (tmp_path / "own.py").write_text(OWN)
    return Workplace(tmp_path, OWN_STUDY)


def edit_code(place, old, new):
    assert old in OWN
    (place.folder / "own.py").write_text(OWN.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.ones(1000)", "np.full(1000, 3.0)"),
        ("adaptive = False", "adaptive = True"),
        ("bool(0)", "bool(1)"),
        ("place=0.25", "place=0.5"),
        ("jnp.float32(0.5)", "jnp.float32(0.7)"),
        ("Scale(2.0)", "Scale(3.0)"),
    ],
)
def test_a_study_sees_each_change_in_the_users_code(own, old, new):
    def works():
        stamps, failures = run.stamps_of(load_plan(own.file))
        assert not failures
        return [stamp.work for stamp in stamps]

    if "Scale" in old:
        own.edit('"own.py:loss"', '"own.py:in_context"\ncontext = "own.py:CONTEXT"')
    before = works()
    assert works() == before
    edit_code(own, old, new)
    assert works() != before


def test_a_study_does_not_reuse_what_a_callback_gave(own, capsys):
    own.edit("own.py:loss", "own.py:calling_back")
    edit_code(own, "jnp.float32(0.5)", "0.5")
    assert own.run() == 0
    first = fj.load(own.out)["own"].losses
    (own.folder / "own.py").write_text((own.folder / "own.py").read_text().replace("1 * z", "3 * z"))
    assert own.run() == 1
    assert "callback" in capsys.readouterr().err
    assert own.run("--overwrite") == 0
    assert first.any()
    np.testing.assert_allclose(fj.load(own.out)["own"].losses, 3 * first)


@pytest.mark.slow
def test_a_callback_that_gives_no_values_does_not_stop_reuse(own):
    own.edit("own.py:loss", "own.py:printing")
    assert own.run() == 0
    before = own.chunks()
    assert (own.run(), own.chunks()) == (0, before)
    assert fj.load(own.out)["own"].settings["eta"] == 0.5


def test_a_training_does_not_reuse_what_a_callback_gave(tmp_path):
    def first_loss(behind):
        def loss(x, target):
            return (x - jax.pure_callback(behind, target, target, vmap_method="expand_dims")) ** 2

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            training = fj.training.train(
                loss,
                lambda key: 0.0,
                [2.0],
                {"sgd": optax.sgd},
                rates=[0.1],
                steps=1,
                seeds=1,
                directory=tmp_path,
            )
        return training.data.loss.item(), any("keep no checkpoints" in str(w.message) for w in caught)

    assert [first_loss(np.positive), first_loss(np.square)] == [(4, True), (16, True)]


def test_loading_a_folder_reads_only_the_studys_current_results(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "write_plots", lambda folder: None)
    place = Workplace(tmp_path, STUDY.replace("[2, 0.5]", "2"))
    assert place.run() == 0
    (old,) = place.out.glob("results/*.nc")
    kept = shutil.copy(old, place.out / "results" / "before_fix.nc")
    place.edit("eta = 2", "eta = 0.5")
    assert place.run("--overwrite") == 0
    assert fj.load(place.out)["perturbed"].settings["eta"] == 0.5
    (place.out / "results" / "weather.nc").write_bytes(b"CDF\x01 of someone else")
    assert list(fj.load(place.out)) == ["perturbed"]

    (current,) = place.out.glob("results/0001-*.nc")
    shutil.copy(kept, old)
    with pytest.raises(ValueError, match="different results of the cell 'perturbed'"):
        fj.load(place.out)
    old.unlink()
    current.write_bytes(current.read_bytes()[:500])
    with pytest.raises(ValueError, match=f"{current.name} is not a whole"):
        fj.load(place.out)
