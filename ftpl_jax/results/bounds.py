"""The bounds of a stored result: those of the analysis that its learner named, and the learner's own."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ftpl_jax import theory
from ftpl_jax._core import checks
from ftpl_jax.results.audit import Audit

Curves = dict[str, np.ndarray]
_ANALYSES_BY_CLASS = {
    "FTPL": "FTPL",
    "OFTPL": "OFTPL",
    "Hedge": "Hedge",
    "FTL": "deterministic",
    "FTRL": "deterministic",
    "OGD": "deterministic",
    "OMD": "deterministic",
    "OptimisticOGD": "deterministic",
}


def bounds(
    settings: Mapping[str, Any], checkpoints: np.ndarray, audit: Audit | None, lipschitz: float | None = None
) -> Curves:
    """Every bound on the expected regret that applies, by label, at the checkpoints.

    Labels that begin with "worst case" are lower bounds: some sequence forces that much, though this one may
    not. The others are upper bounds. A label names any condition that the run did not check.
    """
    if "widths" not in settings:
        raise ValueError("this result was stored without its domain, which the bounds need; run it again")
    analysis = _Analysis(_upgraded(settings), np.asarray(checkpoints), lipschitz)
    own = {label: np.asarray(curve) for label, curve in settings.get("regret_bounds", {}).items()}
    if own and lipschitz is None and "lipschitz" not in settings:
        return own
    curves = {label + analysis.condition: curve for label, curve in analysis.upper(audit).items()}
    curves |= analysis.worst_case()
    # The learner's own bounds were computed in the run, so a `lipschitz` given here does not apply to them.
    estimated = _is_estimated(settings)
    return _marked(own, estimated) | _marked(curves, estimated and lipschitz is None)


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


class _Analysis:
    """The bounds of the analysis that a result's learner named, from the result's settings."""

    def __init__(self, settings: Mapping[str, Any], checkpoints: np.ndarray, lipschitz: float | None) -> None:
        self.settings = settings
        self.checkpoints = checkpoints
        self.analysed_as = settings["analysed_as"]
        self.dim = settings["dim"]
        self.geometry = settings["geometry"]
        self.widths = np.broadcast_to(np.asarray(settings["widths"], float), self.dim)
        self.condition = settings.get("analysis_condition", "")
        given = lipschitz is not None
        self._lipschitz = checks.positive("lipschitz", lipschitz) if given else settings.get("lipschitz")
        self._slopes = 1.0 if given else np.asarray(settings.get("slopes", 1.0))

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
        if not (self.analysed_as in ("FTPL", "OFTPL", "Hedge") and settings.get("constant_rate") and safe):
            return {}
        if self.analysed_as == "Hedge" or (self.analysed_as, settings["noise"]) == ("FTPL", "Gumbel"):
            return self._hedge()
        if self.analysed_as == "OFTPL" and not settings["guess_averages_losses"]:
            return {}  # nothing bounds the guess's error
        if "density" not in settings or "reach" not in settings:
            return {}
        if audit is not None:
            return self._perturbed(_mean_gaps(audit, self.checkpoints), *audit.alpha_beta)
        if settings["oracle"].startswith("Degraded"):
            return {}
        is_exact = settings.get("method") == "law" or settings.get("oracle_is_exact")
        caveat = "" if is_exact else ", if the oracle is exact"
        exact = self._perturbed(np.zeros(len(self.checkpoints)), 0, 0)
        return {label + caveat: curve for label, curve in exact.items()}

    def worst_case(self) -> Curves:
        curves = {}
        if self.geometry == "Box":
            signs = theory.random_signs_regret(self.checkpoints, self.dim, self.widths.mean(), self.lipschitz)
            curves["worst case for any learner"] = signs
        if self.analysed_as == "deterministic" and self.geometry in ("Ball", "Box", "Simplex"):
            tents = theory.deterministic_lower_bound(self.checkpoints, self.widths.max(), self.lipschitz)
            curves["worst case for a deterministic learner" + self.condition] = tents
        return curves

    def _perturbed(self, gaps: np.ndarray, alpha: float, beta: float) -> Curves:
        settings = self.settings
        eta = self.settings["eta"]
        lipschitz = self.lipschitz
        guess_errors = 2 * lipschitz if self.analysed_as == "OFTPL" else None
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
        if (self.analysed_as, settings["noise"]) == ("FTPL", "Exponential") and np.ndim(eta) == 0:
            curves["Suggala and Netrapalli's bound"] = self._curve(
                lambda t: theory.sn_bound(t, eta, self.dim, self.widths.max(), lipschitz, alpha, beta)
            )
        return curves

    def _hedge(self) -> Curves:
        settings = self.settings
        eta = self.settings["eta"]
        loss_range = settings.get("loss_range") or self.lipschitz * settings["l1_diameter"]
        if "actions" in settings:
            finite = partial(
                theory.finite_hedge_bound, eta=eta, actions=settings["actions"], loss_range=loss_range
            )
            return {"Hedge's bound": self._curve(finite)}
        if self.geometry != "Box":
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


def _is_estimated(settings: Mapping[str, Any]) -> bool:
    return settings.get("lipschitz_source", "given") != "given"


def _marked(curves: Curves, estimated: bool) -> Curves:
    return {f"{label}, L estimated": curve for label, curve in curves.items()} if estimated else curves


def _loss_range(settings: Mapping[str, Any]) -> float:
    """The smallest of the known values for the range of one round's loss."""
    ranges = [settings.get("sampled_range"), settings.get("loss_range")]
    if settings.get("lipschitz") and "l1_diameter" in settings:
        ranges.append(settings["lipschitz"] * settings["l1_diameter"])
    # A sample that met no change in the loss says nothing about its range.
    return min((size for size in ranges if size is not None and size > 0), default=np.inf)


def _mean_gaps(audit: Audit, checkpoints: np.ndarray) -> np.ndarray:
    """The oracle's mean gap up to each checkpoint, where a sampled round stands for its stretch."""
    ends = np.cumsum(audit.strides)
    return (
        np.interp(checkpoints, np.r_[0, ends], np.r_[0, np.cumsum(audit.gaps.mean(0) * audit.strides)])
        / checkpoints
    )


def _upgraded(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Release 0.1.0 stored only the names of the classes, and chose the bounds by those."""
    if "analysed_as" in settings:
        return settings
    return dict(settings) | {
        "analysed_as": _ANALYSES_BY_CLASS.get(settings["learner"]),
        "geometry": settings["domain"],
    }
