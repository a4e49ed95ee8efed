"""Proved ranges of a loss and of its slopes over a box, by interval arithmetic on its program."""

from ftpl_jax._jax.intervals.arithmetic import Interval
from ftpl_jax._jax.intervals.interpreter import NoRuleError, enclose, enclose_at

__all__ = ["Interval", "NoRuleError", "enclose", "enclose_at"]
