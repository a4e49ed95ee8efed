"""Reading study files: what they can say, and how their faults are explained."""

import re
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ftpl_jax as fj
from ftpl_jax.studies.faults import StudyError
from ftpl_jax.studies.library import bundled_studies
from ftpl_jax.studies.plan import load_plan

MINE = """
import jax.numpy as jnp
import ftpl_jax as fj

def well(x, z): return -jnp.exp(-jnp.sum((x - z) ** 2))
def scaled(x, z, context): return context["scale"] * x @ (z["u"] + context["shift"]) + z["v"]
def schedule(t): return 1 / t
def draw(key): return jnp.ones(2)
def untyped(size, rounds=3): return fj.Problem(well, fj.Box(0, 1), jnp.full((rounds, 1), size))
ready = fj.FTPL(7.0)

class Still(fj.Learner):
    place: float = 0.0
    def act(self, state, past, key): return past.domain.middle + self.place, None

type Rate = float | None
def annotated(rate: Rate, helper: OnlyForTypeCheckers = None): return fj.FTPL(rate)
"""
PROBLEM = """
[problem]
loss = "mine.py:well"
domain = { low = -1, high = 1, dim = 2 }
data = { file = "rows.csv", columns = ["x", "y"] }
"""
STUDY = f'seeds = 4\n{PROBLEM}\n[learners.p]\nkind = "ftpl"\neta = [2, 0.5]\n'


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "mine.py").write_text(MINE)
    (folder / "broken.py").write_text("raise SystemExit(3)")
    (folder / "rows.csv").write_text("x,y\n1,2\n3,4\n5,6\n")

    def load(text):
        (folder / "study.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_plan(folder / "study.toml").cells

    return load


def assert_same(built, expected):
    assert jax.tree.structure(built) == jax.tree.structure(expected)
    jax.tree.map(np.testing.assert_array_equal, built, expected)


def test_tables_build_what_the_python_api_builds(load):
    guesses, oracles = fj.guesses, fj.oracles
    expected = {
        'kind = "FTL", oracle = "linear"': fj.FTL(oracle=oracles.Linear()),
        'kind = "ftpl", eta = "anytime", noise = "centred_uniform", restart = 2': fj.FTPL(
            "anytime", noise=fj.noise.CentredUniform(), restart=2
        ),
        'kind = "ftpl", oracle = { kind = "degraded", alpha = 1, exact = { kind = "grid", points = 5 } }': (
            fj.FTPL(oracle=oracles.Degraded(1.0, exact=oracles.Grid(5)))
        ),
        'kind = "ftpl", oracle = { kind = "textbook", starts = 2, steps = 3, step_size = 1 }': fj.FTPL(
            oracle=oracles.textbook(2, 3, 1.0)
        ),
        'kind = "oftpl", guess = { kind = "mixture", guesses = ["last", {kind = "periodic", period = 7}] }': (
            fj.OFTPL(guess=guesses.Mixture([guesses.Last(), guesses.Periodic(7)]))
        ),
        'kind = "oftpl", guess = { kind = "forecast", data = { file = "rows.csv", columns = ["y", "x"] } }': (
            fj.OFTPL(guess=guesses.Forecast([[2.0, 1], [4, 3], [6, 5]]))
        ),
        'kind = "OptimisticOGD", guess = "mean"': fj.OptimisticOGD(guess=guesses.Mean()),
        'kind = "mine.py:ready"': fj.FTPL(7.0),
    }
    cells = load(PROBLEM + "[learners]\n" + "\n".join(f"l{i} = {{ {t} }}" for i, t in enumerate(expected)))
    for cell, learner in zip(cells, expected.values(), strict=True):
        assert_same(cell.learner, learner)


def test_references_reach_classes_functions_and_modules(load):
    own, scheduled, adam = load(
        f"""{PROBLEM}[learners]
        own = {{ kind = "mine.py:Still", place = 0.25 }}
        scheduled = {{ kind = "ogd", eta = "mine.py:schedule" }}
        adam = {{ kind = "ftl", oracle.optimizer = {{ kind = "optax:adam", learning_rate = 0.1 }} }}"""
    )
    assert (type(own.learner).__name__, own.learner.place) == ("Still", 0.25)
    assert scheduled.learner.eta.choice(4) == 0.25
    assert isinstance(adam.learner.oracle.optimizer, optax.GradientTransformation)
    assert own.problem is adam.problem


def test_a_list_is_a_sweep_unless_the_argument_takes_a_vector(load):
    cells = load(
        """
        learners.p = { kind = "ftpl", noise = ["uniform", "gaussian"] }
        [problem]
        loss = "mine.py:scaled"
        domain = { low = [-1, 0], high = { sweep = [[1, 2], [3, 4]] } }
        data = { u = { file = "rows.csv", columns = ["x", "y"] }, v = { file = "rows.csv", columns = "y" } }
        context = { shift = [1, 2], scale = { sweep = [1, 10] } }
        """
    )
    assert len(cells) == 8
    assert cells[-1].name == "p, domain.high=[3, 4], context.scale=10, noise=gaussian"
    problem = cells[-1].problem
    assert (problem.domain.low.tolist(), problem.domain.high.tolist()) == ([-1, 0], [3, 4])
    first = jax.tree.map(lambda leaf: leaf[0], problem.adversary.data)
    assert problem.round_loss(first)(np.ones(2)) == 10 * (2 + 4) + 2


def test_annotations_may_be_aliases_or_names_that_only_type_checkers_know(load):
    cells = load(f'{PROBLEM}\n[learners.p]\nkind = "mine.py:annotated"\nrate = [2.0, 0.5]\n')
    assert [cell.learner.eta for cell in cells] == [2.0, 0.5]


def test_settings_that_share_a_sweep_move_together(load):
    cells = load(
        """
        precision = ["float32", "float64"]
        sweep.T = [2, 3]
        problem = { name = "phase-retrieval", rounds = "$T", noise = [0.5], lipschitz = 9 }
        learners.p = { kind = "ftpl", restart = "$T", noise = ["uniform"] }
        """
    )
    assert [(cell.problem.rounds, cell.learner.restart) for cell in cells] == [(2, 2), (3, 3)] * 2
    assert cells[-1].swept == {"precision": "float64", "T": 3, "problem.noise": 0.5, "noise": "uniform"}
    assert [cell.problem.z_shapes[0].dtype for cell in cells[1:3]] == [np.float32, np.float64]
    assert cells[0].problem.lipschitz == 9


FAULTS = [
    ("seeds", "seed", "seed: unknown key 'seed'; did you mean seeds?"),
    ("eta", "etta", "learners.p.etta: unknown key 'etta'; did you mean eta?"),
    ("low", "lo", "problem.domain.lo: unknown key 'lo'; did you mean low?"),
    ("columns", "colums", "problem.data.colums: unknown key 'colums'; did you mean columns?"),
    ("{ file", "{ flie", "problem.data.flie: unknown key 'flie'; did you mean file?"),
    ('"ftpl"', '"ftlp"', "learners.p.kind: unknown name 'ftlp'; did you mean ftl?"),
    (
        "eta = [2, 0.5]",
        "oracle.stars = 2",
        "learners.p.oracle.stars: unknown key 'stars'; did you mean starts?",
    ),
    (":well", ":wall", "did you mean well?"),
    ('kind = "ftpl"', "", "learners.p: missing kind"),
    ("low = -1, ", "", "problem.domain: missing low"),
    ("seeds = 4", "seeds = ", "not valid TOML"),
    ("seeds = 4", "seeds = 4.5", "seeds: must be a valid integer, got 4.5"),
    ("eta = [2, 0.5]", 'resample = "false"', "learners.p.resample: must be a valid boolean"),
    ("[2, 0.5]", "[2, -1]", "learners.p: eta must be positive"),
    ("[2, 0.5]", "[2, 2.0]", "has 2.0 twice"),
    ("[2, 0.5]", "[]", "one or more values"),
    ("[2, 0.5]", '"$rate"', "unknown key of [sweep]"),
    ("seeds = 4", "sweep.rate = [1]", 'no setting is "$rate"'),
    ("low = -1", "low = 3", "problem.domain: the box is empty"),
    ("mine.py:well", "well", 'write a function as "file.py:name"'),
    ("mine.py", "gone.py", "gone.py does not exist"),
    ("mine.py", "broken.py", "broken.py failed when run: SystemExit"),
    ("rows.csv", "gone.csv", "gone.csv does not exist"),
    ("dim = 2", "dim = 3", "x = float32[3], z = float32[2]"),
    ('"ftpl"\neta = [2, 0.5]', '"mine.py:draw"\nkey = 1', "it must give a Learner"),
    (PROBLEM, 'problem = { name = "mine.py:untyped", size = [1, 2] }', "could be a sweep or a vector"),
    ("seeds = 4", 'game.name = "corners"', "takes no learners, problem"),
    ("[learners.p]", '[learners."p, eta=2"]\nkind = "ftl"\n[learners.p]', "two cells have the name"),
    ("seeds = 4", "seeds = 100_000_000", "seeds must be at most"),
    ("dim = 2", "dim = 2_000_000_000", "dim must be at most 1,000,000"),
    (PROBLEM, 'problem = { name = "wells", rounds = 1_000_000_000 }', "rounds must be at most"),
    (PROBLEM, 'problem = { name = "wells", rounds = 10_000_000, dim = 1_000_000 }', "lower rounds or dim"),
    (
        "seeds = 4\n" + PROBLEM,
        'seeds = 10_000_000\nrecord_actions = true\nproblem = { name = "probing", rounds = 10_000_000 }',
        "turn off record_actions",
    ),
    ("[2, 0.5]", f"{list(range(1, 200))}\nrestart = {list(range(1, 200))}", "over 10,000 cells"),
]


@pytest.mark.parametrize(("old", "new", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_is_explained_with_its_place(load, old, new, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        load(STUDY.replace(old, new))


KEYS = (
    "seeds tolerance method key precision comparator switches title sweep value problem learners game name "
)
KEYS += (
    "loss domain data adversary rounds context kind eta oracle noise guess guesses low high dim file columns"
)
WORDS = "ftpl oftpl ogd grid mixture last box finite iid probing corners x rows.csv $seeds "
WORDS += "mine.py:well mine.py:Still"
keys = st.sampled_from(KEYS.split()) | st.text("abc.", max_size=2)
scalars = st.one_of(
    st.sampled_from([*WORDS.split(), "", 0, -1, 1, 3, 2**70, 0.5, True]),
    st.floats(),
    st.dates(),
    st.text("a:$ é"),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(entry)}' for key, entry in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return f'"{value}"' if isinstance(value, str) else str(value).lower()


def assert_study_or_clear_error(load, text):
    try:
        cells = load(text)
    except StudyError as error:
        # A place comes first, or else the file's name or a setting's. A slip of ours would name its type.
        assert re.match(r"\S*(:| is not| must be| nests)|two cells", str(error))
        assert not re.search(r"(Attribute|Index|Key|Assertion)Error|NoneType|unhashable", str(error))
    else:
        assert cells
        assert all(hasattr(cell, "game") or isinstance(cell.learner, fj.Learner) for cell in cells)


@settings(seeded, max_examples=300)
@given(
    st.sampled_from(["", "problem", "problem.domain", "problem.data", "learners.p", "learners.p.oracle"]),
    keys,
    values,
)
def test_any_value_in_any_place_ends_in_a_study_or_a_clear_error(load, place, key, value):
    study = {
        "problem": {"loss": "mine.py:well", "domain": {"low": 0, "high": 1}, "data": {"value": [[1]]}},
        "learners": {"p": {"kind": "oftpl", "oracle": {}}},
    }
    table = study
    for step in filter(None, place.split(".")):
        table = table[step]
    table[key] = value
    assert_study_or_clear_error(
        load, "\n".join(f'"{name}" = {as_toml(entry)}' for name, entry in study.items())
    )


@settings(seeded, max_examples=100)
@given(st.integers(0, len(STUDY)), st.integers(0, 12), st.binary(max_size=4))
def test_any_damage_to_the_text_ends_in_a_study_or_a_clear_error(load, start, length, noise):
    assert_study_or_clear_error(load, STUDY.encode()[:start] + noise + STUDY.encode()[start + length :])


def test_the_manuals_studies_load(load, tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "studies.md").read_text()
    page = page.replace("losses.py", "mine.py").replace("customers.csv", "rows.csv")
    assert [len(load(text)) for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL)] == [3, 27, 4]


@pytest.mark.slow
@pytest.mark.parametrize("path", bundled_studies().values(), ids=bundled_studies())
def test_bundled_studies_load(path):
    assert load_plan(path).cells
