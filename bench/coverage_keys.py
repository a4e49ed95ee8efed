"""How often each method's 95% interval holds the truth, over keys: `python -m bench.coverage_keys [ROW ...]`.

The exact law draws nothing, so there the key makes the data.
"""

import argparse

import numpy as np

import ftpl_jax as fj
from bench import known
from bench.timing import machine, print_header, print_row

ETA, ROUNDS = 1.0, 8
CASES = [
    (known.wells, 1, {"method": "law"}),
    (known.slopes, 3, {"method": "seeds", "seeds": 64}),
    (known.wells, 1, {"method": "seeds", "tolerance": 0.05}),
    (known.wells, 1, {"method": "sobol", "seeds": 1024}),
    (known.tents, 1, {"method": "sobol", "tolerance": 0.003}),
    (known.wells, 4, {"method": "sobol", "seeds": 1024}),
    (known.wells, 4, {"method": "sobol", "tolerance": 0.04}),
]


def measure(shape, dim, options, keys):
    problem, truth = known.separable(shape, dim, ROUNDS, ETA)
    held, halves = 0, []
    for key in range(keys):
        if options["method"] == "law":
            problem, truth = known.separable(shape, dim, ROUNDS, ETA, seed=key)
        # The total loss does not depend on the comparator, so the cheapest will do.
        result = fj.simulate(
            problem, fj.FTPL(ETA), key=key, comparator=fj.oracles.Linear(), progress=False, **options
        )
        total = result.total_loss
        held += total.low <= truth.sum() <= total.high
        halves.append(total.half_width)
    asked = ", ".join(f"{name}={value}" for name, value in options.items() if name != "method")
    print_row(
        options["method"],
        asked,
        f"{shape.__name__}, d = {dim}",
        f"{np.mean(halves):.2g}",
        f"{held / keys:.1%}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=range(len(CASES)))
    parser.add_argument("--keys", type=int, default=1000)
    options = parser.parse_args()
    print(machine(), end="\n\n")
    print_header("method", "asked", "problem", "mean half-width", f"held, of {options.keys}")
    for row in options.rows:
        measure(*CASES[row], options.keys)


if __name__ == "__main__":
    main()
