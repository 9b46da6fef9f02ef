"""`load` in two real worker processes, under MultiWorkerMirroredStrategy."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

import shardmill

COUNT = 24


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def run_workers(folder):
    cluster = {"worker": free_addresses(2)}
    command = [sys.executable, Path(__file__).with_name("mirrored_worker.py"), folder]
    with contextlib.ExitStack() as stack:
        workers = []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {"TF_CONFIG": config, "no_grpc_proxy": "127.0.0.1"}
            worker = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        return [json.loads(worker.communicate(timeout=120)[0]) for worker in workers]


def test_two_workers_share_one_shard_or_three_evenly(tmp_path):
    for split, shards in (("train", 3), ("test", 1)):
        rows = {"id": np.arange(COUNT)}
        shardmill.convert(rows, tmp_path / split, shards=shards, splits={split: 1})
    first, second = run_workers(tmp_path)
    assert len(first) == 4
    for case, epochs in first.items():
        assert epochs[0] != epochs[1], case
        for own, other in zip(epochs, second[case], strict=True):
            assert np.shape(own) == np.shape(other) == (3, 4), case
            assert sorted(np.ravel([own, other])) == list(range(COUNT)), case
