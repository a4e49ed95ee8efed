"""Numbers that a refactoring must keep: `python -m bench.reference FILE`.

The first run records them in FILE, and later runs compare with it. Last bits differ between processors,
so record and compare on one machine.
"""

import argparse
import json
import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import ftpl_jax as fj


def simulated(problem, learner, **options):
    result = fj.simulate(problem, learner, progress=False, **options)
    numbers = {"curve": result.curve, "regrets": result.regrets, "least": result.best_losses}
    if result.dynamic_loss is not None:
        numbers["changing"] = [result.dynamic_regret, result.switching_regret()]
    return numbers | result.bounds(lipschitz=2.0)


def solved(game):
    solution = game.solve()
    return {"value": solution.value, "gaps": solution.gaps, "x": solution.x_strategy.mean}


def window(x, centre):
    return -jnp.all(jnp.abs(x - centre) < 0.3).astype(float)


def cases():
    catalog = fj.catalog
    rng = np.random.default_rng(0)
    wells = catalog.wells(40)
    prices = catalog.pricing(48)
    experts = fj.Problem(lambda x, z: x @ z, fj.Finite(np.eye(5)), rng.random((40, 5)))
    market = fj.Problem(lambda x, r: -jnp.log(x @ r), fj.Simplex(3), rng.uniform(0.8, 1.25, (40, 3)))
    windows = fj.Problem(window, fj.Box(-1, 1, dim=2), rng.uniform(-0.6, 0.6, (12, 2)))
    draws = fj.adversaries.IID(lambda key: 0.5 * jax.random.normal(key, (2,)))
    own = wells.replace(adversary=draws, rounds=16)
    textbook = fj.oracles.textbook(4, 6, 0.2)
    return {
        "FTPL, the law": lambda: simulated(prices, fj.FTPL(), tolerance=0.01),
        "FTPL, Sobol": lambda: simulated(wells, fj.FTPL(0.5), tolerance=0.05),
        "FTPL, Sobol, 5 dimensions": lambda: simulated(catalog.wells(12, dim=5, width=0.5), fj.FTPL(2.0)),
        "FTPL, Sobol, jumps": lambda: simulated(windows, fj.FTPL(1.0)),
        "FTPL, Sobol, given oracle": lambda: simulated(wells, fj.FTPL(0.5, oracle=textbook), tolerance=0.1),
        "OFTPL, seeds, restarts": lambda: simulated(wells, fj.OFTPL(restart=10), seeds=32),
        "FTPL, own sequences": lambda: simulated(own, fj.FTPL(1.0), seeds=32),
        "FTPL, experts": lambda: simulated(experts, fj.FTPL(), seeds=64, switches=2),
        "FTPL, experts, Sobol": lambda: simulated(experts, fj.FTPL(), tolerance=0.02),
        "FTPL, Gumbel": lambda: simulated(experts, fj.FTPL(1.0, noise=fj.noise.Gumbel()), seeds=64),
        "FTPL, foreseen": lambda: simulated(catalog.tents(24), fj.FTPL(1.0), seeds=32),
        "FTL, foreseen": lambda: simulated(catalog.tents(24), fj.FTL(), seeds=4),
        "FTRL": lambda: simulated(prices, fj.FTRL(0.5), seeds=4),
        "OMD, simplex": lambda: simulated(market, fj.OMD(), seeds=4),
        "Hedge, the law": lambda: simulated(wells, fj.Hedge(1.0), seeds=32),
        "Hedge, own sequences": lambda: simulated(own, fj.Hedge(1.0), seeds=32),
        "Hedge, chain": lambda: simulated(market.replace(rounds=8), fj.Hedge(5.0, moves=2), seeds=16),
        "a game": lambda: solved(catalog.distance(128)),
        "minimize": lambda: fj.minimize(lambda x: jnp.sum(jnp.cos(5 * x) + x), wells.domain)._asdict(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("words", nargs="*", help="run only the cases whose names have one of these")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    recorded = json.loads(options.file.read_text()) if options.file.exists() else {}
    any_changed = False
    for name, compute in cases().items():
        if options.words and not any(word in name for word in options.words):
            continue
        numbers = {part: np.asarray(values, float).tolist() for part, values in compute().items()}
        if name in recorded:
            changed = [
                part for part in numbers | recorded[name] if numbers.get(part) != recorded[name].get(part)
            ]
            any_changed |= bool(changed)
            print(f"{name}: changed {changed}" if changed else f"{name}: the same", flush=True)
        else:
            recorded[name] = numbers
            options.file.write_text(json.dumps(recorded))
            print(f"{name}: recorded", flush=True)
    sys.exit(int(any_changed))


if __name__ == "__main__":
    main()
