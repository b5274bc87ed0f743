"""`Embedder`: texts in, sentence embeddings out."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

import lissom as ls
from lissom import nn
from lissom.models.bert import BertEncoder, encoder_arrays
from lissom.models.checkpoint import Checkpoint, CheckpointError, require_known
from lissom.models.pretrained import TEXTS_TOKENISED_AT_ONCE, Pretrained, check_text
from lissom.models.sentence_modules import Dense, Normalize, Pooling, default_prompt, module_kind
from lissom.models.tokenizer import Tokenizer


class Embedder(Pretrained):
    """A sentence-transformers model: a tokenizer, an encoder, pooling, and any steps after that."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        encoder: BertEncoder,
        pooling: Pooling,
        head: Iterable[Dense | Normalize] = (),
        default_prompt: str = "",
        truncate_dim: int | None = None,
    ) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.encoder = encoder
        self.pooling = pooling
        self.head = nn.Sequential(*head)
        self.default_prompt = default_prompt
        width = encoder.config.hidden_size * len(pooling.modes)
        for step in self.head:
            if isinstance(step, Dense):
                if step.linear.in_features != width:
                    raise CheckpointError(
                        f"Dense takes {step.linear.in_features} features but is given {width}"
                    )
                width = step.linear.out_features
        self.dimension = min(width, truncate_dim or width)

    @classmethod
    def _load(cls, checkpoint: Checkpoint) -> Self:
        entries = checkpoint.settings("modules.json", optional=True)
        if not entries:  # a plain encoder, whose tokens are averaged
            return cls(*_load_transformer(checkpoint, ""), Pooling())
        kinds = [module_kind(entry["type"]) for entry in entries]
        if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= {"Dense", "Normalize"}:
            raise CheckpointError(
                f"the order {', '.join(kinds)} is not supported "
                "(supported: Transformer, Pooling, then any of Dense and Normalize)"
            )
        settings = checkpoint.settings("config_sentence_transformers.json", optional=True)
        require_known(
            "model_type", settings.get("model_type", "SentenceTransformer"), ["SentenceTransformer"]
        )
        pooling = Pooling.load(checkpoint, entries[1]["path"])
        tokenizer, encoder = _load_transformer(checkpoint, entries[0]["path"])
        head = [_load_head_step(checkpoint, entry) for entry in entries[2:]]
        return cls(tokenizer, encoder, pooling, head, default_prompt(settings), settings.get("truncate_dim"))

    @property
    def max_tokens(self) -> int:
        """The length at which texts are cut, special tokens included."""
        return self.tokenizer.max_tokens

    def forward(self, ids: ls.Tensor, prompt_length: int = 0) -> ls.Tensor:
        """Token ids `(batch, ragged)` to embeddings `(batch, dimension)`."""
        vectors = self.head(self.pooling(self.encoder(ids), prompt_length))
        return vectors if vectors.shape[1] == self.dimension else vectors[:, : self.dimension]

    def encode(self, texts: str | Iterable[str], *, prompt: str | None = None) -> np.ndarray:
        """An `(n, dimension)` float32 array with a row for each text; for a bare string, that one row.

        `prompt` goes before every text, in place of the checkpoint's default one.
        """
        if isinstance(texts, str):
            return self.encode_with_cuts([texts], prompt=prompt)[0][0]
        return self.encode_with_cuts(texts, prompt=prompt)[0]

    def encode_with_cuts(
        self, texts: Iterable[str], *, prompt: str | None = None
    ) -> tuple[np.ndarray, list[bool]]:
        """`encode`'s array, and for each text whether it was cut at `max_tokens`."""
        if isinstance(texts, str):
            raise TypeError("expected a list of texts, not one string")
        texts = list(texts)
        for index, text in enumerate(texts):
            check_text(text, f"text {index}")
        prompt = self.default_prompt if prompt is None else prompt
        prompt_length = (
            self.tokenizer.prompt_length(prompt) if prompt and not self.pooling.include_prompt else 0
        )
        vectors = np.empty((len(texts), self.dimension), np.float32)
        cuts: list[bool] = []
        for first in range(0, len(texts), TEXTS_TOKENISED_AT_ONCE):
            rows, cut = self.tokenizer([prompt + t for t in texts[first : first + TEXTS_TOKENISED_AT_ONCE]])
            cuts += cut
            for batch in self._batches(rows):
                vectors[first:][batch] = self._computed(self._ragged(rows[batch]), prompt_length)
        return vectors, cuts


def _load_transformer(checkpoint: Checkpoint, folder: str) -> tuple[Tokenizer, BertEncoder]:
    encoder = BertEncoder.load(checkpoint.settings(folder, "config.json"), encoder_arrays(checkpoint, folder))
    return Tokenizer.load(checkpoint, folder, encoder.config.max_tokens), encoder


def _load_head_step(checkpoint: Checkpoint, entry: dict[str, Any]) -> Dense | Normalize:
    if entry["type"] == "sentence_transformers.models.Normalize":
        return Normalize()  # it had no settings under this name, so the hub need not be asked for any
    return (Dense if module_kind(entry["type"]) == "Dense" else Normalize).load(checkpoint, entry["path"])
