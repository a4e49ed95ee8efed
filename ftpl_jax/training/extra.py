"""The message for a missing optional library."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"language models need {error.name}; install the extra with: pip install 'ftpl-jax[gpt]'"
        ) from error
