"""`lissom generate`: prompts in, their continuations out."""

from __future__ import annotations

import argparse
import json
import sys
import warnings

from lissom.cli.errors import CommandError, os_errors_as
from lissom.cli.loading import add_model_arguments, load_model

SUMMARY = "Continue each prompt with a language model, or answer it as a chat message."
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "prompts",
        metavar="PROMPT",
        nargs="+",
        help="a text, or - for all of standard input; several give JSON lines",
    )
    add_model_arguments(parser, DEFAULT_MODEL)
    parser.add_argument(
        "--chat",
        action=argparse.BooleanOptionalAction,
        help="send each prompt as a user's message (default: if the model has a chat template)",
    )
    parser.add_argument("--system", metavar="TEXT", help="a system message to go before each prompt")
    parser.add_argument(
        "-n", "--max-new-tokens", metavar="N", type=int, default=256, help="(default: %(default)s)"
    )
    parser.add_argument(
        "--temperature", metavar="T", type=float, help="sample, rather than take the likeliest token"
    )
    parser.add_argument("--top-k", metavar="K", type=int, help="sample among the K likeliest tokens")
    parser.add_argument(
        "--top-p", metavar="P", type=float, help="sample among the likeliest with P of the probability"
    )
    parser.add_argument("--seed", metavar="S", type=int, help="make sampling repeatable")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    if arguments.system is not None and arguments.chat is False:
        raise CommandError("--system needs the chat template, which --no-chat turns off")
    if arguments.prompts.count("-") > 1:
        raise CommandError("standard input can be only one of the prompts")
    texts = [_standard_input() if text == "-" else text for text in arguments.prompts]
    generator = load_model("Generator", arguments)
    chat = generator.chat_template is not None if arguments.chat is None else arguments.chat
    prompts = texts
    if arguments.system is not None:
        prompts = [
            [{"role": "system", "content": arguments.system}, {"role": "user", "content": text}]
            for text in texts
        ]
    options = {
        name: getattr(arguments, name) for name in ("max_new_tokens", "temperature", "top_k", "top_p", "seed")
    }
    with warnings.catch_warnings(record=True) as notices, os_errors_as("cannot write the output"):
        try:
            if len(texts) == 1:
                for piece in generator.stream(prompts[0], chat=chat, **options):
                    print(piece, end="", flush=True)
                print(flush=True)
            else:
                for text, result in zip(
                    texts, generator.generate(prompts, chat=chat, **options), strict=True
                ):
                    print(json.dumps({"prompt": text, "text": result}, ensure_ascii=False), flush=True)
        except ValueError as error:
            raise CommandError(str(error)) from error
    for notice in notices:
        print("lissom:", notice.message, file=sys.stderr)


def _standard_input() -> str:
    try:
        with os_errors_as("cannot read standard input"):
            return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise CommandError(f"standard input is not UTF-8: {error}") from error
