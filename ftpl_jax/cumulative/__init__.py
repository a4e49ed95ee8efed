"""The sum of past losses, as something an oracle can evaluate."""

from ftpl_jax.cumulative.history import History
from ftpl_jax.cumulative.objective import Extended, Objective, Past
from ftpl_jax.cumulative.table import Table

__all__ = ["Extended", "History", "Objective", "Past", "Table"]
