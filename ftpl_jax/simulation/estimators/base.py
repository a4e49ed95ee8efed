"""The protocol that estimators follow."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ftpl_jax.simulation.run import Outcome, Run


class Estimator(ABC):
    """One way to estimate a learner's expected loss. `method=` chooses one by its `name`."""

    name: ClassVar[str]

    @abstractmethod
    def why_not(self, run: Run) -> str | None:
        """Why it would not be valid for this run, to follow its name in a message; or None."""

    def pays(self, run: Run) -> bool:
        """Whether `method="auto"` should take it where it is valid."""
        return True

    @abstractmethod
    def estimate(self, run: Run) -> Outcome:
        """The losses, with whatever its pilots and audits found."""
