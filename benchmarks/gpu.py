"""Forward passes and a training step on a GPU, against PyTorch's forms of them.

Every timed call has new lengths. Inputs are on the GPU, in each contender's own form, beforehand.
"""

import argparse
import statistics
import time
import warnings

import numpy as np
import torch
import torch.nn.functional as TF
from common import print_table, seconds

import lissom as ls
import lissom.nn.functional as F
from lissom.models.bert import _STORED_NAMES as STORED_NAMES
from lissom.models.bert import BertConfig, BertEncoder

WIDTH, HEADS, LAYERS, LONGEST = 768, 12, 12, 256
WARMUPS, CALLS = 20, 20


def draw_lengths(rng, rows):
    return np.clip(rng.lognormal(np.log(43), 0.7, rows), 4, LONGEST).astype(np.int64)


def on_gpu(array):
    return torch.as_tensor(array, device="cuda")


def offsets_of(lengths):
    return np.concatenate(([0], lengths.cumsum()))


def measure(run, inputs, wait):
    """Median seconds for a call that is waited for, and mean seconds where only the last one is."""
    for batch in inputs[:WARMUPS]:
        run(*batch)
    wait()
    alone = [seconds(lambda batch=batch: (run(*batch), wait())) for batch in inputs[WARMUPS:-CALLS]]
    start = time.perf_counter()
    for batch in inputs[-CALLS:]:
        run(*batch)
    wait()
    return statistics.median(alone), (time.perf_counter() - start) / CALLS


def launched(function):
    def run(*inputs):
        result = function(*inputs)
        ls.cuda.launch(result)
        return result

    return run


def compare(title, ours, peers, nbytes=None):
    """Each contender is a function and its inputs. A peer must agree with Lissom on the first."""
    (function, inputs), times = ours, {}
    expected = function(*inputs[0])
    expected = torch.tensor((expected.values() if expected.is_nested else expected).float().cpu().numpy())
    for name, (run, given) in peers.items():
        result = run(*given[0]).float().cpu()[: len(expected)]
        error = ((result - expected).norm() / expected.norm()).item()
        assert error < 0.03, f"{name} differs from Lissom by {error}"
    forms = {"Lissom": launched(function), "Lissom, compiled": launched(ls.compile(function))}
    for name, (run, given) in ({name: (run, inputs) for name, run in forms.items()} | peers).items():
        times[name] = measure(run, given, torch.cuda.synchronize)
    rows = [
        [
            name,
            *(f"{part * 1e3:.3f}" for part in pair),
            *(f"{a / b:.2f}" for a, b in zip(pair, times["Lissom, compiled"], strict=True)),
        ]
        + ([f"{nbytes / pair[1] / 1e12:.2f}"] if nbytes else [])
        for name, pair in times.items()
    ]
    header = ["", "ms, waited for", "ms, queued", "over Lissom compiled, waited for", "queued"]
    print_table(title, header + (["TB/s of input, queued"] if nbytes else []), rows)


def encode(weights, ids, positions, attend):
    def norm(x, name):
        return TF.layer_norm(x, (WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-12)

    def linear(x, name):
        return TF.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    x = TF.embedding(ids, weights["words.weight"]) + weights["token_types.weight"][0]
    x = norm(x + TF.embedding(positions, weights["positions.weight"]), "norm")
    for layer in (f"layers.{number}" for number in range(LAYERS)):
        parts = [part.unflatten(-1, (HEADS, -1)) for part in linear(x, f"{layer}.all").chunk(3, -1)]
        x = norm(linear(attend(*parts).flatten(-2), f"{layer}.attention_out") + x, f"{layer}.attention_norm")
        x = norm(
            linear(TF.gelu(linear(x, f"{layer}.expand")), f"{layer}.contract") + x, f"{layer}.output_norm"
        )
    return x


def by_heads(q, k, v, mask=None):
    return TF.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v)), mask).transpose(1, 2)


def with_graphs(run, inputs):
    """One CUDA graph for each multiple of 64 tokens, all captured beforehand. Inputs come padded to that."""
    graphs = {}

    def replay(*batch):
        graph, held, result = graphs[len(batch[0])]
        torch._foreach_copy_(held, batch)
        graph.replay()
        return result

    def filled(ids, positions, offsets):  # the padding is one more row
        ids, positions = (TF.pad(part, (0, -len(part) % 64)) for part in (ids, positions))
        return ids, positions, TF.pad(offsets, (0, 1), value=len(ids))

    padded = [filled(*batch) for batch in inputs]
    pool = torch.cuda.graph_pool_handle()
    for size, batch in {len(batch[0]): batch for batch in padded}.items():
        held, graph = [part.clone() for part in batch], torch.cuda.CUDAGraph()
        run(*held)
        with torch.cuda.graph(graph, pool):
            graphs[size] = graph, held, run(*held)
    return replay, padded


