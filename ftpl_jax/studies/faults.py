"""Errors that name their place in a study file."""

import contextlib
import difflib
from collections.abc import Collection, Iterator


class StudyError(ValueError):
    """A study that cannot be run as written."""


def unknown(place: str, what: str, word: str, known: Collection[str]) -> StudyError:
    nearest = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    hint = f"; did you mean {nearest[0]}?" if nearest else "."
    return StudyError(f"{place}: unknown {what} {word!r}{hint} Known here: {', '.join(known) or 'none'}")


def in_words(error: BaseException) -> str:
    """The package's own messages stand alone. Any other needs its type to make sense."""
    plain = isinstance(error, OSError | TypeError | ValueError)
    return str(error) if plain else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def blame(place: str) -> Iterator[None]:
    try:
        yield
    except StudyError:
        raise
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        raise StudyError(f"{place}: {in_words(error)}" if place else in_words(error)) from error
