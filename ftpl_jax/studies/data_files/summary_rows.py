"""Finds rows of totals or means, which must not be played as rounds.

Numbers alone prove nothing, since 1, 2, 3 is data. A summary also has a label unlike those of the other rows.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

_DIGIT = re.compile(r"\d")
_LETTERS = re.compile(r"[^\W\d]{2}")  # one letter, as in W12 or 1e5, makes no word
# Among labels that are free text, such as towns, a summary's label stands out only by its meaning.
_WORDS = re.compile(
    r"\b((sub|grand ?)?tot(al|ale|aal|aux|alt)s?|sum(me|a|ma)?|somm?[ae]?|gesamt\w*|insgesamt"
    r"|razem|toplam|celkem|итого|всего"
    r"|mean|average|avg|mittel(wert)?|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde|среднее)\b"
    r"|合[计計]|[总總総][计計]|平均|합계|평균",
    re.IGNORECASE,
)
_CLOSING_ROWS = 4  # the most rows of totals and means that a table is expected to end with
_MOST_TRIED = 256  # oddly labelled rows to try. Beyond these, only the closing rows are tried
_SUM_SLACK = 0.01  # a total's relative error, since its parts may have been rounded
_MOST_ROUNDING = 0.05  # of a number's size: a 3 is not taken for a rounded 2.6
_TELLING_DIGITS = 5  # a match in this many digits is no accident


def refuse(path: Path, numbers: np.ndarray, labels: Iterable[Sequence[str]]) -> None:
    """Raise an error if any column of `labels` shows that a row is a summary."""
    numbers = _sound_columns(numbers)
    if not numbers.size:
        return
    for column in labels:
        if rows := _summaries(numbers, column):
            others = f" (as are data rows {[row + 1 for row in rows[1:20]]})" if rows[1:] else ""
            raise ValueError(
                f"{path}, data row {rows[0] + 1} is a row of totals or means{others}. "
                "Delete such rows, or set check_totals = false beside file if they are rounds"
            )


def may_end_in_one(numbers: np.ndarray) -> bool:
    """Whether the numbers of the last rows make it worth reading the labels."""
    numbers = _sound_columns(numbers)
    last = range(max(len(numbers) - _CLOSING_ROWS, 2), len(numbers))
    return any(_agreement(numbers[row], numbers[:row], means=True).any() for row in last)


def _summaries(numbers: np.ndarray, labels: Sequence[str]) -> list[int]:
    """The rows that have an odd label, and the sums or means of the ordinary rows above them or of all."""
    unlike = _unlike_labels(labels)
    unlike[-1] |= _is_telling_total(numbers, labels)
    ordinary = np.flatnonzero(~unlike)
    odd = np.flatnonzero(unlike).tolist()
    if not odd or len(ordinary) < 2:
        return []
    del odd[_MOST_TRIED:-_CLOSING_ROWS]
    rounds = numbers[ordinary]
    found = []
    beyond_chance = False
    group_start = 0
    group_end = 0
    for row in odd:
        rounds_above = int(np.searchsorted(ordinary, row))
        if rounds_above != group_end:
            group_start = group_end
            group_end = rounds_above
        # A subtotal sums the rounds since the last one. A row at the top or the bottom may sum them all.
        at_edge = group_end in (0, len(rounds))
        groups = [rounds[group_start:group_end]]
        if at_edge:
            groups.append(rounds)
        # Inside the table, one unlabelled round close to the mean is no surprise.
        means = at_edge or len(odd) > 1
        share = max(_agreement(numbers[row], group, means).mean() for group in groups)
        has_word = bool(_WORDS.search(labels[row]))
        if share >= 0.5 or (share > 0 and has_word):
            found.append(row)
            beyond_chance |= (at_edge and len(odd) <= _CLOSING_ROWS) or has_word
    # Among many rows that merely lack a label, a few agree by chance.
    return found if beyond_chance or 2 * len(found) > len(odd) else []


def _unlike_labels(labels: Sequence[str]) -> np.ndarray:
    """Which labels are of another kind than most.

    Such a label is missing, or is a word among numbers, or occurs once among repeated labels, or is a word
    for a total or a mean.
    """
    if all(map(_DIGIT.search, labels)) and not _LETTERS.search(" ".join(labels)):
        return np.zeros(len(labels), bool)  # as in most columns, which need not be counted
    counts = Counter(labels)
    repeated = 2 * len(counts) <= len(labels) + _CLOSING_ROWS and len(counts) < len(labels)

    def kind(label: str) -> str:
        if not label:
            return "missing"
        if _WORDS.search(label):
            return "a summary's word"
        if _DIGIT.search(label):
            return "words and digits" if _LETTERS.search(label) else "digits"
        return "lone text" if repeated and counts[label] == 1 else "text"

    kinds = {label: kind(label) for label in counts}
    usual = Counter(kinds[label] for label in labels).most_common(1)[0][0]
    return np.array([kinds[label] != usual for label in labels])


def _is_telling_total(numbers: np.ndarray, labels: Sequence[str]) -> bool:
    """Whether a last row with a label in words matches the sums in too many digits for any doubt."""
    last = numbers[-1]
    digits = sum(len(re.sub(r"e.*|\D", "", f"{value:.6g}").strip("0")) for value in last)
    if len(numbers) < 4 or digits < _TELLING_DIGITS or _DIGIT.search(labels[-1]):
        return False
    return bool(np.allclose(last, numbers[:-1].sum(0), rtol=1e-6, atol=0))


def _agreement(row: np.ndarray, group: np.ndarray, means: bool) -> np.ndarray:
    """For each column, whether the row has the group's sum or mean, as far as its digits go."""
    if len(group) < 2:
        return np.zeros(len(row), bool)
    decimals = [len(np.format_float_positional(value, trim="-").partition(".")[2]) for value in row]
    rounding = np.clip(0.501 * 10.0 ** -np.array(decimals), 1e-6 * abs(row), _MOST_ROUNDING * abs(row))
    cancellation = 1e-12 * abs(group).max(0)
    is_sum = abs(row - group.sum(0)) <= np.maximum(rounding, _SUM_SLACK * abs(row)) + cancellation
    is_mean = (abs(row - group.mean(0)) <= rounding) & (np.ptp(group, 0) > 0)
    is_sum &= group.any(0)  # the sum of a column of zeros says nothing
    return is_sum | is_mean if means else is_sum


def _sound_columns(numbers: np.ndarray) -> np.ndarray:
    return numbers[:, np.isfinite(numbers).all(0)]