def training_step(lib, forward, weights, **options):
    """Its rate is too low to change a bfloat16 weight, so that the contenders' results still agree."""
    optimizer = lib.optim.AdamW([x.requires_grad_() for x in weights], 1e-12, fused=True, **options)

    def step(*batch):
        with lib.enable_grad():
            result = forward(*batch)
            optimizer.zero_grad()
            result.float().square().mean().backward()
        optimizer.step()
        return result.detach()

    return step


def library_model(weights):
    """What sentence-transformers runs for such an encoder, without its tokenizer and pooling."""
    import transformers

    model = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)
    names = {name: ".".join(STORED_NAMES.get(part, part) for part in name.split(".")) for name in weights}
    model.load_state_dict({names[name]: x for name, x in weights.items()})
    model.to("cuda", torch.bfloat16).eval()
    return lambda ids, positions, mask: model(ids, mask).last_hidden_state[mask]


def encoder_peers(model, trains, graphs):
    weights = {name: on_gpu(x.float().cpu().numpy()).bfloat16() for name, x in model.state_dict().items()}
    library = None if trains else library_model(weights)
    for prefix in (f"layers.{number}" for number in range(LAYERS)):
        for kind in ("weight", "bias"):
            parts = [weights.pop(f"{prefix}.{name}.{kind}") for name in ("query", "key", "value")]
            weights[f"{prefix}.all.{kind}"] = torch.cat(parts)

    def stepped(forward):
        return training_step(torch, forward, weights.values(), capturable=graphs) if trains else forward

    def packed(ids, positions, offsets):
        flash, rest = torch.ops.aten._flash_attention_forward, (LONGEST, LONGEST, 0.0, False, False)
        return encode(weights, ids, positions, lambda *parts: flash(*parts, offsets, offsets, *rest)[0])

    def padded(ids, positions, mask):
        return encode(weights, ids, positions, lambda *parts: by_heads(*parts, mask[:, None, None]))[mask]

    def jagged(ids, positions):
        return encode(weights, ids, positions, by_heads).values()

    compiled = torch.compile(packed, dynamic=True)

    def peers(batches):
        flat, boxes, nested = [], [], []
        for ids, lengths in batches:
            positions = np.concatenate([np.arange(length) for length in lengths])
            ids, positions, offsets = map(on_gpu, (ids, positions, offsets_of(lengths)))
            flat.append((ids, positions, offsets.int()))
            bounds = {"min_seqlen": int(lengths.min()), "max_seqlen": int(lengths.max())}
            nested.append(
                [torch.nested.nested_tensor_from_jagged(x, offsets, **bounds) for x in (ids, positions)]
            )
            mask = on_gpu(np.arange(lengths.max()) < lengths[:, None])
            boxes.append([*(x.to_padded_tensor(0) for x in nested[-1]), mask])
        forms = {"hand-packed, compiled, CUDA graphs": with_graphs(stepped(compiled), flat)} if graphs else {}
        if not (trains and graphs):  # a captured step cannot share its gradients with the others
            forms["hand-packed, compiled"] = stepped(compiled), flat
            forms["hand-packed"], forms["padded"] = (stepped(packed), flat), (stepped(padded), boxes)
        if not trains:
            forms["jagged"], forms["sentence-transformers' model"] = (jagged, nested), (library, boxes)
        return forms

    return peers


def encoder(with_peers, trains=False, graphs=True):
    model = BertEncoder(BertConfig("bert", 30522, WIDTH, LAYERS, HEADS, 4 * WIDTH)).to("cuda", ls.bfloat16)
    ls.sync(*model.parameters())
    peers = encoder_peers(model, trains, graphs) if with_peers else lambda batches: {}
    run = training_step(ls, model, model.parameters()) if trains else model
    for texts in (32,) if trains else (8, 256):
        rng = np.random.default_rng(texts)
        lengths = [draw_lengths(rng, texts) for _ in range(WARMUPS + 2 * CALLS)]
        batches = [(rng.integers(30522, size=part.sum()), part) for part in lengths]
        inputs = [
            [ls.nested.nested_tensor(np.split(ids, part.cumsum()[:-1]), device="cuda")]
            for ids, part in batches
        ]
        tokens = np.mean([part.sum() for part in lengths])
        title = f"bfloat16 encoder{', a training step' * trains}, {texts} texts, {tokens:.0f} tokens"
        compare(title, (run, inputs), peers(batches))


def training(with_peers):
    encoder(with_peers, trains=True, graphs=False)


