"""The transformer: encoder, decoder, and the two together. Ragged batches need `batch_first=True`."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any

import lissom as ls
from lissom.nn import functional as F
from lissom.nn import init
from lissom.nn.attention import MultiheadAttention
from lissom.nn.containers import ModuleList
from lissom.nn.layers import Dropout, Linear
from lissom.nn.module import Module
from lissom.nn.norms import LayerNorm

_ACTIVATIONS: dict[str, Callable[[ls.Tensor], ls.Tensor]] = {"relu": F.relu, "gelu": F.gelu}


class _Layer(Module):
    """Attention blocks and then a feed-forward one, each with a residual connection and a layer norm."""

    _ATTENTIONS: tuple[str, ...]
    self_attn: MultiheadAttention
    multihead_attn: MultiheadAttention

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[ls.Tensor], ls.Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise RuntimeError(f"activation must be 'relu', 'gelu' or a function, not {activation!r}")
        common = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._ATTENTIONS:
            self.add_module(
                name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **common)
            )
        self.linear1 = Linear(d_model, dim_feedforward, **common)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **common)
        self.norm_first = norm_first
        blocks = range(1, len(self._ATTENTIONS) + 2)
        for number in blocks:
            self.add_module(f"norm{number}", LayerNorm(d_model, layer_norm_eps, **common))
        for number in blocks:
            self.add_module(f"dropout{number}", Dropout(dropout))
        self.activation = _ACTIVATIONS[activation] if isinstance(activation, str) else activation

    def _blocks(self, x: ls.Tensor, *attentions: Callable[[ls.Tensor], ls.Tensor]) -> ls.Tensor:
        for number, block in enumerate((*attentions, self._feed_forward), 1):
            norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + dropout(block(norm(x))) if self.norm_first else norm(x + dropout(block(x)))
        return x

    def _feed_forward(self, x: ls.Tensor) -> ls.Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward block. A ragged batch needs `batch_first=True`, and no masks."""

    _ATTENTIONS = ("self_attn",)

    def forward(
        self,
        src: ls.Tensor,
        src_mask: ls.Tensor | None = None,
        src_key_padding_mask: ls.Tensor | None = None,
        is_causal: bool = False,
    ) -> ls.Tensor:
        return self._blocks(
            src,
            lambda x: self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)[0],
        )


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to `memory`, and a feed-forward block. Either input may be ragged, and
    `tgt_is_causal` works without a mask."""

    _ATTENTIONS = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: ls.Tensor,
        memory: ls.Tensor,
        tgt_mask: ls.Tensor | None = None,
        memory_mask: ls.Tensor | None = None,
        tgt_key_padding_mask: ls.Tensor | None = None,
        memory_key_padding_mask: ls.Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> ls.Tensor:
        def to_itself(x: ls.Tensor) -> ls.Tensor:
            return self.self_attn(x, x, x, tgt_key_padding_mask, False, tgt_mask, is_causal=tgt_is_causal)[0]

        def to_memory(x: ls.Tensor) -> ls.Tensor:
            return self.multihead_attn(
                x, memory, memory, memory_key_padding_mask, False, memory_mask, is_causal=memory_is_causal
            )[0]

        return self._blocks(tgt, to_itself, to_memory)


class TransformerEncoder(Module):
    """Copies of `encoder_layer` in a row, then `norm`. The last two options change nothing."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def forward(
        self,
        src: ls.Tensor,
        mask: ls.Tensor | None = None,
        src_key_padding_mask: ls.Tensor | None = None,
        is_causal: bool | None = None,
    ) -> ls.Tensor:
        for layer in self.layers:
            src = layer(
                src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
            )
        return src if self.norm is None else self.norm(src)


class TransformerDecoder(Module):
    """Copies of `decoder_layer` in a row, then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(decoder_layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def forward(
        self,
        tgt: ls.Tensor,
        memory: ls.Tensor,
        tgt_mask: ls.Tensor | None = None,
        memory_mask: ls.Tensor | None = None,
        tgt_key_padding_mask: ls.Tensor | None = None,
        memory_key_padding_mask: ls.Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> ls.Tensor:
        for layer in self.layers:
            tgt = layer(
                tgt,
                memory,
                tgt_mask=tgt_mask,
                memory_mask=memory_mask,
                tgt_key_padding_mask=tgt_key_padding_mask,
                memory_key_padding_mask=memory_key_padding_mask,
                tgt_is_causal=bool(tgt_is_causal),
                memory_is_causal=memory_is_causal,
            )
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder over `src`, and a decoder over `tgt` that attends to its result."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[ls.Tensor], ls.Tensor] = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        common = {"bias": bias, "device": device, "dtype": dtype}

        def stack(kind: Callable[..., Module], layer: type[_Layer], count: int) -> Module:
            first = layer(
                d_model,
                nhead,
                dim_feedforward,
                dropout,
                activation,
                layer_norm_eps,
                batch_first,
                norm_first,
                **common,
            )
            return kind(first, count, LayerNorm(d_model, layer_norm_eps, **common))

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: ls.Tensor,
        tgt: ls.Tensor,
        src_mask: ls.Tensor | None = None,
        tgt_mask: ls.Tensor | None = None,
        memory_mask: ls.Tensor | None = None,
        src_key_padding_mask: ls.Tensor | None = None,
        tgt_key_padding_mask: ls.Tensor | None = None,
        memory_key_padding_mask: ls.Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> ls.Tensor:
        batch = 0 if self.batch_first else 1
        if src.ndim == 3 and src.size(batch) != tgt.size(batch):
            raise RuntimeError(f"src has a batch of {src.size(batch)}, and tgt one of {tgt.size(batch)}")
        if not src.size(-1) == tgt.size(-1) == self.d_model:
            raise RuntimeError(
                f"src and tgt need {self.d_model} features, not {src.size(-1)} and {tgt.size(-1)}"
            )
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> ls.Tensor:
        """The additive mask under which no position sees a later one."""
        return ls.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
