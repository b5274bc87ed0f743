"""Search a text by late interaction: python maxsim.py TEXT QUERY...

TEXT has a passage on each line. A passage keeps a vector for each of its tokens, and its score is the mean,
over the query's tokens, of the best cosine that each finds there (ColBERT's MaxSim, by Khattab and Zaharia).
"""

import argparse
import itertools

import lissom as ls
from lissom.models import Embedder
from lissom.nn import functional as F
from lissom.utils.data import TokenBudgetSampler


@ls.no_grad()
def token_vectors(embedder, texts):
    """Unit vectors, as (texts, ragged, width)."""
    rows, _ = embedder.tokenizer(texts)
    lengths = [len(row) for row in rows]
    offsets = list(itertools.accumulate(lengths, initial=0))
    vectors = ls.empty(offsets[-1], embedder.encoder.config.hidden_size)
    for batch in TokenBudgetSampler(lengths, embedder.token_budget, shuffle=False):
        ids = ls.nested.nested_tensor([rows[index] for index in batch])
        vectors[offsets[batch[0]] : offsets[batch[-1] + 1]] = F.normalize(
            embedder.encoder(ids), dim=-1
        ).values()
        ls.sync(vectors)
    return ls.nested.nested_tensor_from_jagged(vectors, offsets)


def maxsim(passages, query):  # (passages, ragged, width) and (tokens, width) -> (passages,)
    return (passages @ query.T).amax(1).mean(1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text")
    parser.add_argument("queries", metavar="query", nargs="+")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--top", type=int, default=3)
    args = parser.parse_args()

    with open(args.text, encoding="utf-8-sig") as file:
        texts = [line.strip() for line in file]
    embedder = Embedder.from_pretrained(args.model)
    passages = token_vectors(embedder, texts)
    for query, vectors in zip(args.queries, token_vectors(embedder, args.queries).unbind(), strict=True):
        scores, best = maxsim(passages, vectors).topk(min(args.top, len(texts)))
        print(query)
        for score, index in zip(scores.tolist(), best.tolist(), strict=True):
            print(f"    {score:.3f}  line {index + 1}: {texts[index][:100]}")


if __name__ == "__main__":
    main()
