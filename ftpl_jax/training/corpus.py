"""Text as tokens, and tokens as batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ftpl_jax._core import checks
from ftpl_jax.training.extra import needs_extra
from ftpl_jax.training.presets import TOKENIZERS

_VOCABULARIES = {"bytes": 256, "gpt2": 50257}


@dataclass(frozen=True)
class Corpus:
    """Documents as one sequence of tokens, with a separator after each.

    Attributes:
        tokens: The sequence.
        vocabulary: The number of possible tokens.

    Example:
        >>> fj.training.Corpus.of(["ab", "c"]).tokens.tolist()
        [97, 98, 0, 99, 0]
    """

    tokens: np.ndarray
    vocabulary: int

    @classmethod
    def of(cls, documents: Iterable[str], tokenizer: str = "bytes", limit: int = 2**24) -> Corpus:
        """Read `documents` up to `limit` tokens. The tokenizer is "bytes" or "gpt2"."""
        if isinstance(documents, str):
            raise TypeError("documents must be an iterable of texts, such as [text] or text.files(path)")
        if tokenizer not in TOKENIZERS:
            raise ValueError(f"tokenizer must be one of {', '.join(TOKENIZERS)}; got {tokenizer!r}")
        encode = _encode_as_bytes if tokenizer == "bytes" else _gpt2_encoder()
        parts = []
        remaining = checks.whole("limit", limit)
        for document in filter(str.strip, documents):
            parts.append(encode(document)[:remaining])
            remaining -= len(parts[-1])
            if remaining == 0:
                break
        if not parts:
            raise ValueError("the text is empty")
        return cls(np.concatenate(parts), _VOCABULARIES[tokenizer])

    def split(self, context: int, batch: int, held_out: int) -> tuple[Iterator[np.ndarray], np.ndarray]:
        """Endless training batches, and up to `held_out` batches that none of them predicts.

        The tokens are cut into windows of `context` inputs and one more. At most a tenth, drawn from all
        over the text, are held out. The rest are shuffled anew for each pass, the same way on every call.
        """
        context = checks.whole("context", context)
        batch = checks.whole("batch", batch)
        if len(self.tokens) <= 10 * batch * context:
            raise ValueError(
                f"the text has {len(self.tokens):,} tokens, and ten batches of {batch} windows of {context} "
                f"need {10 * batch * context + 1:,}; give more text, or a smaller batch or context"
            )
        windows = sliding_window_view(self.tokens, context + 1)[::context]
        random = np.random.default_rng(0)
        held = batch * min(checks.whole("held_out", held_out), len(windows) // (10 * batch))
        held_out_rows, training_rows = np.split(random.permutation(len(windows)), [held])

        def batches() -> Iterator[np.ndarray]:
            while True:
                order = random.permutation(training_rows)[: len(training_rows) // batch * batch]
                yield from (windows[chosen] for chosen in order.reshape(-1, batch))

        return batches(), windows[held_out_rows.reshape(-1, batch)]


def _encode_as_bytes(document: str) -> np.ndarray:
    return np.frombuffer(document.encode() + b"\0", np.uint8)


def _gpt2_encoder() -> Callable[[str], np.ndarray]:
    with needs_extra():
        from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")

    def encode(document: str) -> np.ndarray:
        return np.array(tokenizer.encode(document + "<|endoftext|>").ids, np.uint16)

    return encode
