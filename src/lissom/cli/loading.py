"""The arguments that choose a model, and loading it with errors of one line."""

from __future__ import annotations

import argparse
import os
from typing import Any

import lissom as ls
from lissom.cli.errors import CommandError, needing, os_errors_as
from lissom.nn.quantized import MODES


def add_model_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--model", metavar="NAME", default=default, help="a hub name or a folder (default: %(default)s)"
    )
    parser.add_argument(
        "--device", metavar="D", default="cpu", help="cpu, cuda or cuda:N (default: %(default)s)"
    )
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16", "float16"],
        default="float32",
        help="of the weights and activations (default: %(default)s)",
    )
    parser.add_argument(
        "--quantize", choices=MODES, help="run the linear layers in integers, which is faster and less exact"
    )


def load_model(kind: str, arguments: argparse.Namespace) -> Any:
    """An instance of the class of `lissom.models` that `kind` names."""
    if arguments.device != "cpu":
        try:
            ls.ones(1, device=arguments.device).item()
        except RuntimeError as error:
            raise CommandError(f"cannot use device {arguments.device!r}: {error}") from error
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # or its notices would crowd a one-line error
    with needing("this command", "models"), os_errors_as(f"cannot load model {arguments.model!r}"):
        from lissom import models

        try:
            return getattr(models, kind).from_pretrained(
                arguments.model, arguments.device, getattr(ls, arguments.dtype), arguments.quantize
            )
        except ValueError as error:
            raise CommandError(str(error)) from error
