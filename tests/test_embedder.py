"""`Embedder` against sentence-transformers, on real checkpoints and on tiny random ones."""

import json
import os
import shutil
import string
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import lissom as ls
from lissom.models import BertConfig, BertEncoder, CheckpointError, Embedder

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
POOLING_MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
TEXTS = [
    "The ferry leaves at Noon.",
    "",
    " \t ",
    "  spaces  around\tand within\n",
    "Größe, café, 渡し船, паром 🚢",
    "a [PAD] or <pad> spelt out",
    "x",
    "The tide turned twice before anyone noticed. " * 70,
]


def oracle(model):
    return SentenceTransformer(str(model), device="cpu", model_kwargs={"dtype": torch.float32})


def assert_agrees(model, **options):
    ours = Embedder.from_pretrained(model).encode(TEXTS, **options)
    assert ours.dtype == np.float32
    np.testing.assert_allclose(ours, oracle(model).encode(TEXTS, batch_size=2, **options), atol=1e-4, rtol=0)


def save_raw(folder, model_type="bert", kind=transformers.AutoModel, **settings):
    """A two-layer model with random weights and a cased vocabulary of letters."""
    torch.manual_seed(0)
    letters = [*string.ascii_letters, "."]
    words = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters)]
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece({word: i for i, word in enumerate(words)}))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    specials = {f"{name.lower()}_token": f"[{name}]" for name in ("UNK", "PAD", "CLS", "SEP")}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **specials).save_pretrained(folder / "raw")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes["hidden_dim" if model_type == "distilbert" else "intermediate_size"] = 48
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(words), max_position_embeddings=40, pad_token_id=1, **sizes, **settings
    )
    encoder = kind.from_config(config)
    for parameter in encoder.parameters():  # biases start at zero, which would hide a mix-up
        torch.nn.init.normal_(parameter, std=0.4)
    encoder.save_pretrained(folder / "raw")
    return folder / "raw"


def save_tiny(folder, model_type="bert", head=(), **settings):
    """The same with pooling and a `head`, cut at 24 tokens."""
    steps = [
        modules.Transformer(str(save_raw(folder, model_type, **settings)), max_seq_length=24),
        modules.Pooling(32),
        *head,
    ]
    SentenceTransformer(modules=steps, device="cpu").save(str(folder / "model"), create_model_card=False)
    return folder / "model"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"), head=[modules.Dense(32, 12), modules.Normalize()])


@pytest.fixture
def tiny(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "model")


@pytest.fixture
def bare(tiny):
    """The tiny model without its Dense and Normalize."""
    entries = json.loads((tiny / "modules.json").read_text())
    (tiny / "modules.json").write_text(json.dumps(entries[:2]))
    return tiny


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, change):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    safetensors.torch.save_file(change(weights), folder / "model.safetensors", metadata={"format": "pt"})


@pytest.mark.parametrize("name", [MINI_LM, E5, MULTILINGUAL])
def test_published_checkpoints(name):
    assert_agrees(name)


@pytest.mark.parametrize("mode", [*POOLING_MODES, ["mean", "cls"]], ids=str)
def test_pooling_modes(bare, mode):
    edit(bare / "1_Pooling/config.json", pooling_mode=mode)
    assert_agrees(bare)


def test_older_file_formats(bare):
    entries = json.loads((bare / "modules.json").read_text())
    entries.append({"idx": 2, "name": "2", "path": "2_Normalize", "type": "Normalize"})
    for entry in entries:
        entry["type"] = "sentence_transformers.models." + entry["type"].rpartition(".")[2]
    flags = {
        "pooling_mode_mean_tokens": True,
        "pooling_mode_max_tokens": True,
        "pooling_mode_cls_token": False,
    }
    (bare / "modules.json").write_text(json.dumps(entries))
    (bare / "1_Pooling/config.json").write_text(json.dumps({"word_embedding_dimension": 32, **flags}))
    (bare / "sentence_bert_config.json").write_text('{"max_seq_length": 10, "do_lower_case": true}')
    (bare / "config_sentence_transformers.json").unlink()
    assert_agrees(bare)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_prompts(bare, include_prompt):
    edit(bare / "config_sentence_transformers.json", prompts={"query": "ask. "}, default_prompt_name="query")
    edit(bare / "1_Pooling/config.json", pooling_mode=POOLING_MODES, include_prompt=include_prompt)
    assert_agrees(bare)
    assert_agrees(bare, prompt="so ")
    assert_agrees(bare, prompt="")


