"""The training work that is timed, for Lissom and for PyTorch in each of its forms.

A maker takes the form's name and the data, and gives a function that trains on some of it. Libraries are
imported inside the makers, so that a fresh process can time or weigh one alone.
"""

import csv
import functools
import importlib
import itertools
import random
import re

from common import SEED

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH = 32
LAYOUTS = ("padded", "bucketed", "packed", "jagged")


def library(form):
    return importlib.import_module("lissom" if form.startswith("Lissom") else "torch")


def banking_samples(path):
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    words, classes = {}, {}
    return [
        (
            [words.setdefault(word, len(words) + 1) for word in re.findall(r"\w+|\S", row["text"].lower())],
            classes.setdefault(row["category"], len(classes)),
        )
        for row in rows
    ]


def paragraph_rows(path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    with open(path, encoding="utf-8") as file:
        return [
            encoding.ids for encoding in tokenizer.encode_batch(random.Random(SEED).sample(list(file), BATCH))
        ]


def encoder(lib, words, width, heads, depth, dropout, norm_first):
    """The same transformer in either library. Its caller says how tokens are laid out for attention."""
    nn, F = lib.nn, lib.nn.functional

    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

        def forward(self, x, attend):
            def attention(x):
                return F.dropout(self.out(attend(self.qkv(x), heads, dropout)), dropout)

            def feed_forward(x):
                hidden = F.relu(self.up(x)) if norm_first else F.gelu(self.up(x))
                return F.dropout(self.down(F.dropout(hidden, dropout)), dropout)

            if norm_first:
                x = x + attention(self.norm1(x))
                return x + feed_forward(self.norm2(x))
            x = self.norm1(x + attention(x))
            return self.norm2(x + feed_forward(x))

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.positions = nn.Embedding(words, width), nn.Embedding(512, width)
            self.layers = nn.ModuleList(Layer() for _ in range(depth))
            self.norm = nn.LayerNorm(width)
            nn.init.normal_(self.words.weight, std=0.02)
            nn.init.normal_(self.positions.weight, std=0.02)

        def forward(self, ids, positions, attend):
            x = self.words(ids) + self.positions(positions)
            x = x if norm_first else self.norm(x)
            for layer in self.layers:
                x = layer(x, attend)
            return self.norm(x) if norm_first else x

    return Encoder()


def mean_pooled(form, model):
    """Functions from rows of ids to a batch laid out as `form` says, and on to each row's mean output."""
    lib, layout = library(form), form.split(",")[0]
    sdpa = lib.nn.functional.scaled_dot_product_attention

    def attend(qkv, heads, dropout, mask=None):
        parts = [part.contiguous() if layout == "jagged" else part for part in qkv.chunk(3, -1)]
        q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
        return sdpa(q, k, v, mask, dropout).transpose(1, 2).flatten(2)

    def pad(rows):
        longest = max(map(len, rows))
        ids = lib.tensor([row + [0] * (longest - len(row)) for row in rows])
        return ids, lib.arange(longest) < lib.tensor([[len(row)] for row in rows])

    def padded(ids, real):
        x = model(ids, lib.arange(ids.shape[1]), functools.partial(attend, mask=real[:, None, None]))
        return (x * real[..., None]).sum(1) / real.sum(1, keepdim=True)

    def pack(rows):
        ids, real = pad(rows)
        row, position = real.nonzero().T.contiguous()
        return ids[real], row, position, real

    def packed(ids, row, position, real):
        """Everything but attention works on the real tokens alone."""

        def attend_padded(qkv, heads, dropout):
            places = row * real.shape[1] + position
            spread = qkv.new_zeros(real.numel(), qkv.shape[1]).index_copy(0, places, qkv)
            result = attend(spread.view(*real.shape, -1), heads, dropout, real[:, None, None])
            return result.flatten(0, 1).index_select(0, places)

        return row_means(model(ids, position, attend_padded), row, real)

    def row_means(x, row, real):
        return x.new_zeros(len(real), x.shape[1]).index_add(0, row, x) / real.sum(1, keepdim=True)

    def jag(rows):
        ids, row, position, real = pack(rows)
        offsets = lib.tensor([0, *itertools.accumulate(map(len, rows))])
        bounds = {"min_seqlen": min(map(len, rows)), "max_seqlen": real.shape[1]}
        return (
            *[lib.nested.nested_tensor_from_jagged(x, offsets, **bounds) for x in (ids, position)],
            row,
            real,
        )

    def jagged(ids, positions, row, real):  # the gradient of a jagged `mean(1)` fails
        return row_means(model(ids, positions, attend).values(), row, real)

    def nest(rows):
        ids = lib.nested.nested_tensor(rows)
        return ids, lib.nested.arange(ids.lengths())

    def ragged(ids, positions):
        return model(ids, positions, attend).mean(1)

    prepare, forward = {"Lissom": (nest, ragged), "jagged": (jag, jagged), "packed": (pack, packed)}.get(
        layout, (pad, padded)
    )
    return prepare, torch_compiled(form, forward, dynamic=True)


def torch_compiled(form, function, **options):
    asked = form.endswith("compiled") and not form.startswith("Lissom")
    return library(form).compile(function, **options) if asked else function


def stepper(form, loss, parameters, lr):
    """A step down `loss`. Unlike `torch.compile`, `ls.compile` takes the whole of it."""
    lib = library(form)
    optimizer = lib.optim.AdamW(parameters, lr=lr, fused=True)

    def step(*batch):
        optimizer.zero_grad()
        loss(*batch).backward()
        optimizer.step()

    return lib.compile(step) if form == "Lissom, compiled" else step


def banking(form, samples):
    """The classifier of examples/classify.py. It trains on the first `count` batches of a shuffled epoch."""
    lib = library(form)
    model = encoder(lib, 1 + max(max(ids) for ids, _ in samples), 64, 4, 2, 0.1, norm_first=True)
    head = lib.nn.Linear(64, 1 + max(label for _, label in samples))
    (prepare, pooled), rng = mean_pooled(form, model), random.Random(SEED)

    def loss(labels, *batch):
        return lib.nn.functional.cross_entropy(head(pooled(*batch)), labels)

    step = stepper(form, loss, [*model.parameters(), *head.parameters()], 2e-3)

    def train(count=None):
        order = rng.sample(samples, len(samples))
        if form.startswith("bucketed"):
            order.sort(key=lambda sample: len(sample[0]))
        batches = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
        for batch in rng.sample(batches, len(batches))[:count]:
            rows, labels = zip(*batch, strict=True)
            step(lib.tensor(labels), *prepare(rows))

    return train


def minilm(form, rows):
    """One contrastive step of an encoder with all-MiniLM-L6-v2's shape. Random weights cost the same."""
    lib = library(form)
    F = lib.nn.functional
    model = encoder(lib, 30522, 384, 12, 6, 0.0, norm_first=False)
    (prepare, pooled), partners = mean_pooled(form, model), lib.tensor(range(len(rows) // 2))

    def loss(places, *groups):
        vectors = F.normalize(lib.cat([pooled(*group) for group in groups])[places])
        return F.cross_entropy(20 * vectors[0::2] @ vectors[1::2].T, partners)

    step = stepper(form, loss, model.parameters(), 2e-5)

    def train(count=None):
        order, size = list(range(len(rows))), len(rows)
        if form.startswith("bucketed"):  # four groups of like length, each padded by itself
            order, size = sorted(order, key=lambda index: len(rows[index])), size // 4
        groups = [[rows[i] for i in order[start : start + size]] for start in range(0, len(rows), size)]
        step(lib.tensor(order).argsort(), *map(prepare, groups))

    return train


def dense(form, kind):
    """Twenty steps of a small network, on batches of 128 images of 28 by 28."""
    lib = library(form)
    nn = lib.nn
    if kind == "mlp":
        layers = [
            nn.Flatten(),
            nn.Linear(784, 512),
            nn.ReLU(),
            nn.Linear(512, 256),
            nn.ReLU(),
            nn.Linear(256, 10),
        ]
    else:
        blocks = [(nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)) for a, b in ((1, 16), (16, 32))]
        layers = [*itertools.chain(*blocks), nn.Flatten(), nn.Linear(32 * 7 * 7, 10)]
    model = nn.Sequential(*layers)
    if "channels last" in form:
        model = model.to(memory_format=lib.channels_last)
    rng = importlib.import_module("numpy").random.default_rng(SEED)
    images, labels = lib.tensor(rng.random((128, 1, 28, 28), "f")), lib.tensor(rng.integers(10, size=128))
    loss = torch_compiled(form, lambda x, y: nn.functional.cross_entropy(model(x), y))
    step = stepper(form, loss, model.parameters(), 1e-3)

    def train(count=20):
        for _ in range(count):
            step(images, labels)

    return train
