"""Errors that name their place in a study file."""

import contextlib
import difflib
from collections.abc import Collection, Iterator

from ftpl_jax._core.checks import in_words


class StudyError(ValueError):
    """A study that cannot be run as written."""


def unknown(place: str, what: str, word: str, known: Collection[str]) -> StudyError:
    nearest = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    hint = f"; did you mean {nearest[0]}?" if nearest else "."
    return StudyError(f"{place}: unknown {what} {word!r}{hint} Known here: {', '.join(known) or 'none'}")


@contextlib.contextmanager
def blame(place: str) -> Iterator[None]:
    try:
        yield
    except StudyError:
        raise
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        raise StudyError(f"{place}: {in_words(error)}" if place else in_words(error)) from error
