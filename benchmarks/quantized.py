"""all-MiniLM-L6-v2 in each mode of `ls.quantize`: speed against float32 and int8 peers, and what is lost.

    python benchmarks/quantized.py --moby moby_dick.txt --banking banking77 --calibrate

The int8 peers run Xenova's ONNX model, which rounds activations as it goes. With `--calibrate`, OpenVINO runs
its own kind instead: one that NNCF has calibrated on other Banking77 texts. Peers are sorted by length, and
run at their best batch size with a batch on each core. For int8 weights in generation, see `generate.py`.
"""

import argparse
import csv
import functools
import tempfile
from pathlib import Path

import embed
import embed_peers as peers
import numpy as np
from common import cores, interleave, machine, print_table, report
from huggingface_hub import hf_hub_download

from lissom.models import Embedder
from lissom.nn.quantized import MODES

PARTS = ("bulk", "single", "accuracy")
PLAIN, ORT_INT8 = "Lissom, float32", "ONNX Runtime, int8"


def ours(mode):
    embedder = Embedder.from_pretrained(peers.MODEL, quantize=mode)
    return lambda texts, batch_size: embedder.encode(texts)


def calibrated(model_path, tokenizer_path, texts, folder):
    """The path of an OpenVINO model whose activations have fixed int8 scales."""
    import nncf
    import openvino
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.no_padding()
    rows = [np.array([encoding.ids]) for encoding in tokenizer.encode_batch(texts)]
    inputs = [{"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0} for ids in rows]
    model = nncf.quantize(
        openvino.Core().read_model(model_path),
        nncf.Dataset(inputs),
        subset_size=len(inputs),
        model_type=nncf.ModelType.TRANSFORMER,
    )
    path = str(Path(folder, "calibrated.xml"))
    openvino.save_model(model, path, compress_to_fp16=False)
    return path


def peer_models(calibration, folder):
    """Each peer's function from the number of streams to an encoder."""
    tokenizer = hf_hub_download(peers.MODEL, "tokenizer.json")
    plain, rounded = (
        hf_hub_download(peers.ONNX_MODEL, f"onnx/model{kind}.onnx") for kind in ("", "_quantized")
    )
    models = {
        "ONNX Runtime, float32": (peers.onnx_runtime, plain),
        "OpenVINO, float32": (peers.openvino, plain),
        ORT_INT8: (peers.onnx_runtime, rounded),
        "OpenVINO, int8": (
            peers.openvino,
            calibrated(plain, tokenizer, calibration, folder) if calibration else rounded,
        ),
    }
    return {name: functools.partial(run, path, tokenizer, cores()) for name, (run, path) in models.items()}


def errors(vectors, exact):
    cosines = (vectors * exact).sum(1)
    return [f"{np.abs(vectors - exact).max():.1e}", f"{cosines.mean():.5f}", f"{cosines.min():.5f}"]


def compare(title, unit, figures, times, vectors):
    rows = [[name, figures[name], *errors(vectors[name], vectors[PLAIN])] for name in times]
    print_table(title, ["", unit, "largest error", "mean cosine", "least cosine"], rows)
    for mode, kind in (("int16", "float32"), ("int8", "int8")):
        rivals = [name for name in times if name.endswith(kind) and not name.startswith("Lissom")]
        peer = min(rivals, key=times.__getitem__)
        report(f"{title}, {mode}", {"Lissom": times[f"Lissom, {mode}"], peer: times[peer]})
        print(f"{mode} runs at {times[peer] / times[f'Lissom, {mode}']:.2f}x the speed of {peer}")


def bulk(title, texts, encoders, rounds, guess):
    trial = texts[: max(len(texts) // 3, 4 * guess)]
    sizes = {
        name: None if "Lissom" in name else embed.best_batch_size(run, trial, guess)
        for name, run in encoders.items()
    }
    vectors = {}

    def run(name):
        vectors[name] = encoders[name](texts, sizes[name])

    for name in filter(lambda name: "Lissom" in name, encoders):
        for count in (5, 9, 17):  # compiles
            encoders[name](texts[:count], None)
    timings = interleave({name: functools.partial(run, name) for name in encoders}, rounds, warmups=0)
    times = {name: timing.best for name, timing in timings.items()}
    rates = {name: f"{len(texts) / time:.0f}" for name, time in times.items()}
    compare(f"{title}: {len(texts)} texts", "texts/s", rates, times, vectors)


def single(encoders, rounds):
    vectors = {}

    def run(name):
        vectors[name] = np.concatenate([encoders[name]([text], 1) for text in embed.SHORT_TEXTS])

    timings = interleave({name: functools.partial(run, name) for name in encoders}, rounds, 15, warmups=2)
    times = {name: timing.median / len(embed.SHORT_TEXTS) for name, timing in timings.items()}
    figures = {name: f"{1e3 * time:.2f}" for name, time in times.items()}
    compare("One short text at a time", "ms, median", figures, times, vectors)


def accuracy(encoders, known, asked):
    """Each query gets the category of its nearest training text."""
    labels, wanted = (np.array([row["category"] for row in rows]) for rows in (known, asked))
    table, exact = [], None
    for name, encode in encoders.items():
        keys, queries = (encode([row["text"] for row in rows], 32) for rows in (known, asked))
        exact = queries if exact is None else exact
        right = labels[(queries @ keys.T).argmax(1)] == wanted
        table.append([name, f"{right.mean():.2%}", *errors(queries, exact)])
    title = f"Banking77 nearest neighbour: {len(asked)} queries among {len(known)} texts"
    print_table(title, ["", "accuracy", "largest error", "mean cosine", "least cosine"], table)


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--moby", type=Path, required=True, help="a text file, one paragraph a line")
    parser.add_argument("--banking", type=Path, required=True, help="a folder with train.csv and test.csv")
    parser.add_argument("--moby-texts", type=int, default=80, help="sample size; 0 for all")
    parser.add_argument("--banking-texts", type=int, default=500, help="sample size; 0 for all")
    parser.add_argument(
        "--known-texts", type=int, default=1500, help="training texts for accuracy; 0 for all"
    )
    parser.add_argument("--calibrate", action="store_true", help="needs nncf")
    parser.add_argument("--rounds", type=int, default=2, help="timed turns for each library")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    options = parser.parse_args()

    train, test = (read_rows(options.banking / name) for name in ("train.csv", "test.csv"))
    asked = embed.sample(test, options.banking_texts)
    moby = embed.sample(options.moby.read_text(encoding="utf-8").splitlines(), options.moby_texts)
    lissom = {f"Lissom, {mode or 'float32'}": ours(mode) for mode in (None, *MODES)}
    calibration = [row["text"] for row in embed.sample(train, 100)] if options.calibrate else None
    print(f"{peers.MODEL} on {machine()}")
    with tempfile.TemporaryDirectory() as folder:
        others = peer_models(calibration, folder)
        if "single" in options.only:
            single(lissom | {name: make(1) for name, make in others.items()}, options.rounds)
        if "bulk" in options.only:
            encoders = lissom | {name: make(cores()) for name, make in others.items()}
            bulk("Moby-Dick", moby, encoders, options.rounds, guess=2)
            bulk("Banking77", [row["text"] for row in asked], encoders, options.rounds, guess=16)
        if "accuracy" in options.only:
            known = embed.sample(train, options.known_texts)
            accuracy(lissom | {ORT_INT8: others[ORT_INT8](cores())}, known, asked)


if __name__ == "__main__":
    main()
