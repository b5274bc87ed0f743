"""The GPT-2 and Llama families. A layer takes tokens in any leading dimensions, dense or ragged, and leaves
attention to its caller, who knows what came before them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

import lissom as ls
from lissom import nn
from lissom.models.bert import ACTIVATIONS
from lissom.models.checkpoint import Checkpoint, refuse_custom_code, require_known
from lissom.models.weights import load_weights, model_arrays, respelled
from lissom.nn import functional as F

# Takes the queries, keys and values of some tokens, each as (..., heads, head width), and gives the same.
Attend = Callable[[ls.Tensor, ls.Tensor, ls.Tensor], ls.Tensor]
Rotation = Sequence[ls.Tensor]


@dataclasses.dataclass(frozen=True)
class DecoderConfig:
    """The sizes that both families have."""

    vocabulary: int
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_width: int
    context: int
    tied: bool  # the head's weight is the table of words
    window: int | None = None  # how many tokens each one sees, itself included, if not all


def _through(layer: nn.Linear, x: ls.Tensor) -> ls.Tensor:
    """`layer(x)`, where the weight may be stored in 16 bits. It is then widened as it is read, which changes
    no value and halves what a token reads from memory."""
    if type(layer) is nn.Linear and layer.weight.dtype is not x.dtype:
        return F.linear(x, layer.weight.to(x.dtype), layer.bias)
    return layer(x)


class Decoder(nn.Module):
    """A table of words, `layers`, a norm and a head."""

    _STORED_NAMES: ClassVar[dict[str, str]]  # each part's name in a checkpoint

    def __init__(
        self, config: DecoderConfig, layers: Sequence[nn.Module], norm: nn.LayerNorm | nn.RMSNorm
    ) -> None:
        super().__init__()
        self.config = config
        self.words = nn.Embedding(config.vocabulary, config.width)
        self.layers = nn.ModuleList(layers)
        self.norm: Any = norm
        self.head = nn.Linear(config.width, config.vocabulary, bias=False)

    @staticmethod
    def load(checkpoint: Checkpoint) -> Decoder:
        settings = checkpoint.settings("config.json")
        require_known("model_type", settings.get("model_type"), _FAMILIES)
        refuse_custom_code(settings, "AutoModelForCausalLM")
        decoder = _FAMILIES[settings["model_type"]].from_settings(settings)
        arrays: dict[str, Any] = {
            name.removeprefix("model.").removeprefix("transformer."): array
            for name, array in model_arrays(checkpoint, "").items()
        }
        if decoder.config.tied:
            arrays.setdefault("lm_head.weight", arrays.get(decoder._stored_name("words.weight")))
        load_weights(decoder, decoder._as_linear(arrays), decoder._stored_name, narrow=True)
        return decoder

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        raise NotImplementedError

    def _stored_name(self, name: str) -> str:
        return respelled(name, self._STORED_NAMES)

    def _as_linear(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """The arrays, with each projection's as (outputs, inputs)."""
        return arrays

    @property
    def dtype(self) -> ls.dtype:
        """What it computes in."""
        return self.norm.weight.dtype

    def embed(self, ids: ls.Tensor, positions: ls.Tensor) -> tuple[ls.Tensor, Rotation]:
        """The first layer's input, and what every layer needs to know of the positions."""
        raise NotImplementedError

    def logits(self, x: ls.Tensor) -> ls.Tensor:
        return _through(self.head, self.norm(x))

    def attend_within(self, query: ls.Tensor, key: ls.Tensor, value: ls.Tensor) -> ls.Tensor:
        """An `Attend` for whole sequences, as `(batch, length, ...)`."""
        window = (self.config.window - 1, 0) if self.config.window else None
        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        grouped = self.config.heads != self.config.kv_heads
        return F.scaled_dot_product_attention(
            query, key, value, is_causal=True, enable_gqa=grouped, window_size=window
        ).transpose(1, 2)

    def forward(self, ids: ls.Tensor) -> ls.Tensor:
        """Token ids `(batch, ragged)` to the logits of each next token, `(batch, ragged, vocabulary)`."""
        x, rotation = self.embed(ids, ls.nested.arange(ids.lengths()))
        for layer in self.layers:
            x = layer(x, rotation, self.attend_within)
        return self.logits(x)


