"""Embed a Parquet dataset on a Ray cluster: python embed_with_ray.py SOURCE TARGET --column text

TARGET is a new folder of Parquet files with SOURCE's columns and an `embedding` column. Ray does not keep the
order of rows. It joins the cluster that RAY_ADDRESS names, or else starts one on this machine.
"""

import argparse

import pyarrow as pa
import ray

import lissom as ls
from lissom.models import Embedder


class Embed:
    """Ray makes one of these in each actor, so the model is loaded and compiled once for all its batches."""

    def __init__(self, model, column, threads):
        ls.set_num_threads(threads)
        self.embedder, self.column = Embedder.from_pretrained(model), column

    def __call__(self, batch: pa.Table) -> pa.Table:
        vectors = self.embedder.encode(batch[self.column].to_pylist())
        return batch.append_column("embedding", pa.array(ls.from_numpy(vectors)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a Parquet file, or a folder of them")
    parser.add_argument("target")
    parser.add_argument("--column", default="text")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--actors", type=int, default=1, help="leave Ray a core for reading and writing")
    parser.add_argument("--threads", type=int, default=1, help="for each actor")
    args = parser.parse_args()

    ray.init(include_dashboard=False)
    try:
        texts = ray.data.read_parquet(args.source)
        if args.column not in texts.columns():
            parser.error(f"{args.source} has no column {args.column!r}; its columns are {texts.columns()}")
        embedded = texts.map_batches(
            Embed,
            fn_constructor_args=(args.model, args.column, args.threads),
            batch_format="pyarrow",
            batch_size=1024,
            compute=ray.data.ActorPoolStrategy(size=args.actors),
            num_cpus=args.threads,
        )
        embedded.write_parquet(args.target, mode=ray.data.SaveMode.ERROR)
    finally:
        ray.shutdown()


if __name__ == "__main__":
    main()