def test_dense_normalize_and_truncate_dim(tmp_path):
    head = [
        modules.Dense(32, 32, activation_function=torch.nn.GELU(), use_residual=True),
        modules.Normalize(),
        modules.Dense(32, 16, bias=False, activation_function=None, use_residual=True),
        modules.Dense(16, 9),
    ]
    model = save_tiny(tmp_path, head=head)
    assert_agrees(model)
    edit(model / "config_sentence_transformers.json", truncate_dim=5)
    assert_agrees(model)


@pytest.mark.parametrize(
    ("model_type", "activation"),
    [
        ("bert", "relu"),
        ("roberta", "gelu_new"),
        ("xlm-roberta", "silu"),
        ("camembert", "gelu_pytorch_tanh"),
        ("mpnet", "gelu"),
    ],
)
def test_architectures(tmp_path, model_type, activation):
    assert_agrees(save_tiny(tmp_path, model_type, hidden_act=activation))


def test_a_plain_encoder_is_averaged(tmp_path):
    assert_agrees(save_raw(tmp_path, "distilbert", transformers.AutoModelForMaskedLM))


def test_mpnet_classes_every_distance_as_transformers_does():
    encoder = BertEncoder(BertConfig("mpnet", 4, 4, 1, 1, 4, max_position_embeddings=514))
    expected = transformers.models.mpnet.modeling_mpnet.MPNetEncoder.relative_position_bucket(
        -torch.arange(-511, 512)
    )
    assert encoder.distance_classes.tolist() == expected.tolist()


