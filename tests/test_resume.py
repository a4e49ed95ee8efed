"""Stopping, extending and changing a study loses nothing and mixes nothing."""

import errno
import itertools
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.cli import main
from ftpl_jax.runtime.chunk_store import ChunkStore
from ftpl_jax.studies import run
from ftpl_jax.studies.folder import Folder
from ftpl_jax.studies.plan import load_plan
from tests.studies import SLOPES, STUDY, Workplace, finish

OWN = """
import jax.numpy as jnp
import ftpl_jax as fj
from pathlib import Path

SHIFT = float(Path(__file__).with_name("shift.txt").read_text())

def loss(x, z):
    return 2 * x @ z

class Still(fj.Learner):
    place: float = 0.0

    def act(self, state, past, key):
        return past.domain.middle + self.place + SHIFT, None
"""


@pytest.fixture(autouse=True)
def _no_plots(monkeypatch):
    monkeypatch.setattr(run, "write_plots", lambda folder: None)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    place = Workplace(tmp_path_factory.mktemp("unbroken"))
    assert place.run() == 0
    return place


@pytest.fixture
def finished(unbroken, tmp_path):
    shutil.copytree(unbroken.folder, tmp_path, dirs_exist_ok=True)
    return Workplace(tmp_path)


@pytest.fixture
def computed(monkeypatch):
    """The numbers of the seeds that are played from now on."""
    seeds, original = [], ChunkStore.computed

    def spy(self, chunks):
        seeds.extend(seed for chunk in chunks for seed in range(chunk.first, chunk.first + chunk.size))
        return original(self, chunks)

    monkeypatch.setattr(ChunkStore, "computed", spy)
    return seeds


@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(errno.ENOSPC, "No space"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_run_that_is_stopped_at_each_write_ends_with_the_same_numbers(
    unbroken, tmp_path, monkeypatch, fault, status
):
    place, original = Workplace(tmp_path), Path.replace
    for allowed in range(1, 40):
        count, before = itertools.count(), place.chunks()

        def replace(draft, path, count=count, allowed=allowed):
            if draft.suffix == ".unfinished" and next(count) >= allowed:
                raise fault
            return original(draft, path)

        monkeypatch.setattr(Path, "replace", replace)
        outcome = place.run()
        assert before.items() <= place.chunks().items()
        if outcome != status:
            break
    assert (outcome, allowed > 3) == (0, True)
    assert place.numbers() == unbroken.numbers()
    assert place.rows() == unbroken.rows()


def test_more_seeds_repeat_none(finished, unbroken, computed):
    finished.edit("seeds = 1000", "seeds = 2000")
    assert finished.run() == 0
    assert sorted(computed) == sorted(2 * list(range(1000, 2000)))
    results = fj.load(finished.out)
    assert len(results) == len(list(finished.out.glob("results/*"))) == 2
    for name, eta in zip(results, (2, 0.5), strict=True):
        np.testing.assert_array_equal(results[name].losses[:1000], fj.load(unbroken.out)[name].losses)
        assert len(np.unique(results[name].losses, axis=0)) > len(
            np.unique(results[name].losses[:1000], axis=0)
        )
        cell = load_plan(finished.file).cells[0]
        learner, linear = fj.FTPL(eta, oracle=fj.oracles.Linear()), fj.oracles.Linear()
        fresh = fj.simulate(cell.problem, learner, 2000, comparator=linear, audit=False, progress=False)
        np.testing.assert_allclose(results[name].losses, fresh.losses, atol=1e-5)


def test_a_new_value_computes_one_cell_and_a_new_label_none(finished, unbroken, computed):
    finished.edit("[2, 0.5]", "[1, 0.5, 2]")
    finished.edit("learners.perturbed", "learners.renamed")
    np.save(finished.folder / "slopes.npy", SLOPES)
    finished.edit('"slopes.csv", columns = ["x", "y"]', '"slopes.npy"')
    assert finished.run() == 0
    assert sorted(computed) == list(range(1000))
    assert list(finished.numbers()) == [f"renamed, eta={eta}" for eta in (1, 0.5, 2)]
    assert finished.numbers()["renamed, eta=2"] == unbroken.numbers()["perturbed, eta=2"]


def test_a_torn_chunk_or_result_is_computed_again(finished, unbroken, computed):
    first, *_, last = sorted(path for path in finished.chunks() if path.name != "seeds.0.npz")
    for path in [*finished.out.glob("results/*"), first]:
        path.write_bytes(path.read_bytes()[:500])
    content = bytearray(last.read_bytes())
    content[len(content) // 2] ^= 1
    last.write_bytes(content)
    assert finished.run() == 0
    assert 0 < len(computed) <= 1000
    assert finished.numbers() == unbroken.numbers()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("helpers:linear", "helpers:well", "differs in its loss"),
        ('["x", "y"]', '["y", "x"]', "differs in its data"),
        ("high = 1", "high = 2", "differs in its domain"),
        ("lipschitz = 1", "lipschitz = 1\nrounds = 5", "differs in its rounds"),
        ('oracle = "linear"', 'oracle = "grid"', "differs in its learner"),
        ("audit = false", "audit = false\nkey = 1", "differs in its settings"),
        ("seeds = 1000", "seeds = 999", "fewer seeds"),
        ("[2, 0.5]", "[2, 0.25]", "no such cell"),
    ],
)
def test_a_change_is_refused_and_named(finished, unbroken, capsys, old, new, message):
    finished.edit(old, new)
    assert finished.run() == 1
    assert message in capsys.readouterr().err
    assert (finished.numbers(), finished.rows()) == (unbroken.numbers(), unbroken.rows())


