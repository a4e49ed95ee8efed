"""The stages of a run: checks, comparator, pilots, play and audit."""

from collections.abc import Collection
from contextlib import closing
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from ftpl_jax import checks
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.engine.chunks import Batched, chunk_width, in_chunks, joined
from ftpl_jax.engine.lipschitz import lipschitz_source, setting_for
from ftpl_jax.engine.rounds import Play, checkpoints, play
from ftpl_jax.engine.streams import root_key
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.problem import Problem
from ftpl_jax.results.auditing import audit_run, with_enough_effort
from ftpl_jax.results.comparator import Comparator, Hindsight
from ftpl_jax.results.faults import raise_first_fault
from ftpl_jax.results.result import Result
from ftpl_jax.setting import Setting


class Experiment:
    """What the learners of one study share: the problem, the key and the comparator."""

    def __init__(
        self,
        problem: Problem,
        learners: Collection[Learner],
        key: int | Array,
        comparator: Oracle | None = None,
        audit: bool = True,
    ) -> None:
        checks.instance("problem", problem, Problem, "fj.Problem(loss, domain, data)")
        for learner in learners:
            checks.instance("learner", learner, Learner, "fj.FTPL(eta=0.1)")
        if comparator is not None:
            checks.instance("comparator", comparator, Oracle, "fj.oracles.MultiStart(starts=256)")
        self.problem, self.key, self.audit = problem.checked(), root_key(key), audit
        self._comparator_for = partial(Comparator, self.problem, oracle=comparator, key=self.key)
        self._learners, self.comparator = list(learners), self._comparator_for(learners)
        if self.comparator.shared:
            raise_first_fault(problem.rounds, 0, in_domain=self.comparator.shared.bad_loss)
            _proved(self.comparator.shared)  # a contradicted constant is reported before the long work

    def prepare(self, learner: Learner) -> tuple[Learner, Setting]:
        setting = setting_for(self.problem, learner, self.key)
        if self.audit and isinstance(learner, Leader) and learner.oracle is None:
            learner = with_enough_effort(self.problem, learner, setting, self.key, self._least_loss)
        return learner, setting

    def run(
        self, name: str, given: Learner, seeds: int, record_actions: bool = False, progress: bool = True
    ) -> Result:
        problem, domain = self.problem, self.problem.domain
        learner, setting = self.prepare(given)
        # A comparator per seed is a light search, which must keep ahead of the effort that the pilot chose.
        comparator = (
            self.comparator if self.comparator.shared else self._comparator_for([*self._learners, learner])
        )
        arguments = (problem, learner, setting, History.empty(problem), self.key)
        batched = Batched(_recorded if record_actions else _unrecorded, arguments, chunk_width(seeds))
        with tqdm(desc=name, total=seeds, unit="seed", delay=2, leave=False, disable=not progress) as bar:
            played, own_best = self._play(batched, comparator, seeds, bar)
        best, audit = comparator.shared or own_best, None
        settings = self._described(learner, setting, comparator)
        if self.audit and isinstance(learner, Leader):
            audit = audit_run(problem, learner, setting, self.key, seeds, counted=learner is not given)
            settings["oracle_source"] = "given" if learner is given else "effort chosen by a pilot"
        return Result(
            name=name,
            checkpoints=checkpoints(problem.rounds),
            losses=played.losses.on_host(),
            best_losses=best.losses.on_host(),
            best_action=domain.unflatten(best.point),
            lower_bound=_proved(best),
            settings=settings,
            audit=audit,
            actions=domain.unflatten(played.actions) if record_actions else None,
        )

    def _play(
        self, batched: Batched, comparator: Comparator, seeds: int, bar: tqdm
    ) -> tuple[Play, Hindsight]:
        """Every seed's play, and its own comparator if it has one."""
        rounds, search = self.problem.rounds, None if comparator.shared else comparator.batched

        def job(numbers: np.ndarray, device: Any) -> tuple[Play, Hindsight | None]:
            played = batched(numbers, device)
            best = search(played.sequence, device) if search else None
            in_domain = best.bad_loss if best else rounds
            raise_first_fault(rounds, int(numbers[0]), in_domain, played.bad_loss, played.bad_action)
            return played._replace(sequence=None), best

        chunks = []
        return in_chunks(job, seeds, batched.width)

    def _least_loss(self, sequences: PyTree) -> np.ndarray:
        return self.comparator(sequences).losses.on_host()[..., -1]

    def _described(
        self, learner: Learner, setting: Setting, comparator: Comparator
    ) -> dict[str, float | str]:
        described = {"learner": type(learner).__name__, **learner.describe(setting)}
        if learner.needs_lipschitz and setting.lipschitz is not None:
            described |= {"lipschitz": setting.lipschitz, "lipschitz_source": lipschitz_source(self.problem)}
        high, low = jax.random.key_data(self.key).tolist()
        return described | {
            "comparator": str(comparator.oracle),
            "proof": comparator.proof,
            "key": high << 32 | low,
            "precision": str(checks.float_type()),
            "device": jax.local_devices()[0].device_kind,
            "jax": jax.__version__,
        }


def _proved(best: Hindsight) -> np.ndarray | None:
    if best.lower_bound is None:
        return None
    if np.isnan(best.lower_bound).any():
        raise ValueError("a gradient of the loss contradicts the stated lipschitz or smoothness constant")
    return np.minimum(best.lower_bound, best.losses.on_host()[..., -1])


def _reduced(record_actions: bool, problem: Problem, *arguments: Any) -> Play:
    """`play`, less the parts that grow with the rounds and are not needed."""
    run = play(problem, *arguments)
    sequence = None if problem.adversary.one_sequence else run.sequence
    return run._replace(sequence=sequence, actions=run.actions if record_actions else None, infos=None)


_recorded, _unrecorded = partial(_reduced, True), partial(_reduced, False)
