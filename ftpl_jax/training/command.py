"""`ftpl-jax hints`. Importing this is quick: the work is imported when it runs."""

import argparse
from dataclasses import asdict, replace
from pathlib import Path

from ftpl_jax.training.presets import DIFFERENCES, PRESETS, ROWS, TOKENIZERS

_SIZES = {
    "steps": "batches to train on",
    "seeds": "runs of each row at each rate",
    "layers": "blocks in the model",
    "width": "size of a token's vector",
    "heads": "attention heads in a block",
    "context": "tokens in a window of text",
    "batch": "windows in a batch",
    "held_out": "batches to hold out, up to a tenth of the text",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = parser.add_argument_group("text", "By default, the language reference that comes with Python.")
    source = text.add_mutually_exclusive_group()
    source.add_argument(
        "--text",
        nargs="+",
        action="extend",
        type=Path,
        metavar="FILE",
        help="plain text or JSON lines, compressed or not",
    )
    source.add_argument("--dataset", metavar="NAME", help="a Hugging Face data set to stream")
    text.add_argument("--subset", metavar="NAME", help="the data set's configuration")
    text.add_argument("--split", metavar="NAME", help="the data set's split (default: train)")
    text.add_argument(
        "--field", default="text", metavar="NAME", help="the text's key or column (default: text)"
    )

    sizes = parser.add_argument_group("set-up", "Each option replaces the preset's value; tiny's is shown.")
    tiny = PRESETS["tiny"]
    sizes.add_argument("--preset", choices=PRESETS, default="tiny", help=f"(tiny) {DIFFERENCES}")
    sizes.add_argument("--tokenizer", choices=TOKENIZERS, help=f"gpt2 is downloaded ({tiny.tokenizer})")
    sizes.add_argument("--rows", nargs="+", choices=ROWS, metavar="ROW", help=f"({' '.join(ROWS)})")
    rates = " ".join(map(str, tiny.rates))
    sizes.add_argument(
        "--rates", nargs="+", type=float, metavar="RATE", help=f"peak learning rates ({rates})"
    )
    for name, meaning in _SIZES.items():
        flag = "--" + name.replace("_", "-")
        sizes.add_argument(flag, type=int, metavar="N", help=f"{meaning} ({getattr(tiny, name)})")


def run(options: argparse.Namespace) -> None:
    """Run the table, print it, and write it to `options.out`. Also reads `overwrite` and `quiet`."""
    if options.dataset is None and (options.subset or options.split):
        raise ValueError("--subset and --split choose a part of a --dataset, and none was given")
    if options.preset == "published" and not (options.text or options.dataset):
        raise ValueError("the published set-up trains on the Pile: name your copy with --text or --dataset")
    from ftpl_jax.training import output, text
    from ftpl_jax.training.table import hint_table, read_corpus

    preset = PRESETS[options.preset]
    given = {name: getattr(options, name) for name in asdict(preset)}
    preset = replace(preset, **{name: value for name, value in given.items() if value is not None})
    if options.dataset:
        documents = text.dataset(options.dataset, options.subset, options.split or "train", options.field)
    elif options.text:
        documents = text.files(*options.text, field=options.field)
    else:
        documents = text.builtin()
    corpus = read_corpus(documents, preset)
    settings = output.settings(preset, corpus)
    if not options.overwrite:
        output.check_free(options.out, settings)
    table = hint_table(corpus, preset, directory=options.out / output.CHECKPOINTS, progress=not options.quiet)
    print(table)
    print(f"Wrote {', '.join(output.write(options.out, table, settings))} to {options.out}")
