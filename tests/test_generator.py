"""`Generator` and `lissom generate` against transformers, on tiny random checkpoints and on distilgpt2."""

import copy
import io
import itertools
import json
import sys

import pytest
import tokenizers
import torch
import transformers
from oracle import assert_matches, no_compilation

import lissom as ls
from lissom.cli import main
from lissom.models import CheckpointError, Generator
from lissom.models.decoding import Sampler
from lissom.models.tokenizer import TextStream

PROMPTS = ["The ferry leaves at noon, or so they say.", "x", "Größe 🚢", "tide " * 24]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}\n"
    "  {% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}\n"
    "[{{ m.role }}] {{ m.content }}\n"
    "{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)
LLAMA3 = {
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


def byte_tokenizer():
    """A token for each byte, then `<end>`, which is 256."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(["<end>"])
    return backend


def save_tiny(folder, model_type="llama", stored=torch.float32, shard="1GB", template=TEMPLATE, **settings):
    """Saves a two-layer model with random weights, and gives it as transformers loads it in float32."""
    torch.manual_seed(0)
    special = {"bos_token": "<end>", "eos_token": "<end>", "chat_template": template}
    transformers.PreTrainedTokenizerFast(tokenizer_object=byte_tokenizer(), **special).save_pretrained(folder)
    sizes = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 640,
    }
    if model_type != "gpt2":
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=257, bos_token_id=256, eos_token_id=256, **sizes | settings
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # biases start at zero, which would hide a mix-up
        torch.nn.init.normal_(parameter, std=0.4)
    model.to(stored).save_pretrained(folder, max_shard_size=shard)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def greedy(model, rows, count, **options):
    return [
        model.generate(torch.tensor([row]), max_new_tokens=count, do_sample=False, **options)[
            0, len(row) :
        ].tolist()
        for row in rows
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("llama")


@pytest.fixture(scope="module")
def theirs(folder):
    return save_tiny(folder, stored=torch.bfloat16, tie_word_embeddings=True)


@pytest.fixture
def generator(folder, theirs):
    return Generator.from_pretrained(folder)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("gpt2", {}),
        (
            "llama",
            {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA3}, "shard": "20KB"},
        ),
        (
            "llama",
            {
                "rope_parameters": {"rope_type": "linear", "factor": 2.0},
                "attention_bias": True,
                "mlp_bias": True,
            },
        ),
        ("mistral", {"sliding_window": 5, "stored": torch.float16}),
        ("qwen2", {"num_key_value_heads": 4}),
        ("qwen3", {"head_dim": 6}),
    ],
)
def test_families(tmp_path, model_type, settings):
    model = save_tiny(tmp_path, model_type, **settings)
    with ls.backend("reference"):
        generator = Generator.from_pretrained(tmp_path)
        rows = list(map(generator.tokenize, PROMPTS[:3]))
        logits = generator(ls.nested.nested_tensor(rows))
        assert_matches(logits, [model(torch.tensor([row])).logits for row in rows], 1e-4)
        assert generator.generate_ids(rows, 8) == greedy(model, rows, 8)


def test_a_published_checkpoint():
    name = "distilbert/distilgpt2"
    generator, model = (
        Generator.from_pretrained(name),
        transformers.AutoModelForCausalLM.from_pretrained(name),
    )
    rows = list(map(generator.tokenize, PROMPTS[:2]))
    assert generator.generate_ids(rows, 6) == greedy(model, rows, 6)


def test_rows_end_apart_and_batches_change_nothing(generator, theirs):
    rows = list(map(generator.tokenize, PROMPTS))
    stops = [row[place] for row, place in zip(greedy(theirs, rows, 9), (0, 4, 8), strict=False)]
    expected = greedy(theirs, rows, 20, eos_token_id=stops)
    assert len(set(map(len, expected))) > 1
    assert generator.generate_ids(rows, 20, stop_ids=stops) == expected
    generator.token_budget, generator.cache_budget = 20, 120
    assert generator.generate_ids(rows, 20, stop_ids=stops) == expected


@pytest.mark.parametrize("options", [{}, {"temperature": 0.8, "top_k": 40, "top_p": 0.9}], ids=str)
def test_500_tokens_compile_nothing_after_the_third(generator, options):
    tokens = generator.stream_ids([[7, 8, 9]], 500, stop_ids=(), **options)
    first = [next(tokens) for _ in range(3)]
    with no_compilation():
        assert len([*first, *tokens]) == 500


def test_batches_that_shrink_compile_and_trace_nothing(generator):
    generator.generate_ids([[7, 8, 9]], 3)
    traces = ls.counters().traces
    with no_compilation(), pytest.warns(UserWarning, match="context"):
        rows = generator.generate_ids([[1] * length for length in (639, 1, 637, 30)], 6, stop_ids=())
    assert list(map(len, rows)) == [2, 6, 4, 6] and ls.counters().traces == traces


def test_the_cache_is_never_copied(generator):
    tokens = generator.stream_ids([[7] * 600] * 4, 20, stop_ids=())
    for _ in range(12):
        next(tokens)
    with ls.profile() as profile:
        next(tokens)
    pool = 4 * 620 * 16 * 4
    assert (
        sum(kernel.nbytes for kernel in profile.kernels()) < 1.5 * 4 * pool
    )  # each of the four is read once


def test_texts_are_the_tokens_decoded(generator):
    rows = generator.generate_ids(map(generator.tokenize, PROMPTS), 30)
    texts = generator.generate(PROMPTS, 30)
    assert texts == generator.tokenizer.decode_batch(rows)
    assert generator.generate(PROMPTS[1], 30) == "".join(generator.stream(PROMPTS[1], 30)) == texts[1]
    assert generator.generate([]) == [] and generator.generate(PROMPTS, 0) == [""] * 4
    assert generator.tokenize("") == [256]


def test_pieces_never_split_a_character():
    backend = byte_tokenizer()
    stream = TextStream(backend, backend.encode("so é").ids)
    pieces = [stream.add(token) for token in backend.encode("a渡<end>🚢é").ids[:-1]]
    assert [piece for piece in pieces if piece] == ["a", "渡", "🚢"]
    assert stream.rest() == "\N{REPLACEMENT CHARACTER}"


def test_a_continuation_keeps_its_leading_space():
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel({"▁a": 0, "▁b": 1}))
    backend.decoder = tokenizers.decoders.Metaspace()
    stream = TextStream(backend, [0])
    assert [stream.add(1), stream.add(0)] == [" b", " a"]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ((0.5, None, None), [1, 16, 4, 9]),
        ((1, 3, None), [0, 4, 2, 3]),
        ((1, None, 0.65), [0, 4, 0, 3]),
        ((1, 3, 0.75), [0, 4, 0, 3]),
        ((1e-45, 99, 1), [0, 1, 0, 0]),
    ],
)
def test_sampling_frequencies(options, weights):
    with ls.backend("reference"):
        drawn = Sampler(*options, seed=1)(ls.tensor([1.0, 4, 2, 3]).log().expand(4000, 4)).tolist()
    for token, weight in enumerate(weights):
        assert drawn.count(token) / 4000 == pytest.approx(weight / sum(weights), abs=0.03 * bool(weight))


def test_streams_interleave_and_a_copy_works(generator):
    texts = generator.generate(PROMPTS[:2], 9)
    streams = [
        generator.stream(PROMPTS[0], 9),
        copy.deepcopy(generator).stream(PROMPTS[1], 9),
        generator.stream(PROMPTS[1], 9),
    ]
    pieces = zip(*itertools.zip_longest(*streams, fillvalue=""), strict=True)
    assert list(map("".join, pieces)) == [*texts, texts[1]] and ls.is_grad_enabled()


def test_a_seed_repeats(generator):
    first, again, other = (generator.generate(PROMPTS, 12, top_k=40, top_p=0.9, seed=n) for n in (1, 1, 2))
    assert first == again != other


def test_chat(generator, folder):
    oracle = transformers.AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{ 1 + 1 }}?"}]
    for prompt, meant in ((messages, messages), (messages[1]["content"], messages[1:])):
        wanted = oracle.apply_chat_template(meant, add_generation_prompt=True)["input_ids"]
        assert generator.tokenize(prompt, chat=True) == wanted
    assert generator.generate([messages], 5) == [generator.generate(messages, 5)]
    with pytest.raises(ValueError, match="no tools"):
        generator.generate([{"role": "tool", "content": ""}])
    generator.chat_template = None
    with pytest.raises(ValueError, match="no chat template"):
        generator.generate("hello", chat=True)


def test_the_context(generator):
    with pytest.raises(ValueError, match="prompt 1 has 641 tokens, past the model's context of 640"):
        generator.stream(["a", "a" * 641])
    with pytest.warns(UserWarning, match="prompt 0 was stopped at the model's context"):
        assert list(map(len, generator.generate_ids([[1] * 638, [1]], 10, stop_ids=()))) == [3, 10]


@pytest.mark.parametrize(
    ("rows", "options", "named"),
    [
        ([[]], {}, "prompt 0 is empty"),
        ([[1], [257]], {}, "prompt 1 has an id outside"),
        ([[1]], {"max_new_tokens": -1}, "max_new_tokens"),
        ([[1]], {"temperature": float("nan")}, "temperature"),
        ([[1]], {"top_k": 0}, "top_k"),
        ([[1]], {"top_p": 0}, "top_p"),
    ],
)
def test_bad_arguments_are_refused_at_once(generator, rows, options, named):
    with pytest.raises(ValueError, match=named):
        generator.stream_ids(rows, **options)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({"dtype": ls.float64}, 1e-4), ({"dtype": ls.bfloat16}, 0.1), ({"quantize": "int8-weights"}, 0.1)],
)
def test_other_precisions(folder, theirs, options, tolerance):
    with ls.backend("reference"):
        generator, row = Generator.from_pretrained(folder, **options), [5, 6, 7]
        logits = generator(ls.nested.nested_tensor([row]))
        assert logits.dtype is options.get("dtype", ls.float32)
        assert_matches(logits.float(), [theirs(torch.tensor([row])).logits], tolerance)
        assert generator.generate_ids([row], 2)[0][0] == logits[0, -1].argmax()


@pytest.mark.parametrize(
    "change", [{"model_type": "t5"}, {"rope_parameters": {"rope_type": "yarn"}}], ids=str
)
def test_unsupported_settings_are_refused_by_name(folder, theirs, tmp_path, change):
    (tmp_path / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | change)
    )
    with pytest.raises(CheckpointError, match=r"'t5'|'yarn'"):
        Generator.from_pretrained(tmp_path)


def test_the_command(generator, folder, capsys, monkeypatch):
    def run(*arguments):
        return main(["generate", "--model", str(folder), "-n", "6", *arguments]), *capsys.readouterr()

    assert run("hello") == (0, generator.generate("hello", 6, chat=True) + "\n", "")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("two\nlines é".encode())))
    texts = ["x", "two\nlines é"]
    lines = run("x", "-", "--no-chat")[1].split("\n")[:-1]
    results = zip(texts, generator.generate(texts, 6), strict=True)
    assert list(map(json.loads, lines)) == [{"prompt": prompt, "text": text} for prompt, text in results]
    assert "stopped at the model's context" in run("a" * 639, "--no-chat")[2]
    refusal = "lissom: prompt 0 has 700 tokens, past the model's context of 640\n"
    assert run("a" * 700, "--no-chat") == (1, "", refusal)
