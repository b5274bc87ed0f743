"""Predict a graph's missing links with graph attention: python graph_attention.py EDGES

EDGES has the ids of two linked nodes on each line; lines that start with # are skipped. Each node's
neighbours are one row of a ragged tensor, so attention is a softmax along that row.
"""

import argparse

import numpy as np

import lissom as ls
from lissom import nn, optim
from lissom.nn import functional as F


class GraphAttention(nn.Module):
    """The layer of Veličković and others (2018), added to its input."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.linear = nn.Linear(width, width, bias=False)
        self.as_centre = nn.Linear(width, heads, bias=False)
        self.as_neighbour = nn.Linear(width, heads, bias=False)

    def forward(self, x, neighbours):  # (nodes, width) and (nodes, ragged) -> (nodes, width)
        h = self.linear(x)
        scores = self.as_centre(h).unsqueeze(1) + self.as_neighbour(h)[neighbours]  # (nodes, ragged, heads)
        weights = F.leaky_relu(scores, 0.2).softmax(1).unsqueeze(-1)
        messages = h.unflatten(1, (self.heads, -1))[neighbours]
        return x + F.elu((weights * messages).sum(1).flatten(1))


class LinkPredictor(nn.Module):
    def __init__(self, nodes, width=32, heads=4):
        super().__init__()
        self.features = nn.Parameter(0.1 * ls.randn(nodes, width))
        self.layers = nn.ModuleList(GraphAttention(width, heads) for _ in range(2))
        self.judge = nn.Linear(2 * width, 1)

    def forward(self, neighbours, pairs):  # (nodes, ragged) and (pairs, 2) -> a logit for each pair
        x = F.dropout(self.features, 0.5, self.training)
        for layer in self.layers:
            x = layer(x, neighbours)
        a, b = x[pairs].unbind(1)
        return self.judge(ls.cat([a * b, a + b], 1)).squeeze(1)


def load(path):
    """Each link once, with the nodes numbered from 0; and the number of nodes."""
    ids, links = np.unique(np.loadtxt(path, dtype=np.int64, ndmin=2)[:, :2], return_inverse=True)
    links = np.unique(np.sort(links.reshape(-1, 2), 1), axis=0)
    return links[links[:, 0] != links[:, 1]], len(ids)


def neighbours_of(links, nodes):
    """A row for each node: itself, and the nodes linked to it."""
    centres, others = (np.concatenate([np.arange(nodes), *ends.T]) for ends in (links, links[:, ::-1]))
    return ls.nested.group_by(ls.tensor(others), centres, nodes)


def real_and_random(model, neighbours, links, rng):
    """The logits of these links, and of as many random pairs."""
    pairs = np.concatenate([links, rng.integers(len(neighbours), size=links.shape)])
    return model(neighbours, ls.tensor(pairs)).chunk(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges")
    parser.add_argument("--steps", type=int, default=60)
    args = parser.parse_args()

    ls.manual_seed(0)
    rng = np.random.default_rng(0)
    links, nodes = load(args.edges)
    test, train = np.split(rng.permutation(links), [len(links) // 10])
    model = LinkPredictor(nodes)
    optimizer = optim.AdamW(model.parameters(), lr=1e-2)

    for step in range(1, args.steps + 1):
        # The links to predict are hidden from the layers, so every step has rows of other lengths.
        hidden, shown = np.split(rng.permutation(train), [len(train) // 5])
        real, random = real_and_random(model, neighbours_of(shown, nodes), hidden, rng)
        loss = F.softplus(-real).mean() + F.softplus(random).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)

    with ls.no_grad():
        real, random = real_and_random(model.eval(), neighbours_of(train, nodes), test, rng)
        wins = ls.searchsorted(random.sort().values, real).float().mean().item() / len(test)
    print(f"a held-out link outscores a random pair {wins:.1%}")


if __name__ == "__main__":
    main()
