"""The Python calls in the places where process pools and Beam tend to break."""

import subprocess
import sys

import pytest
from jupyter_client.manager import KernelManager
from support import save_images

CONVERT = """
import sys
import shardmill
assert not {"tensorflow", "apache_beam"} & set(sys.modules)
result = shardmill.convert("photos", "shards", resize=8, workers=2)
assert "tensorflow" not in sys.modules
"""
LOAD = """
images, labels = next(iter(shardmill.load("shards", batch_size=8, as_supervised=True)))
print(result.records, images.shape, sorted(labels.numpy().tolist()))
"""
MAP = """\
import functools

@functools.cache
def names():
    return {"cat": "kitten"}

def rename(record):
    print("seen", record["path"])
    return record | {"class_name": names()[record["class_name"]]}

mapped = shardmill.convert("photos", "mapped", resize=8, map=rename)
rejects = open("mapped/rejects.jsonl").read()
print(mapped.records, "the cell of rename, line 9: KeyError" in rejects)
"""
PRINTED = "3 (3, 8, 8, 3) [0, 0, 1]\n"


@pytest.fixture
def folder(tmp_path):
    save_images(tmp_path / "photos", "cat/a.jpg", "cat/b.jpg", "dog/c.jpg")
    return tmp_path


def test_in_a_script_with_no_main_guard(folder):
    (folder / "script.py").write_text(CONVERT + LOAD)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stdout) == (0, PRINTED), done.stderr


def test_in_a_jupyter_kernel(folder, tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("k")  # A socket's path must be short.
    for variable in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(home))
    manager = KernelManager(transport="ipc", ip=str(home / "s"))
    manager.start_kernel(cwd=folder)
    client, printed = manager.client(), {"stdout": "", "stderr": ""}

    def collect(message):
        if message["msg_type"] == "stream":
            printed[message["content"]["name"]] += message["content"]["text"]

    try:
        client.start_channels()
        client.wait_for_ready(timeout=300)
        # The third cell converts again, now that TensorFlow's threads are running.
        for cell in (
            CONVERT,
            LOAD,
            'result = shardmill.convert("photos", "shards", resize=8)',
            LOAD,
            MAP,
        ):
            reply = client.execute_interactive(cell, timeout=300, output_hook=collect)["content"]
            assert reply["status"] == "ok", "\n".join(reply.get("traceback", ()))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert printed["stdout"] == PRINTED * 2 + "2 True\n"
    assert "seen cat/a.jpg" in printed["stderr"]
