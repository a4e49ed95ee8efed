"""The stages of a run: checks, comparator, pilots, play and audit."""

import warnings
from collections.abc import Collection
from functools import partial
from importlib.metadata import version
from typing import Any, TypeGuard

import jax
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax.learners import Hedge, Leader, Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.kernel import one_blas_thread
from ftpl_jax.problems.domains import Finite
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.rounds import checkpoints
from ftpl_jax.problems.setting import Setting
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.result import Result
from ftpl_jax.results.storage import as_plain
from ftpl_jax.runtime.chunk_store import ChunkStore, Rows, Work
from ftpl_jax.runtime.streams import root_key
from ftpl_jax.simulation.audits.oracle import NEGLIGIBLE, Auditing
from ftpl_jax.simulation.audits.sampler import SamplerAudit, lag
from ftpl_jax.simulation.comparators.comparator import Comparator
from ftpl_jax.simulation.estimators.hedge_law import by_hedge_law
from ftpl_jax.simulation.estimators.law import by_law
from ftpl_jax.simulation.estimators.paths import by_paths, is_deterministic
from ftpl_jax.simulation.estimators.seeds import by_seeds
from ftpl_jax.simulation.estimators.sobol.estimator import by_sobol
from ftpl_jax.simulation.estimators.tables import choose_method
from ftpl_jax.simulation.learner_code import LearnerCode
from ftpl_jax.simulation.lipschitz import lipschitz_source, setting_for
from ftpl_jax.simulation.options import Options
from ftpl_jax.simulation.rounding import Rounding
from ftpl_jax.simulation.run import Outcome, Run

_VERSIONS = {"ftpl_jax": version("ftpl-jax"), "jax": jax.__version__}


class Experiment:
    """What the learners of one study share: the problem, the key and the comparator."""

    @one_blas_thread()
    def __init__(
        self,
        problem: Problem,
        learners: Collection[Learner],
        key: int | Array,
        comparator: Oracle | None = None,
        audit: bool = True,
        switches: int | None = None,
    ) -> None:
        checks.instance("problem", problem, Problem, "fj.Problem(loss, domain, data)")
        for learner in learners:
            checks.instance("learner", learner, Learner, "fj.FTPL(eta=0.1)")
        if comparator is not None:
            checks.instance("comparator", comparator, Oracle, "fj.oracles.MultiStart(starts=256)")
        if switches is not None:
            checks.whole("switches", switches, least=0)
        self.problem, self.key, self.audit = problem.checked(), root_key(key), audit
        self._code = LearnerCode()
        self._comparator_for = partial(
            Comparator, self.problem, oracle=comparator, key=self.key, switches=switches
        )
        self._learners, self.comparator = list(learners), self._comparator_for(learners)

    def met_by(self, learner: Learner) -> tuple[Problem, Learner]:
        """The problem and the learner, both known by what the user's code does now."""
        learner = learner.checked(self.problem.setting)
        return self.problem._with_code(self._code.fingerprint(self.problem, learner)), learner

    def prepare(self, learner: Learner) -> tuple[Learner, Setting]:
        problem, learner = self.met_by(learner)
        setting = self._setting(problem, learner, ChunkStore())
        return self._with_effort(problem, learner, setting, ChunkStore()), setting

    @one_blas_thread()
    def run(self, name: str, given: Learner, options: Options, store: ChunkStore | None = None) -> Result:
        store, domain = store or ChunkStore(), self.problem.domain
        problem, given = self.met_by(given)
        setting = self._setting(problem, given, store)
        described = self._described(given, setting)
        run = Run(name, problem, given, setting, self.key, self.comparator, self.audit, options, store)
        method = store.decided("method", partial(choose_method, run))
        if method["name"] == "seeds":
            learner = self._with_effort(problem, given, setting, store)
            described |= learner.describe(setting)
            # A comparator per seed is a light search, which must keep ahead of the pilot's choice.
            own = None if self.comparator.shared else self._comparator_for([*self._learners, learner])
            run = run._replace(learner=learner, comparator=own or self.comparator)
            has_one_path = store.decided("deterministic", partial(is_deterministic, run))
            outcome = by_paths(run) if has_one_path else by_seeds(run)
            if self._checks_sampler(learner):
                outcome = self._sampler_audit(problem, setting, store).counted(learner, outcome)
        elif isinstance(given, Hedge):
            outcome = by_hedge_law(run)
        else:
            outcome = (by_law if method["name"] == "law" else by_sobol)(run, method["side"])
        if self.audit and isinstance(run.learner, Leader) and (outcome.strata is None or run.learner.oracle):
            outcome = _audited(run, run.learner, outcome, counted=run.learner is not given)
        total = outcome.total_loss
        best = outcome.own_comparators or self.comparator.beside(total.half_width, total.mean)
        described |= {"method": method["name"], "comparator": run.comparator.search}
        if np.isneginf(best.get("lower_bound", 0)).any():  # an endless interval would say nothing
            best = {name: values for name, values in best.items() if name != "lower_bound"}
            described["proof"] = f"{self.comparator.proof} finds no bound"
        asked = {} if options.tolerance is None else {"tolerance": float(options.tolerance)}
        settings = described | asked | outcome.settings
        result = Result(
            name=name,
            checkpoints=checkpoints(self.problem.rounds),
            losses=outcome.losses,
            best_losses=best["best_losses"],
            best_action=domain.unflatten(best["best_point"]),
            settings={name: as_plain(value) for name, value in settings.items()},
            audit=outcome.audit,
            actions=None if outcome.actions is None else domain.unflatten(outcome.actions),
            strata=outcome.strata,
            sampler_shifts=outcome.sampler_shifts,
            margins=np.zeros((2, 1)) + outcome.margins + self._rounding(outcome, best),
            **{part: best.get(part) for part in ("lower_bound", "dynamic_loss", "switching_losses")},
        )
        warn_of_width(result, options.tolerance)
        return result

    def _setting(self, problem: Problem, learner: Learner, store: ChunkStore) -> Setting:
        def estimate() -> list[Any]:
            setting = setting_for(problem, learner, self.key)
            return [setting.lipschitz, np.asarray(setting.slopes).tolist()]

        lipschitz, slopes = store.decided("lipschitz", estimate)
        return problem.setting._with(
            lipschitz=lipschitz, slopes=np.array(slopes) if np.ndim(slopes) else slopes
        )

    def _rounding(self, outcome: Outcome, best: Rows) -> np.ndarray:
        """A bound, at each checkpoint, on what rounding did to the learner's and the comparator's losses."""
        rounding, sides = self.comparator.rounding, 1
        if self.comparator.shared is None:  # then the comparator is scored in float32 too
            rounding, sides = Rounding(self.comparator.sequence), 2
            rounding.look_near(best["best_point"][0])
        bound = rounding.rescored_error if outcome.is_rescored else rounding.plain_error
        if outcome.is_rescored and "lower_bound" not in best:  # no bracket shows where the search stopped
            bound = bound + rounding.resolution
        if outcome.strata is None:  # which would have its own allowance for the losses' last places
            spans = np.diff(outcome.losses.mean(0), prepend=0)
            bound = bound + np.finfo(checks.float_type()).eps * np.abs(spans).cumsum()
        return sides * bound

    def _checks_sampler(self, learner: Learner) -> TypeGuard[Hedge]:
        if not (self.audit and isinstance(learner, Hedge)):
            return False
        return learner.keeps_density and not learner.is_discrete(self.problem.domain)

    def _sampler_audit(self, problem: Problem, setting: Setting, store: ChunkStore) -> SamplerAudit:
        return SamplerAudit(problem, setting, self.comparator.difficulty, self.key, store, self._least_loss)

    def _with_effort(
        self, problem: Problem, learner: Learner, setting: Setting, store: ChunkStore
    ) -> Learner:
        if self._checks_sampler(learner):
            return self._sampler_audit(problem, setting, store).with_enough_effort(learner)
        if not isinstance(learner, Leader) or learner.oracle is not None:
            return learner
        difficulty = self.comparator.difficulty
        pilot = partial(
            Auditing(problem, setting, difficulty, self.key).enough_effort, learner, self._least_loss
        )
        return learner._with(oracle=difficulty.oracle(store.decided("effort", pilot) if self.audit else 0))

    def _least_loss(self, sequences: PyTree) -> np.ndarray:
        return (self.comparator.shared or self.comparator.of_seeds(sequences))["best_losses"][..., -1]

    def _described(self, learner: Learner, setting: Setting) -> dict[str, Any]:
        domain, (high, low) = setting.domain, jax.random.key_data(self.key).tolist()
        described = {"learner": type(learner).__name__, **learner.describe(setting)}
        if setting.lipschitz is not None:
            described |= {"lipschitz": setting.lipschitz, "lipschitz_source": lipschitz_source(self.problem)}
        if isinstance(domain, Finite):
            described["actions"] = domain.members.shape[1]
        for name, values in (("widths", np.asarray(domain.widths)), ("slopes", np.asarray(setting.slopes))):
            described[name] = values.tolist() if np.ptp(values) else float(values.flat[0])
        return described | {
            "domain": type(domain).__name__,
            "dim": domain.dim,
            "l1_diameter": float(domain.l1_diameter),
            "sampled_range": self.comparator.sampled_range,
            "adaptive": self.problem.adversary.adaptive,
            "proof": self.comparator.proof,
            "key": high << 32 | low,
            "precision": str(checks.float_type()),
            "device": jax.local_devices()[0].device_kind,
            **_VERSIONS,
        }


