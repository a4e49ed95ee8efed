"""Which estimator a run uses."""

from ftpl_jax.simulation.estimators.base import Estimator
from ftpl_jax.simulation.estimators.law import Law
from ftpl_jax.simulation.estimators.seeds import Seeds
from ftpl_jax.simulation.estimators.sobol.estimator import Sobol
from ftpl_jax.simulation.run import Run

# The fastest comes first, and the last is always valid.
ESTIMATORS = {estimator.name: estimator for estimator in (Law(), Sobol(), Seeds())}


def check_method(method: str) -> None:
    if method not in (methods := ("auto", *ESTIMATORS)):
        raise ValueError(f"method must be one of {methods}, got {method!r}")


def estimator_for(run: Run) -> Estimator:
    """The one that was asked for, or else the first that pays and is valid."""
    method = run.options.method
    if method == "auto":
        return next(each for each in ESTIMATORS.values() if each.pays(run) and not each.why_not(run))
    if obstacle := ESTIMATORS[method].why_not(run):
        valid = next(name for name, each in ESTIMATORS.items() if not each.why_not(run))
        raise ValueError(f'method="{method}" {obstacle}; use method="{valid}"')
    return ESTIMATORS[method]
