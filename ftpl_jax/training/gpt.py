"""GPT-2 (Radford et al., 2019) in Flax, at any size, without dropout."""

import json
from math import sqrt
from pathlib import Path

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax.training.extra import needs_extra

with needs_extra():
    import flax.linen as nn
    from flax.traverse_util import flatten_dict, unflatten_dict
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file

_SPREAD = 0.02  # the standard deviation of GPT-2's initial weights
_EPSILON = 1e-5  # added to the variance in its layer norms
_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"


class GPT2(nn.Module):
    """A GPT-2 language model. The defaults are the 12-layer one, with 124 million parameters.

    Args:
        vocabulary: The number of distinct tokens: 256 for bytes.
        context: The longest input, in tokens.
        width: The size of a token's vector.
        layers: The number of blocks.
        heads: The attention heads in a block. They share the width equally.

    Example:
        >>> model = fj.training.gpt.GPT2(vocabulary=256, context=8, width=16, layers=1, heads=2)
        >>> params = jax.eval_shape(model.initial_params, jax.random.key(0))
        >>> jax.eval_shape(model.logits, params, jnp.zeros((3, 8), int)).shape
        (3, 8, 256)
    """

    vocabulary: int = 50257
    context: int = 1024
    width: int = 768
    layers: int = 12
    heads: int = 12

    def __post_init__(self) -> None:
        for name in ("vocabulary", "context", "width", "layers", "heads"):
            checks.whole(name, getattr(self, name))
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads, got {self.width} and {self.heads}")
        super().__post_init__()

    @nn.nowrap
    def initial_params(self, key: Array) -> PyTree:
        return self.init(key, jnp.zeros((1, 1), int))["params"]

    @nn.nowrap
    def logits(self, params: PyTree, tokens: Array) -> Array:
        """Scores of the token that follows each of `tokens`, which has shape [..., length]."""
        return self.apply({"params": params}, tokens)  # type: ignore[return-value]

    @nn.nowrap
    def loss(self, params: PyTree, windows: Array) -> Array:
        """The mean cross-entropy, in nats, of each token but a window's first, given those before it."""
        windows = jnp.asarray(windows, int)
        logits = self.logits(params, windows[..., :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, windows[..., 1:]).mean()

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        length = tokens.shape[-1]
        if length > self.context:
            raise ValueError(f"the input has {length} tokens, and the model's context is {self.context}")
        # The parts bear the names that they have in the published weights.
        words = nn.Embed(self.vocabulary, self.width, embedding_init=_normal(), name="wte")
        positions = nn.Embed(self.context, self.width, embedding_init=_normal(), name="wpe")
        x = (words(tokens) + positions.embedding[:length]).reshape(-1, self.width)
        # Each layer adds two residual branches to x. This keeps their total variance the same at any depth.
        residual_spread = _SPREAD / sqrt(2 * self.layers)
        for layer in range(self.layers):
            at = f"h.{layer}."
            qkv = _dense(3 * self.width, at + "attn.c_attn")(_norm(at + "ln_1")(x))
            x += _dense(self.width, at + "attn.c_proj", residual_spread)(self._attend(qkv, length))
            hidden = nn.gelu(_dense(4 * self.width, at + "mlp.c_fc")(_norm(at + "ln_2")(x)))
            x += _dense(self.width, at + "mlp.c_proj", residual_spread)(hidden)
        return words.attend(_norm("ln_f")(x)).reshape(*tokens.shape, self.vocabulary)

    def _attend(self, qkv: Array, length: int) -> Array:
        parts = qkv.reshape(-1, length, 3 * self.heads, self.width // self.heads)
        return jax.nn.dot_product_attention(*jnp.split(parts, 3, 2), is_causal=True).reshape(-1, self.width)


def pretrained(name: str | Path = "openai-community/gpt2") -> tuple[GPT2, PyTree]:
    """A GPT-2 and its weights, from the Hugging Face Hub or from a folder in its safetensors format."""
    folder = Path(name)
    if not folder.is_dir():
        folder = Path(snapshot_download(str(name), allow_patterns=[_CONFIG_FILE, _WEIGHTS_FILE]))
    config = json.loads((folder / _CONFIG_FILE).read_text("utf-8"))
    assumed = {
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "layer_norm_epsilon": _EPSILON,
        "n_inner": None,
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "tie_word_embeddings": True,
    }
    for option, value in assumed.items():
        if config.get(option, value) != value:
            raise ValueError(
                f"{name} is not a plain GPT-2: its {option} is {config[option]!r}, not {value!r}"
            )
    model = GPT2(*(config[size] for size in ("vocab_size", "n_positions", "n_embd", "n_layer", "n_head")))
    tensors = load_file(folder / _WEIGHTS_FILE)
    stored = {key.removeprefix("transformer."): value for key, value in tensors.items()}
    paths = flatten_dict(jax.eval_shape(model.initial_params, jax.random.key(0)))
    weights = {
        (part, kind): stored[f"{part}.{'bias' if kind == 'bias' else 'weight'}"] for part, kind in paths
    }
    return model, jax.tree.map(jnp.asarray, unflatten_dict(weights))


def _normal(spread: float = _SPREAD) -> nn.initializers.Initializer:
    return nn.initializers.normal(spread)


def _dense(features: int, name: str, spread: float = _SPREAD) -> nn.Dense:
    return nn.Dense(features, kernel_init=_normal(spread), name=name)


def _norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(_EPSILON, use_fast_variance=False, name=name)
