"""The stages of a run, from the checks to the result. docs/architecture.md follows them."""

import contextlib
import os
import warnings
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax.learners import Learner
from ftpl_jax.learners.base import analysis_condition
from ftpl_jax.oracles.kernel import one_blas_thread
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting, checkpoints
from ftpl_jax.results.estimate import Measured
from ftpl_jax.results.result import Result
from ftpl_jax.results.storage import as_plain
from ftpl_jax.runtime.chunk_store import ChunkStore, Rows
from ftpl_jax.runtime.streams import root_key
from ftpl_jax.simulation.audits.oracle import NEGLIGIBLE
from ftpl_jax.simulation.audits.sampler import lag
from ftpl_jax.simulation.comparators.comparator import Comparator
from ftpl_jax.simulation.estimators.choice import check_method, estimator_for
from ftpl_jax.simulation.learner_code import LearnerCode
from ftpl_jax.simulation.lipschitz import lipschitz_source, setting_for
from ftpl_jax.simulation.measuring import MeasureSet
from ftpl_jax.simulation.options import Options
from ftpl_jax.simulation.rounding import Rounding
from ftpl_jax.simulation.run import Outcome, Run

_NOT_THE_CALLER = (f"{Path(__file__).parents[1]}{os.sep}", contextlib.__file__.removesuffix(".py"))
_VERSIONS = {"ftpl_jax": version("ftpl-jax"), "jax": jax.__version__}


class Experiment:
    """What several learners share: the checked problem, the key and the comparator.

    Of `options` it reads those that `shared_options` names. The others may differ from run to run.
    """

    @one_blas_thread()
    def __init__(self, problem: Problem, learners: Collection[Learner], options: Options) -> None:
        checks.instance("problem", problem, Problem, "fj.Problem(loss, domain, data)")
        for learner in learners:
            checks.instance("learner", learner, Learner, "fj.FTPL(eta=0.1)")
        check_method(options.method)
        self.problem = problem.checked()
        self.key = root_key(options.key)
        self.comparator = Comparator(self.problem, learners, options.comparator, self.key, options.switches)
        self._learner_code = LearnerCode()

    @staticmethod
    def shared_options(options: Options) -> tuple[Any, ...]:
        return options.key, options.comparator, options.switches

    @one_blas_thread()
    def run(
        self, name: str, learner: Learner, options: Options, progress: bool, store: ChunkStore | None = None
    ) -> Result:
        run = self.begin(learner, options, store or ChunkStore())
        if progress:
            run = run._replace(bar_title=name)
        settings = self._settings(run)
        estimator = estimator_for(run)
        outcome = estimator.estimate(run)
        result = self._result(name, run, outcome, settings | {"method": estimator.name} | outcome.settings)
        _warn_of_width(result, options.tolerance)
        return result

    def begin(self, learner: Learner, options: Options, store: ChunkStore) -> Run:
        """Trace the user's code as it is now, and estimate L if the learner needs it."""
        learner = learner.checked(self.problem.setting)
        problem = self.problem._with_code(self._learner_code.fingerprint(self.problem, learner))
        measures = MeasureSet.of(options.measures, learner, problem.setting) if options.measures else None

        def estimate() -> list[Any]:
            setting = setting_for(problem, learner, self.key)
            return [setting.lipschitz, np.asarray(setting.slopes).tolist()]

        lipschitz, slopes = store.decided("lipschitz", estimate)
        setting = problem.setting._with(
            lipschitz=lipschitz, slopes=np.array(slopes) if np.ndim(slopes) else slopes
        )
        return Run(problem, learner, setting, self.key, self.comparator, options, measures, store)

    def _result(self, name: str, run: Run, outcome: Outcome, settings: dict[str, Any]) -> Result:
        """Set the learner's losses beside the comparator's."""
        total = outcome.total_loss
        best = outcome.own_comparators or self.comparator.beside(total.half_width, total.mean)
        if np.isneginf(best.get("lower_bound", 0)).any():  # an endless interval would say nothing
            best = {part: values for part, values in best.items() if part != "lower_bound"}
            settings["proof"] = f"{self.comparator.proof} finds no bound"
        domain = self.problem.domain
        return Result(
            name=name,
            checkpoints=checkpoints(self.problem.rounds),
            losses=outcome.losses,
            best_losses=best["best_losses"],
            best_action=domain.unflatten(best["best_point"]),
            settings={part: as_plain(value) for part, value in settings.items()},
            lower_bound=best.get("lower_bound"),
            audit=outcome.audit,
            actions=None if outcome.actions is None else domain.unflatten(outcome.actions),
            strata=outcome.strata,
            dynamic_loss=best.get("dynamic_loss"),
            switching_losses=best.get("switching_losses"),
            sampler_shifts=outcome.sampler_shifts,
            margins=np.zeros((2, 1)) + outcome.margins + self._rounding(outcome, best),
            measured=_measured(run, outcome),
        )

    def _rounding(self, outcome: Outcome, best: Rows) -> np.ndarray:
        """A bound, at each checkpoint, on what rounding did to the learner's and the comparator's losses."""
        rounding = self.comparator.rounding
        sides = 1
        if self.comparator.shared is None:  # then the comparator is scored in float32 too
            rounding = Rounding(self.comparator.sequence)
            sides = 2
            rounding.look_near(best["best_point"][0])
        bound = rounding.rescored_error if outcome.is_rescored else rounding.plain_error
        if outcome.is_rescored and "lower_bound" not in best:  # no bracket shows where the search stopped
            bound = bound + rounding.resolution
        if outcome.strata is None:  # which would have its own allowance for the losses' last places
            bound = bound + _last_places(outcome.losses)
        return sides * bound

    def _settings(self, run: Run) -> dict[str, Any]:
        """What was fixed before play, and where it came from."""
        learner = run.learner
        setting = run.setting
        domain = setting.domain
        settings = {"learner": type(learner).__name__, **learner.describe(setting)}
        settings |= _stated_bounds(learner, setting)
        if setting.lipschitz is not None:
            settings |= {"lipschitz": setting.lipschitz, "lipschitz_source": lipschitz_source(self.problem)}
        if (listed := domain.listed_actions) is not None:
            settings["actions"] = listed.shape[1]
        for name, values in (("widths", np.asarray(domain.widths)), ("slopes", np.asarray(setting.slopes))):
            settings[name] = values.tolist() if np.ptp(values) else float(values.flat[0])
        if run.options.tolerance is not None:
            settings["tolerance"] = float(run.options.tolerance)
        high, low = jax.random.key_data(self.key).tolist()
        return settings | {
            "domain": type(domain).__name__,
            "geometry": domain.geometry,
            "dim": domain.dim,
            "l1_diameter": float(domain.l1_diameter),
            "sampled_range": self.comparator.sampled_range,
            "adaptive": self.problem.adversary.adaptive,
            "comparator": self.comparator.search,
            "proof": self.comparator.proof,
            "key": high << 32 | low,
            "precision": str(checks.float_type()),
            "device": jax.local_devices()[0].device_kind,
            **_VERSIONS,
        }


