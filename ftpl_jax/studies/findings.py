"""Tables of what a study found, for the terminal and for the report."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.display import as_table
from ftpl_jax.results.exponent import fit_exponent
from ftpl_jax.results.result import Result
from ftpl_jax.results.stamps import cell_name
from ftpl_jax.studies.folder import Folder
from ftpl_jax.studies.records import Record, ResultRecord, Table


def grouped[Key: Hashable](
    records: Sequence[Record], key: Callable[[Record], Key]
) -> dict[Key, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def name_without(record: Record, *settings: str) -> str:
    swept = record.stamp.swept
    return cell_name(record.stamp.label, {name: swept[name] for name in swept if name not in settings})


def problem_name(record: Record) -> str:
    """The swept settings that all learners share."""
    return cell_name("", {name: record.stamp.swept[name] for name in record.stamp.shared})


def regret_of(record: Record) -> float:
    return record.outcome.regret.mean


def horizon_settings(records: Sequence[Record]) -> list[str]:
    """The swept settings whose values are the cells' horizons, whatever they are called."""
    return [
        name
        for name in records[0].stamp.shared
        if all(record.stamp.swept.get(name) == record.outcome.rounds for record in records)
    ]


def horizon_series(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Each group of two or more cells that differ in their horizons alone."""
    horizons = horizon_settings(records)
    series = grouped(records, lambda record: name_without(record, *horizons))
    return {name: group for name, group in series.items() if len({r.outcome.rounds for r in group}) > 1}


def exponents(records: Sequence[Record]) -> Table:
    rows: Table = [("cells", "horizons", "exponent of T (95% interval)")]
    for name, group in horizon_series(records).items():
        horizons = [record.outcome.rounds for record in group]
        try:
            fitted = str(fit_exponent(horizons, [record.outcome.regret for record in group]))
        except ValueError as error:
            fitted = f"none: {error}"
        rows.append((name, f"{min(horizons):,} to {max(horizons):,}", fitted))
    return rows


def slopes(records: Sequence[Record]) -> Table:
    return [("cell", "slope"), *((record.stamp.name, _slope(record.outcome)) for record in records)]


def differences(records: Sequence[Record]) -> Table:
    """Each cell against the one with the least regret on the same problem."""
    rows: Table = [("cell", "minus", "difference in regret (95% interval)")]
    for group in grouped(records, problem_name).values():
        best = min(group, key=regret_of)
        for record in group:
            if record is not best:
                difference = Comparison({"a": record.outcome, "b": best.outcome}).difference("a", "b")
                rows.append((record.stamp.name, name_without(best, *best.stamp.shared), str(difference)))
    return rows


def audits(records: Sequence[Record]) -> Table:
    rows: Table = [("cell", "oracle", "audit", "comparator")]
    for record in records:
        result: Result = record.outcome
        audit = str(result.audit or "none")
        rows.append((record.stamp.name, result.settings.get("oracle", "none"), audit, result.proof))
    return rows


def timings(records: Sequence[Record]) -> Table:
    rows: Table = [
        ("cell", "seconds", "chunks computed", "chunks reused", "processes", "device", "key", "versions")
    ]
    for record in records:
        facts = record.facts
        counts = (
            str(facts.get(name, ""))
            for name in ("chunks_added", "chunks_found", "processes", "device", "key")
        )
        versions = f"ftpl_jax {facts['ftpl_jax']}, JAX {facts['jax']}"
        rows.append((record.stamp.name, f"{facts['seconds']:.2f}", *counts, versions))
    return list(zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True))


def gaps_in(folder: Folder) -> Table:
    """The cells that failed or are not finished."""
    assert folder.manifest is not None
    failures = folder.manifest.failures
    done = {record.stamp.name for record in folder.records}
    missing = [name for name in folder.manifest.cells if name in failures or name not in done]
    states = (f"failed: {failures[name]}" if name in failures else "not finished" for name in missing)
    return [("cell", "state"), *zip(missing, states, strict=True)]


def in_text(folder: Folder) -> str:
    """What `ftpl-jax show` prints."""
    records = folder.records
    tables = []
    notes = []
    if records:
        tables.append(records[0].table(records))
    if records and isinstance(records[0], ResultRecord):
        tables.append(exponents(records))
        weakest = max((r.outcome for r in records), key=lambda r: np.inf if r.bracket is None else r.bracket)
        notes.append(f"comparator: {weakest.proof}")
    return "\n\n".join([*(as_table(table) for table in [*tables, gaps_in(folder)] if table[1:]), *notes])


def _slope(result: Result) -> str:
    late = result.checkpoints >= result.rounds / 8
    if late.sum() < 2 or (result.curve.mean[late] <= 0).any():
        return "none: too few rounds, or a regret that is not positive"
    return f"{np.polyfit(np.log(result.checkpoints[late]), np.log(result.curve.mean[late]), 1)[0]:.2f}"