def test_quantized(pristine):
    rounded = Embedder.from_pretrained(pristine, quantize="int16")
    assert rounded.encoder.layers[0].query.mode == "int16"
    np.testing.assert_allclose(
        rounded.encode(TEXTS), Embedder.from_pretrained(pristine).encode(TEXTS), atol=5e-3
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_weights_under_prefixed_names(tiny, dtype):
    edit_weights(tiny, lambda weights: {f"bert.{name}": value.to(dtype) for name, value in weights.items()})
    assert_agrees(tiny)


def test_device_and_dtype(pristine):
    wide = Embedder.from_pretrained(pristine, device="cpu", dtype=ls.float64)
    assert {parameter.dtype for parameter in wide.parameters()} == {ls.float64}
    assert wide.encode(TEXTS).dtype == np.float32
    np.testing.assert_allclose(
        wide.encode(TEXTS), Embedder.from_pretrained(pristine).encode(TEXTS), atol=1e-5
    )


def test_batches_keep_to_the_budget_and_do_not_change_answers(pristine):
    embedder = Embedder.from_pretrained(pristine)
    expected = np.tile(embedder.encode(TEXTS), (130, 1))  # more than are tokenised at once
    batches = []
    embedder.register_forward_pre_hook(lambda _, args: batches.append(args[0].lengths().tolist()))
    embedder.token_budget = 20
    np.testing.assert_allclose(embedder.encode(TEXTS * 130), expected, atol=1e-5)
    assert all(sum(lengths) <= 20 or len(lengths) == 1 for lengths in batches)
    assert max(map(len, batches)) > 1


def test_new_lengths_compile_nothing(pristine):
    embedder = Embedder.from_pretrained(pristine)
    for count in (2, 5, 8):
        embedder.encode(TEXTS[:count])
    before = ls.counters()
    for count in range(1, 12):
        embedder.encode(["ab " * (count * i % 7) for i in range(count)])
    after = ls.counters()
    assert (after.compiles, after.programs) == (before.compiles, before.programs)


def test_kinds_of_input(pristine):
    embedder = Embedder.from_pretrained(pristine)
    assert embedder.encode([]).shape == (0, 12)
    np.testing.assert_array_equal(embedder.encode("one"), embedder.encode(iter(["one"]))[0])
    with pytest.raises(TypeError, match="text 1 is NoneType"):
        embedder.encode(["fine", None])
    with pytest.raises(ValueError, match="text 0 is not valid Unicode"):
        embedder.encode(["\udc80"])


def test_long_texts_are_cut_where_sentence_transformers_cuts_them(pristine):
    texts = [
        "a " * 22,  # fits exactly
        "a " * 23,
        "some words " * 2000,
        " " * 5000 + "late words " * 50,
        "early" + " " * 5000 + "late",
        " " * 350 + "y" * 200 + " z" * 900,  # the start of a word that is one unknown token when whole
    ]
    vectors, cuts = Embedder.from_pretrained(pristine).encode_with_cuts(texts)
    assert cuts == [False, True, True, True, False, True]
    np.testing.assert_allclose(vectors, oracle(pristine).encode(texts), atol=1e-4)


@pytest.mark.parametrize(
    ("file", "changes", "named"),
    [
        ("config.json", {"model_type": "t5"}, "model_type 't5'"),
        ("config.json", {"hidden_act": "mish"}, "'mish'"),
        ("config.json", {"position_embedding_type": "relative_key"}, "'relative_key'"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"auto_map": {"AutoModel": "custom.Model"}}, "custom.Model"),
        ("config.json", {"num_hidden_layers": 3}, "lack encoder.layer.2"),
        ("config.json", {"intermediate_size": 8}, r"intermediate.dense.weight has shape \(48, 32\)"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "'median'"),
        ("1_Pooling/config.json", {"pooling_mode_median": True}, "'pooling_mode_median'"),
        ("1_Pooling/config.json", {"pooling_mode": ["cls", "max"]}, "Dense takes 32 features"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.ELU"}, "'ELU'"),
        ("3_Normalize/config.json", {"module_input_name": "token_embeddings"}, "'token_embeddings'"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "'fill-mask'"),
        ("tokenizer_config.json", {"truncation_side": "left"}, "truncation_side"),
        ("config_sentence_transformers.json", {"default_prompt_name": "lost"}, "lacks 'lost'"),
    ],
)
def test_unsupported_settings_are_refused_by_name(tiny, file, changes, named):
    edit(tiny / file, **changes)
    with pytest.raises(CheckpointError, match=named):
        Embedder.from_pretrained(tiny)


@pytest.mark.parametrize(
    ("kind", "named"),
    [
        ("sentence_transformers.models.LSTM", "module 'LSTM'"),
        ("elsewhere.Pooling", "module 'elsewhere.Pooling'"),
        ("sentence_transformers.models.Dense", "order Transformer, Dense"),
    ],
)
def test_unsupported_modules_are_refused_by_name(tiny, kind, named):
    entries = json.loads((tiny / "modules.json").read_text())
    entries[1]["type"] = kind
    (tiny / "modules.json").write_text(json.dumps(entries))
    with pytest.raises(CheckpointError, match=named):
        Embedder.from_pretrained(tiny)


@pytest.mark.parametrize("file", ["modules.json", "config.json", "tokenizer.json", "model.safetensors"])
def test_damaged_and_missing_files_are_named(tiny, file):
    (tiny / file).write_bytes((tiny / file).read_bytes()[:-20])
    with pytest.raises(CheckpointError, match=f"{file} is "):
        Embedder.from_pretrained(tiny)
    (tiny / file).unlink()
    if file != "modules.json":  # without it, the folder holds a plain encoder
        with pytest.raises(CheckpointError, match=f"has no {file}"):
            Embedder.from_pretrained(tiny)


def test_a_cached_model_loads_without_the_hub_client_or_pytorch():
    for name in (MINI_LM, E5):  # the second lacks an optional file
        Embedder.from_pretrained(name)
    script = f"""
import sys
from lissom.models import Embedder
Embedder.from_pretrained({MINI_LM!r})
Embedder.from_pretrained({E5!r})
assert not {{"huggingface_hub.file_download", "torch"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})


def test_a_model_is_downloaded_once_even_from_a_mirror(tiny, tmp_path):
    (tiny / "config_sentence_transformers.json").unlink()
    requests = []

    class Mirror(BaseHTTPRequestHandler):
        """Unlike the hub, it gives no reason with a 404."""

        def do_GET(self):
            requests.append(self.path)
            file = tiny / self.path.partition("/resolve/")[2].partition("/")[2]
            body = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            if body:
                self.send_header("X-Repo-Commit", "c" * 40)
                self.send_header("ETag", f'"{zlib.crc32(body):040x}"')
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        script = "from lissom.models import Embedder; assert Embedder.from_pretrained('a/b').dimension == 12"
        for cached in (False, True):
            requests.clear()
            subprocess.run([sys.executable, "-c", script], check=True, env=environment)
            assert bool(requests) != cached
        mirror.shutdown()
