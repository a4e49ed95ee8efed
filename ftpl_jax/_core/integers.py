"""Arithmetic on whole numbers."""

from typing import Any


def ceil_div(dividend: Any, divisor: Any) -> Any:
    """The quotient rounded up, for integers or integer arrays. It is exact, since it uses no floats."""
    return -(-dividend // divisor)
