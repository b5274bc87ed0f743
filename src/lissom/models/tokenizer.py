"""Texts to token ids, cut at a model's limit and never padded."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import tokenizers
from tokenizers import normalizers

from lissom.models.checkpoint import Checkpoint, CheckpointError, require_known

# Prose has four to six characters a token, so a start this long nearly always fills the limit.
_CHARS_PER_TOKEN = 16


class Tokenizer:
    """Wraps a `tokenizers.Tokenizer`, and takes over its padding and truncation settings."""

    def __init__(self, backend: tokenizers.Tokenizer, max_tokens: int) -> None:
        backend.no_padding()
        backend.enable_truncation(max_tokens)
        self._backend = backend
        self._max_tokens = max_tokens

    @classmethod
    def load(cls, checkpoint: Checkpoint, folder: str, most_positions: int) -> Self:
        module = checkpoint.settings(folder, "sentence_bert_config.json", optional=True)
        require_known(
            "transformer_task", module.get("transformer_task", "feature-extraction"), ["feature-extraction"]
        )
        output = (
            module.get("modality_config", {}).get("text", {}).get("method_output_name", "last_hidden_state")
        )
        require_known("method_output_name", output, ["last_hidden_state"])
        for key in (
            "processing_kwargs",
            "processor_kwargs",
            "tokenizer_args",
            "config_kwargs",
            "config_args",
        ):
            if module.get(key):
                raise CheckpointError(f"{key} in sentence_bert_config.json is not supported")
        settings = checkpoint.settings(folder, "tokenizer_config.json", optional=True)
        require_known("truncation_side", settings.get("truncation_side", "right"), ["right"])

        path = checkpoint.require(folder, "tokenizer.json")
        try:
            backend = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # the library has no exception class of its own
            raise CheckpointError(f"tokenizer.json is damaged: {error}") from error
        if module.get("do_lower_case"):
            steps = [] if backend.normalizer is None else [backend.normalizer]
            backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *steps])
        # Older checkpoints keep the limit with the module, newer ones with the tokenizer.
        limit = module.get("max_seq_length") or settings.get("model_max_length") or most_positions
        return cls(backend, int(min(limit, most_positions)))

    @property
    def max_tokens(self) -> int:
        return self._max_tokens

    def __call__(self, texts: Sequence[str]) -> tuple[list[list[int]], list[bool]]:
        """Each text's ids, special tokens included, and whether it was cut."""
        limit = self._max_tokens
        long = limit * _CHARS_PER_TOKEN
        encodings = self._backend.encode_batch_fast(
            [t if len(t) <= 2 * long else self._head(t, long) for t in texts]
        )
        rows = [encoding.ids for encoding in encodings]
        return rows, [
            len(row) == limit and bool(e.overflowing) for row, e in zip(rows, encodings, strict=True)
        ]

    def prompt_length(self, prompt: str) -> int:
        """How many tokens `prompt` puts before a text's own, the opening special token included."""
        encoding = self._backend.encode(prompt)
        return len(encoding.ids) - sum(encoding.special_tokens_mask[-1:])

    def _head(self, text: str, size: int) -> str:
        """A start of `text` that gives the same tokens: the library needs hundreds of bytes a character.

        Cutting inside a word can change that word's tokens, so the start must agree with one twice as long.
        """
        while 2 * size < len(text):
            shorter, longer = self._backend.encode_batch_fast([text[:size], text[: 2 * size]])
            if shorter.overflowing and longer.overflowing and shorter.ids == longer.ids:
                return text[:size]
            size *= 2
        return text
