"""Pretrained models, written on Lissom's public API. They need the `models` extra."""

from lissom.models.bert import BertConfig, BertEncoder
from lissom.models.checkpoint import CheckpointError
from lissom.models.embedder import Embedder
from lissom.models.generator import Generator
from lissom.models.reranker import Reranker

__all__ = ["BertConfig", "BertEncoder", "CheckpointError", "Embedder", "Generator", "Reranker"]
