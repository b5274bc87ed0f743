"""Turning a conversation into a prompt with a checkpoint's chat template."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

from lissom.models.checkpoint import Checkpoint


class ChatTemplate:
    """A Jinja template, which runs in Jinja's sandbox. The messages are its data, never part of its text."""

    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self.source, self.special_tokens = source, special_tokens

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self | None:
        settings = checkpoint.settings("tokenizer_config.json", optional=True)
        source = settings.get("chat_template")
        if isinstance(source, list):
            source = {entry["name"]: entry["template"] for entry in source}.get("default")
        if file := checkpoint.find("chat_template.jinja"):
            source = file.read_text(encoding="utf-8")
        tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in settings.items()
            if name.endswith("_token") and isinstance(token, (str, dict))
        }
        return cls(source, tokens) if source else None

    def __call__(self, messages: Sequence[Mapping[str, str]]) -> str:
        """The prompt after which the assistant speaks."""
        import jinja2

        try:
            return _compiled(self.source).render(
                self.special_tokens,
                messages=[dict(message) for message in messages],
                add_generation_prompt=True,
            )
        except jinja2.TemplateError as error:
            raise ValueError(f"the model's chat template failed: {error}") from error


def _refuse(reason: str) -> NoReturn:
    raise ValueError(f"the model's chat template refuses the conversation: {reason}")


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> Any:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    helpers = {
        "raise_exception": _refuse,
        "strftime_now": lambda form: datetime.datetime.now().strftime(form),
    }
    return environment.from_string(source, helpers)
