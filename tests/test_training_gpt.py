"""The model against NumPy, and against the reference implementation."""

import json

import jax
import numpy as np
import optax
import pytest
from safetensors.numpy import save_file
from scipy.special import log_softmax, softmax

from ftpl_jax.training import PRESETS, Corpus, gpt

CONFIG = {"vocab_size": 11, "n_positions": 6, "n_embd": 8, "n_layer": 2, "n_head": 2}


def random_weights():
    block = {"ln_1": (8,), "attn.c_attn": (8, 24), "attn.c_proj": (8, 8)}
    block |= {"ln_2": (8,), "mlp.c_fc": (8, 32), "mlp.c_proj": (32, 8)}
    layers = {f"h.{layer}.{name}": shape for layer in range(2) for name, shape in block.items()} | {
        "ln_f": (8,)
    }
    shapes = {f"{name}.weight": shape for name, shape in (layers | {"wte": (11, 8), "wpe": (6, 8)}).items()}
    shapes |= {f"{name}.bias": shape[-1:] for name, shape in layers.items()}
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}


def numpy_logits(w, tokens):
    def dense(name, x):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(name, x):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return standard * w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][tokens].astype(float) + w["wpe.weight"][: len(tokens)]
    for at in ("h.0.", "h.1."):
        parts = np.split(dense(at + "attn.c_attn", norm(at + "ln_1", x)), 6, 1)
        heads = [
            softmax(np.where(np.tri(len(x)), q @ k.T / 2, -np.inf), 1) @ v
            for q, k, v in (parts[::2], parts[1::2])
        ]
        x = x + dense(at + "attn.c_proj", np.hstack(heads))
        u = dense(at + "mlp.c_fc", norm(at + "ln_2", x))
        x = x + dense(at + "mlp.c_proj", u / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (u + 0.044715 * u**3))))
    return norm("ln_f", x) @ w["wte.weight"].T


def test_loaded_weights_give_numpys_logits_and_loss(tmp_path):
    weights, windows = random_weights(), np.random.default_rng(1).integers(0, 11, (3, 6), np.uint8)
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    model, params = gpt.pretrained(tmp_path)
    expected = np.array([numpy_logits(weights, window) for window in windows])
    np.testing.assert_allclose(jax.jit(model.logits)(params, windows), expected, atol=1e-4)
    chances = np.take_along_axis(log_softmax(expected[:, :-1], 2), windows[:, 1:, None], 2)
    assert jax.jit(model.loss)(params, windows) == pytest.approx(-chances.mean(), rel=1e-5)

    with pytest.raises(ValueError, match="the model's context is 6"):
        model.logits(params, np.zeros(7, int))
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"activation_function": "relu"}))
    with pytest.raises(ValueError, match="activation_function is 'relu'"):
        gpt.pretrained(tmp_path)


def test_the_published_preset_is_the_124_million_parameter_model():
    preset = PRESETS["published"]
    model = gpt.GPT2(50257, preset.context, preset.width, preset.layers, preset.heads)
    shapes = jax.eval_shape(model.initial_params, jax.random.key(0))
    assert model == gpt.GPT2() and sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 124_439_808


@pytest.mark.slow
@pytest.mark.download
def test_the_public_weights_give_the_reference_logits():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    name, passage = (
        "openai-community/gpt2",
        "In the beginning God created the heaven and the earth. Naïve 語\n" * 4,
    )
    corpus, tokenizer = Corpus.of([passage], "gpt2"), transformers.AutoTokenizer.from_pretrained(name)
    assert corpus.tokens.tolist() == [*tokenizer.encode(passage), tokenizer.eos_token_id]
    assert corpus.vocabulary == len(tokenizer)
    reference, tokens = transformers.GPT2LMHeadModel.from_pretrained(name), corpus.tokens[None].astype(int)
    model, params = gpt.pretrained(name)
    # Logits reach hundreds. In float64 only JAX's attention, whose softmax is float32, still rounds.
    for wide, tolerance in [(False, 1e-2), (True, 1e-3)]:
        with torch.no_grad(), jax.enable_x64(wide), jax.default_matmul_precision("highest"):
            expected = (reference.double() if wide else reference)(torch.tensor(tokens)).logits.numpy()
            logits = jax.jit(model.logits)(optax.tree.cast(params, expected.dtype), tokens)
            np.testing.assert_allclose(logits, expected, atol=tolerance)
            print(f"{expected.dtype}{expected.shape}: within {np.abs(logits - expected).max():.2g}")
