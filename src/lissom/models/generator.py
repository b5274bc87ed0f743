"""`Generator`: prompts in, their continuations out."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import tokenizers

import lissom as ls
from lissom.models.chat import ChatTemplate
from lissom.models.checkpoint import Checkpoint
from lissom.models.decoders import Decoder
from lissom.models.decoding import Decoding, Sampler, Steps
from lissom.models.pretrained import Pretrained, batches, check_text
from lissom.models.tokenizer import TextStream, load_backend
from lissom.models.weights import drop_mapped_pages

Prompt = str | Sequence[Mapping[str, str]]  # a text, or a conversation's messages


class Generator(Pretrained):
    """A language model of the GPT-2 or the Llama family, with its tokenizer.

    Every method that generates takes the options of `stream_ids`.
    """

    #: The most tokens, prompts and continuations together, whose keys and values are kept at once.
    cache_budget = 16384

    def __init__(
        self,
        tokenizer: tokenizers.Tokenizer,
        decoder: Decoder,
        stop_ids: Collection[int] = (),
        start_id: int | None = None,
        chat_template: ChatTemplate | None = None,
    ) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.decoder = decoder
        self._steps = Steps()
        self.stop_ids, self.start_id, self.chat_template = frozenset(stop_ids), start_id, chat_template

    @classmethod
    def _load(cls, checkpoint: Checkpoint) -> Self:
        decoder, tokenizer = Decoder.load(checkpoint), load_backend(checkpoint, "")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        settings = checkpoint.settings("config.json") | checkpoint.settings(
            "generation_config.json", optional=True
        )
        stop = settings.get("eos_token_id")
        stop_ids = [stop] if isinstance(stop, int) else stop or ()
        return cls(tokenizer, decoder, stop_ids, settings.get("bos_token_id"), ChatTemplate.load(checkpoint))

    @property
    def max_tokens(self) -> int:
        """The model's context: the most tokens that it can read."""
        return self.decoder.config.context

    def forward(self, ids: ls.Tensor) -> ls.Tensor:
        """Token ids `(batch, ragged)` to the logits of each next token, `(batch, ragged, vocabulary)`."""
        return self.decoder(ids)

    def tokenize(self, prompt: Prompt, chat: bool = False) -> list[int]:
        """A prompt's ids. A conversation goes through the chat template, and with `chat` so does a text."""
        if isinstance(prompt, str):
            check_text(prompt, "the prompt")
            if not chat:
                return self.tokenizer.encode(prompt).ids or ([] if self.start_id is None else [self.start_id])
            prompt = [{"role": "user", "content": prompt}]
        if not _is_conversation(prompt):
            raise TypeError(f"a prompt is a text or a list of messages, not {type(prompt).__name__}")
        for message in prompt:
            for key in ("role", "content"):
                check_text(message.get(key), f"a message's {key}")
        if self.chat_template is None:
            raise ValueError("this model has no chat template; give it a plain text to continue")
        return self.tokenizer.encode(self.chat_template(prompt), add_special_tokens=False).ids

    def generate(self, prompts: Prompt | Iterable[Prompt], max_new_tokens: int = 128, **options: Any) -> Any:
        """The text that follows a prompt; for several prompts, a list of those."""
        if _is_one(prompts):
            return "".join(self.stream(prompts, max_new_tokens, **options))
        several: list[Any] = list(prompts)
        texts = [""] * len(several)
        for index, piece in self.stream(several, max_new_tokens, **options):
            texts[index] += piece
        return texts

    def stream(
        self,
        prompts: Prompt | Iterable[Prompt],
        max_new_tokens: int = 128,
        *,
        chat: bool = False,
        **options: Any,
    ) -> Iterator[Any]:
        """The same in pieces of whole characters, as they are made; for several prompts, `(index, piece)`."""
        several: Any = [prompts] if _is_one(prompts) else prompts
        rows = [self.tokenize(prompt, chat) for prompt in several]
        pieces = self._pieces(rows, self.stream_ids(rows, max_new_tokens, **options))
        return (piece for _, piece in pieces) if _is_one(prompts) else pieces

    def _pieces(self, rows: list[list[int]], tokens: Iterator[tuple[int, int]]) -> Iterator[tuple[int, str]]:
        streams = [TextStream(self.tokenizer, row) for row in rows]
        for index, token in tokens:
            if piece := streams[index].add(token):
                yield index, piece
        for index, stream in enumerate(streams):
            if piece := stream.rest():
                yield index, piece

    def generate_ids(
        self, rows: Iterable[Sequence[int]], max_new_tokens: int = 128, **options: Any
    ) -> list[list[int]]:
        """The ids that follow each row of ids, with the stop token if there is one."""
        rows = list(rows)
        results: list[list[int]] = [[] for _ in rows]
        for index, token in self.stream_ids(rows, max_new_tokens, **options):
            results[index].append(token)
        return results

    def stream_ids(
        self,
        rows: Iterable[Sequence[int]],
        max_new_tokens: int = 128,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop_ids: Collection[int] | None = None,
    ) -> Iterator[tuple[int, int]]:
        """`(index of the row, next id)`, as they are made.

        Decoding is greedy unless `temperature`, `top_k` or `top_p` is given. A row ends at one of `stop_ids`,
        which are the model's own by default, after `max_new_tokens`, or with a warning at a full context.
        """
        if operator.index(max_new_tokens) < 0:
            raise ValueError(f"max_new_tokens cannot be negative, but is {max_new_tokens}")
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None else 1
        sampler = Sampler(temperature, top_k, top_p, seed)
        prompts = [self._checked(index, row) for index, row in enumerate(rows)]
        stops = self.stop_ids if stop_ids is None else frozenset(stop_ids)
        return self._run(prompts if max_new_tokens else [], max_new_tokens, sampler, stops)

    def _checked(self, index: int, row: Sequence[int]) -> list[int]:
        ids, vocabulary = list(map(operator.index, row)), self.decoder.config.vocabulary
        if not ids:
            raise ValueError(f"prompt {index} is empty")
        if len(ids) > self.max_tokens:
            raise ValueError(
                f"prompt {index} has {len(ids)} tokens, past the model's context of {self.max_tokens}"
            )
        if not 0 <= min(ids) <= max(ids) < vocabulary:
            raise ValueError(f"prompt {index} has an id outside the model's vocabulary of {vocabulary}")
        return ids

    def _run(
        self, prompts: list[list[int]], most: int, sampler: Sampler, stops: Collection[int]
    ) -> Iterator[tuple[int, int]]:
        # The last token is never read, so it needs no room.
        rooms = [min(len(prompt) + most - 1, self.max_tokens) for prompt in prompts]
        for wave in batches(rooms, self.cache_budget):
            decoding, tokens = Decoding(self.decoder, self._steps, rooms[wave], self.device), []
            with ls.no_grad():  # never around a yield, where the caller's code runs
                for batch in self._batches(prompts[wave]):
                    tokens += sampler(decoding.begin(batch, self._ragged(prompts[wave][batch]))).tolist()
            drop_mapped_pages()  # of the head
            going = list(enumerate(tokens))
            while going:
                latest, going = going, []
                for row, token in latest:
                    index = wave.start + row
                    yield index, token
                    if token in stops:
                        continue
                    if decoding.lengths[row] < rooms[index]:
                        going.append((row, token))
                    elif rooms[index] < len(prompts[index]) + most - 1:
                        full = (
                            f"prompt {index} was stopped at the model's context of {self.max_tokens} tokens"
                        )
                        warnings.warn(full, stacklevel=2)
                if going:
                    rows, last = zip(*going, strict=True)
                    with ls.no_grad():
                        going = list(zip(rows, sampler(decoding.extend(rows, last)).tolist(), strict=True))


def _is_conversation(prompt: object) -> bool:
    return (
        isinstance(prompt, (list, tuple))
        and bool(prompt)
        and all(isinstance(part, Mapping) for part in prompt)
    )


def _is_one(prompts: object) -> bool:
    return isinstance(prompts, str) or _is_conversation(prompts)
