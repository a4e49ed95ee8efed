"""The table in Mezger, "Predictive Hints in Optimistic Online Learning for Better Optimizers" (2024)."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import optax
import pandas as pd
from jax.typing import ArrayLike

from ftpl_jax._core import checks
from ftpl_jax.optim import hints, o2nc, oftrl, trees
from ftpl_jax.results.display import as_table
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.training.corpus import Corpus
from ftpl_jax.training.gpt import GPT2
from ftpl_jax.training.outcome import Training, columns, shown
from ftpl_jax.training.presets import DIFFERENCES, PRESETS, Preset
from ftpl_jax.training.study import checked_rates, train


class _Row(NamedTuple):
    name: str
    hint: hints.Hint | None
    published: float | None = None
    scaled: bool = True


# Rows 4 and 5 are one rule, so they have one name and are run once.
_ROWS = {
    "1": _Row("Adam", hints.ROWS[1], 3.89),
    "2": _Row("last gradient", hints.ROWS[2], 3.90),
    "3": _Row("EMA 0.9", hints.ROWS[3], 3.96),
    "4": _Row("EMA 0.8", hints.ROWS[4], 3.94),
    "5": _Row("EMA 0.8", hints.ROWS[5], 3.98),
    "6": _Row("EMA 0.5", hints.ROWS[6], 3.93),
    "7": _Row("running mean", hints.ROWS[7], 4.08),
    "8": _Row("RMS", hints.ROWS[8], 4.72),
    "9": _Row("step mix", hints.ROWS[9], 3.88),
    "look-ahead": _Row("look-ahead", hints.LookAhead()),
    "unscaled": _Row("Adam, unscaled", None, scaled=False),
}
BASELINE = _ROWS["1"].name


def published_optimizer(
    rate: ArrayLike, hint: hints.Hint | None, steps: int, scaled: bool = True
) -> optax.GradientTransformationExtraArgs:
    """`oftrl` as Mezger (2024) ran it, with its hint scored for `fj.optim.diagnostics`.

    It skips non-finite gradients, clips the rest to norm 10, and scales each step by a draw of Exp(1).

    Args:
        rate: The learning rate rises linearly from 0 to this over the first tenth, then falls to 0.
        hint: One of `fj.optim.hints`, or None for Adam.
        steps: The length of the run.
        scaled: False leaves out the random scaling.
    """
    warm_up = checks.whole("steps", steps) // 10
    ramps = [optax.linear_schedule(0.0, 1.0, warm_up), optax.linear_schedule(1.0, 0.0, steps - warm_up)]
    shape = optax.join_schedules(ramps, [warm_up])
    learner = oftrl(lambda count: rate * shape(count), hint, diagnostics=hint is not None)
    # `optax.clip_by_global_norm` turns a gradient whose square overflows into 0.
    clip = optax.stateless(lambda gradient, _: trees.clipped(gradient, 10))
    clipped = optax.chain(clip, o2nc(learner) if scaled else learner)
    return optax.apply_if_finite(clipped, max_consecutive_errors=steps)


@dataclass(frozen=True, repr=False)
class HintTable:
    """The rows of the table, each at its best rate, beside the published losses.

    Attributes:
        training: Every run's curves and held-out loss.
        preset: The sizes used.
        tokens: The length of the text that was read.
    """

    training: Training
    preset: Preset
    tokens: int

    def table(self) -> pd.DataFrame:
        """The printed table as numbers. Each measure has the ends of its 95% interval beside it."""

        def cells(number: str, row: _Row) -> dict[str, Any]:
            found = {"row": number, "hint": row.name, "rate": self.training.best_rate(row.name)}
            for measure in ("held_out", "loss"):
                found |= columns(measure, self.training.estimate(row.name, measure=measure))
                gap = self.training.difference(row.name, BASELINE, measure=measure)
                found |= columns(f"{measure}_minus_adam", gap)
            if row.hint is not None:
                found |= columns("cosine", self._cosine(row))
            return found | {"published": row.published}

        return pd.DataFrame([cells(number, row) for number, row in _rows(self.preset).items()])

    def _cosine(self, row: _Row) -> Estimate:
        """The mean over the whole run. The end would mislead: the rate is 0, and gradients mostly noise."""
        curves = self.training.data.cosine.sel(optimizer=row.name, rate=self.training.best_rate(row.name))
        return Estimate.of(curves.mean("step").values)

    def __repr__(self) -> str:
        training = self.training
        preset = self.preset
        lines = [
            [
                "row",
                "hint",
                "best rate",
                "held-out loss",
                "minus Adam",
                "smoothed loss",
                "cosine",
                "published",
            ]
        ]
        lines += [
            [
                number if row.published else "",
                row.name,
                training.described_rate(row.name),
                shown(training.estimate(row.name)),
                "" if number == "1" else shown(training.difference(row.name, BASELINE)),
                shown(training.estimate(row.name, measure="loss")),
                "" if row.hint is None else f"{self._cosine(row).mean:.3f}",
                f"{row.published:.2f}" if row.published else "",
            ]
            for number, row in _rows(preset).items()
        ]
        unit = "byte" if preset.tokenizer == "bytes" else "token"
        return (
            f"{as_table(lines)}\n\n"
            f"Nats per {unit}, with 95% intervals. Seeds: {preset.seeds}. Layers: {preset.layers}, of width "
            f"{preset.width}. Steps: {preset.steps:,}, of {preset.batch} x {preset.context} {unit}s "
            f"out of {self.tokens:,}.\n"
            "Published: smoothed nats per token in one run of the 12-layer GPT-2 on the Pile (Mezger, 2024)."
            f"\n{textwrap.fill(DIFFERENCES, width=100)}"
        )


def read_corpus(documents: Iterable[str], preset: Preset) -> Corpus:
    """Enough tokens for one pass, or 16 million if that is more, so that a short run samples widely."""
    # Reading can take minutes, so a bad preset is refused first. Each of these calls checks its part.
    _rows(preset)
    checked_rates(preset.rates)
    _model(preset, 1)
    for name in ("batch", "steps", "held_out", "seeds"):
        checks.whole(name, getattr(preset, name))
    needed = (preset.steps + preset.held_out) * preset.batch * preset.context + 1
    return Corpus.of(documents, preset.tokenizer, max(needed, 2**24))


def hint_table(
    text: Iterable[str] | Corpus,
    preset: Preset = PRESETS["tiny"],
    *,
    directory: str | Path | None = None,
    progress: bool = True,
) -> HintTable:
    """Train a GPT-2 with each row's hint, under `published_optimizer`. Row 1 is always among them.

    Args:
        text: Documents, such as those of `text.files(path)`, or a `Corpus` made with the preset's tokenizer.
        preset: The model, the training and the rows: one of `PRESETS`, or your own.
        directory: Keep checkpoints here, as `train` does.
        progress: Show a progress bar on a terminal.
    """
    corpus = text if isinstance(text, Corpus) else read_corpus(text, preset)
    model = _model(preset, corpus.vocabulary)
    batches, held_out = corpus.split(preset.context, preset.batch, preset.held_out)
    optimizers = {
        row.name: partial(published_optimizer, hint=row.hint, steps=preset.steps, scaled=row.scaled)
        for row in _rows(preset).values()
    }
    training = train(
        model.loss,
        model.initial_params,
        batches,
        optimizers,
        rates=preset.rates,
        steps=preset.steps,
        seeds=preset.seeds,
        held_out=held_out,
        directory=directory,
        progress=progress,
    )
    return HintTable(training, preset, len(corpus.tokens))


def _model(preset: Preset, vocabulary: int) -> GPT2:
    return GPT2(vocabulary, preset.context, preset.width, preset.layers, preset.heads)


def _rows(preset: Preset) -> dict[str, _Row]:
    wanted = {"1", *map(str, preset.rows)}
    if unknown := wanted - set(_ROWS):
        raise ValueError(f"the table has no row {min(unknown)!r}; it has {', '.join(_ROWS)}")
    return {number: row for number, row in _ROWS.items() if number in wanted}
