"""Local servers in Google's place, and a guard that keeps a process on loopback."""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOOPBACK = ("127.0.0.1", "localhost", "::1")


def keep_to_loopback(replace=setattr):
    """Gives the list of other hosts that were asked for. None is looked up or reached."""
    refused, look_up, connect = [], socket.getaddrinfo, socket.socket.connect

    def check(host):
        if host not in LOOPBACK:
            refused.append(host)
            raise AssertionError(f"{host} isn't on this machine")

    def checked_look_up(host, *arguments, **keywords):
        check(host)
        return look_up(host, *arguments, **keywords)

    def checked_connect(self, address):
        if self.family != socket.AF_UNIX:
            check(address[0])
        return connect(self, address)

    replace(socket, "getaddrinfo", checked_look_up)
    replace(socket.socket, "connect", checked_connect)
    return refused


class _Jobs(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.submitted.append(self._body())
        if self.server.refusal:
            self._answer({"error": {"code": 403, "message": self.server.refusal}}, 403)
        else:
            self._answer({"id": "job-1", "currentState": "JOB_STATE_RUNNING"})

    def do_PUT(self):
        self.server.updates.append(self._body())
        self._answer({"id": "job-1"})

    def do_GET(self):
        if faults := self.server.faults.get("messages" if "/messages" in self.path else "job"):
            self._answer({"error": {"code": faults[0], "message": "Not now"}}, faults.pop(0))
        elif "/messages" in self.path:
            error = {"messageText": self.server.error, "messageImportance": "JOB_MESSAGE_ERROR"}
            self.server.state = "JOB_STATE_FAILED"
            self._answer({"jobMessages": [error | {"time": "2026-01-01T00:00:00Z"}]})
        else:
            self._answer({"id": "job-1", "currentState": self.server.state})

    def _body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def _answer(self, content, status=200):
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def job_service():
    """Answers Beam's Dataflow client. It runs nothing: a job that is watched fails with `error`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Jobs) as server:
        server.submitted, server.updates, server.faults = [], [], {}
        server.state, server.error, server.refusal = "JOB_STATE_RUNNING", "", None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
