"""Speed beside `plain_jax` on the same device, and agreement with the CPU: `python -m bench.accelerator`."""

import argparse
import multiprocessing
import subprocess
import sys

import jax

import ftpl_jax as fj
from bench.timing import machine, print_header, print_row
from bench.workloads import named


def total_losses(names):
    return {
        name: fj.simulate(work.problem(), fj.FTPL(work.eta), progress=False).total_loss
        for name, work in named(names).items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*")
    names = parser.parse_args().workloads
    # One process at a time holds the device, since each reserves most of its memory.
    for script in ("bench.same_algorithm", "bench.time_to_answer"):
        subprocess.run([sys.executable, "-m", script, *names], check=True)
    with multiprocessing.get_context("spawn").Pool(1, _use_cpu) as pool:
        on_cpu = pool.apply(total_losses, (names,))
    print(machine(), end="\n\n")
    print_header("workload", "total loss on the CPU", "on the device", "the intervals overlap")
    for name, ours in total_losses(names).items():
        print_row(
            name, on_cpu[name], ours, max(ours.low, on_cpu[name].low) <= min(ours.high, on_cpu[name].high)
        )


def _use_cpu():
    jax.config.update("jax_platforms", "cpu")


if __name__ == "__main__":
    main()
