"""The BERT encoder, on ragged batches: there is no padding, and so no attention mask."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, Self

import lissom as ls
from lissom import nn
from lissom.models.checkpoint import Checkpoint, CheckpointError, require_known
from lissom.models.weights import load_weights, map_arrays
from lissom.nn import functional as F

# They differ only in how positions are numbered.
_MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "camembert")

_tanh_gelu = functools.partial(F.gelu, approximate="tanh")
_ACTIVATIONS: dict[str, Callable[[ls.Tensor], ls.Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": _tanh_gelu,
    "gelu_pytorch_tanh": _tanh_gelu,
    "relu": F.relu,
    "silu": F.silu,
    "swish": F.silu,
}

# Each layer's name here, and in a checkpoint.
_STORED_NAMES = {
    "words": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "token_types": "embeddings.token_type_embeddings",
    "norm": "embeddings.LayerNorm",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_out": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "output_norm": "output.LayerNorm",
}


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """The fields of a checkpoint's `config.json` that decide the result."""

    model_type: str
    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    pad_token_id: int = 1  # only RoBERTa's numbering reads it

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        require_known("model_type", settings.get("model_type"), _MODEL_TYPES)
        require_known("hidden_act", settings.get("hidden_act", "gelu"), _ACTIVATIONS)
        require_known(
            "position_embedding_type", settings.get("position_embedding_type", "absolute"), ["absolute"]
        )
        require_known("is_decoder", settings.get("is_decoder", False), [False])
        if "AutoModel" in settings.get("auto_map", ()):
            raise CheckpointError(f"its custom code {settings['auto_map']['AutoModel']!r} is not supported")
        fields = [
            f.name for f in dataclasses.fields(cls) if f.name in settings or f.default is dataclasses.MISSING
        ]
        return cls(**{name: settings[name] for name in fields})

    @property
    def max_tokens(self) -> int:
        """The longest row that the table of positions covers."""
        return self.max_position_embeddings - (0 if self.model_type == "bert" else self.pad_token_id + 1)


class BertLayer(nn.Module):
    """Self-attention and a feed-forward block, each added to its input and then normalised."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads = (config.num_attention_heads, width // config.num_attention_heads)
        self.activation = _ACTIVATIONS[config.hidden_act]
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.attention_out = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, config.layer_norm_eps)

    def forward(self, x: ls.Tensor) -> ls.Tensor:
        query = self.query(x).unflatten(-1, self.heads).transpose(1, 2)  # (batch, heads, ragged, head width)
        key = self.key(x).unflatten(-1, self.heads).transpose(1, 2)
        value = self.value(x).unflatten(-1, self.heads).transpose(1, 2)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = self.attention_norm(self.attention_out(attended) + x)
        return self.output_norm(self.contract(self.activation(self.expand(x))) + x)


class BertEncoder(nn.Module):
    """Token ids `(batch, ragged)` to vectors `(batch, ragged, hidden_size)`. It has no dropout."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.config = config
        self.words = nn.Embedding(config.vocab_size, config.hidden_size)
        self.positions = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_types = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.layers = nn.Sequential(*(BertLayer(config) for _ in range(config.num_hidden_layers)))

    @classmethod
    def load(cls, checkpoint: Checkpoint, folder: str) -> Self:
        encoder = cls(BertConfig.from_settings(checkpoint.settings(folder, "config.json")))
        arrays = map_arrays(checkpoint.require(folder, "model.safetensors"))
        load_weights(encoder, {_plain_name(name): array for name, array in arrays.items()}, _stored_name)
        return encoder

    def forward(self, ids: ls.Tensor) -> ls.Tensor:
        # A lone text is all of token type 0.
        x = self.words(ids) + self.token_types.weight[0] + self.positions(self._position_ids(ids))
        return self.layers(self.norm(x))

    def _position_ids(self, ids: ls.Tensor) -> ls.Tensor:
        if self.config.model_type == "bert":
            return ls.nested.arange(ids.lengths())
        # RoBERTa counts on from the padding id, and skips a padding token even where the text spells one out.
        pad = self.config.pad_token_id
        rows = []
        for row in ids.tolist():
            counter = itertools.count(pad + 1)
            rows.append([pad if token == pad else next(counter) for token in row])
        return ls.nested.nested_tensor(rows).to(ids.device)


def _stored_name(name: str) -> str:
    """`layers.3.query.bias` -> `encoder.layer.3.attention.self.query.bias`."""
    *path, layer, kind = name.split(".")
    prefix = f"encoder.layer.{path[1]}." if path else ""
    return f"{prefix}{_STORED_NAMES[layer]}.{kind}"


def _plain_name(stored: str) -> str:
    """Drop the prefix that a model with a task head adds, and respell the oldest checkpoints' names."""
    stored = stored.removeprefix("bert.").removeprefix("roberta.")
    return stored.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