def _audited(run: Run, learner: Leader, outcome: Outcome, counted: bool) -> Outcome:
    seeds = len(outcome.losses)

    def compute(first: int, count: int, device: Any) -> Rows:
        audit = Auditing(run.problem, run.setting, run.comparator.difficulty, run.key).of_run(
            learner, seeds, counted
        )
        return {name: values[None] for name, values in vars(audit).items()}

    (rows,) = run.gather(Work(f"audit-of-{seeds}", 1, 1, compute))
    return outcome._replace(
        audit=Audit(**{name: values[0] for name, values in rows.items()}),
        settings=outcome.settings | {"oracle_source": "effort chosen by a pilot" if counted else "given"},
    )


def warn_of_width(result: Result, tolerance: float | None) -> None:
    """Say so if what more draws do not shrink is most of the interval, or keeps it above the tolerance."""
    half_width, message = result.total_loss.half_width, None
    if result.strata is None:
        bias = result.oracle_bias()
        misses = max(-bias.low, bias.high)
    else:
        misses = 0.0 if result.audit is None else result.strata.allowance.sum()
    if tolerance is not None and result.strata is not None and half_width > 1.001 * tolerance:
        message = (
            f"the half-width is {half_width:.2g}, above the tolerance. "
            "What is left is rounding or the search's misses"
        )
    elif result.sampler_shifts is not None:
        if (behind := lag(result.sampler_shifts)[-1]) > NEGLIGIBLE * abs(result.regret.mean):
            message = f"the sampler still lags the density. The interval allows {behind:.2g} more for that"
    elif misses > max(half_width / 2, 2 * NEGLIGIBLE * abs(result.regret.mean), tolerance or 0):
        message = (
            "the search still misses minima at its greatest effort. "
            f"The interval allows {misses:.2g} for those misses"
        )
    if message:
        warnings.warn(f"{result.name}: {message}, which more draws do not shrink", stacklevel=7)
