"""Text as people store it, and the batches made from it."""

import bz2
import gzip
import json
import lzma
from itertools import count, islice

import numpy as np
import pytest
from xopen import xopen

from ftpl_jax.training import Corpus, text

DOCUMENTS = ["In the beginning\nwas the wörd.", "Line\u2028separator, and 語."]
LINES = "".join(json.dumps({"text": d, "meta": {"set": "x"}}, ensure_ascii=False) + "\n" for d in DOCUMENTS)


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content)
    return list(text.files(path, **options))


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zst"])
def test_compressed_files_read_as_plain_ones_and_a_cut_one_is_named(suffix, tmp_path):
    for name, content, expected in [
        ("a[1].txt", DOCUMENTS[0], DOCUMENTS[:1]),
        ("00.JSONL", LINES, DOCUMENTS),
    ]:
        path = tmp_path / (name + suffix)
        with xopen(path, "wb", threads=0) as file:
            file.write(content.encode())
        assert read(path) == expected
    with pytest.raises((OSError, ValueError), match=r"00\.JSONL"):
        read(path, path.read_bytes()[:-12])


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compression_is_known_without_a_suffix(module, tmp_path):
    assert read(tmp_path / "book", module.compress(b"text")) == ["text"]


def test_windows_files_read_as_clean_ones(tmp_path):
    def windows(content):
        return content.replace("\n", "\r\n").encode("utf-8-sig")

    assert read(tmp_path / "a.txt", windows(DOCUMENTS[0])) == DOCUMENTS[:1]
    assert read(tmp_path / "a.jsonl", windows(LINES.replace("}\n", "}\n\n"))) == DOCUMENTS


def test_a_long_file_is_cut_at_line_ends_and_nothing_is_lost(tmp_path):
    content = "a line of text\n" * 100_000
    documents = read(tmp_path / "long.txt", content.encode())
    assert len(documents) == 2 and documents[0].endswith("\n") and "".join(documents) == content


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "wörd".encode("latin-1"), "a.txt is not UTF-8"),
        ("a.txt", "word".encode("utf-16-le"), "a.txt is not UTF-8"),
        ("a.txt.gz", b"plain", "a.txt.gz cannot be read"),
        ("a.txt.zst", b"plain text", "a.txt.zst cannot be read"),
        ("a.jsonl", b'{"text": "a"}\n{"text": ', "line 2: expected one JSON object"),
        ("a.json", b'[{"text": "a"}]', "line 1: expected one JSON object"),
        ("a.jsonl", b'{"body": "a"}', "no field 'text'; choose one of 'body'"),
        ("a.jsonl", b'{"text": null}', "must be text, got None"),
        ("a.jsonl", rb'{"text": "half \ud83d"}', "line 1: .* half of a surrogate pair"),
        ("missing.txt", None, "missing.txt is not a file"),
    ],
)
def test_bad_files_are_named(name, content, message, tmp_path):
    with pytest.raises((OSError, ValueError), match=message):
        read(tmp_path / name, content)


def test_a_data_set_streams_its_split_and_field(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    (folder := tmp_path / "set").mkdir()
    (folder / "train.jsonl").write_text('{"body": "other"}\n')
    (folder / "test.jsonl").write_text(
        LINES.replace('"text"', '"body"').replace(', "meta": {"set": "x"}', ""), "utf-8"
    )
    assert list(text.dataset(str(folder), split="test", field="body")) == DOCUMENTS
    with pytest.raises(ValueError, match="row 1 has no field 'text'"):
        next(text.dataset(str(folder)))


def test_a_data_set_that_needs_a_script_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    (folder := tmp_path / "pile").mkdir()
    (folder / "pile.py").touch()
    with pytest.raises(ValueError, match=r"pile needs a loading script.*--text"):
        next(text.dataset(str(folder)))


def test_a_stream_that_breaks_is_named(monkeypatch):
    def rows(*arguments, **options):
        yield {"text": "first"}
        raise EOFError("the file ends early")

    monkeypatch.setattr("datasets.load_dataset", rows)
    with pytest.raises(OSError, match="books cannot be read: the file ends early"):
        list(text.dataset("books"))


def test_an_endless_stream_is_read_up_to_the_limit():
    assert Corpus.of(map(str, count(8)), limit=6).tokens.tobytes() == b"8\x009\x0010"


def test_a_pass_predicts_each_token_once_and_no_held_out_one():
    corpus = Corpus(np.arange(401), 401)
    batches, held_out = corpus.split(context=4, batch=2, held_out=64)
    first, second = np.array(list(islice(batches, 90))).reshape(2, 45, 2, 5)
    assert held_out.shape == (5, 2, 5) and (np.diff(first) == 1).all() and (first != second).any()
    for lessons in (first, second):
        assert sorted(np.r_[lessons, held_out][..., 1:].ravel()) == list(range(1, 401))
    assert (next(corpus.split(4, 2, 64)[0]) == first[0]).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Corpus.of("book.txt"), "iterable of texts"),
        (lambda: Corpus.of([" \n"]), "the text is empty"),
        (lambda: Corpus.of(["a"], "words"), "tokenizer must be one of"),
        (lambda: Corpus.of(["short"]).split(4, 2, 1), "has 6 tokens.* need 81"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
