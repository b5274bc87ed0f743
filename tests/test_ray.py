"""The Ray Data example, on a cluster of this machine alone."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub.constants import HF_HOME

from lissom.cli.embed import DEFAULT_MODEL
from lissom.models import Embedder

EXAMPLE = Path(__file__).parent.parent / "examples" / "embed_with_ray.py"


def test_a_parquet_dataset_is_embedded_with_no_call_to_the_outside(tmp_path):
    texts = ["The ferry leaves at nine.", "", "When does the boat sail?", "café " * 300, "one"]
    expected = Embedder.from_pretrained(DEFAULT_MODEL).encode(texts)
    pq.write_to_dataset(
        pa.table({"id": range(5), "body": texts}), tmp_path / "in", max_rows_per_file=3, row_group_size=3
    )
    # Without this file Ray asks the clouds' metadata services where it is, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    requests = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(403)

        do_CONNECT = do_HEAD = do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        settings = {
            "HOME": str(tmp_path),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "HF_HOME": HF_HOME,
            "HF_HUB_OFFLINE": "1",
            "RAY_ADDRESS": "local",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, it keeps Ray to the loopback address
            "RAY_OVERRIDE_RESOURCES": '{"CPU": 2}',
            "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(1 << 28),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1,localhost"),
            **dict.fromkeys(["http_proxy", "https_proxy"], f"http://127.0.0.1:{proxy.server_port}"),
        }
        command = [sys.executable, EXAMPLE, tmp_path / "in", tmp_path / "out", "--column", "body"]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=400)
        proxy.shutdown()
    assert (done.returncode, requests) == (0, []), done.stderr
    result = pq.read_table(tmp_path / "out").sort_by("id")
    assert result["body"].to_pylist() == texts
    np.testing.assert_allclose(result["embedding"].to_pylist(), expected, atol=1e-5)
