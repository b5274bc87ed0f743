"""`Reranker`: pairs of texts in, a score for each out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

import lissom as ls
from lissom import nn
from lissom.models.bert import BertEncoder, encoder_arrays
from lissom.models.checkpoint import Checkpoint, CheckpointError, require_known
from lissom.models.pretrained import TEXTS_TOKENISED_AT_ONCE, Pretrained, check_text
from lissom.models.sentence_modules import activation_named, default_prompt, module_kind
from lissom.models.tokenizer import Tokenizer
from lissom.models.weights import load_weights

# The names of the two layers over the first token, and the activation between them.
_HEADS = {
    "bert": ("pooler.dense", nn.Tanh, "classifier"),
    "distilbert": ("pre_classifier", nn.ReLU, "classifier"),
}
_ROBERTA_HEAD = ("classifier.dense", nn.Tanh, "classifier.out_proj")


class Reranker(Pretrained):
    """A cross-encoder: it reads a query and a passage together, and scores the pair."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        encoder: BertEncoder,
        head: nn.Module,
        labels: int,
        default_prompt: str = "",
    ) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.encoder = encoder
        self.head = head
        self.labels = labels
        self.default_prompt = default_prompt

    @classmethod
    def _load(cls, checkpoint: Checkpoint) -> Self:
        config = checkpoint.settings("config.json")
        kinds = config.get("architectures") or ["model of no named architecture"]
        if not kinds[0].endswith("ForSequenceClassification"):
            raise CheckpointError(f"it is a {kinds[0]}, which has no head for sequence classification")
        entries = checkpoint.settings("modules.json", optional=True)
        for entry in entries:
            require_known("module", module_kind(entry["type"]), ["Transformer"])
        settings = checkpoint.settings("config_sentence_transformers.json", optional=True) if entries else {}

        arrays = encoder_arrays(checkpoint, "")
        encoder = BertEncoder.load(config, arrays)
        width, labels = (
            encoder.config.hidden_size,
            len(config.get("id2label", ())) or config.get("num_labels", 2),
        )
        first, between, last = _HEADS.get(encoder.config.model_type, _ROBERTA_HEAD)
        activation = (
            settings.get("activation_fn")
            or config.get("sentence_transformers", {}).get("activation_fn")
            or config.get("sbert_ce_default_activation_function")
            or ("Sigmoid" if labels == 1 else "Identity")
        )
        head = nn.Sequential(
            nn.Linear(width, width), between(), nn.Linear(width, labels), activation_named(activation)
        )
        load_weights(head, arrays, lambda name: (first if name[0] == "0" else last) + name[1:])
        tokenizer = Tokenizer.load(checkpoint, "", encoder.config.max_tokens, "sequence-classification")
        return cls(tokenizer, encoder, head, labels, default_prompt(settings))

    @property
    def max_tokens(self) -> int:
        """The length at which a pair is cut, special tokens included. Its longer text loses tokens first."""
        return self.tokenizer.max_tokens

    def forward(self, ids: ls.Tensor, types: ls.Tensor | None = None) -> ls.Tensor:
        """Token ids and token types, both `(batch, ragged)`, to scores `(batch, labels)`."""
        return self.head(self.encoder.first_tokens(ids, types))

    def predict(self, pairs: Iterable[Any]) -> np.ndarray:
        """A float32 score for each `(query, passage)`; for a bare pair, its one score. A model with several
        labels gives a row for each pair."""
        pairs = list(pairs)
        if len(pairs) == 2 and all(isinstance(text, str) for text in pairs):
            return self.predict([pairs])[0]
        for index, pair in enumerate(pairs):
            if not isinstance(pair, (tuple, list, np.ndarray)) or len(pair) != 2:
                raise TypeError(f"pair {index} is not two texts, a query and a passage")
            check_text(pair[0], f"the query of pair {index}")
            check_text(pair[1], f"the passage of pair {index}")
        scores = np.empty((len(pairs), self.labels), np.float32)
        for first in range(0, len(pairs), TEXTS_TOKENISED_AT_ONCE):
            chunk = pairs[first : first + TEXTS_TOKENISED_AT_ONCE]
            rows, types = self.tokenizer.pairs([(self.default_prompt + a, b) for a, b in chunk])
            for batch in self._batches(rows):
                scores[first:][batch] = self._computed(
                    self._ragged(rows[batch]), types and self._ragged(types[batch])
                )
        return scores[:, 0] if self.labels == 1 else scores

    def rank(self, query: str, passages: Sequence[str], top_k: int | None = None) -> list[tuple[int, float]]:
        """The index and score of each passage, or of the `top_k` best, best first."""
        if self.labels != 1:
            raise ValueError(f"ranking needs a model with one label, and this one has {self.labels}")
        if isinstance(passages, str):
            raise TypeError("expected a list of passages, not one string")
        scores = self.predict([(query, passage) for passage in passages]).tolist()
        return sorted(enumerate(scores), key=lambda entry: -entry[1])[:top_k]
