"""`lissom embed`, from the user's side."""

import os
import pty
import signal
import subprocess
import sys
import termios
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from lissom.cli import main
from lissom.cli.embed import DEFAULT_MODEL
from lissom.cli.lines import MAX_LINE_CHARS
from lissom.models import Embedder

COMMAND = [sys.executable, "-m", "lissom", "embed"]
OLD = b"an earlier result"


@pytest.fixture(scope="module")
def embedder():
    return Embedder.from_pretrained(DEFAULT_MODEL)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder that holds an input and an earlier output."""
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("one\ntwo\n")
    Path("out.npy").write_bytes(OLD)


def embed(*options):
    return main(["embed", "in.txt", "-o", "out.npy", *options])


def assert_holds(embedder, texts):
    saved = np.load("out.npy")
    assert (saved.dtype, saved.shape) == (np.float32, (len(texts), 384))
    np.testing.assert_allclose(saved, embedder.encode(texts), atol=1e-5)
    assert sorted(os.listdir()) == ["in.txt", "out.npy"]


def assert_untouched():
    assert Path("out.npy").read_bytes() == OLD
    assert sorted(os.listdir()) == ["in.txt", "out.npy"]


def assert_one_line(stderr, cause):
    assert len(stderr.splitlines()) == 1, stderr
    assert cause in stderr


@pytest.mark.parametrize(
    ("data", "options", "texts"),
    [
        (b"one\n\ntwo\r\nthree\r\rlast", [], ["one", "", "two", "three", "", "last"]),
        ("a\vb\fc\x1cd\x85e\u2028f\u2029g\0h\n".encode(), [], ["a\vb\fc\x1cd\x85e\u2028f\u2029g\0h"]),
        (b"", [], []),
        (b"\n", [], [""]),
        (b"\xef\xbb\xbf", [], []),
        (b"\xef\xbb\xbfcaf\xc3\xa9\n", ["--encoding", "UTF8"], ["café"]),
        (b"caf\xe9\n", ["--encoding", "latin-1"], ["café"]),
        ("上\r\ncafé".encode("utf-16"), ["--encoding", "utf-16"], ["上", "café"]),
        (b"a\nb\nc\n" * 400, [], ["a", "b", "c"] * 400),
    ],
    ids=["endings", "not endings", "empty", "blank", "only BOM", "BOM", "latin-1", "utf-16", "two chunks"],
)
def test_one_row_for_each_line(embedder, data, options, texts):
    Path("in.txt").write_bytes(data)
    assert embed(*options) == 0
    assert_holds(embedder, texts)


def test_cut_texts_are_counted(embedder, capsys):
    texts = ["a " * 254, "a " * 255, "word " * MAX_LINE_CHARS, "x" * MAX_LINE_CHARS, "short"]
    Path("in.txt").write_text("\n".join(texts))
    assert embed() == 0
    assert_holds(embedder, texts)
    captured = capsys.readouterr()
    assert not captured.out
    assert_one_line(captured.err, "2 texts were cut at the model's limit of 256 tokens")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("lost.txt -o out.npy", "cannot read lost.txt: No such file"),
        (". -o out.npy", "cannot read .: Is a directory"),
        ("in.txt -o out.npy --encoding klingon", "--encoding 'klingon'"),
        ("in.txt -o out.npy --encoding hex", "--encoding 'hex'"),
        ("in.txt -o out.npy --encoding utf-16", "name its encoding with --encoding"),
        ("in.txt -o lost/out.npy", "cannot write lost/out.npy: No such file"),
        ("in.txt -o .", "cannot write .: it names a folder"),
        ("in.txt -o new/", "cannot write new/: it names a folder"),
        ("in.txt -o -", "regular file"),
        ("out.npy -o out.npy", "it is the input"),
        ("in.txt -o out.npy", "cannot load model './lost': no such folder"),
        ("in.txt -o out.npy --model .", "it has no config.json"),
    ],
)
def test_mistakes_get_one_line_before_the_model_loads(capsys, arguments, cause):
    assert main(["embed", "--model", "./lost", *arguments.split()]) == 1
    assert_one_line(capsys.readouterr().err, cause)
    assert_untouched()


def test_bad_bytes_late_in_a_file_are_found_before_the_model_loads(capsys):
    Path("in.txt").write_bytes(b"fine\n" * 50_000 + b"caf\xe9\n")
    assert embed("--model", "./lost") == 1
    stderr = capsys.readouterr().err
    assert_one_line(stderr, "byte 0xe9 near line 50001")
    assert "--encoding" in stderr
    assert_untouched()


class EmptyHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    do_GET = do_HEAD


@pytest.mark.parametrize(("offline", "cause"), [("0", "no such model on the hub"), ("1", "not cached")])
def test_an_unknown_hub_model(offline, cause, tmp_path_factory):
    with HTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path_factory.mktemp("hub")),
            "HF_HUB_OFFLINE": offline,
            "no_proxy": "127.0.0.1",
        }
        arguments = [*COMMAND, "in.txt", "-o", "out.npy", "--model", "nobody/nothing"]
        done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | settings)
        hub.shutdown()
    assert done.returncode == 1
    assert_one_line(done.stderr, cause)
    assert "'nobody/nothing'" in done.stderr
    assert_untouched()


def test_a_linked_output_stays_a_link_and_keeps_its_permissions():
    os.chmod("out.npy", 0o600)
    os.symlink("out.npy", "link.npy")
    assert main(["embed", "in.txt", "-o", "link.npy"]) == 0
    assert os.path.islink("link.npy")
    assert np.load("out.npy").shape == (2, 384)
    assert os.stat("out.npy").st_mode & 0o777 == 0o600


def test_standard_input(embedder):
    done = subprocess.run([*COMMAND, "-", "-o", "out.npy"], input=b"fine\n\xff", capture_output=True)
    assert done.returncode == 1
    assert_one_line(done.stderr.decode(), "--encoding")
    assert_untouched()
    subprocess.run([*COMMAND, "-", "-o", "out.npy"], input="\ufeffcafé\r\n\n".encode(), check=True)
    assert_holds(embedder, ["café", ""])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_rows_stream_and_an_interruption_loses_nothing(number):
    def heed_interrupts():  # a test run in the background inherits "ignore"
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "-", "-o", "out.npy"], preexec_fn=heed_interrupts, **pipes) as process:
        process.stdin.write(b"\n" * 1100)
        process.stdin.flush()
        deadline = time.monotonic() + 120
        while not any(path.stat().st_size > 10_000 for path in Path().glob(".*.tmp")):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert b"Traceback" not in process.stderr.read()
    assert_untouched()


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*COMMAND, "in.txt", "-o", "out.npy"], stderr=terminal, check=True)
    assert b"0/2" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_enormous_line_costs_little_memory():
    # VmHWM rather than getrusage, whose peak is inherited from this much larger process.
    script = "from lissom.cli import main; assert not main(); print(open('/proc/self/status').read())"

    def peak_megabytes(words):
        Path("in.txt").write_text("many words, " * words)
        status = subprocess.check_output([sys.executable, "-c", script, "embed", "in.txt", "-o", "out.npy"])
        return int(status.split(b"VmHWM:")[1].split()[0]) / 1000

    assert peak_megabytes(200) + 30 > peak_megabytes(6_000_000) < 400
