from . import gpt, text
from .corpus import Corpus
from .outcome import Training, moving_average
from .presets import PRESETS, Preset
from .study import train
from .table import HintTable, hint_table, published_optimizer

__all__ = [
    "PRESETS",
    "Corpus",
    "HintTable",
    "Preset",
    "Training",
    "gpt",
    "hint_table",
    "moving_average",
    "published_optimizer",
    "text",
    "train",
]
