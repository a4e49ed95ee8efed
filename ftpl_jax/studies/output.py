"""A study's output folder."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ftpl_jax.results.export import as_text, draw  # noqa: F401
from ftpl_jax.results.result import Result

_MANIFEST, _SUMMARY, PLOT = "study.json", "summary.csv", "regret.png"


def result_file(position: int, name: str) -> str:
    slug = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII).strip("-.")[:60]
    return f"results/{position:02}-{slug or 'learner'}.nc"


def check_free(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Refuse to replace anything but the output of the very same study."""
    taken = [name for name in (_MANIFEST, _SUMMARY, PLOT, *manifest["files"]) if (folder / name).exists()]
    if taken and (_MANIFEST not in taken or (folder / _MANIFEST).read_bytes() != _as_json(manifest)):
        raise FileExistsError(
            f"{folder / taken[0]} comes from another study, or from other settings, loss or data; "
            "choose another --out, or pass --overwrite"
        )


def write(
    folder: Path, manifest: Mapping[str, Any], labels: Sequence[str], results: Sequence[Result]
) -> None:
    """Store the newest of `results`, and bring the summary up to date with all of them."""
    (folder / "results").mkdir(exist_ok=True)
    results[-1].save(folder / manifest["files"][len(results) - 1])
    (folder / _MANIFEST).write_bytes(_as_json(manifest))
    rows = list(map(_summary_row, labels, results, manifest["files"]))
    with (folder / _SUMMARY).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def _as_json(manifest: Mapping[str, Any]) -> bytes:
    return json.dumps(manifest, indent=2).encode() + b"\n"


def _summary_row(label: str, result: Result, file: str) -> dict[str, Any]:
    regret = result.regret
    return {
        "learner": as_text(label),
        "kind": result.settings["learner"].lower(),
        "eta": result.settings.get("eta", ""),
        "eta_source": result.settings.get("eta_source", ""),
        "rounds": result.rounds,
        "seeds": result.seeds,
        "regret": regret.mean,
        "stderr": regret.stderr,
        "low": regret.low,
        "high": regret.high,
        "average_regret": result.average_regret.mean,
        "total_loss": result.total_loss.mean,
        "comparator_loss": result.comparator.value,
        "comparator_lower_bound": result.comparator.lower_bound,
        "oracle": result.settings["oracle"],
        "oracle_mean_gap": result.audit.mean_gap if result.audit else "",
        "file": file,
    }
