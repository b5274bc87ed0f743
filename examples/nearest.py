"""Print each text with the one closest to it in meaning: python nearest.py TEXTS EMBEDDINGS.npy"""

import sys

import numpy as np

with open(sys.argv[1], encoding="utf-8-sig") as file:
    texts = [line.removesuffix("\n") for line in file]
vectors = np.load(sys.argv[2])
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
cosines = vectors @ vectors.T
np.fill_diagonal(cosines, -np.inf)

for text, row in zip(texts, cosines, strict=True):
    print(f"{text}\n    {row.max():.2f}  {texts[row.argmax()]}")
