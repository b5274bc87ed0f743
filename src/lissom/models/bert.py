"""BERT and its relatives, on ragged batches: there is no padding, and so no attention mask."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

import lissom as ls
from lissom import nn
from lissom.models.checkpoint import Checkpoint, refuse_custom_code, require_known
from lissom.models.weights import load_weights, model_arrays, respelled
from lissom.nn import functional as F

_MODEL_TYPES = ("bert", "distilbert", "mpnet", "roberta", "xlm-roberta", "camembert")

_tanh_gelu = functools.partial(F.gelu, approximate="tanh")
ACTIVATIONS: dict[str, Callable[[ls.Tensor], ls.Tensor]] = {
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
    "layers": "encoder.layer",
    "distances": "encoder.relative_attention_bias",
}
_RESPELLED = {
    "distilbert": {
        "layers": "transformer.layer",
        "query": "attention.q_lin",
        "key": "attention.k_lin",
        "value": "attention.v_lin",
        "attention_out": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "expand": "ffn.lin1",
        "contract": "ffn.lin2",
        "output_norm": "output_layer_norm",
    },
    "mpnet": {
        "query": "attention.attn.q",
        "key": "attention.attn.k",
        "value": "attention.attn.v",
        "attention_out": "attention.attn.o",
        "attention_norm": "attention.LayerNorm",
    },
}
_DISTILBERT_FIELDS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}
_DISTANCE_CLASSES = 32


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
    pad_token_id: int = 1  # positions count on from it, except in BERT and DistilBERT

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        require_known("model_type", settings.get("model_type"), _MODEL_TYPES)
        if settings["model_type"] == "distilbert":
            settings = settings | {
                new: settings[old] for old, new in _DISTILBERT_FIELDS.items() if old in settings
            }
            settings |= {"type_vocab_size": 0, "layer_norm_eps": 1e-12}
        elif settings["model_type"] == "mpnet":
            settings = settings | {"type_vocab_size": 0, "pad_token_id": 1}
        require_known("hidden_act", settings.get("hidden_act", "gelu"), ACTIVATIONS)
        require_known(
            "position_embedding_type", settings.get("position_embedding_type", "absolute"), ["absolute"]
        )
        require_known("is_decoder", settings.get("is_decoder", False), [False])
        refuse_custom_code(settings, "AutoModel")
        fields = [
            f.name for f in dataclasses.fields(cls) if f.name in settings or f.default is dataclasses.MISSING
        ]
        return cls(**{name: settings[name] for name in fields})

    @property
    def first_position(self) -> int:
        return 0 if self.model_type in ("bert", "distilbert") else self.pad_token_id + 1

    @property
    def max_tokens(self) -> int:
        """The longest row that the table of positions covers."""
        return self.max_position_embeddings - self.first_position


class BertLayer(nn.Module):
    """Self-attention and a feed-forward block, each added to its input and then normalised."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads = (config.num_attention_heads, width // config.num_attention_heads)
        self.activation = ACTIVATIONS[config.hidden_act]
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.attention_out = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, config.layer_norm_eps)

    def forward(self, x: ls.Tensor, bias: ls.Tensor | None = None, first_only: bool = False) -> ls.Tensor:
        """`bias` is added to the scores. With `first_only`, the result has each row's first token alone."""
        key = self.key(x).unflatten(-1, self.heads).transpose(1, 2)  # (batch, heads, ragged, head width)
        value = self.value(x).unflatten(-1, self.heads).transpose(1, 2)
        if first_only:
            x, bias = x[:, 0], None if bias is None else bias[:, :, 0, None]
            query = self.query(x).unflatten(-1, self.heads).unsqueeze(2)
            attended = F.scaled_dot_product_attention(query, key, value, bias).flatten(1)
        else:
            query = self.query(x).unflatten(-1, self.heads).transpose(1, 2)
            attended = F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2)
        x = self.attention_norm(self.attention_out(attended) + x)
        return self.output_norm(self.contract(self.activation(self.expand(x))) + x)


