"""report.html in a real browser, served from this process so that any request would be seen."""

import html
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browser import browser_command
from report_inputs import criteria_of, decoded_of, encoded, images, numbers, samples_of, texts

from shardmill.config.findings import ERRORS
from shardmill.validation.findings import Example, Finding
from shardmill.validation.report.gallery import Gallery
from shardmill.validation.report.model import Report
from shardmill.validation.report.page import render_page
from shardmill.validation.samples import Samples

PLACES = ("location", "split", "feature", "value", "class", "path", "shard", "detail", "message")
# A page around the report frames it at a phone's width, and looks inside.
OBSERVER = """<!doctype html><link rel="icon" href="data:,"><pre></pre>%s<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(({name, contentDocument: page}) => {
    const all = (selector, get) => [...page.querySelectorAll(selector)].map(get);
    const size = image => [image.naturalWidth, image.naturalHeight];
    return [name, {
      text: page.body.innerText,
      tags: all("*", element => element.localName),
      links: all("[src], [href]", e => e.getAttribute("src") ?? e.getAttribute("href")),
      policy: all("meta[http-equiv]", meta => meta.content),
      pairs: all(".pair", pair => [...pair.children].map(size)),
      gallery: all("#samples img", size),
      cards: all("#features h3", title => title.innerText),
      classes: all(".balance td:nth-child(2)", cell => 1).length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    }];
  })));
</script>"""


def markup(place):
    return f"\"'></title><img src=/{place}><script>{{{{7}}}}&lt;"


def page_with_markup():
    name, value = markup("class"), markup("value")
    rows = [
        {"image": image, "class_name": name.encode(), "path": markup("path").encode()}
        for image in (encoded("red"), encoded("blue", (20, 30)), b"no image")
    ]
    chunk, gallery = decoded_of(rows, shard=markup("shard")), Gallery()
    gallery.observe(chunk, criteria_of())
    first, second, third = (chunk.example(row, markup("detail"), "image") for row in range(3))
    pair = Example(**vars(first) | {"same_as": second})
    findings = [
        Finding("undecodable_image", 1, markup("message"), (third,)),
        Finding("duplicate", 1, "Right-to-left \u202e override.", (pair,)),
    ]
    features = {markup("feature"): texts({value: 3}), "x": numbers([1, 2]), "image": images(2)}
    splits = {markup("split"): {"records": 3, "features": features, "classes": {name: 3}}}
    report = Report(markup("location"), 1, splits, findings, frozenset(ERRORS), False)
    return render_page(report, gallery, samples_of(chunk), criteria_of())


def plain_page(splits, quick=False):
    report = Report("long" * 60, 1, splits, [], frozenset(ERRORS), quick)
    return render_page(report, Gallery(), Samples({}), criteria_of(quick=quick))


def large_page():
    long = "long" * 100
    features = {f"{n}{long}": numbers([1, 2]) if n % 2 else texts({long: 3}) for n in range(500)}
    split = {"records": 3, "features": features, "classes": {f"{n}{long}": n for n in range(1000)}}
    return plain_page({long: split, "empty": {"records": 0, "features": {}}})


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    command = browser_command(tmp_path_factory.mktemp("browser"))
    pages = {
        "markup": page_with_markup(),
        "large": large_page(),
        "quick": plain_page({f"part{n}": {"records": 0, "features": {}} for n in range(9)}, True),
    }
    frames = (f'<iframe name="{name}" src="/{name}" width="380"></iframe>' for name in pages)
    pages[""] = OBSERVER % "".join(frames)
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(pages.get(self.path[1:], "").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command += ["--dump-dom", f"http://127.0.0.1:{server.server_port}/"]
        try:
            done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180)
        finally:
            server.shutdown()
    answer = re.search("<pre>(.+?)</pre>", done.stdout, re.DOTALL)
    assert answer, done.stderr
    return json.loads(html.unescape(answer[1])) | {"requests": requests}


def test_markup_in_the_data_stays_text(seen):
    page = seen["markup"]
    for place in PLACES:
        assert markup(place) in page["text"]
    assert "script" not in page["tags"]
    assert "Right-to-left \\u202e override." in page["text"]


def test_nothing_is_fetched(seen):
    assert sorted(seen["requests"]) == ["/", "/large", "/markup", "/quick"]
    assert all(link.startswith(("data:", "#")) for link in seen["markup"]["links"])
    assert seen["markup"]["policy"][0].startswith("default-src 'none';")


def test_the_images_load_with_a_duplicate_beside_its_twin(seen):
    page = seen["markup"]
    assert page["pairs"] == [[[128, 64], [20, 30]]]
    assert page["gallery"] == [[128, 64], [20, 30]]
    assert "mean = [0.4850, 0.4560, 0.4060]\nstd = [0.2290, 0.2240, 0.2250]" in page["text"]


def test_the_verdict_and_the_findings_come_first(seen):
    text = seen["markup"]["text"]
    parts = ("Failed with 1 error and 1 warning", "record 2 · offset 200", "Class balance")
    assert sorted(parts, key=text.index) == list(parts)
    assert "Passed the quick check with no findings" in seen["quick"]["text"]


def test_a_large_report_is_whole_and_every_page_fits_a_narrow_window(seen):
    assert (len(seen["large"]["cards"]), seen["large"]["classes"]) == (500, 1000)
    assert [seen[name]["overflow"] for name in ("markup", "large", "quick")] == [0, 0, 0]
