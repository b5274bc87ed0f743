"""`Embedder`: texts in, sentence embeddings out."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

import lissom as ls
from lissom import nn
from lissom.models.bert import BertEncoder
from lissom.models.checkpoint import Checkpoint, CheckpointError, open_checkpoint, require_known
from lissom.models.sentence_modules import Dense, Normalize, Pooling
from lissom.models.tokenizer import Tokenizer

_TEXTS_TOKENISED_AT_ONCE = 1024  # bounds the tokenizer's memory


class Embedder(nn.Module):
    """A sentence-transformers model: a tokenizer, an encoder, pooling, and any steps after that."""

    #: The most tokens in one batch. A text with more makes a batch by itself.
    token_budget = 1536
    gpu_token_budget = 32768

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
    def from_pretrained(
        cls, name_or_folder: str | os.PathLike[str], device: Any = None, dtype: Any = None
    ) -> Self:
        """Load a checkpoint from a folder or the hub. Weights are float32 unless `dtype` is given."""
        failure = f"cannot load model {os.fspath(name_or_folder)!r}"
        try:
            embedder = cls._load(open_checkpoint(name_or_folder))
        except CheckpointError as error:
            raise CheckpointError(f"{failure}: {error}") from error.__cause__
        except KeyError as error:
            raise CheckpointError(f"{failure}: its configuration lacks {error}") from error
        if device is not None or dtype is not None:
            embedder.to(device=device, dtype=dtype)
        return embedder.eval()

    @classmethod
    def _load(cls, checkpoint: Checkpoint) -> Self:
        entries = checkpoint.settings("modules.json")
        kinds = [_module_kind(entry["type"]) for entry in entries]
        if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= {"Dense", "Normalize"}:
            raise CheckpointError(
                f"the order {', '.join(kinds)} is not supported "
                "(supported: Transformer, Pooling, then any of Dense and Normalize)"
            )
        settings = checkpoint.settings("config_sentence_transformers.json", optional=True)
        require_known(
            "model_type", settings.get("model_type", "SentenceTransformer"), ["SentenceTransformer"]
        )
        prompt_name = settings.get("default_prompt_name")
        prompt = "" if prompt_name is None else settings["prompts"][prompt_name] or ""

        pooling = Pooling.load(checkpoint, entries[1]["path"])
        encoder = BertEncoder.load(checkpoint, entries[0]["path"])
        tokenizer = Tokenizer.load(checkpoint, entries[0]["path"], encoder.config.max_tokens)
        head = [_load_head_step(checkpoint, entry) for entry in entries[2:]]
        return cls(tokenizer, encoder, pooling, head, prompt, settings.get("truncate_dim"))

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
        texts = _checked(texts)
        prompt = self.default_prompt if prompt is None else prompt
        prompt_length = (
            self.tokenizer.prompt_length(prompt) if prompt and not self.pooling.include_prompt else 0
        )
        device = self.encoder.words.weight.device
        budget = self.gpu_token_budget if device.type == "cuda" else self.token_budget
        vectors = np.empty((len(texts), self.dimension), np.float32)
        cuts: list[bool] = []
        with ls.no_grad():
            for first in range(0, len(texts), _TEXTS_TOKENISED_AT_ONCE):
                rows, cut = self.tokenizer(
                    [prompt + t for t in texts[first : first + _TEXTS_TOKENISED_AT_ONCE]]
                )
                cuts += cut
                for start, stop in _batches(rows, budget):
                    ids = ls.nested.nested_tensor(rows[start:stop], dtype=ls.int64, device=device)
                    vectors[first + start : first + stop] = self(ids, prompt_length).float().cpu().numpy()
        return vectors, cuts


def _module_kind(type_name: str) -> str:
    """The class that a `modules.json` entry names. Its path in the package differs between releases."""
    kind = type_name.rpartition(".")[2] if type_name.startswith("sentence_transformers.") else type_name
    require_known("module", kind, ["Transformer", "Pooling", "Dense", "Normalize"])
    return kind


def _load_head_step(checkpoint: Checkpoint, entry: dict[str, Any]) -> Dense | Normalize:
    if entry["type"] == "sentence_transformers.models.Normalize":
        return Normalize()  # it had no settings under this name, so the hub need not be asked for any
    return (Dense if _module_kind(entry["type"]) == "Dense" else Normalize).load(checkpoint, entry["path"])


def _checked(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("expected a list of texts, not one string")
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"text {index} is {type(text).__name__}, not str")
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError as error:
                raise ValueError(f"text {index} is not valid Unicode: {error}") from None
    return texts


def _batches(rows: list[list[int]], budget: int) -> Iterable[tuple[int, int]]:
    """Ranges of neighbouring rows within the budget. Without padding, sorting would gain nothing."""
    starts, tokens = [0], 0
    for index, row in enumerate(rows):
        if index and tokens + len(row) > budget:
            starts.append(index)
            tokens = 0
        tokens += len(row)
    return itertools.pairwise([*starts, len(rows)])
