"""--download, only ever against servers that these tests start on loopback."""

import contextlib
import gzip
import io
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image
from support import records, rejects

from shardmill.errors import SurroundingsError
from shardmill.storage.web import rules
from shardmill.storage.web.client import Client, Limits

QUICK = Limits(4, 2**20, 5, 5, 5, longest_wait=2, pauses=(0, 0))


def picture(shade):
    Image.new("RGB", (12, 9), (shade, 0, 0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        site, path = self.server, self.path.partition("?")[0]
        site.asked.append(path)
        site.peers.add(self.client_address)
        site.headers = self.headers
        site.active.append(1)
        site.most = max(site.most, len(site.active))
        time.sleep(site.latency)
        site.active.pop()
        answers = site.answers.get(path, [(404, {}, b"gone")])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        with contextlib.suppress(OSError):
            if isinstance(answer, bytes):  # The start of an answer that never ends.
                self.wfile.write(answer)
                while True:
                    self.wfile.write(b"x")
                    time.sleep(0.02)
            self.send_response(answer[0])
            for name, value in {"Content-Length": len(answer[2]), **answer[1]}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer[2])


class Site(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {f"/{n}.png": [(200, {}, picture(n))] for n in range(40)}
        self.asked, self.peers, self.active, self.most, self.latency = [], set(), [], 0, 0
        self.sockets = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # The usual one looks up its own name.
        self.server_port = self.socket.getsockname()[1]

    def verify_request(self, request, _):
        self.sockets.append(request)
        return True

    def handle_error(self, *_):
        pass

    def die(self):
        """Its port stays ours, so that nothing else can answer there."""
        self.shutdown()
        for each in (self.socket, *self.sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def site():
    with Site() as site:
        yield site
        site.die()


@pytest.fixture
def dead():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def client(allows=lambda address: True, hosts=None, **limits):
    return Client(allows, lambda head: b"PNG" in head, hosts, within=replace(QUICK, **limits))


def test_the_address_rule():
    refused = """127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.7 100.64.0.1 0.0.0.0 0.1.2.3
        224.0.0.1 255.255.255.255 198.18.0.1 192.0.0.192 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1
        ::ffff:10.0.0.1 ::ffff:100.64.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::
        2001::1 2130706433 0x7f.1 0177.0.0.1 127.1"""
    assert [address for address in refused.split() if rules.is_public(address)] == []
    allowed = "11.0.0.1 172.32.0.1 100.128.0.1 2600::1 ::ffff:11.0.0.1 64:ff9b::b00:1 2002:b00:1::"
    assert all(map(rules.is_public, allowed.split()))


def test_the_robots_rule():
    for header in ("noai", "NoIndex, nofollow", "shardmill: noimageai", "max-snippet:5, noai"):
        assert rules.opt_out(["noarchive", header], "shardmill")
    for header in ("all", "otherbot: nofollow, noindex", "max-image-preview: none"):
        assert not rules.opt_out([header], "shardmill")


def test_no_secret_is_shown_and_urls_stay_distinct():
    urls = [f"https://{u}h.invalid/a{q}" for u in ("", "me:SECRET@") for q in ("", "?x=SECRET")]
    shown = {*map(rules.shown, [*urls, "http://me:SECRET/x@h.invalid/a"])}
    assert len(shown) == 5 and urls[0] in shown and "SECRET" not in str(shown)


def test_an_address_is_checked_at_first_and_after_a_redirect(site):
    assert client(rules.is_public).get(f"{site.url}/1.png").reason == "private_address"
    assert not site.sockets
    with Site() as inner:
        site.answers["/go"] = [(302, {"Location": f"{inner.url}/1.png"}, b"")]
        verdicts = iter([True, False])
        assert client(lambda _: next(verdicts)).get(f"{site.url}/go").reason == "private_address"
        assert not inner.sockets
        assert client().get(site.url.replace("//", "//me:pw@") + "/go") == picture(1)
        assert "Authorization" in site.headers and "Authorization" not in inner.headers
        inner.die()


def test_connections_are_reused_within_the_hosts_limit(site, dead, monkeypatch):
    monkeypatch.setenv("http_proxy", dead)
    site.latency = 0.03
    with ThreadPoolExecutor(16) as threads:
        found = list(threads.map(client().get, (f"{site.url}/{n}.png" for n in range(20, 60))))
    assert found[:20] == list(map(picture, range(20, 40)))
    assert 1 < site.most <= 4 and len(site.peers) <= 4
    assert site.headers["User-Agent"].startswith("shardmill/")


LARGE = picture(0) + bytes(2**21)
ANSWERS = {
    "page": ((200, {"Content-Type": "text/html"}, b"<html>"), "not_an_image", True),
    "robots": ((200, {"X-Robots-Tag": "noai"}, picture(0)), "opted_out", True),
    "large": ((200, {}, LARGE), "too_large", True),
    "packed": ((200, {"Content-Encoding": "gzip"}, gzip.compress(LARGE)), "too_large", True),
    "loop": ((302, {"Location": "/it"}, b""), "bad_url", True),
    "scheme": ((302, {"Location": "data:,a"}, b""), "bad_url", True),
    "denied": ((403, {}, b""), "http_error", False),
    "long wait": ((429, {"Retry-After": "3600"}, b""), "http_error", False),
    "cut": ((200, {"Content-Length": 999, "Connection": "close"}, b"PNG"), "unreachable", False),
    "slow head": (b"HTTP/1.1 200 OK\r\nA: ", "unreachable", False),
    "slow body": (b"HTTP/1.1 200 OK\r\n\r\nPNG", "unreachable", False),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_bad_answer_has_its_reason(site, name):
    answer, reason, is_lasting = ANSWERS[name]
    site.answers["/it"] = [answer]
    failure = client(answer_seconds=0.1 if "slow" in name else 5).get(f"{site.url}/it")
    assert (failure.reason, failure.is_lasting) == (reason, is_lasting)


def test_a_signature_stays_out_of_the_log(site, caplog):
    caplog.set_level("DEBUG")
    site.answers["/it"] = [(200, {"no header": "at all"}, picture(1))]
    assert client().get(f"{site.url}/it?sig=SECRET") == picture(1)
    assert "SECRET" not in caplog.text


def test_retry_after_is_waited_for(site):
    site.answers["/1.png"].insert(0, (503, {"Retry-After": "1"}, b""))
    started = time.monotonic()
    assert client().get(f"{site.url}/1.png") == picture(1)
    assert time.monotonic() - started >= 1 and len(site.asked) == 2


def test_a_dead_host_is_told_from_a_dead_network(site, dead, tmp_path):
    first = client(hosts=str(tmp_path / "hosts"))
    assert first.get(f"{dead}/a").is_doubtful
    first.get(f"{site.url}/1.png")
    assert not first.get(f"{dead}/a").is_doubtful
    assert not client(hosts=str(tmp_path / "hosts")).get(f"{dead}/a").is_doubtful
    site.die()
    with pytest.raises(SurroundingsError, match="no host answers"):
        first.get(f"{site.url}/2.png")


def test_a_table_of_urls_and_paths_through_reruns(cli, site, dead, tmp_path):
    (tmp_path / "own.png").write_bytes(picture(99))
    signed = site.url.replace("//", "//me:SECRET@") + "/%s?auth=SECRET"
    cells = ["own.png", f"{dead}/a.png", signed % "gone", signed % "1.png"]
    cells += [f"{site.url}/{n}.png" for n in (2, 2, 3)]
    site.answers["/3.png"].insert(0, (403, {}, b""))
    table, out = tmp_path / "t.csv", tmp_path / "out"

    def run(*more):
        table.write_text("image,n\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells)))
        site.asked.clear()
        return cli("convert", table, out, "--image-column", "image", "--download", "private", *more)

    def stored():
        return {record["n"][0]: record["image"][0] for record in records(out)}

    done = run()
    assert done.code == 0, done.err
    assert stored() == {0: picture(99), 3: picture(1), 4: picture(2), 5: picture(2)}
    assert [r["reason"] for r in rejects(out)] == ["unreachable", "missing", "http_error"]
    assert Counter(site.asked) == Counter(["/gone", "/1.png", "/2.png", "/3.png"])
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"SECRET" not in written and "SECRET" not in done.err

    cells.append(f"{site.url}/4.png")
    assert run().code == 0 and sorted(site.asked) == ["/3.png", "/4.png"]
    assert len(before := stored()) == 6

    site.die()
    cells[4] = f"{site.url}/5.png"
    down = run("--max-drop", "100%")
    assert down.code == 3 and "no host answers" in down.err and stored() == before


def test_a_first_run_that_reaches_no_host_is_exit_3(cli, dead, tmp_path):
    (tmp_path / "own.png").write_bytes(picture(99))
    (table := tmp_path / "t.csv").write_text(f"url,n\nown.png,0\n{dead}/a.png,1\n")
    done = cli("convert", table, tmp_path / "out", "--image-column", "url", "--download", "private")
    assert done.code == 3 and not (tmp_path / "out/manifest.json").exists()
