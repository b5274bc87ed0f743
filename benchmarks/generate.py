"""Greedy generation against transformers and llama.cpp: python generate.py TEXT [--llama-cpp FOLDER]

TEXT has a paragraph on each line, and the prompts are some of them. Rates are new tokens over the whole
time, the prompts' included. Every prompt gets the same number of new tokens, so no row ends early.
"""

import argparse
import random
import tempfile
from pathlib import Path

import common
import torch
import transformers

from lissom.models import Generator


def lissom_models(name):
    """All but the last compute in float32. The first leaves 16-bit weights as the checkpoint stores them."""
    return {
        "Lissom": Generator.from_pretrained(name),
        "Lissom, weights widened to float32": Generator.from_pretrained(name).float(),
        "Lissom, int8 weights": Generator.from_pretrained(name, quantize="int8-weights"),
    }


def with_transformers(model, rows, count):
    longest = max(map(len, rows))
    ids = torch.tensor([[0] * (longest - len(row)) + row for row in rows])
    mask = torch.tensor([[0] * (longest - len(row)) + [1] * len(row) for row in rows])
    with torch.inference_mode():
        result = model.generate(
            ids, attention_mask=mask, max_new_tokens=count, do_sample=False, eos_token_id=None, pad_token_id=0
        )
    return result[:, longest:].tolist()


def agreement(rows, expected):
    """How many tokens come before each row's first difference."""
    same = 0
    for row, wanted in zip(rows, expected, strict=True):
        same += next(
            (place for place, token in enumerate(wanted) if row[place : place + 1] != [token]), len(wanted)
        )
    return f"{same} of {sum(map(len, expected))}"


def race(ours, theirs, rows, count, rounds):
    """Each contender's best time, and its tokens."""
    runs = {
        name: lambda n, model=model: model.generate_ids(rows, n, stop_ids=()) for name, model in ours.items()
    }
    runs["transformers"] = lambda n: with_transformers(theirs, rows, n)
    tokens = {}
    for model in ours.values():  # compiles, and lays the weights out
        model.generate_ids([row[:4] for row in rows], 3, stop_ids=())
    with_transformers(theirs, [rows[0][:4]], 3)
    timed = {name: lambda name=name: tokens.update({name: runs[name](count)}) for name in runs}
    return {name: timing.best for name, timing in common.interleave(timed, rounds, warmups=0).items()}, tokens


def add_llama_cpp(times, tokens, programs, model, tokenizer, row, count, rounds):
    import generate_peers

    with tempfile.TemporaryDirectory() as folder:
        for name, quantized in (("llama.cpp, float32", False), ("llama.cpp, Q8_0", True)):
            path = Path(folder, "model.gguf")
            generate_peers.write_gguf(model, tokenizer, path, quantized)
            times[name] = generate_peers.seconds(programs, path, len(row), count, common.cores(), rounds)
            text = generate_peers.continuation(programs, path, tokenizer.decode(row), count, common.cores())
            (wanted,) = tokens["transformers"]  # it prints text, which need not tokenise as it was made
            same = max(n for n in range(count + 1) if text.startswith(tokenizer.decode(wanted[:n])))
            tokens[name] = [wanted[:same]]


def report(title, times, tokens):
    expected = tokens["transformers"]
    rows = [
        (
            name,
            f"{sum(map(len, expected)) / time:.1f}",
            f"{times['transformers'] / time:.2f}x",
            agreement(tokens[name], expected),
        )
        for name, time in times.items()
    ]
    common.report(title[:40], {name: times[name] for name in ("Lissom", "transformers")})
    common.print_table(title, ["", "tokens/s", "against transformers", "tokens equal to transformers'"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--llama-cpp", type=Path, metavar="FOLDER", help="holds llama-bench and llama-completion"
    )
    parser.add_argument("--parts", nargs="+", choices=["one", "batch"], default=["one", "batch"])
    parser.add_argument("--tokens", type=int, default=96, help="for one prompt; each of a batch gets half")
    parser.add_argument("--prompts", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()

    torch.set_num_threads(common.cores())
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    ours, tokenizer = lissom_models(args.model), transformers.AutoTokenizer.from_pretrained(args.model)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    paragraphs = [line for line in args.text.read_text(encoding="utf-8").splitlines() if line.strip()]
    rows = tokenizer(random.Random(common.SEED).sample(paragraphs, args.prompts)).input_ids
    print(f"{args.model} on {common.machine()}")

    if "one" in args.parts:
        row = max(rows, key=len)[:32]
        times, tokens = race(ours, theirs, [row], args.tokens, args.rounds)
        if args.llama_cpp:
            add_llama_cpp(times, tokens, args.llama_cpp, theirs, tokenizer, row, args.tokens, args.rounds)
        report(f"One prompt of {len(row)} tokens, and {args.tokens} new ones", times, tokens)
    if "batch" in args.parts:
        lengths = ", ".join(map(str, sorted(map(len, rows))))
        title = f"Prompts of {lengths} tokens, and {args.tokens // 2} new ones each"
        report(title, *race(ours, theirs, rows, args.tokens // 2, args.rounds))


if __name__ == "__main__":
    main()
