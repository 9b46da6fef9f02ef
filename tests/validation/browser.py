"""Chromium, driven through its DevTools protocol on a pipe: real clicks, keys and downloads."""

import contextlib
import json
import os
import select
import shutil
import subprocess

import pytest

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowRight": 39, "ArrowDown": 40}


def browser_command(folder):
    names = ("chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # It won't start otherwise.
    return [found, *FLAGS, f"--user-data-dir={folder}", *as_root]


@contextlib.contextmanager
def open_browser(folder):
    # It reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command += [*browser_command(folder / "profile"), "--remote-debugging-pipe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process, folder / "downloads")
        finally:
            process.terminate()


class Browser:
    def __init__(self, process, downloads):
        self._process, self._downloads = process, downloads
        self._unread, self._count, self._session = b"", 0, {}
        self.events = []
        self.send(
            "Browser.setDownloadBehavior",
            behavior="allowAndName",
            downloadPath=str(downloads),
            eventsEnabled=True,
        )
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._count:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 120)[0], "Chromium is silent"
            block = os.read(self._process.stdout.fileno(), 2**20)
            assert block, "Chromium has ended"
            self._unread += block
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        # A script's error, or something that the content policy refused.
        assert message.get("method") not in ("Runtime.exceptionThrown", "Log.entryAdded"), message
        self.events.append(message)
        return message

    def _wait(self, method, **params):
        while True:
            while self.events:
                event = self.events.pop(0)
                if event.get("method") == method and params.items() <= event["params"].items():
                    return event["params"]
            self._receive()

    def open(self, path, width=1280, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.send("Page.navigate", url=path.as_uri())
        self._wait("Page.loadEventFired")

    def evaluate(self, expression):
        answer = self.send(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def all(self, selector, get="e.innerText"):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {get})"
        )

    def click(self, selector):
        x, y = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "center"}});
            const box = element.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]
        }}""")
        for type in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=type, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            code = _KEY_CODES.get(key) or ord(key.upper())
            event = {"key": key, "windowsVirtualKeyCode": code}
            text = key if len(key) == 1 else ""
            self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.send("Input.dispatchKeyEvent", type="keyUp", **event)

    def choose_file(self, selector, path):
        """Returns once the page has changed in answer."""
        self.evaluate("""void (changed = new Promise(done => new MutationObserver(done)
            .observe(document.body, {subtree: true, childList: true})))""")
        found = self.send("Runtime.evaluate", expression=f"document.querySelector({selector!r})")
        self.send("DOM.setFileInputFiles", files=[str(path)], objectId=found["result"]["objectId"])
        self.evaluate("changed.then(() => true)")

    def download(self, selector):
        """The file, under the name that the page gave it."""
        self.events.clear()
        self.click(selector)
        begun = self._wait("Browser.downloadWillBegin")
        self._wait("Browser.downloadProgress", state="completed")
        saved = self._downloads / begun["guid"]
        return saved.replace(saved.with_name(begun["suggestedFilename"]))
