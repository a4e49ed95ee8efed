"""The published set-up, and `ftpl-jax hints`."""

import argparse
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from ftpl_jax import optim
from ftpl_jax.training import Training, command, published_optimizer
from ftpl_jax.training.extra import needs_extra
from ftpl_jax.training.presets import DIFFERENCES

SMALL = "--layers 1 --width 8 --context 8 --batch 4 --steps 30 --seeds 2 --held-out 4 --rates 0.001 0.03"


def hints_command(out, arguments, overwrite=False):
    parser = argparse.ArgumentParser()
    parser.set_defaults(out=Path(out), overwrite=overwrite, quiet=True)
    command.add_arguments(parser)
    command.run(parser.parse_args(arguments.split()))


def test_the_published_optimizer_ramps_clips_scales_and_skips():
    def updates(optimizer, gradients):
        return jax.lax.scan(
            lambda state, g: optimizer.update(g, state)[::-1], optimizer.init(0.0), gradients
        )[1]

    gradients = np.r_[np.full(10, 10.0), np.nan, np.full(10, 1e4)]
    ramp = np.insert(np.interp(np.arange(20), [0, 2, 20], [0, 0.5, 0]), 10, 0)
    np.testing.assert_allclose(
        updates(published_optimizer(0.5, None, 20, scaled=False), gradients), -ramp, rtol=1e-4
    )
    scales = -updates(optim.o2nc(optim.discounted_ogd(1e30, 1, radius=1)), np.full(20, 1e-20))
    scaled = updates(published_optimizer(0.5, None, 20), gradients)
    np.testing.assert_allclose(scaled, -ramp * np.insert(scales, 10, 0), rtol=1e-4)


def test_the_published_optimizer_clips_a_gradient_whose_square_overflows():
    optimizer = published_optimizer(0.5, None, 5, scaled=False)
    step, _ = jax.jit(optimizer.update)(np.float32([3e19, -4e19]), optimizer.init(np.zeros(2, np.float32)))
    np.testing.assert_allclose(step, [-0.5, 0.5], rtol=1e-4)


def test_the_help_says_how_the_published_preset_differs():
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    assert DIFFERENCES in " ".join(parser.format_help().split())


@pytest.mark.slow
def test_the_command_writes_the_table_and_keeps_other_output(tmp_path, capsys):
    hints_command(tmp_path, f"{SMALL} --rows 4 5")
    table, data = pd.read_csv(tmp_path / "hints.csv"), Training.load(tmp_path / "hints.nc").data
    assert table.row.tolist() == [1, 4, 5] and table.published.tolist() == [3.89, 3.94, 3.98]
    assert (table.rate == 0.03).all() and (table.held_out < np.log(256) - 1).all()
    adam, hinted = data.held_out.sel(rate=0.03).values
    np.testing.assert_allclose(table.held_out_minus_adam, [0, *[(hinted - adam).mean()] * 2], atol=1e-6)
    printed = " ".join(capsys.readouterr().out.split())
    assert "Seeds: 2. Layers: 1, of width 8. Steps: 30" in printed and DIFFERENCES in printed
    assert all((tmp_path / f"hints-{plot}.png").read_bytes()[1:4] == b"PNG" for plot in ("loss", "cosine"))

    before = (tmp_path / "hints.csv").read_bytes()
    with pytest.raises(FileExistsError, match="--overwrite"):
        hints_command(tmp_path, f"{SMALL} --rows 1")
    assert (tmp_path / "hints.csv").read_bytes() == before
    hints_command(tmp_path, f"{SMALL} --rows 1", overwrite=True)
    assert pd.read_csv(tmp_path / "hints.csv").held_out.tolist() == [table.held_out[0]]
    assert not (tmp_path / "hints-cosine.png").exists()


@pytest.mark.slow
def test_every_row_trains_on_a_users_file(tmp_path):
    (tmp_path / "book.jsonl").write_text('{"body": "the quick brown fox"}\n' * 100)
    hints_command(tmp_path, f"{SMALL} --rates 0.03 --text {tmp_path / 'book.jsonl'} --field body")
    table = pd.read_csv(tmp_path / "hints.csv")
    assert table.row.tolist() == [*"123456789", "look-ahead", "unscaled"]
    assert table.held_out.nunique() == 10 and (table.held_out < 4).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--preset published", "--text or --dataset"),
        ("--split test", "part of a --dataset"),
        ("--text nowhere.txt", "nowhere.txt is not a file"),
        ("--width 9", "multiple of heads"),
        ("--steps 0", "steps must be at least 1"),
        ("--rates nan", "each rate must be positive"),
        ("--context 100000", "give more text"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(arguments, message, tmp_path):
    with pytest.raises((OSError, ValueError), match=message):
        hints_command(tmp_path / "out", arguments)
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named():
    with pytest.raises(ImportError, match=r"need absent_library.*ftpl-jax\[gpt\]"), needs_extra():
        __import__("absent_library")


def test_importing_the_command_loads_nothing_slow():
    code = "import sys, ftpl_jax.training.command; print({'jax', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
