"""What the models share: loading, and cutting texts into batches."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

import lissom as ls
from lissom import nn
from lissom.models.checkpoint import Checkpoint, CheckpointError, open_checkpoint
from lissom.models.weights import drop_mapped_pages

TEXTS_TOKENISED_AT_ONCE = 1024  # bounds the tokenizer's memory


class Pretrained(nn.Module):
    """A model with its tokenizer, which runs on ragged batches."""

    #: The most tokens in one batch. A text with more makes a batch by itself.
    token_budget = 1536
    gpu_token_budget = 32768

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | os.PathLike[str],
        device: Any = None,
        dtype: Any = None,
        quantize: str | None = None,
    ) -> Self:
        """Load a checkpoint from a folder or the hub. It computes in float32 unless `dtype` is given.
        `quantize` is a mode of `ls.quantize`."""
        failure = f"cannot load model {os.fspath(name_or_folder)!r}"
        try:
            model = cls._load(open_checkpoint(name_or_folder))
        except CheckpointError as error:
            raise CheckpointError(f"{failure}: {error}") from error.__cause__
        except KeyError as error:
            raise CheckpointError(f"{failure}: its configuration lacks {error}") from error
        if device is not None or dtype not in (None, ls.float32):
            model.to(device=device, dtype=None if dtype is ls.float32 else dtype)
        if quantize is not None:
            ls.quantize(model, quantize)
            drop_mapped_pages()
        return model.eval()

    @classmethod
    def _load(cls, checkpoint: Checkpoint) -> Self:
        raise NotImplementedError

    @property
    def device(self) -> ls.device:
        return next(self.parameters()).device

    def _batches(self, rows: Sequence[Sequence[int]]) -> Iterable[slice]:
        budget = self.gpu_token_budget if self.device.type == "cuda" else self.token_budget
        return batches(list(map(len, rows)), budget)

    @functools.cached_property
    def _replayed(self) -> Callable[..., ls.Tensor]:
        return ls.compile(_as_float32)

    def _computed(self, *inputs: Any) -> np.ndarray:
        """The model's result, without running its Python again."""
        with ls.no_grad():
            return self._replayed(self, *inputs).cpu().numpy()

    def _ragged(self, rows: Sequence[Sequence[int]]) -> ls.Tensor:
        return ls.nested.nested_tensor(rows, dtype=ls.int64, device=self.device)


def _as_float32(model: nn.Module, *inputs: Any) -> ls.Tensor:
    return model(*inputs).float()


def batches(lengths: Sequence[int], budget: int) -> Iterable[slice]:
    """Runs of neighbours within the budget. Without padding, sorting would gain nothing."""
    starts, tokens = [0], 0
    for index, length in enumerate(lengths):
        if index and tokens + length > budget:
            starts.append(index)
            tokens = 0
        tokens += length
    return itertools.starmap(slice, itertools.pairwise([*starts, len(lengths)])) if lengths else ()


def check_text(text: object, role: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{role} is {type(text).__name__}, not str")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"{role} is not valid Unicode: {error}") from None
