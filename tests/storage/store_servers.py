"""Real S3 and GCS servers on loopback, and a proxy that delays and breaks their answers.

The benchmarks use these too. Run as a script, this is one server's process.
"""

import contextlib
import http.client
import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

HOST = "127.0.0.1"


def environment(scheme, port):
    """Points a client at the port, and keeps it from looking for credentials anywhere."""
    endpoint = f"http://{HOST}:{port}"
    shared = {"NO_PROXY": HOST, "no_proxy": HOST}
    if scheme == "gs":
        return shared | {"STORAGE_EMULATOR_HOST": endpoint, "NO_GCE_CHECK": "true"}
    return shared | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextlib.contextmanager
def server(scheme):
    """Gives the port. The process ends when its input closes, so it can't outlive this one."""
    command = [sys.executable, __file__, scheme]
    quiet = os.environ | {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=quiet, **pipes) as process:
        yield int(process.stdout.readline())


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


@dataclass
class Fault:
    what: object  # An HTTP status, "drop" before the server hears, "lose" its answer, or "cut" it.
    method: str
    part: str  # Of the request's path and query.
    times: float
    after: int


class Proxy(_Server):
    def __init__(self, upstream):
        super().__init__((HOST, 0), _Forwarder)
        self.upstream, self.port = upstream, self.server_address[1]
        self.lock = threading.Lock()
        self.reset()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reset(self):
        self.delay, self.faults, self.requests = 0, [], []
        # Given the request, its body and a function that forwards a body, gives the answer.
        self.behaviour = lambda request, body, forward: forward(body)
        self.waiting = self.most_waiting = 0

    def fail(self, what, method="", part="", times=float("inf"), after=0):
        self.faults.append(Fault(what, method, part, times, after))
        return self.faults[-1]

    def fault_for(self, method, path):
        with self.lock:
            self.requests.append((method, path))
            for fault in self.faults:
                if fault.times and fault.method in ("", method) and fault.part in path:
                    fault.after -= 1
                    if fault.after < 0:
                        fault.times -= 1
                        return fault.what
        return None

    def wait(self):
        with self.lock:
            self.waiting += 1
            self.most_waiting = max(self.most_waiting, self.waiting)
        time.sleep(self.delay)
        with self.lock:
            self.waiting -= 1


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault_for(self.command, unquote(self.path))
        self.server.wait()
        if isinstance(fault, int):
            return self.answer(fault, [], b"")
        self.close_connection |= bool(fault)
        if fault == "drop":
            return None
        status, headers, data = self.server.behaviour(self, body, self.ask_upstream)
        if fault == "lose":
            return None
        if status == 200 and "maxResults=" in self.path:
            data = _one_page(data, parse_qs(urlsplit(self.path).query))
        return self.answer(status, headers, data, fault == "cut")

    def ask_upstream(self, body):
        with contextlib.closing(http.client.HTTPConnection(HOST, self.server.upstream)) as link:
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            link.request(self.command, self.path, body, headers)
            response = link.getresponse()
            return response.status, response.getheaders(), response.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def answer(self, status, headers, data, is_cut=False):
        self.send_response_only(status)
        size = len(data)
        for name, value in headers:
            if name.lower() == "content-length" and self.command == "HEAD":
                size = value
            if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", size)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if is_cut else data)

    def log_message(self, *_):
        pass


def _one_page(data, query):
    """The GCS emulator answers a listing all at once. The real service has pages."""
    found = json.loads(data)
    both = [(name, None) for name in found["prefixes"]] + [(o["name"], o) for o in found["items"]]
    start = int(query.get("pageToken", [0])[0])
    stop = start + int(query["maxResults"][0])
    chosen = sorted(both, key=lambda pair: pair[0])[start:stop]
    page = {
        "prefixes": [name for name, item in chosen if not item],
        "items": [item for _, item in chosen if item],
    }
    return json.dumps(page | ({"nextPageToken": str(stop)} if stop < len(both) else {})).encode()


def _start(scheme):
    logging.disable(logging.CRITICAL)
    if scheme == "s3":
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        return make_server(HOST, 0, create_backend_app("s3"), threaded=True)
    from gcp_storage_emulator.server import RequestHandler
    from gcp_storage_emulator.storage import Storage

    class OneAtATime(_Server):  # Its storage isn't safe for threads.
        def process_request(self, request, client_address):
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.process_request_thread(request, client_address)

    return OneAtATime((HOST, 0), partial(RequestHandler, Storage(use_memory_fs=True)))


if __name__ == "__main__":
    started = _start(sys.argv[1])
    threading.Thread(target=started.serve_forever, daemon=True).start()
    print(started.server_address[1], flush=True)
    sys.stdin.read()
    os._exit(0)
