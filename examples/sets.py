"""Classify texts from their sets of words: python sets.py FOLDER

FOLDER has train.csv and test.csv, each with the columns text and category. The model is a Set Transformer
(Lee and others, 2019): sets of any size are the rows of a ragged tensor, and their order plays no part.
"""

import argparse
import csv
import re
from pathlib import Path

import lissom as ls
from lissom import nn, optim
from lissom.nn import functional as F
from lissom.utils.data import DataLoader


class Block(nn.Module):
    """Each element of `x` attends to the set `y`. Either may be dense or ragged."""

    def __init__(self, width):
        super().__init__()
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.linear = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x, y):
        x = self.norm(x + self.attention(x, y, y, need_weights=False)[0])
        return x + self.linear(x).relu()


class SetTransformer(nn.Module):
    def __init__(self, words, classes, width=64):
        super().__init__()
        self.words = nn.Embedding(words, width)
        nn.init.normal_(self.words.weight, std=0.1)
        self.inducing, self.seed = (nn.Parameter(0.1 * ls.randn(count, width)) for count in (4, 1))
        self.gather, self.spread, self.pool = (Block(width) for _ in range(3))
        self.head = nn.Linear(width, classes)

    def forward(self, ids):  # (batch, ragged) -> (batch, classes)
        x = F.dropout(self.words(ids), 0.2, self.training)
        # Elements meet through a few learned points, so the cost is linear in a set's size.
        x = self.spread(x, self.gather(self.inducing.expand(len(ids), -1, -1), x))
        return self.head(self.pool(self.seed.expand(len(ids), -1, -1), x)[:, 0])


def read(path):
    with open(path, encoding="utf-8", newline="") as file:
        return [
            (set(re.findall(r"\w+", row["text"].lower())), row["category"]) for row in csv.DictReader(file)
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    ls.manual_seed(0)
    train, test = read(args.folder / "train.csv"), read(args.folder / "test.csv")
    ids = {word: n for n, word in enumerate(sorted(set().union(*(words for words, _ in train))))}
    classes = {name: n for n, name in enumerate(sorted({name for _, name in train + test}))}

    def batches(rows, shuffle):
        samples = [
            (sorted(ids[word] for word in words if word in ids), classes[name]) for words, name in rows
        ]
        return DataLoader(samples, 64, shuffle, collate_fn=collate)

    def collate(samples):
        sets, labels = zip(*samples, strict=True)
        return ls.nested.nested_tensor(sets, dtype=ls.int64), ls.tensor(labels)

    model = SetTransformer(len(ids), len(classes))
    optimizer = optim.AdamW(model.parameters(), lr=3e-3)
    for epoch in range(1, args.epochs + 1):
        model.train()
        for sets, labels in batches(train, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model(sets), labels).backward()
            optimizer.step()
        with ls.no_grad():
            right = sum(
                (model.eval()(sets).argmax(1) == labels).sum().item() for sets, labels in batches(test, False)
            )
        print(f"epoch {epoch}: test accuracy {right / len(test):.1%}", flush=True)


if __name__ == "__main__":
    main()
