"""What a simulation found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ftpl_jax.components import PyTree
from ftpl_jax.oracles import Minimum
from ftpl_jax.results import plots, storage
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One learner's run over many seeds. Regret is against the sequence that each seed really met.

    Attributes:
        name: The learner's label.
        checkpoints: The numbers of rounds after which the curves were taken; the last is T.
        losses: The learner's cumulative loss, `[seeds, checkpoints]`.
        best_losses: The least cumulative loss found for each prefix, `[checkpoints]`.
        best_action: The action that has it at T.
        settings: What was fixed before play, and where it came from.
        lower_bound: A proved bound below the least cumulative loss at T, or None.
        audit: What a stronger search says about the learner's oracle.
        actions: With `record_actions=True`, every action, with leading axes `[seeds, rounds]`.

    Where seeds have their own sequences, `best_losses`, `best_action` and `lower_bound` get a seed axis.
    """

    name: str
    checkpoints: np.ndarray
    losses: np.ndarray
    best_losses: np.ndarray
    best_action: PyTree
    settings: dict[str, Any]
    lower_bound: Any = None
    audit: Audit | None = None
    actions: PyTree = None

    @property
    def seeds(self) -> int:
        return len(self.losses)

    @property
    def rounds(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def regrets(self) -> np.ndarray:
        """Each seed's cumulative regret after all rounds."""
        return self.losses[:, -1] - self.best_losses[..., -1]

    @property
    def regret(self) -> Estimate:
        """The expected cumulative regret R."""
        return Estimate(*(float(part[-1]) for part in self.curve))

    @property
    def average_regret(self) -> Estimate:
        """R / T, the form that the papers on FTPL state."""
        return Estimate(*(part / self.rounds for part in self.regret))

    @property
    def total_loss(self) -> Estimate:
        """The learner's expected cumulative loss."""
        return Estimate.of(self.losses[:, -1]).allowing_for(self.oracle_bias())

    @cached_property
    def curve(self) -> Estimate:
        """The cumulative regret at each checkpoint, against the best action for that prefix."""
        bias = Estimate(*np.transpose([self.oracle_bias(rounds) for rounds in self.checkpoints]))
        curve = Estimate.of(self.losses - self.best_losses).allowing_for(bias)
        curve.high[-1] += self.bracket or 0
        return curve

    @property
    def bracket(self) -> float | None:
        """The most that the comparator's mean loss can exceed the minimum by, or None if unproved."""
        return (
            None if self.lower_bound is None else float(np.mean(self.best_losses[..., -1] - self.lower_bound))
        )

    def oracle_bias(self, rounds: float = np.inf) -> Estimate:
        """The audit's shift over the first so many rounds, as the intervals allow for it.

        It is 0 for an oracle that the user chose: then the regret with that oracle is what is estimated.
        """
        if self.audit is None or self.settings["oracle_source"] == "given":
            return Estimate(0.0, 0.0, 0.0, 0.0)
        return self.audit.shift_within(rounds)

    @property
    def comparator(self) -> Minimum:
        """The best fixed action found in hindsight, and its cumulative loss."""
        numbers = self.best_losses[..., -1], self.lower_bound
        return Minimum(
            self.best_action, *jax.tree.map(lambda part: part if np.ndim(part) else float(part), numbers)
        )

    def quantiles(self, levels: float | Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95)) -> np.ndarray:
        """Quantiles over seeds of the cumulative regret."""
        return np.quantile(self.regrets, levels)

    def plot(self, ax: "Axes | None" = None, *, average: bool = False) -> "Axes":
        """Draw the regret curve, R or R / t, with its interval and the spread of the seeds."""
        spread = np.quantile(self.losses - self.best_losses, (0.05, 0.95), axis=0)
        return plots.regret_curves({self.name: self.curve}, self.checkpoints, ax, average, spread)

    def save(self, path: str | Path) -> None:
        """Write a NetCDF file that `fj.load` and xarray read."""
        storage.write(Path(path), vars(self))

    def __repr__(self) -> str:
        low, median, high = self.quantiles((0.05, 0.5, 0.95))
        rows = {
            "regret": f"{self.regret}  (95% interval)",
            "regret / T": str(self.average_regret),
            "total loss": str(self.total_loss),
            "single seeds": f"regret {low:.4g} (5%), {median:.4g} (median), {high:.4g} (95%)",
            "comparator": self._comparator_text(),
            "": self.proof,
        }
        for label, name in (("eta", "eta"), ("L", "lipschitz")):
            if name in self.settings:
                rows[label] = f"{self.settings[name]:.4g}, {self.settings.get(f'{name}_source', 'given')}"
        rows |= {name: self.settings[name] for name in ("guess", "noise", "oracle") if name in self.settings}
        if self.audit is not None:
            rows["oracle"] += f", {self.settings['oracle_source']}"
            rows["audit"] = str(self.audit)
        heading = f"{self.name}: {self.rounds:,} rounds, {self.seeds:,} seeds"
        return "\n".join([heading, *(f"  {label:14}{text}" for label, text in rows.items())])

    @property
    def proof(self) -> str:
        """What is known of the comparator, in words."""
        method = self.settings.get("proof", "no proof was tried")
        if self.bracket is None:
            return f"the best found, not proved ({method}): the true regret may be higher"
        return f"within {self.bracket:.2g} of the minimum ({method}); the interval takes that in"

    def _comparator_text(self) -> str:
        point, value, _ = self.comparator
        if np.ndim(value):
            return f"one per seed, with total loss {Estimate.of(value)}"
        vector = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(point)])
        shown = ", ".join(f"{entry:.4g}" for entry in vector[:6]) + (", ..." if len(vector) > 6 else "")
        return f"total loss {value:.7g} at [{shown}]"


def load(path: str | Path) -> Result:
    """Read a result written by `Result.save` or by `ftpl-jax run`."""
    return Result(**storage.read(Path(path)))
