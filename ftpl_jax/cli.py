"""The `ftpl-jax` command. Each command imports what it needs, so that the help answers at once."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from ftpl_jax._core.interrupts import interruptible
from ftpl_jax.studies.library import STARTER, locate
from ftpl_jax.training import command as hints

if TYPE_CHECKING:
    from ftpl_jax.studies.folder import Folder

_CACHE_BYTES = 2**30


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 after any error or failed cell, and 130 after an interrupt."""
    options = _parser().parse_args(arguments)
    if arguments is None:  # the process is ours, and not a caller's
        _keep_compiled_programs()
    try:
        with interruptible():
            options.command(options)
    except BrokenPipeError:  # such as `ftpl-jax list | head`
        return 1
    except (ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        print(f"ftpl-jax: {str(error) or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ftpl-jax: interrupted", file=sys.stderr, flush=True)
        if arguments is None:
            sys.stdout.flush()
            os._exit(130)  # XLA may still be compiling on a thread of its own, and would crash Python's exit
        return 130
    return 0


def _keep_compiled_programs() -> None:
    """JAX reads these variables when it is imported. The user's own values stand."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(user_cache_path("ftpl-jax") / "compiled")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    # On loading a program that this very machine compiled, XLA logs pages about a mismatch that is none.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def _run(options: argparse.Namespace) -> None:
    path = locate(options.study)
    address = (options.coordinator, options.processes, options.process)
    if None in address and any(part is not None for part in address):
        raise ValueError("give all of --coordinator, --processes and --process, or none")
    if options.dry_run:
        from ftpl_jax.studies.dry_run import dry_run

        for paragraph in dry_run(path, options.out, options.overwrite):
            print(paragraph, flush=True)
        return
    from ftpl_jax.runtime import team
    from ftpl_jax.studies import findings
    from ftpl_jax.studies.run import run_study

    if options.distributed or options.coordinator:
        team.join(*address)
    advice = "What was finished is kept, and the same command goes on from there"
    try:
        folder, failures = run_study(path, options.out, options.overwrite, progress=not options.quiet)
    except team.LostProcessError as error:
        print(f"ftpl-jax: {error}. {advice}", file=sys.stderr, flush=True)
        os._exit(1)  # JAX would wait minutes for the lost process to leave with it
    except OSError as error:
        raise OSError(f"{error}. {advice}") from error
    if folder and folder.records:
        print(findings.in_text(folder))
        print(f"\nWrote {options.out / 'summary.csv'}. For a report: ftpl-jax report {options.out}")
    if failures:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        if folder and folder.manifest and folder.manifest.outdated:
            reasons += "\nThe results to be overwritten are set aside, and come back if you undo the change"
        cells = "cells" if len(failures) > 1 else "cell"
        raise ValueError(f"{len(failures)} {cells} failed:{reasons}")


def _stored(path: Path) -> "Folder":
    from ftpl_jax.results.stamps import MANIFEST
    from ftpl_jax.studies.folder import Folder

    if (folder := Folder(path)).manifest is None:
        raise ValueError(f"{path} is not the output of a study: it has no {MANIFEST} from `ftpl-jax run`")
    return folder


def _show(options: argparse.Namespace) -> None:
    from ftpl_jax.results.loading import load
    from ftpl_jax.studies.findings import in_text

    print(load(options.folder) if options.folder.is_file() else in_text(_stored(options.folder)))


def _report(options: argparse.Namespace) -> None:
    from ftpl_jax.studies.report import write_report

    print(f"Wrote {write_report(_stored(options.folder))}")


def _list(options: argparse.Namespace) -> None:
    from ftpl_jax.studies.listing import listing

    print(listing())


def _init(options: argparse.Namespace) -> None:
    from ftpl_jax._core.files import refuse_to_replace, write_bytes

    files = {options.folder / name: STARTER / name for name in ("study.toml", "study.py")}
    refuse_to_replace(files, remedy="choose another folder")
    options.folder.mkdir(parents=True, exist_ok=True)
    for path, source in files.items():
        write_bytes(path, source.read_bytes())
    print(f"Wrote {' and '.join(map(str, files))}. To run it: ftpl-jax run {next(iter(files))}")


def _oracles(options: argparse.Namespace) -> None:
    from ftpl_jax.studies.oracle_study import run_oracle_study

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
    writes = argparse.ArgumentParser(add_help=False)
    writes.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("out"), help="where to write (default: out)"
    )
    writes.add_argument("--overwrite", action="store_true", help="replace other output in DIR")
    writes.add_argument("--quiet", action="store_true", help="show no progress bar")
    reads = argparse.ArgumentParser(add_help=False)
    reads.add_argument(
        "folder", metavar="DIR", type=Path, nargs="?", default=Path("out"), help="(default: out)"
    )

    def add(
        name: str, command: object, text: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, parents=parents, help=text, description=text)
        added.set_defaults(command=command)
        return added

    study = "a TOML file, or the name of a bundled study"
    run = add("run", _run, "run a study, or go on with it, and write its summary, plot and results", writes)
    run.add_argument("study", metavar="STUDY", help=study)
    run.add_argument("--dry-run", action="store_true", help="list the cells, and estimate time and memory")
    cluster = run.add_argument_group("several machines", "Start the same command on each.")
    cluster.add_argument("--distributed", action="store_true", help="find the others from SLURM or Open MPI")
    cluster.add_argument("--coordinator", metavar="HOST:PORT", help="without those: where process 0 listens")
    cluster.add_argument("--processes", metavar="N", type=int, help="how many there are")
    cluster.add_argument("--process", metavar="I", type=int, help="this one's number, from 0")
    add("show", _show, "print the results in a folder, or one stored result", reads)
    add("report", _report, "write a folder's results as report.html", reads)
    add("list", _list, "list the bundled studies, and all that a study file can name")
    init = add("init", _init, "write a commented study to start from")
    init.add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path(), help="(default: here)")
    oracles = add("oracles", _oracles, "benchmark oracles' accuracy against their speed", writes)
    oracles.add_argument(
        "study", metavar="STUDY", nargs="?", help=f"{study} (default: three of the catalogue)"
    )
    hints.add_arguments(
        add("hints", hints.run, "compare optimizers' hints by training a small GPT-2", writes)
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
