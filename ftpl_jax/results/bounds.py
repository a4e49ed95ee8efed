"""Which of `theory`'s bounds apply to a stored result."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ftpl_jax import theory
from ftpl_jax._core import checks
from ftpl_jax.results.audit import Audit

Curves = dict[str, np.ndarray]

_DETERMINISTIC = ("FTL", "FTRL", "OGD", "OMD", "OptimisticOGD")


def bounds(
    settings: Mapping[str, Any], checkpoints: np.ndarray, audit: Audit | None, lipschitz: float | None = None
) -> Curves:
    """Every bound on the expected regret that applies, by label, at the checkpoints.

    Labels that begin with "worst case" are lower bounds: some sequence forces that much, though this one may
    not. The others are upper bounds. A label names any condition that the run did not check.
    """
    if "widths" not in settings:
        raise ValueError("this result was stored without its domain, which the bounds need; run it again")
    run = _Run(settings, np.asarray(checkpoints), lipschitz)
    curves = run.upper(audit) | run.worst_case()
    return {label + ", L estimated" * run.estimated: curve for label, curve in curves.items()}


def worth_drawing(curves: Curves, settings: Mapping[str, Any], checkpoints: np.ndarray) -> Curves:
    """The curves with NaN wherever they exceed t times the loss's range, as no regret can.

    A curve that is above it everywhere is left out.
    """
    ceiling = _loss_range(settings) * np.asarray(checkpoints)
    return {
        label: np.where(curve <= ceiling, curve, np.nan)
        for label, curve in curves.items()
        if (curve <= ceiling).any()
    }


def _loss_range(settings: Mapping[str, Any]) -> float:
    """The least that is known of one round's range."""
    ranges = [settings.get("sampled_range"), settings.get("loss_range")]
    if settings.get("lipschitz") and "l1_diameter" in settings:
        ranges.append(settings["lipschitz"] * settings["l1_diameter"])
    # A sample that met no change in the loss says nothing about its range.
    return min((size for size in ranges if size is not None and size > 0), default=np.inf)


