"""The `ftpl-jax` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ftpl_jax.studies.oracle_study import run_oracle_study
from ftpl_jax.studies.run import run_study
from ftpl_jax.studies.schema import bundled_studies


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.command(options)
    except (OSError, TypeError, ValueError) as error:
        print(f"ftpl-jax: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ftpl-jax: interrupted", file=sys.stderr)
        return 130
    return 0


def _run(options: argparse.Namespace) -> None:
    print(run_study(options.study, options.out, options.overwrite, progress=not options.quiet))
    print(f"Wrote summary.csv, regret.png and results/ to {options.out}")


def _oracles(options: argparse.Namespace) -> None:
    for title, benchmark in run_oracle_study(
        options.study, options.out, options.overwrite, not options.quiet
    ):
        print(title, benchmark, "", sep="\n", flush=True)
    print(f"Wrote oracles.csv and a plot for each problem to {options.out}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ftpl-jax", description="Regret studies of online non-convex learners."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("out"), help="where to write (default: out)"
    )
    common.add_argument("--overwrite", action="store_true", help="replace other output in DIR")
    common.add_argument("--quiet", action="store_true", help="show no progress bar")
    studies = f"a TOML file, or one of: {', '.join(bundled_studies())}"

    run = commands.add_parser(
        "run", parents=[common], help="run a study and write its summary, plot and results"
    )
    run.add_argument("study", metavar="STUDY", help=studies)
    run.set_defaults(command=_run)
    oracles = commands.add_parser(
        "oracles", parents=[common], help="benchmark oracles' accuracy against their speed"
    )
    oracles.add_argument(
        "study", metavar="STUDY", nargs="?", help=f"{studies} (default: the whole catalogue)"
    )
    oracles.set_defaults(command=_oracles)
    return parser
