"""The examples of graphs, late interaction and sets, on made-up data."""

import itertools
import random
import runpy
import sys
from pathlib import Path

from test_embedder import MINI_LM
from test_training import run_example

import lissom as ls


def test_graph_attention_finds_communities(tmp_path, monkeypatch, capsys):
    rng = random.Random(0)
    pairs = itertools.combinations(range(80), 2)
    links = [f"{3 * a}\t{3 * b}\n" for a, b in pairs if a // 10 == b // 10 and rng.random() < 0.7]
    (tmp_path / "edges").write_text("# ids have gaps\n" + "".join(links))
    assert run_example("graph_attention.py", monkeypatch, capsys, tmp_path / "edges") > 85


def test_the_set_model_learns_to_spot_a_word(tmp_path, monkeypatch, capsys):
    rng = random.Random(0)
    for name, count in (("train.csv", 128), ("test.csv", 30)):
        sets = [rng.sample("abcdefgh", rng.randint(0, 8)) for _ in range(count)]
        lines = [f"{' '.join(words)},{'a' in words}\n" for words in sets]
        (tmp_path / name).write_text("text,category\n" + "".join(lines))
    with ls.backend("reference"):
        assert run_example("sets.py", monkeypatch, capsys, tmp_path, "--epochs", 6) > 90


def test_maxsim_finds_the_passage(tmp_path, monkeypatch, capsys):
    (tmp_path / "text").write_text("Bread needs an hour to rise.\n\nThe ferry leaves the harbour at nine.\n")
    monkeypatch.setattr(
        sys, "argv", ["maxsim.py", str(tmp_path / "text"), "boat", "dough", "--top", "1", "--model", MINI_LM]
    )
    runpy.run_path(str(Path(__file__).parent.parent / "examples" / "maxsim.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert "line 3" in lines[1] and "line 1" in lines[3]