def _stated_bounds(learner: Learner, setting: Setting) -> dict[str, Any]:
    """What `Result.bounds` needs from the learner, as plain data."""
    stated: dict[str, Any] = {"analysed_as": learner.analysed_as}
    if condition := analysis_condition(learner):
        stated["analysis_condition"] = condition
    rounds = checkpoints(setting.rounds)
    for label, bound in learner.regret_bounds(setting, rounds).items():
        if np.shape(bound) not in ((), rounds.shape):
            raise ValueError(
                f"the bound {label!r} has shape {np.shape(bound)}, and rounds has {rounds.shape}"
            )
        stated.setdefault("regret_bounds", {})[str(label)] = np.broadcast_to(
            np.asarray(bound, float), rounds.shape
        ).tolist()
    return stated


def _measured(run: Run, outcome: Outcome) -> dict[str, Measured]:
    if run.measures is None or outcome.measured is None:
        return {}
    margins = np.zeros((2, 1, 1)) + outcome.measure_margins + _last_places(outcome.measured)
    return {
        name: Measured(outcome.measured[:, curve], margins[:, curve])
        for curve, name in enumerate(run.measures.curves)
    }


def _last_places(sums: np.ndarray) -> np.ndarray:
    """What the last place of each term can add to the seeds' mean sum at each checkpoint."""
    spans = np.diff(sums.mean(0), prepend=0)
    return np.finfo(checks.float_type()).eps * np.abs(spans).cumsum(-1)


def _warn_of_width(result: Result, tolerance: float | None) -> None:
    """Say so if what more draws do not shrink is most of the interval, or keeps it above the tolerance."""
    half_width = result.total_loss.half_width
    message = None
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
        warnings.warn(
            f"{result.name}: {message}, which more draws do not shrink", skip_file_prefixes=_NOT_THE_CALLER
        )
