"""Train a per-word tagger that puts punctuation back: python tagger.py TEXT

TEXT has a paragraph on each line. The model sees the bare words, and tags each with the mark that follows it.
"""

import argparse
import re
from collections import Counter

import lissom as ls
from lissom import nn, optim
from lissom.nn import functional as F
from lissom.utils.data import DataLoader, TokenBudgetSampler, random_split

MARKS = ["", ",", ".", ";", "?", "!"]
IGNORED = -100  # the tag of a word before any other mark; the loss skips it
MOST_WORDS = 256


class Tagger(nn.Module):
    def __init__(self, words, width=64):
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.positions = nn.Embedding(MOST_WORDS, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(width))
        self.head = nn.Linear(width, len(MARKS))
        self.next_words = nn.Embedding(words, width)
        for table in (self.words, self.next_words, self.positions):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids, next_ids):  # (batch, ragged) -> (batch, ragged, marks)
        x = self.words(ids) + self.next_words(next_ids) + self.positions(ls.nested.arange(ids.lengths()))
        return self.head(self.encoder(x))


def load(path):
    """Samples of (each word's id, the next word's id, its tag), and the number of ids."""
    with open(path, encoding="utf-8") as file:
        paragraphs = [re.findall(r"(\w+)([^\w\s]?)", line.lower())[:MOST_WORDS] for line in file]
    counts = Counter(word for pairs in paragraphs for word, _ in pairs)
    known = [word for word, count in counts.items() if count >= 5]
    ids = {word: n for n, word in enumerate(known, 2)}  # 0 is a rare word, and 1 the paragraph's end
    samples = []
    for pairs in filter(None, paragraphs):
        row = [ids.get(word, 0) for word, _ in pairs]
        samples.append((row, [*row[1:], 1], [MARKS.index(m) if m in MARKS else IGNORED for _, m in pairs]))
    return samples, len(ids) + 2


def batches(samples, shuffle):
    lengths = [len(ids) for ids, _, _ in samples]
    return DataLoader(samples, batch_sampler=TokenBudgetSampler(lengths, 1024, shuffle))


@ls.no_grad()
def f1_of_marks(model, loader):
    model.eval()
    right = guessed_or_present = 0
    for ids, next_ids, tags in loader:
        guesses = model(ids, next_ids).argmax(-1).masked_fill(tags == IGNORED, 0)
        right += ((guesses == tags) & (tags > 0)).sum().item()
        guessed_or_present += ((guesses > 0).sum() + (tags > 0).sum()).item()
    return 2 * right / max(guessed_or_present, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    ls.manual_seed(0)
    samples, words = load(args.text)
    train, test = random_split(samples, [0.9, 0.1])
    train, test = batches(train, shuffle=True), batches(test, shuffle=False)
    model = Tagger(words)
    optimizer = optim.AdamW(model.parameters(), lr=2e-3)

    for epoch in range(1, args.epochs + 1):
        losses = []
        model.train()
        for ids, next_ids, tags in train:
            loss = F.cross_entropy(model(ids, next_ids), tags, ignore_index=IGNORED)  # the mean over words
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            losses.append(loss.item())
        score = f1_of_marks(model, test)
        print(
            f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}, test F1 of marks {score:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
