"""The sizes of a run of the hint table. Nothing here is slow to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

TOKENIZERS = ("bytes", "gpt2")
ROWS = (*"123456789", "look-ahead", "unscaled")
DIFFERENCES = (
    "The paper's losses cannot be compared with these, even under the preset 'published', which has its "
    "sizes. The paper's code has an untied output head (163 million parameters, against 124 million), "
    "cuts or pads each document to one window (here they are joined), computes in mixed float16 "
    "(here float32), and starts from Equinox's default weights (here from GPT-2's scheme)."
)


@dataclass(frozen=True)
class Preset:
    """A model and its training. The defaults are the preset "tiny".

    Attributes:
        tokenizer: "bytes", or "gpt2", which is downloaded on first use.
        layers: The model's blocks.
        width: The size of a token's vector.
        heads: The attention heads in a block.
        context: The tokens in a window of text.
        batch: The windows in a batch.
        steps: The batches to train on.
        held_out: The batches to hold out, up to a tenth of the text.
        rates: The peak learning rates.
        seeds: The runs of each row at each rate.
        rows: "1" to "9", "look-ahead", and "unscaled": row 1 without its random scaling.
    """

    tokenizer: str = "bytes"
    layers: int = 2
    width: int = 64
    heads: int = 2
    context: int = 64
    batch: int = 8
    steps: int = 300
    held_out: int = 64
    rates: tuple[float, ...] = (0.0003, 0.001, 0.003)
    seeds: int = 3
    rows: tuple[str, ...] = ROWS


PRESETS: Mapping[str, Preset] = MappingProxyType(
    {
        "tiny": Preset(),
        # Mezger (2024) ran each row once, at 3e-4, and row 8 at 1e-4.
        "published": Preset(
            tokenizer="gpt2",
            layers=12,
            width=768,
            heads=12,
            context=1024,
            batch=2,
            steps=50_000,
            held_out=256,
            rates=(1e-4, 3e-4, 1e-3),
            seeds=5,
        ),
    }
)
