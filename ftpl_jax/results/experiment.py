"""The stages of a run: checks, comparator, pilots, play and audit."""

import warnings
from collections.abc import Collection
from functools import partial
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
from jax import Array

from ftpl_jax import checks
from ftpl_jax.components import PyTree
from ftpl_jax.domains import Finite
from ftpl_jax.engine.learner_code import LearnerCode
from ftpl_jax.engine.ledger import Ledger, Rows, Work
from ftpl_jax.engine.lipschitz import lipschitz_source, setting_for
from ftpl_jax.engine.rounds import checkpoints
from ftpl_jax.engine.streams import root_key
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.multistart import default_oracle
from ftpl_jax.problem import Problem
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.auditing import audit_run, enough_effort
from ftpl_jax.results.comparator import Comparator
from ftpl_jax.results.faults import raise_first_fault
from ftpl_jax.results.methods.choice import choose_method
from ftpl_jax.results.methods.law import by_law
from ftpl_jax.results.methods.run import Outcome, Run
from ftpl_jax.results.methods.seeds import by_seeds
from ftpl_jax.results.methods.sobol import by_sobol
from ftpl_jax.results.options import Options
from ftpl_jax.results.result import Result
from ftpl_jax.results.storage import as_plain
from ftpl_jax.setting import Setting

_VERSIONS = {"ftpl_jax": version("ftpl-jax"), "jax": jax.__version__}


class Experiment:
    """What the learners of one study share: the problem, the key and the comparator."""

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
        if self.comparator.shared:
            raise_first_fault(problem.rounds, 0, in_domain=self.comparator.shared["bad_loss"])

    def met_by(self, learner: Learner) -> tuple[Problem, Learner]:
        """The problem and the learner, both known by what the user's code does now."""
        learner = learner.checked(self.problem.setting)
        return self.problem._with_code(self._code.fingerprint(self.problem, learner)), learner

    def prepare(self, learner: Learner) -> tuple[Learner, Setting]:
        problem, learner = self.met_by(learner)
        setting = self._setting(problem, learner, Ledger())
        return self._with_effort(problem, learner, setting, Ledger()), setting

    def run(self, name: str, given: Learner, options: Options, ledger: Ledger | None = None) -> Result:
        ledger, domain = ledger or Ledger(), self.problem.domain
        problem, given = self.met_by(given)
        setting = self._setting(problem, given, ledger)
        described = self._described(given, setting)
        run = Run(name, problem, given, setting, self.key, self.comparator, self.audit, options, ledger)
        method = ledger.decided("method", partial(choose_method, run))
        if method["name"] == "seeds":
            learner = self._with_effort(problem, given, setting, ledger)
            described |= learner.describe(setting)
            # A comparator per seed is a light search, which must keep ahead of the pilot's choice.
            own = None if self.comparator.shared else self._comparator_for([*self._learners, learner])
            run = run._replace(learner=learner, comparator=own or self.comparator)
            outcome = by_seeds(run)
        else:
            outcome = (by_law if method["name"] == "law" else by_sobol)(run, method["side"])
        if self.audit and isinstance(run.learner, Leader) and (outcome.strata is None or run.learner.oracle):
            outcome = _audited(run, run.learner, outcome, counted=run.learner is not given)
        best = outcome.own_comparators or self.comparator.shared or {}
        described |= {"method": method["name"], "comparator": str(run.comparator.oracle)}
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
            **{part: best.get(part) for part in ("lower_bound", "dynamic_loss", "switching_losses")},
        )
        if asked and outcome.strata and result.total_loss.half_width > 1.001 * asked["tolerance"]:
            warnings.warn(
                f"{name}: the half-width is {result.total_loss.half_width:.2g}, above the tolerance. "
                "What is left is rounding or the search's misses, which more draws do not shrink",
                stacklevel=5,
            )
        return result

    def _setting(self, problem: Problem, learner: Learner, ledger: Ledger) -> Setting:
        def estimate() -> list[Any]:
            setting = setting_for(problem, learner, self.key)
            return [setting.lipschitz, np.asarray(setting.slopes).tolist()]

        lipschitz, slopes = ledger.decided("lipschitz", estimate)
        return problem.setting._with(
            lipschitz=lipschitz, slopes=np.array(slopes) if np.ndim(slopes) else slopes
        )

    def _with_effort(self, problem: Problem, learner: Learner, setting: Setting, ledger: Ledger) -> Learner:
        if not (self.audit and isinstance(learner, Leader) and learner.oracle is None):
            return learner
        pilot = partial(enough_effort, problem, learner, setting, self.key, self._least_loss)
        return learner._with(oracle=default_oracle(ledger.decided("effort", pilot)))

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
        audit = audit_run(run.problem, learner, run.setting, run.key, seeds, counted)
        return {name: values[None] for name, values in vars(audit).items()}

    (rows,) = run.gather(Work(f"audit-of-{seeds}", 1, 1, compute))
    return outcome._replace(
        audit=Audit(**{name: values[0] for name, values in rows.items()}),
        settings=outcome.settings | {"oracle_source": "effort chosen by a pilot" if counted else "given"},
    )
