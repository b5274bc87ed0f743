"""Fine-tune a sentence embedder with a contrastive loss: python finetune.py FOLDER

FOLDER holds train.csv and test.csv, each with the columns `text` and `category`, as Banking77 does. Texts of
one category are drawn together, and away from the rest of their batch.
"""

import argparse
import csv
import random
from collections import defaultdict
from pathlib import Path

import numpy as np

import lissom as ls
from lissom import nn, optim
from lissom.models import Embedder
from lissom.nn import functional as F


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def neighbour_accuracy(embedder, samples):
    """How often a text's nearest neighbour is of its own category."""
    texts, labels = zip(*samples, strict=True)
    vectors, labels = embedder.eval().encode(texts), np.array(labels)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -np.inf)
    return (labels[cosines.argmax(1)] == labels).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--pairs", type=int, default=32, help="the number of categories in a batch")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()

    random.seed(0)
    embedder = Embedder.from_pretrained(args.model, device=args.device)
    by_category = defaultdict(list)
    for text, category in read(args.folder / "train.csv"):
        by_category[category].append(text)
    groups = [embedder.tokenizer(texts)[0] for texts in by_category.values() if len(texts) > 1]
    count, test = min(args.pairs, len(groups)), read(args.folder / "test.csv")
    print(f"before: nearest-neighbour accuracy {neighbour_accuracy(embedder, test):.1%}", flush=True)

    optimizer = optim.AdamW(embedder.encoder.parameters(), lr=5e-5)
    schedule = optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 10, 1 - step / args.steps)
    )
    partners = ls.tensor(range(count), device=args.device)
    embedder.train()
    for step in range(1, args.steps + 1):
        rows = [row for group in random.sample(groups, count) for row in random.sample(group, 2)]
        tokens = embedder.encoder(ls.nested.nested_tensor(rows, device=args.device))  # (batch, ragged, width)
        vectors = F.normalize(embedder.head(embedder.pooling(tokens, 0)))
        loss = F.cross_entropy(20 * vectors[0::2] @ vectors[1::2].T, partners)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(embedder.encoder.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    print(f"after: nearest-neighbour accuracy {neighbour_accuracy(embedder, test):.1%}")


if __name__ == "__main__":
    main()