class BertEncoder(nn.Module):
    """Token ids `(batch, ragged)` to vectors `(batch, ragged, hidden_size)`. It has no dropout."""

    distance_classes: ls.Tensor  # only MPNet's

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.config = config
        self.words = nn.Embedding(config.vocab_size, config.hidden_size)
        self.positions = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_types = (
            nn.Embedding(config.type_vocab_size, config.hidden_size) if config.type_vocab_size else None
        )
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.layers = nn.ModuleList(BertLayer(config) for _ in range(config.num_hidden_layers))
        if config.model_type == "mpnet":
            self.distances = nn.Embedding(_DISTANCE_CLASSES, config.num_attention_heads)
            classes = list(map(_distance_class, range(1 - config.max_tokens, config.max_tokens)))
            self.register_buffer("distance_classes", ls.tensor(classes), persistent=False)

    @classmethod
    def load(cls, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        encoder = cls(BertConfig.from_settings(settings))
        names = _STORED_NAMES | _RESPELLED.get(encoder.config.model_type, {})
        load_weights(encoder, arrays, lambda name: respelled(name, names))
        return encoder

    def forward(self, ids: ls.Tensor, types: ls.Tensor | None = None) -> ls.Tensor:
        """`types` says which of two texts each token belongs to. A lone text is all of type 0."""
        return self._encode(ids, types, False)

    def first_tokens(self, ids: ls.Tensor, types: ls.Tensor | None = None) -> ls.Tensor:
        """`self(ids, types)[:, 0]`, without the last layer's work on the other tokens."""
        return self._encode(ids, types, True)

    def _encode(self, ids: ls.Tensor, types: ls.Tensor | None, first_only: bool) -> ls.Tensor:
        x = self.words(ids)
        if self.token_types is not None:
            alike = types is None or self.config.type_vocab_size == 1
            x = x + (self.token_types.weight[0] if alike else self.token_types(types))
        x = self.norm(x + self.positions(self._position_ids(ids)))
        bias = self._distance_bias(ids.lengths()) if self.config.model_type == "mpnet" else None
        for number, layer in enumerate(self.layers, 1):
            x = layer(x, bias, first_only and number == len(self.layers))
        return x

    def _position_ids(self, ids: ls.Tensor) -> ls.Tensor:
        if not self.config.first_position:
            return ls.nested.arange(ids.lengths())
        counts = ids.ne(
            self.config.pad_token_id
        )  # a padding token is skipped even where the text spells one out
        return counts.cumsum(1) * counts + self.config.pad_token_id

    def _distance_bias(self, lengths: ls.Tensor) -> ls.Tensor:
        """What each head adds to a score for how far the query is past the key, as (batch, heads, ragged,
        ragged). It only rearranges one line for each head, so attention reads that and nothing is stored."""
        lines = self.distances(self.distance_classes).T.contiguous()
        square = lines.unfold(1, self.config.max_tokens, 1).flip(2).expand(lengths.shape[0], -1, -1, -1)
        return ls.nested.narrow(ls.nested.narrow(square, 2, 0, lengths), 3, 0, lengths)


def _distance_class(distance: int) -> int:
    """Each side has 8 classes of one distance, then 8 that widen by the square root of 2."""
    near = abs(distance)
    far = min(7 + (near * near // 64).bit_length(), 15)
    return (near if near < 8 else far) + 16 * (distance < 0)


def encoder_arrays(checkpoint: Checkpoint, folder: str) -> dict[str, np.ndarray]:
    """The weights, without the prefix that a task head adds, and with the oldest names respelled."""
    arrays = {}
    for name, array in model_arrays(checkpoint, folder).items():
        prefix, _, rest = name.partition(".")
        name = rest if prefix in _MODEL_TYPES else name
        arrays[name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")] = array
    return arrays
