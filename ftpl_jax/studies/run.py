"""Runs a study from its file to its output folder."""

import hashlib
from pathlib import Path

import jax

from ftpl_jax.problem import Problem
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.experiment import Experiment
from ftpl_jax.studies import output
from ftpl_jax.studies.build import build_learners, build_problem
from ftpl_jax.studies.schema import locate, read_study


def run_study(name: str, folder: Path, overwrite: bool = False, progress: bool = True) -> Comparison:
    """Run a study file, or a bundled study by name. Each result is stored as soon as it is ready."""
    path = locate(name)
    study = read_study(path)
    with jax.enable_x64(study.precision == "float64"):
        problem = build_problem(study.problem, path.parent)
        sweeps = {label: build_learners(label, spec) for label, spec in study.learners.items()}
        labels = [label for label, sweep in sweeps.items() for _ in sweep]
        learners = {name: learner for sweep in sweeps.values() for name, learner in sweep.items()}
        if len(learners) < len(labels):
            raise ValueError("a learner's label is the same as the name of another's sweep value; rename it")
        manifest = {
            "study": study.model_dump(exclude_unset=True),
            "problem_sha256": _digest(problem),
            "files": [output.result_file(position, name) for position, name in enumerate(learners, 1)],
        }
        if not overwrite:
            output.check_free(folder, manifest)
        folder.mkdir(parents=True, exist_ok=True)
        experiment, results = Experiment(problem, learners.values(), study.key), []
        for title, learner in learners.items():
            results.append(experiment.run(title, learner, study.seeds, progress=progress))
            output.write(folder, manifest, labels, results)
    comparison = Comparison({result.name: result for result in results})
    output.draw(folder / output.PLOT, comparison.plot)
    return comparison


def _digest(problem: Problem) -> str:
    """Changes with the loss's program or the data."""
    digest = hashlib.sha256(problem.loss.fingerprint.encode())
    for leaf in jax.tree.leaves(problem.adversary):
        digest.update(leaf.tobytes())
    return digest.hexdigest()
