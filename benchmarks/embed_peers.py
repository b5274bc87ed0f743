"""all-MiniLM-L6-v2 in float32 on each library, as a function from texts and a batch size to embeddings.

Libraries are imported only when asked for, because `embed.py` also times these from a fresh process.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256

# Keep both runtimes from reporting usage over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


def lissom():
    from lissom.models import Embedder

    embedder = Embedder.from_pretrained(MODEL)
    return lambda texts, batch_size: embedder.encode(texts)


def sentence_transformers():
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    model = SentenceTransformer(
        MODEL, device="cpu", model_kwargs={"dtype": torch.float32}, local_files_only=True
    )
    return lambda texts, batch_size: model.encode(texts, batch_size=batch_size)  # it sorts by length itself


def onnx_runtime(model_path, tokenizer_path, threads, streams=1):
    """`streams` batches run at a time, and share the threads among them."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    session = onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])
    return _padded_encoder(lambda inputs: session.run(None, inputs)[0], tokenizer_path, streams)


def openvino(model_path, tokenizer_path, threads, streams=1):
    import threading

    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # or it picks bfloat16 where the processor has it
        "PERFORMANCE_HINT": "LATENCY" if streams == 1 else "THROUGHPUT",
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    model = openvino.Core().compile_model(model_path, "CPU", settings)
    local = threading.local()

    def infer(inputs):
        if not hasattr(local, "request"):
            local.request = model.create_infer_request()
        return local.request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    return _padded_encoder(infer, tokenizer_path, streams)


def _padded_encoder(infer, tokenizer_path, streams):
    """Tokenise once, sort by token count, pad each batch to its own longest, then pool and normalise."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    run_each = map if streams == 1 else ThreadPoolExecutor(streams).map

    def embed_batch(rows):
        ids, mask, types = np.zeros((3, len(rows), len(rows[0])), np.int64)
        for i, row in enumerate(rows):
            ids[i, : len(row)] = row
            mask[i, : len(row)] = 1
        tokens = infer({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
        return np.einsum("bt,btd->bd", mask.astype(np.float32), tokens)

    def encode(texts, batch_size):
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(rows)), key=lambda i: -len(rows[i]))
        batches = [[rows[i] for i in order[at : at + batch_size]] for at in range(0, len(rows), batch_size)]
        sums = np.concatenate(list(run_each(embed_batch, batches)))
        vectors = np.empty_like(sums)
        vectors[order] = sums / np.linalg.norm(sums, axis=1, keepdims=True)  # the mean's divisor cancels
        return vectors

    return encode