def test_overwriting_replaces_what_changed_and_no_file_of_the_users(finished, unbroken, computed):
    finished.edit("[2, 0.5]", "[2, 0.25]")
    (finished.out / "results" / "notes.txt").write_text("mine")
    assert finished.run("--overwrite") == 0
    assert len(computed) == 1000
    assert list(finished.numbers()) == ["perturbed, eta=2", "perturbed, eta=0.25"]
    assert len(list(finished.out.glob("chunks/*"))) == 2
    finished.write_data(-SLOPES)
    assert finished.run("--overwrite") == 0
    assert len(computed) == 3000
    assert finished.numbers()["perturbed, eta=2"] != unbroken.numbers()["perturbed, eta=2"]
    assert (finished.out / "results" / "notes.txt").read_text() == "mine"


def test_no_file_of_the_users_is_taken_for_the_commands(finished):
    chunks = next(finished.out.glob("chunks/*"))
    names = ["thesis.unfinished.docx", "results/a.unfinished", "gap.csv", "report.html", ".lock"]
    mine = [*(finished.out / name for name in names), chunks / "notes.unfinished.txt"]
    for path in mine:
        path.write_text("mine")
    finished.write_data(-SLOPES)
    assert finished.run("--overwrite") == 0
    assert main(["report", str(finished.out)]) == 1
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)
    assert list(chunks.iterdir()) == mine[-1:]


@pytest.mark.parametrize(
    ("typo", "message"),
    [("self.plcae", "Nothing was changed"), ("self.place * jnp.nan", "come back if you undo")],
)
def test_overwriting_with_a_broken_learner_loses_nothing(tmp_path, computed, capsys, typo, message):
    place = Workplace(tmp_path, STUDY + '[learners.own]\nkind = "own.py:Still"')
    (tmp_path / "shift.txt").write_text("0.5")
    (tmp_path / "own.py").write_text(OWN)
    assert place.run() == 0
    numbers, chunks, results = place.numbers(), place.chunks(), set(place.out.glob("results/*"))

    (tmp_path / "own.py").write_text(OWN.replace("self.place", typo))
    assert place.run("--overwrite") == 1
    assert (place.chunks(), set(place.out.glob("results/*"))) == (chunks, results)
    assert message in capsys.readouterr().err
    # A study that has begun shows no result of an earlier one as its own.
    assert ("own" in place.numbers()) == (len(place.rows()) == 3) == (typo == "self.plcae")

    (tmp_path / "own.py").write_text(OWN)
    computed.clear()
    assert place.run() == 0
    assert (place.numbers(), computed) == (numbers, [])