class Gpt2Layer(nn.Module):
    """Attention and a feed-forward block, each after a layer norm."""

    def __init__(self, config: DecoderConfig, inner: int, activation: str, eps: float) -> None:
        super().__init__()
        self.heads = (3, config.heads, config.head_width)
        self.activation = ACTIVATIONS[activation]
        self.attention_norm = nn.LayerNorm(config.width, eps)
        self.query_key_value = nn.Linear(config.width, 3 * config.width)
        self.attention_out = nn.Linear(config.width, config.width)
        self.feed_norm = nn.LayerNorm(config.width, eps)
        self.expand = nn.Linear(config.width, inner)
        self.contract = nn.Linear(inner, config.width)

    def forward(self, x: ls.Tensor, rotation: Rotation, attend: Attend) -> ls.Tensor:
        parts = _through(self.query_key_value, self.attention_norm(x)).unflatten(-1, self.heads).unbind(-3)
        x = x + _through(self.attention_out, attend(*parts).flatten(-2))
        return x + _through(self.contract, self.activation(_through(self.expand, self.feed_norm(x))))


class Gpt2(Decoder):
    """Positions are a second table, added to the words."""

    positions: nn.Embedding
    _STORED_NAMES: ClassVar = {
        "words": "wte",
        "positions": "wpe",
        "layers": "h",
        "attention_norm": "ln_1",
        "query_key_value": "attn.c_attn",
        "attention_out": "attn.c_proj",
        "feed_norm": "ln_2",
        "expand": "mlp.c_fc",
        "contract": "mlp.c_proj",
        "norm": "ln_f",
        "head": "lm_head",
    }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        usual = {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
        for key, value in usual.items():
            require_known(key, settings.get(key, value), [value])
        activation, eps = (
            settings.get("activation_function", "gelu_new"),
            settings.get("layer_norm_epsilon", 1e-5),
        )
        require_known("activation_function", activation, ACTIVATIONS)
        width, heads = settings["n_embd"], settings["n_head"]
        config = DecoderConfig(
            settings["vocab_size"],
            width,
            settings["n_layer"],
            heads,
            heads,
            width // heads,
            settings["n_positions"],
            settings.get("tie_word_embeddings", True),
        )
        inner = settings.get("n_inner") or 4 * width
        layers = [Gpt2Layer(config, inner, activation, eps) for _ in range(config.layers)]
        decoder = cls(config, layers, nn.LayerNorm(width, eps))
        decoder.positions = nn.Embedding(config.context, width)
        return decoder

    def _as_linear(self, arrays: dict[str, Any]) -> dict[str, Any]:
        return {name: array.T if ".c_" in name else array for name, array in arrays.items()}

    def embed(self, ids: ls.Tensor, positions: ls.Tensor) -> tuple[ls.Tensor, Rotation]:
        return self.words(ids).to(self.dtype) + self.positions(positions).to(self.dtype), ()


class LlamaLayer(nn.Module):
    """Attention and a gated feed-forward block, each after an RMS norm."""

    def __init__(self, config: DecoderConfig, settings: dict[str, Any]) -> None:
        super().__init__()
        width, inner, eps = config.width, settings["intermediate_size"], settings.get("rms_norm_eps", 1e-6)
        family, biased = settings["model_type"], settings.get("attention_bias", False)
        self.head_width = config.head_width
        self.activation = ACTIVATIONS[settings.get("hidden_act", "silu")]
        self.attention_norm = nn.RMSNorm(width, eps)
        self.query, self.key, self.value = (
            nn.Linear(width, heads * config.head_width, biased or family == "qwen2")
            for heads in (config.heads, config.kv_heads, config.kv_heads)
        )
        self.query_norm, self.key_norm = (
            nn.RMSNorm(config.head_width, eps) if family == "qwen3" else None for _ in range(2)
        )
        self.attention_out = nn.Linear(config.heads * config.head_width, width, biased)
        self.feed_norm = nn.RMSNorm(width, eps)
        self.gate = nn.Linear(width, inner, settings.get("mlp_bias", False))
        self.expand = nn.Linear(width, inner, settings.get("mlp_bias", False))
        self.contract = nn.Linear(inner, width, settings.get("mlp_bias", False))

    def forward(self, x: ls.Tensor, rotation: Rotation, attend: Attend) -> ls.Tensor:
        normed = self.attention_norm(x)
        query, key, value = (
            _through(part, normed).unflatten(-1, (-1, self.head_width))
            for part in (self.query, self.key, self.value)
        )
        if self.query_norm is not None and self.key_norm is not None:
            query, key = self.query_norm(query), self.key_norm(key)
        query, key = _rotated(query, *rotation), _rotated(key, *rotation)
        x = x + _through(self.attention_out, attend(query, key, value).flatten(-2))
        normed = self.feed_norm(x)
        return x + _through(
            self.contract, self.activation(_through(self.gate, normed)) * _through(self.expand, normed)
        )


def _rotated(x: ls.Tensor, cos: ls.Tensor, sin: ls.Tensor) -> ls.Tensor:
    """Turns each pair of a feature in the first half of a head and its partner in the second."""
    halves = x.unflatten(-1, (2, -1))
    return (halves * cos + halves.flip(-2) * sin).flatten(-2)


class Llama(Decoder):
    """Positions turn each layer's queries and keys."""

    speeds: ls.Tensor
    _STORED_NAMES: ClassVar = {
        "words": "embed_tokens",
        "attention_norm": "input_layernorm",
        "query": "self_attn.q_proj",
        "key": "self_attn.k_proj",
        "value": "self_attn.v_proj",
        "query_norm": "self_attn.q_norm",
        "key_norm": "self_attn.k_norm",
        "attention_out": "self_attn.o_proj",
        "feed_norm": "post_attention_layernorm",
        "gate": "mlp.gate_proj",
        "expand": "mlp.up_proj",
        "contract": "mlp.down_proj",
        "head": "lm_head",
    }

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        require_known("hidden_act", settings.get("hidden_act", "silu"), ACTIVATIONS)
        require_known("use_sliding_window", settings.get("use_sliding_window", False), [False])
        width, heads = settings["hidden_size"], settings["num_attention_heads"]
        config = DecoderConfig(
            settings["vocab_size"],
            width,
            settings["num_hidden_layers"],
            heads,
            settings.get("num_key_value_heads") or heads,
            settings.get("head_dim") or width // heads,
            settings["max_position_embeddings"],
            settings.get("tie_word_embeddings", False),
            settings.get("sliding_window", 4096) if settings["model_type"] == "mistral" else None,
        )
        layers = [LlamaLayer(config, settings) for _ in range(config.layers)]
        decoder = cls(config, layers, nn.RMSNorm(width, settings.get("rms_norm_eps", 1e-6)))
        # As their bits, so that a change of the model's dtype does not round them.
        decoder.register_buffer(
            "speeds", ls.tensor(_speeds(settings, config.head_width).view(np.int32)), persistent=False
        )
        return decoder

    def embed(self, ids: ls.Tensor, positions: ls.Tensor) -> tuple[ls.Tensor, Rotation]:
        angles = positions.float()[..., None, None, None] * self.speeds.view(ls.float32)
        signs = ls.arange(-1, 2, 2, device=ids.device).unsqueeze(-1)
        return self.words(ids).to(self.dtype), (
            angles.cos().to(self.dtype),
            (angles.sin() * signs).to(self.dtype),
        )


def _speeds(settings: dict[str, Any], head_width: int) -> np.ndarray:
    """The angle by which each pair of features turns from one position to the next."""
    rope = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    kind = rope.get("rope_type") or rope.get("type") or "default"
    require_known("rope_type", kind, ["default", "linear", "llama3"])
    require_known("partial_rotary_factor", (settings | rope).get("partial_rotary_factor", 1), [1])
    base = (settings | rope).get("rope_theta", 10000)
    speeds = 1 / (float(base) ** (np.arange(0, head_width, 2) / head_width)).astype(np.float32)
    if kind == "default":
        return speeds
    kept = 0.0  # "linear" slows them all, and "llama3" those that turn few times in the original context
    if kind == "llama3":
        turns = speeds * rope["original_max_position_embeddings"] / (2 * math.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
    return (speeds * (kept + (1 - kept) / rope["factor"])).astype(np.float32)


_FAMILIES: dict[str, type[Decoder]] = {
    "gpt2": Gpt2,
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3"], Llama),
}
