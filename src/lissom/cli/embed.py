"""`lissom embed`: a text file in, a `.npy` file of embeddings out."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import lissom as ls
from lissom.cli.errors import CommandError, os_errors_as
from lissom.cli.lines import Line, LineReader
from lissom.cli.output import NpyWriter

if TYPE_CHECKING:
    from lissom.models import Embedder

SUMMARY = "Embed each line of a text file, and save the vectors as a float32 NumPy array."
DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

# A chunk is tokenised at once and is one step of the progress bar: dozens of batches, and a few megabytes.
_CHUNK_LINES = 1024
_CHUNK_CHARS = 1 << 17


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("texts", metavar="TEXTS", help="a file with one text a line, or - for standard input")
    parser.add_argument("-o", "--output", metavar="OUT.npy", required=True, help="gets one row for each line")
    parser.add_argument(
        "--model", metavar="NAME", default=DEFAULT_MODEL, help="a hub name or a folder (default: %(default)s)"
    )
    parser.add_argument("--encoding", metavar="E", default="utf-8", help="of TEXTS (default: %(default)s)")
    parser.add_argument(
        "--device", metavar="D", default="cpu", help="cpu, cuda or cuda:N (default: %(default)s)"
    )
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16", "float16"],
        default="float32",
        help="of the weights and activations (default: %(default)s)",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    with (
        contextlib.closing(LineReader(arguments.texts, arguments.encoding)) as lines,
        contextlib.closing(NpyWriter(arguments.output)) as output,
    ):
        source = 0 if arguments.texts == "-" else arguments.texts
        if os.path.exists(arguments.output) and os.path.samestat(os.stat(source), os.stat(arguments.output)):
            raise CommandError(f"cannot write {arguments.output}: it is the input")
        total = lines.count()
        embedder = _load_model(arguments.model, arguments.device, arguments.dtype)
        output.begin(embedder.dimension)
        cut = 0
        with _progress_bar(total) as advance:
            for chunk in _chunks(lines):
                vectors, cuts = embedder.encode_with_cuts([line.text for line in chunk])
                output.append(vectors)
                cut += sum(was_cut or line.clipped for was_cut, line in zip(cuts, chunk, strict=True))
                advance(len(chunk))
        output.finish()
    print(
        f"Wrote {output.rows} x {embedder.dimension} embeddings to {arguments.output}; "
        f"{cut} {'text was' if cut == 1 else 'texts were'} cut "
        f"at the model's limit of {embedder.max_tokens} tokens.",
        file=sys.stderr,
    )


def _check_device(name: str) -> None:
    try:
        ls.ones(1, device=name).item()
    except RuntimeError as error:
        raise CommandError(f"cannot use device {name!r}: {error}") from error


def _load_model(name: str, device: str, dtype: str) -> Embedder:
    if device != "cpu":
        _check_device(device)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # or its notices would crowd a one-line error
    try:
        from lissom.models import CheckpointError, Embedder

        with os_errors_as(f"cannot load model {name!r}"):
            return Embedder.from_pretrained(name, device, getattr(ls, dtype))
    except ModuleNotFoundError as error:
        raise CommandError(f"embed needs {error.name}: install Lissom with its [models] extra") from error
    except CheckpointError as error:
        raise CommandError(str(error)) from error


def _chunks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    chunk, chars = [], 0
    for line in lines:
        chunk.append(line)
        chars += len(line.text)
        if len(chunk) == _CHUNK_LINES or chars >= _CHUNK_CHARS:
            yield chunk
            chunk, chars = [], 0
    if chunk:
        yield chunk


@contextlib.contextmanager
def _progress_bar(total: int | None) -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from tqdm import tqdm  # here, because importing it takes as long as embedding several texts

    with tqdm(total=total, unit=" texts") as bar:
        yield bar.update
