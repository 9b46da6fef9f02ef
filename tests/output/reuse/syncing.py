"""A source and its output, with a watch on the decoder that doesn't rest on shardmill's counts."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass
class Site:
    cli: object
    source: object
    out: object
    decoded: list  # The content of each file that the last run opened as an image.
    flags: tuple = ("--resize", 16)

    def run(self, *flags, code=0):
        self.decoded.clear()
        finished = self.cli("convert", self.source, self.out, *self.flags, *flags)
        assert finished.code == code, finished.err
        return finished

    def sync(self, *flags):
        return self.run("--json", *flags).json

    def check_is_as_fresh(self, *flags):
        with tempfile.TemporaryDirectory() as fresh:
            replace(self, out=fresh).run(*flags)
            assert _contents(self.out) == _contents(fresh)


def _contents(folder):
    paths = [*Path(folder).glob("[!.]*"), *Path(folder).glob("index/*")]
    return {path.name: path.read_bytes() for path in paths if path.is_file()}


def stamps(folder, pattern="[!.]*"):
    return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in folder.glob(pattern)}
