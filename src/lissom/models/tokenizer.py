"""Texts to token ids, cut at a model's limit and never padded; and ids back to text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import tokenizers
from tokenizers import normalizers

from lissom.models.checkpoint import Checkpoint, CheckpointError, require_known

# Prose has four to six characters a token, so a start this long nearly always fills the limit.
_CHARS_PER_TOKEN = 16

_OUTPUTS = {"feature-extraction": "last_hidden_state", "sequence-classification": "logits"}


def load_backend(checkpoint: Checkpoint, folder: str) -> tokenizers.Tokenizer:
    path = checkpoint.require(folder, "tokenizer.json")
    try:
        return tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # the library has no exception class of its own
        raise CheckpointError(f"tokenizer.json is damaged: {error}") from error


class Tokenizer:
    """Wraps a `tokenizers.Tokenizer`, and takes over its padding and truncation settings."""

    def __init__(self, backend: tokenizers.Tokenizer, max_tokens: int, marks_types: bool = True) -> None:
        backend.no_padding()
        backend.enable_truncation(max_tokens)
        self._backend = backend
        self._max_tokens = max_tokens
        self._marks_types = marks_types

    @classmethod
    def load(
        cls, checkpoint: Checkpoint, folder: str, most_positions: int, task: str = "feature-extraction"
    ) -> Self:
        module = checkpoint.settings(folder, "sentence_bert_config.json", optional=True)
        require_known("transformer_task", module.get("transformer_task", task), [task])
        output = module.get("modality_config", {}).get("text", {}).get("method_output_name", _OUTPUTS[task])
        require_known("method_output_name", output, [_OUTPUTS[task]])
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

        backend = load_backend(checkpoint, folder)
        if module.get("do_lower_case"):
            steps = [] if backend.normalizer is None else [backend.normalizer]
            backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *steps])
        # Older checkpoints keep the limit with the module, newer ones with the tokenizer.
        limit = module.get("max_seq_length") or settings.get("model_max_length") or most_positions
        generic = settings.get("tokenizer_class") in ("PreTrainedTokenizerFast", "TokenizersBackend")
        inputs = settings.get("model_input_names", () if generic else ["token_type_ids"])
        return cls(backend, int(min(limit, most_positions)), "token_type_ids" in inputs)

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

    def pairs(self, pairs: Sequence[tuple[str, str]]) -> tuple[list[list[int]], list[list[int]] | None]:
        """Each pair's ids; and which of the two texts each belongs to, if the model is told that."""
        encodings = self._backend.encode_batch_fast(pairs)
        return [e.ids for e in encodings], [e.type_ids for e in encodings] if self._marks_types else None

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


class TextStream:
    """The text of the ids that follow a prompt, in pieces of whole characters. A token's text depends on its
    neighbours, so new ids are always decoded after some whose text is known."""

    def __init__(self, backend: tokenizers.Tokenizer, prompt: Sequence[int]) -> None:
        self._decode = backend.decode
        self._before, self._waiting = list(prompt), list[int]()

    def add(self, token: int) -> str:
        self._waiting.append(token)
        piece = self.rest()
        if not piece or piece.endswith("\N{REPLACEMENT CHARACTER}"):  # a character's first bytes, so far
            return ""
        self._before, self._waiting = self._waiting, []
        return piece

    def rest(self) -> str:
        """What has been held back."""
        return self._decode(self._before + self._waiting)[len(self._decode(self._before)) :]