def training_with_graphs(with_peers):
    encoder(with_peers, trains=True)


def softmax_pooling(lib, x, w):
    return ((lib.layer_norm(x, (WIDTH,)) * w).sum(-1, keepdim=True).softmax(1) * x).sum(1)


def packed_softmax_pooling(values, rows, lengths, w):
    score = (TF.layer_norm(values, (WIDTH,)) * w).sum(-1)
    peak = score.new_full(lengths.shape, -torch.inf).scatter_reduce(0, rows, score, "amax")
    power = (score - peak[rows]).exp()
    weight = power / torch.zeros_like(peak).index_add(0, rows, power)[rows]
    return values.new_zeros(len(lengths), WIDTH).index_add(0, rows, weight[:, None] * values)


def norm_with_mean(lib, x, w):
    return lib.layer_norm(x, (WIDTH,), w, w).mean(1)


def packed_norm_with_mean(values, rows, lengths, w):
    total = values.new_zeros(len(lengths), WIDTH).index_add(0, rows, TF.layer_norm(values, (WIDTH,), w, w))
    return total / lengths[:, None]


def pooling(with_peers, rows=4096):
    rng = np.random.default_rng(0)
    w, lengths = rng.normal(0, 0.05, WIDTH).astype(np.float32), draw_lengths(rng, rows)
    values = rng.standard_normal((lengths.sum(), WIDTH), np.float32)
    our_values, our_w = ls.tensor(values, device="cuda"), ls.tensor(w, device="cuda")
    values, w = on_gpu(values), on_gpu(w)
    for form, packed in ((softmax_pooling, packed_softmax_pooling), (norm_with_mean, packed_norm_with_mean)):
        batches = [rng.permutation(lengths) for _ in range(WARMUPS + 2 * CALLS)]
        inputs = [
            (F, ls.nested.nested_tensor_from_jagged(our_values, offsets_of(part)), our_w) for part in batches
        ]
        flat = [(values, on_gpu(np.arange(rows).repeat(part)), on_gpu(part), w) for part in batches]
        bounds = {"min_seqlen": int(lengths.min()), "max_seqlen": int(lengths.max())}
        nested = [
            (TF, torch.nested.nested_tensor_from_jagged(values, on_gpu(offsets_of(part)), **bounds), w)
            for part in batches
        ]
        peers = {
            "hand-packed, compiled": (torch.compile(packed, dynamic=True), flat),
            "hand-packed": (packed, flat),
            "jagged, compiled": (torch.compile(form, dynamic=True), nested),
            "jagged": (form, nested),
        }
        title = f"{form.__name__}, float32, {rows} rows, {values.nbytes / 1e6:.0f} MB"
        compare(title, (form, inputs), peers if with_peers else {}, values.nbytes)
    copy = measure(
        torch.empty_like(values).copy_, [[values]] * (WARMUPS + 2 * CALLS), torch.cuda.synchronize
    )[1]
    print(f"A copy of the same values moves {2 * values.nbytes / copy / 1e12:.2f} TB/s, read and written")


def lines(with_peers):
    """Work along rows of single numbers, which PyTorch can only do padded."""
    rng = np.random.default_rng(1)
    for rows, typical in ((200_000, 8), (10_000, 400), (4, 2_000_000)):
        lengths = np.clip(rng.lognormal(np.log(typical), 0.5, rows), 1, 4 * typical).astype(np.int64)
        values = rng.standard_normal(lengths.sum(), np.float32)
        ours, mask = ls.tensor(values, device="cuda"), on_gpu(np.arange(lengths.max()) < lengths[:, None])
        box = torch.full(mask.shape, torch.inf, device="cuda").masked_scatter(mask, on_gpu(values))
        kept = mask.flatten().nonzero()[:, 0]
        works = {"softmax": lambda x: (-x).softmax(1), "cumsum": lambda x: x.cumsum(1)}
        for name, work in (works | {"sort": lambda x: x.sort(1).values}).items():
            inputs = [[ls.nested.nested_tensor_from_jagged(ours, offsets_of(lengths))]] * (
                WARMUPS + 2 * CALLS
            )
            peers = {"padded": (lambda x, work=work, kept=kept: work(x).take(kept), [[box]] * len(inputs))}
            compare(
                f"{name}, {rows} rows, {len(values)} numbers", (work, inputs), peers if with_peers else {}
            )


WORKS = {work.__name__: work for work in (encoder, training, training_with_graphs, pooling, lines)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKS)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{ls.cuda.get_device_name()}, PyTorch {torch.__version__}")
    with torch.no_grad(), ls.no_grad():
        for name in [options.only] if options.only else WORKS:
            WORKS[name](not options.no_peers)


if __name__ == "__main__":
    main()
