"""The files that are made from a folder's records: tables for spreadsheets, and the main plot."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ftpl_jax._core.files import write_bytes
from ftpl_jax.results.export import write_csv
from ftpl_jax.results.result import Result
from ftpl_jax.studies import figures
from ftpl_jax.studies.folder import GAP_PLOT, GAPS, REGRET_PLOT, STRATEGIES, SUMMARY, Folder
from ftpl_jax.studies.records import Record, flat_actions
from ftpl_jax.studies.report import write_report


def write_tables(folder: Folder) -> None:
    if not (records := folder.records):
        return
    rows = [_game_columns(record) if record.is_game else _result_columns(record) for record in records]
    taken = {name for row in rows for name in row}
    for row, record in zip(rows, records, strict=True):
        row |= {
            f"swept_{name}" if name in taken else name: value for name, value in record.stamp.swept.items()
        }
    write_csv(folder.path / SUMMARY, rows)
    if records[0].is_game:
        write_csv(folder.path / GAPS, (row for record in records for row in _gap_rows(record)))
        write_csv(folder.path / STRATEGIES, (row for record in records for row in _strategy_rows(record)))


def write_plots(folder: Folder) -> None:
    if records := folder.records:
        plot = GAP_PLOT if records[0].is_game else REGRET_PLOT
        write_bytes(folder.path / plot, figures.rendered(figures.overview(records), "png"))
    if folder.has_report:  # an old one would show other numbers
        write_report(folder)


def _result_columns(record: Record) -> dict[str, Any]:
    result: Result = record.outcome
    settings, changing = result.settings, {}
    if result.dynamic_loss is not None:
        changing = {
            "switching_regret": result.switching_regret().mean,
            "dynamic_regret": result.dynamic_regret.mean,
        }
    _, least, bound = result.comparator
    return {
        "learner": record.stamp.label,
        "cell": record.stamp.name,
        "kind": settings["learner"].lower(),
        **{name: settings.get(name) for name in ("eta", "eta_source", "method")},
        "rounds": result.rounds,
        "seeds": result.seeds,
        **dict(zip(("regret", "stderr", "low", "high"), result.regret, strict=True)),
        "average_regret": result.average_regret.mean,
        "total_loss": result.total_loss.mean,
        **changing,
        "comparator_loss": np.mean(least),
        "comparator_lower_bound": None if bound is None else np.mean(bound),
        "oracle": settings.get("oracle"),
        "oracle_mean_gap": result.audit.mean_gap if result.audit else None,
        "file": record.file,
    }


def _game_columns(record: Record) -> dict[str, Any]:
    solution = record.outcome
    return {
        "cell": record.stamp.name,
        **{name: getattr(solution, name) for name in ("rounds", "value", "gap")},
        "low": solution.lowers[-1],
        "high": solution.uppers[-1],
        **dict(zip(("proved_low", "proved_high"), solution.proved or (None, None), strict=True)),
        **dict(zip(("x_regret", "y_regret"), solution.regrets, strict=True)),
        "known_value": record.notes["known_value"],
        "file": record.file,
    }


def _gap_rows(record: Record) -> Iterator[dict[str, Any]]:
    solution = record.outcome
    for row in zip(solution.checkpoints, solution.gaps, solution.lowers, solution.uppers, strict=True):
        yield {"cell": record.stamp.name} | dict(zip(("round", "gap", "low", "high"), row, strict=True))


def _strategy_rows(record: Record) -> Iterator[dict[str, Any]]:
    for player, strategy in (("x", record.outcome.x_strategy), ("y", record.outcome.y_strategy)):
        for weight, action in zip(strategy.weights, flat_actions(strategy), strict=True):
            coordinates = {f"coordinate_{number}": value for number, value in enumerate(action, 1)}
            yield {"cell": record.stamp.name, "player": player, "weight": weight} | coordinates