class _Run:
    def __init__(self, settings: Mapping[str, Any], checkpoints: np.ndarray, lipschitz: float | None) -> None:
        self.settings, self.checkpoints, self.learner = settings, checkpoints, settings["learner"]
        self.dim, self.domain = settings["dim"], settings["domain"]
        self.widths = np.broadcast_to(np.asarray(settings["widths"], float), self.dim)
        given = lipschitz is not None
        self._lipschitz = checks.positive("lipschitz", lipschitz) if given else settings.get("lipschitz")
        self._slopes = 1.0 if given else np.asarray(settings.get("slopes", 1.0))
        self.estimated = not given and settings.get("lipschitz_source", "given") != "given"

    @property
    def lipschitz(self) -> float:
        if self._lipschitz is None:
            raise ValueError(
                "the bounds need one round's Lipschitz constant: give the Problem a lipschitz, "
                "or call bounds(lipschitz=...)"
            )
        return self._lipschitz

    def upper(self, audit: Audit | None) -> Curves:
        settings = self.settings
        safe = settings.get("resample", True) or not settings["adaptive"]
        if not (self.learner in ("FTPL", "OFTPL", "Hedge") and settings["constant_rate"] and safe):
            return {}
        if self.learner == "Hedge" or (self.learner, settings["noise"]) == ("FTPL", "Gumbel"):
            return self._hedge()
        if self.learner == "OFTPL" and not settings["guess_averages_losses"]:
            return {}  # nothing bounds the guess's error
        if "density" not in settings or "reach" not in settings:
            return {}
        if audit is not None:
            return self._perturbed(_mean_gaps(audit, self.checkpoints), *audit.alpha_beta)
        if settings["oracle"].startswith("Degraded"):
            return {}
        caveat = "" if settings.get("method") in ("law", "sobol") else ", if the oracle is exact"
        exact = self._perturbed(np.zeros(len(self.checkpoints)), 0, 0)
        return {label + caveat: curve for label, curve in exact.items()}

    def worst_case(self) -> Curves:
        curves = {}
        if self.domain == "Box":
            signs = theory.random_signs_regret(self.checkpoints, self.dim, self.widths.mean(), self.lipschitz)
            curves["worst case for any learner"] = signs
        if self.learner in _DETERMINISTIC and self.domain in ("Ball", "Box", "Simplex"):
            tents = theory.deterministic_lower_bound(self.checkpoints, self.widths.max(), self.lipschitz)
            curves["worst case for a deterministic learner"] = tents
        return curves

    def _perturbed(self, gaps: np.ndarray, alpha: float, beta: float) -> Curves:
        settings, eta, lipschitz = self.settings, self.settings["eta"], self.lipschitz
        guess_errors = 2 * lipschitz if self.learner == "OFTPL" else None
        derived = partial(
            theory.derived_bound,
            eta=eta,
            widths=self.widths,
            lipschitz=lipschitz * self._slopes,
            density=settings["density"],
            reach=settings["reach"],
            guess_errors=guess_errors,
        )
        curves = {"derived bound": self._curve_with_gaps(derived, gaps)}
        if "curvature" in settings and np.ndim(eta) == 0:
            finite = partial(
                theory.finite_bound,
                eta=eta,
                lipschitz=lipschitz,
                curvature=settings["curvature"],
                noise_cost=settings["noise_cost"],
                guess_errors=guess_errors,
            )
            curves["bound for a finite set"] = self._curve_with_gaps(finite, gaps)
        if (self.learner, settings["noise"]) == ("FTPL", "Exponential") and np.ndim(eta) == 0:
            curves["Suggala and Netrapalli's bound"] = self._curve(
                lambda t: theory.sn_bound(t, eta, self.dim, self.widths.max(), lipschitz, alpha, beta)
            )
        return curves

    def _hedge(self) -> Curves:
        settings, eta = self.settings, self.settings["eta"]
        loss_range = settings.get("loss_range") or self.lipschitz * settings["l1_diameter"]
        if self.domain == "Finite":
            finite = partial(
                theory.finite_hedge_bound, eta=eta, actions=settings["actions"], loss_range=loss_range
            )
            return {"Hedge's bound": self._curve(finite)}
        if self.domain != "Box":
            return {}
        side = settings.get("grid_side", np.inf)
        curve = theory.hedge_bound(
            self.checkpoints, eta, self.dim, self.widths.mean(), self.lipschitz, loss_range, side
        )
        exact = "grid_side" in settings or settings.get("method") == "law"
        return {"Hedge's bound" if exact else "Hedge's bound, if the sampler is exact": curve}

    def _curve(self, bound: Callable[[int], float]) -> np.ndarray:
        return np.array([self._restarted(bound, t) for t in self.checkpoints])

    def _curve_with_gaps(self, bound: Callable[..., float], gaps: np.ndarray) -> np.ndarray:
        spans = zip(self.checkpoints, gaps, strict=True)
        return np.array([self._restarted(partial(bound, gap=gap), t) for t, gap in spans])

    def _restarted(self, bound: Callable[[int], float], rounds: int) -> float:
        """Regret is at most the sum of the regrets between restarts."""
        length = min(self.settings.get("restart", rounds), rounds)
        stretches, rest = divmod(int(rounds), length)
        return stretches * bound(length) + (bound(rest) if rest else 0)


def _mean_gaps(audit: Audit, checkpoints: np.ndarray) -> np.ndarray:
    """The oracle's mean gap up to each checkpoint, where a sampled round stands for its stretch."""
    ends = np.cumsum(audit.strides)
    return (
        np.interp(checkpoints, np.r_[0, ends], np.r_[0, np.cumsum(audit.gaps.mean(0) * audit.strides)])
        / checkpoints
    )
