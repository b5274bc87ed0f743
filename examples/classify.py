"""Train a small transformer from scratch on Banking77: python classify.py FOLDER

FOLDER holds train.csv and test.csv, each with the columns `text` and `category`. Nothing is padded.
"""

import argparse
import csv
import re
import time
from pathlib import Path

import lissom as ls
from lissom import nn, optim
from lissom.nn import functional as F
from lissom.utils.data import DataLoader

UNKNOWN = 0
MOST_WORDS = 128


class Classifier(nn.Module):
    def __init__(self, words, classes, width=64, layers=2):
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Embedding(MOST_WORDS, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width))
        self.head = nn.Linear(width, classes)
        nn.init.normal_(self.words.weight, std=0.02)
        nn.init.normal_(self.positions.weight, std=0.02)

    def forward(self, ids):  # (batch, ragged)
        x = self.words(ids) + self.positions(ls.nested.arange(ids.lengths()))
        return self.head(self.encoder(x).mean(1))


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [(re.findall(r"\w+|\S", row["text"].lower())[:MOST_WORDS], row["category"]) for row in rows]


def load(folder):
    """The training and test samples as (word ids, class), and how many words and classes there are."""
    train, test = read(folder / "train.csv"), read(folder / "test.csv")
    ids = {word: n for n, word in enumerate(sorted({word for text, _ in train for word in text}), 1)}
    classes = {label: n for n, label in enumerate(sorted({label for _, label in train + test}))}

    def encode(rows):
        return [([ids.get(w, UNKNOWN) for w in text] or [UNKNOWN], classes[label]) for text, label in rows]

    return encode(train), encode(test), len(ids) + 1, len(classes)


@ls.no_grad()
def accuracy(model, samples, device):
    model.eval()
    right = 0
    for ids, labels in DataLoader(samples, batch_size=256):
        right += (model(ids.to(device)).argmax(1) == labels.to(device)).sum().item()
    return right / len(samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    ls.manual_seed(0)
    train, test, words, classes = load(args.folder)
    loader = DataLoader(train, batch_size=32, shuffle=True)  # lists of ids become ragged batches
    model = Classifier(words, classes).to(args.device)
    optimizer = optim.AdamW(model.parameters(), lr=2e-3)
    schedule = optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, args.epochs * len(loader))

    for epoch in range(1, args.epochs + 1):
        start, total = time.perf_counter(), 0.0
        model.train()
        for ids, labels in loader:
            loss = F.cross_entropy(model(ids.to(args.device)), labels.to(args.device), label_smoothing=0.1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(
            f"epoch {epoch}: loss {total / len(loader):.3f}, {time.perf_counter() - start:.1f} s, "
            f"test accuracy {accuracy(model, test, args.device):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
