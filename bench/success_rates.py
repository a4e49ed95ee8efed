"""The default `fj.minimize` on standard functions: `python -m bench.success_rates`.

A success is a value within 1e-4 (1 + |minimum|) of the published minimum. Each key scrambles the
candidate points differently.
"""

from functools import partial

import numpy as np

import ftpl_jax as fj
from bench.timing import machine, print_header, print_row, timed

KEYS = 20


def main():
    print(machine(), end="\n\n")
    print_header("function", "successes", "worst gap", "widest bracket", "brackets that hold", "seconds")
    for name, (fn, domain, minimum) in fj.catalog.FUNCTIONS.items():
        found, seconds = zip(
            *(timed(partial(fj.minimize, fn, domain, key=key)) for key in range(KEYS)), strict=True
        )
        gaps, scale = np.array([best.value - minimum for best in found]), 1 + abs(minimum)
        proved = [best for best in found if best.lower_bound is not None]
        digits = 1e-6 * scale  # the published minimum is rounded, and so is a float32 value
        holding = sum(best.lower_bound - digits <= minimum <= best.value + digits for best in proved)
        print_row(
            name,
            f"{np.sum(gaps <= 1e-4 * scale)}/{KEYS}",
            f"{gaps.max():.1e}",
            f"{max(best.value - best.lower_bound for best in proved):.1e}" if proved else "none",
            f"{holding}/{len(proved)}" if proved else "",
            f"{np.median(seconds):.2f}",
        )


if __name__ == "__main__":
    main()
