"""llama.cpp as a peer: a Llama checkpoint written as GGUF, and llama.cpp's own programs run on it."""

import json
import subprocess
from pathlib import Path

import gguf


def write_gguf(model, tokenizer, path: Path, quantized: bool) -> None:
    """`model` and `tokenizer` are transformers', and the tokenizer is SmolLM's kind of BPE."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    special = tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(tokens))]
    )
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        array, kind = parameter.detach().numpy(), None
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp turns neighbouring features
            halves = array.reshape(-1, 2, config.head_dim // 2, array.shape[1])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        if quantized and array.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
            array = gguf.quants.quantize(array, kind)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), array, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _output(program: Path, *arguments: object) -> str:
    command = [str(program), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace").stdout


def seconds(
    programs: Path, model: Path, prompt_tokens: int, new_tokens: int, threads: int, rounds: int
) -> float:
    """llama-bench's best time for a prompt and its continuation. It leaves out the choice of each token."""
    lengths = ("-p", 0, "-n", 0, "-pg", f"{prompt_tokens},{new_tokens - 1}")
    report = _output(
        programs / "llama-bench", "-m", model, *lengths, "-t", threads, "-r", rounds, "-o", "json"
    )
    return min(json.loads(report)[0]["samples_ns"]) / 1e9


def continuation(programs: Path, model: Path, prompt: str, new_tokens: int, threads: int) -> str:
    options = (
        "-n",
        new_tokens,
        "-t",
        threads,
        "-c",
        2048,
        "--temp",
        0,
        "-no-cnv",
        "--no-display-prompt",
        "--no-escape",
    )
    return _output(programs / "llama-completion", "-m", model, "-p", prompt, *options)
