"""The steps that follow the encoder in a sentence-transformers checkpoint: Pooling, Dense and Normalize."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import lissom as ls
from lissom import nn
from lissom.models.checkpoint import Checkpoint, require_known
from lissom.models.weights import load_weights, map_arrays
from lissom.nn import functional as F

# Each mode, with the flag that older checkpoints set for it. Flagged modes are joined in this order.
_POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    layer.__name__: layer for layer in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)
}


def module_kind(type_name: str) -> str:
    """The class that a `modules.json` entry names. Its path in the package differs between releases."""
    kind = type_name.rpartition(".")[2] if type_name.startswith("sentence_transformers.") else type_name
    require_known("module", kind, ["Transformer", "Pooling", "Dense", "Normalize"])
    return kind


def activation_named(path: str) -> nn.Module:
    name = path.rpartition(".")[2] if path.startswith("torch.nn.") else path
    require_known("activation", name, _ACTIVATIONS)
    return _ACTIVATIONS[name]()


def default_prompt(settings: dict[str, Any]) -> str:
    name = settings.get("default_prompt_name")
    return "" if name is None else settings["prompts"][name] or ""


class Pooling(nn.Module):
    """One vector for each row of token vectors: the results of `modes`, side by side."""

    def __init__(self, modes: Sequence[str] = ("mean",), include_prompt: bool = True) -> None:
        super().__init__()
        for mode in modes:
            require_known("pooling mode", mode, _POOLING_FLAGS)
        self.modes = tuple(modes)
        self.include_prompt = include_prompt

    @classmethod
    def load(cls, checkpoint: Checkpoint, folder: str) -> Self:
        settings = checkpoint.settings(folder, "config.json")
        for key, value in settings.items():
            if key.startswith("pooling_mode_") and value:
                require_known("pooling mode", key, _POOLING_FLAGS.values())
        flagged = [mode for mode, flag in _POOLING_FLAGS.items() if settings.get(flag)]
        modes = settings.get("pooling_mode") or flagged or "mean"
        return cls([modes] if isinstance(modes, str) else modes, settings.get("include_prompt", True))

    def forward(self, tokens: ls.Tensor, prompt_length: int = 0) -> ls.Tensor:
        skipped = 0 if self.include_prompt else prompt_length
        if skipped:
            tokens = tokens[:, skipped:]
        pooled = [_pool(mode, tokens, skipped) for mode in self.modes]
        return pooled[0] if len(pooled) == 1 else ls.cat(pooled, 1)

    def extra_repr(self) -> str:
        return f"modes={self.modes}, include_prompt={self.include_prompt}"


def _pool(mode: str, tokens: ls.Tensor, skipped: int) -> ls.Tensor:
    match mode:
        case "mean":
            return tokens.mean(1)
        case "cls":
            return tokens[:, 0]
        case "lasttoken":
            return tokens[:, -1]
        case "max":
            return tokens.amax(1)
        case "mean_sqrt_len_tokens":
            return (tokens.sum(1) / tokens.lengths().float().sqrt().unsqueeze(-1)).to(tokens.dtype)
        case _:  # weightedmean: the nth token of the whole text, prompt included, weighs n
            weights = (ls.nested.arange(tokens.lengths()) + (skipped + 1)).float().unsqueeze(-1)
            return ((tokens * weights).sum(1) / weights.sum(1)).to(tokens.dtype)


class Dense(nn.Module):
    """A linear layer and an activation on the pooled vector, which may be added back to the result."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool, activation: nn.Module, use_residual: bool
    ) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)
        self.activation = activation
        self.residual: nn.Module | None = None
        if use_residual:
            same_width = in_features == out_features
            self.residual = nn.Identity() if same_width else nn.Linear(in_features, out_features, bias=False)

    @classmethod
    def load(cls, checkpoint: Checkpoint, folder: str) -> Self:
        settings = checkpoint.settings(folder, "config.json")
        _require_pooled_input("Dense", settings)
        dense = cls(
            settings["in_features"],
            settings["out_features"],
            settings.get("bias", True),
            activation_named(settings.get("activation_function", "torch.nn.Tanh")),
            settings.get("use_residual", False),
        )
        load_weights(dense, map_arrays(checkpoint.require(folder, "model.safetensors")))
        return dense

    def forward(self, x: ls.Tensor) -> ls.Tensor:
        y = self.activation(self.linear(x))
        return y if self.residual is None else y + self.residual(x)


class Normalize(nn.Module):
    """Scales the pooled vector to length 1."""

    @classmethod
    def load(cls, checkpoint: Checkpoint, folder: str) -> Self:
        _require_pooled_input("Normalize", checkpoint.settings(folder, "config.json", optional=True))
        return cls()

    def forward(self, x: ls.Tensor) -> ls.Tensor:
        return F.normalize(x, dim=-1)


def _require_pooled_input(module: str, settings: dict[str, Any]) -> None:
    for key in ("module_input_name", "module_output_name"):
        require_known(f"{module}'s {key}", settings.get(key) or "sentence_embedding", ["sentence_embedding"])
