"""`Reranker` against sentence-transformers, on a real checkpoint and on tiny random ones."""

import numpy as np
import pytest
import torch
import transformers
from oracle import no_compilation
from sentence_transformers import CrossEncoder
from test_embedder import TEXTS, save_raw

import lissom as ls
from lissom.models import CheckpointError, Reranker

MS_MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"
PAIRS = [*zip(TEXTS, TEXTS[::-1], strict=True), ("When does the boat sail?", TEXTS[0]), ("", "")]


def assert_agrees(model, pairs):
    ours = Reranker.from_pretrained(model).predict(pairs)
    assert ours.dtype == np.float32
    expected = CrossEncoder(str(model), device="cpu").predict(pairs, batch_size=2)
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0, strict=True)


def test_a_published_checkpoint():
    assert_agrees(MS_MARCO, PAIRS)
    reranker = Reranker.from_pretrained(MS_MARCO)
    assert reranker.rank("When does the boat sail?", TEXTS[::-1], top_k=1) == [
        (len(TEXTS) - 1, pytest.approx(reranker.predict(PAIRS[-2]), abs=1e-4))
    ]


@pytest.mark.parametrize(
    ("model_type", "labels"), [("bert", 3), ("distilbert", 1), ("roberta", 1), ("mpnet", 2)]
)
def test_architectures(tmp_path, model_type, labels):
    raw = save_raw(tmp_path, model_type, transformers.AutoModelForSequenceClassification, num_labels=labels)
    saved = CrossEncoder(
        str(raw), device="cpu", max_length=24, activation_fn=torch.nn.Tanh() if labels == 3 else None
    )
    saved.save(str(tmp_path / "model"), create_model_card=False)
    with ls.backend("reference"):
        assert_agrees(tmp_path / "model", PAIRS)


def test_new_batches_compile_nothing():
    reranker = Reranker.from_pretrained(MS_MARCO)
    reranker.predict(PAIRS[-2])
    with no_compilation():
        assert [len(reranker.predict(PAIRS[1:stop])) for stop in (2, 4, 7)] == [1, 3, 6]


def test_bad_input(tmp_path):
    with pytest.raises(CheckpointError, match="BertModel, which has no head"):
        Reranker.from_pretrained(save_raw(tmp_path))
    reranker = Reranker.from_pretrained(MS_MARCO)
    assert reranker.predict([]).shape == (0,)
    with pytest.raises(TypeError, match="pair 1 is not two texts"):
        reranker.predict([("a", "b"), "ab"])
    with pytest.raises(TypeError, match="the passage of pair 0 is NoneType"):
        reranker.predict([("a", None)])