def test_a_summary_that_no_study_wrote_is_kept(tmp_path, capsys):
    place = Workplace(tmp_path)
    place.out.mkdir()
    (place.out / "summary.csv").write_text("mine")
    assert place.run() == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (place.out / "summary.csv").read_text() == "mine"


def test_a_users_code_is_known_by_what_it_computes(tmp_path):
    place = Workplace(
        tmp_path,
        STUDY.replace("tests.helpers:linear", "own.py:loss") + '[learners.own]\nkind = "own.py:Still"',
    )

    def identity(code=OWN, shift="0.5"):
        (tmp_path / "own.py").write_text(code)
        (tmp_path / "shift.txt").write_text(shift)
        stamps, failures = run.stamps_of(load_plan(place.file))
        assert not failures
        return [stamp.work for stamp in stamps[1:]]

    ours, theirs = identity()
    assert identity("# A comment\n" + OWN) == [ours, theirs]
    assert [a == b for a, b in zip(identity(shift="0.25"), (ours, theirs), strict=True)] == [True, False]
    assert not {ours, theirs} & set(identity(OWN.replace("2 * x", "3 * x")))


def test_a_failed_cell_stops_no_other(tmp_path, unbroken, capsys):
    own = '[learners.own]\nkind = "own.py:Still"\nplace = 5\n[learners.wrong]\nkind = "own.py:Wrong"\n'
    place = Workplace(tmp_path, STUDY.replace("[learners.perturbed]", own + "[learners.perturbed]"))
    (tmp_path / "own.py").write_text(OWN + "class Wrong(Still):\n    act = None")
    (tmp_path / "shift.txt").write_text("0")
    assert place.run() == 1
    error = capsys.readouterr().err
    assert "2 cells failed" in error
    assert "own: the learner's action is NaN or outside the domain" in error
    assert place.numbers() == unbroken.numbers()


def test_a_second_run_on_a_folder_is_refused(finished, capsys):
    with Folder.locked(finished.out):
        assert finished.run("--overwrite") == 1
    assert "another run is using" in capsys.readouterr().err
    assert finished.run() == 0


@pytest.mark.slow
def test_a_real_run_survives_kills_an_interrupt_and_a_full_disk(unbroken, tmp_path):
    place = Workplace(tmp_path / "broken")
    small_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    status, error = finish(place.start(prelude=small_disk, JAX_ENABLE_COMPILATION_CACHE="false"))
    assert (status, "the same command goes on" in error) == (1, True)
    stops = [
        (signal.SIGKILL, 1),
        (signal.SIGKILL, 4),
        (signal.SIGKILL, 4),
        (signal.SIGINT, 3),
        (signal.SIGKILL, 3),
    ]
    for stop, at in stops:
        before = place.chunks()
        assert finish(place.start(signal=stop, at=at))[0] == (130 if stop == signal.SIGINT else -stop)
        assert before.items() <= place.chunks().items()
    assert (before := place.chunks())
    assert finish(place.start())[0] == 0
    assert before.items() <= place.chunks().items()
    assert (place.numbers(), place.rows()) == (unbroken.numbers(), unbroken.rows())
    assert not list(place.out.rglob("*.unfinished*"))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "dim"), [("law", 1), ("sobol", 2)])
def test_the_default_methods_resume_and_tighten(tmp_path, method, dim):
    study = f"""
        tolerance = 0.02
        comparator = "grid"
        problem = {{ name = "wells", rounds = 12, dim = {dim} }}
        learners.p = {{ kind = "ftpl", eta = 1 }}"""
    whole, broken = Workplace(tmp_path / "whole", study), Workplace(tmp_path / "broken", study)
    assert whole.run() == 0
    assert finish(broken.start(signal=signal.SIGKILL, at=9))[0] == -signal.SIGKILL
    assert 0 < len(broken.chunks()) < len(whole.chunks())
    assert broken.run() == 0
    assert broken.numbers() == whole.numbers()

    before = broken.chunks()
    broken.edit("0.02", "0.005")
    assert broken.run() == 0
    result = fj.load(broken.out)["p"]
    assert (result.settings["method"], result.total_loss.half_width <= 0.005) == (method, True)
    assert before.items() <= broken.chunks().items()
