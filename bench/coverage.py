"""How often the regret's interval holds the truth on hard problems: `python -m bench.coverage [FAMILY ...]`.

Each case has its own data and key. The rates go round five that span the family's range.
"""

import argparse
import warnings
from functools import partial

import numpy as np

import ftpl_jax as fj
from bench.families import FAMILIES
from bench.learner_families import LEARNER_FAMILIES
from bench.timing import machine, print_header, print_row, timed

EVERY_FAMILY = FAMILIES | LEARNER_FAMILIES
# The default is the exact law on a smooth line, and otherwise Sobol noise.
METHODS = {"default": {}, "seeds": {"method": "seeds", "seeds": 256}}


def one_case(family, number, methods, verbose):
    """For each method: whether it held, its half-width over the regret, and whether it warned."""
    case = EVERY_FAMILY[family](np.random.default_rng(number))
    eta = float(case.rates[number % len(case.rates)])
    (truth, truth_seconds), rows = timed(lambda: case.truth(eta)), []
    for method in methods:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", ".*more draws do not shrink")
            run = partial(
                fj.simulate, case.problem, case.learner(eta), key=number, progress=False, **METHODS[method]
            )
            result, seconds = timed(run)
        regret = result.regret
        rows.append((regret.low <= truth <= regret.high, regret.half_width / abs(truth), bool(caught)))
        if verbose:
            print(
                f"  {family} {number} {method}, eta {eta:.2g}: {truth:.7g} ({truth_seconds:.1f} s)",
                "in" if rows[-1][0] else "OUTSIDE",
                f"{regret.low:.7g} to {regret.high:.7g} ({seconds:.1f} s)",
                "warned" if caught else "",
                flush=True,
            )
    return rows


def summary(rows):
    held, widths, warned = np.transpose(rows)
    return f"{held.sum():.0f}/{len(held)}", f"{np.median(widths):.2%}", f"{warned.sum():.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(EVERY_FAMILY))
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    titles = [(f"{method}: held", "half-width", "warned") for method in options.methods]
    print_header("family", *np.ravel(titles))
    everything = []
    for family in options.families:
        numbers = range(options.first, options.first + options.cases)
        rows = np.array([one_case(family, number, options.methods, options.verbose) for number in numbers])
        print_row(family, *(cell for method in rows.swapaxes(0, 1) for cell in summary(method)))
        everything.extend(rows)
    print_row("all", *(cell for method in np.swapaxes(everything, 0, 1) for cell in summary(method)))


if __name__ == "__main__":
    main()
