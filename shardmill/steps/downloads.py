"""--download: a batch that names URLs becomes one that names files, or holds their bytes."""

import contextlib
import json
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

import pyarrow as pa

from shardmill import storage, typed_json
from shardmill.imaging.files import read_files
from shardmill.imaging.sniff import sniff
from shardmill.messages import as_text, counted
from shardmill.records.batch import Batch
from shardmill.records.schema import IMAGE_DATA, IMAGE_FILE
from shardmill.shards import names
from shardmill.steps.media import MAY_PASS
from shardmill.storage.web import rules
from shardmill.storage.web.client import Client, Failure
from shardmill.storage.web.network import outage

# Topics of a batch's notes.
_ANSWERED, _DOUBTFUL = ("download", "a host answered"), ("download", "no host had answered")

_THREADS = 64
# Rows that are fetched while earlier ones are decoded, so that a slow host holds up no core.
_FILES_AHEAD, _CONTENTS_AHEAD = 4096, 128

Fetched = str | bytes | Failure  # Text is a file's path.


def check_network(notes: Mapping[tuple[str, str], int]) -> None:
    """Given a whole run's notes, since one worker may have met only dead hosts."""
    if notes.get(_DOUBTFUL) and not notes.get(_ANSWERED):
        raise outage(f"{counted(notes[_DOUBTFUL], 'URL')} failed")


class Fetcher:
    """One for all the workers in a process. In `output` it keeps images and lasting failures."""

    def __init__(self, allowed: str, output: str | None, check: Callable[[], None]) -> None:
        self.output, self.check = output, check
        self.client = Client(
            (lambda address: True) if allowed == "private" else rules.is_public,
            lambda head: sniff(head) is not None,
            output and storage.join(output, names.HOSTS),
            check,
        )
        self._lock = threading.Lock()
        self._turns = weakref.WeakValueDictionary[str, threading.Semaphore]()

    def fetch(self, url: str) -> Fetched:
        self.check()
        if not self.output:
            return self.client.get(url) if rules.is_url(url) else _content(url)
        key = rules.key_of(url)
        folder = storage.join(self.output, names.DOWNLOADS, key[:2])
        path = storage.join(folder, key)
        with self._lock:
            turn = self._turns.setdefault(key, threading.Semaphore())
        with turn:  # Rows with one URL share one request.
            if storage.is_file(path) and storage.describe(folder, key).size:
                return path
            with contextlib.suppress(FileNotFoundError, typed_json.Malformed):
                return typed_json.parse(storage.read(f"{path}.json"), Failure)
            found = self.client.get(url)
            if isinstance(found, bytes):
                storage.write(path, [found])
                return path
            if found.is_lasting:
                storage.write(f"{path}.json", [json.dumps(vars(found)).encode()])
            return found


def _content(path: str) -> bytes | Failure:
    (found,) = read_files([path])
    return Failure(*found) if isinstance(found, tuple) else found


class Downloads:
    """One worker's batches in flight. They come back in any order."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._threads = ThreadPoolExecutor(_THREADS, "shardmill-download")
        self._started: list[tuple[Batch, dict[int, Future[Fetched]]]] = []
        self._doubtful: list[Batch] | None = []  # Rows to try again. None during that second try.

    def add(self, batch: Batch) -> Iterator[Batch]:
        if not len(batch) or batch.schema.features.get("image") != IMAGE_FILE:
            yield batch
            return
        fetcher = self._fetcher
        places = enumerate(map(os.fsdecode, batch.fields["image"].to_pylist()))
        wanted = {row: p for row, p in places if rules.is_url(p) or not fetcher.output}
        futures = {row: self._threads.submit(fetcher.fetch, p) for row, p in wanted.items()}
        self._started.append((batch, futures))
        yield from self._collect(_FILES_AHEAD if fetcher.output else _CONTENTS_AHEAD)

    def finish(self) -> Iterator[Batch]:
        yield from self._collect(0)
        again, self._doubtful = self._doubtful or [], None
        for batch in again:
            yield from self.add(batch)
        yield from self._collect(0)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _collect(self, ahead: int) -> Iterator[Batch]:
        while self._started:
            self._fetcher.check()
            is_done = (all(f.done() for f in each.values()) for _, each in self._started)
            if (ready := next((n for n, done in enumerate(is_done) if done), None)) is not None:
                batch, futures = self._started.pop(ready)
                yield self._filled(batch, {row: f.result() for row, f in futures.items()})
            elif sum(len(batch) for batch, _ in self._started) > ahead:
                wait(self._started[0][1].values(), timeout=0.1)
            else:
                return

    def _filled(self, batch: Batch, found: dict[int, Fetched]) -> Batch:
        failures = {row: each for row, each in found.items() if isinstance(each, Failure)}
        doubtful = [row for row, failure in failures.items() if failure.is_doubtful]
        notes = Counter({_ANSWERED: int(self._fetcher.client.network.has_answered)})
        if doubtful and self._doubtful is not None:
            self._doubtful.append(batch.take(doubtful))
            kept = sorted(set(range(len(batch))) - set(doubtful))
            rest = batch.take(kept)
            rest = replace(batch, origin=rest.origin, fields=rest.fields)
            return self._filled(rest, {n: found[row] for n, row in enumerate(kept) if row in found})
        notes[_DOUBTFUL] = len(doubtful)
        notes[MAY_PASS] = sum(not failure.is_lasting for failure in failures.values())
        images, paths = batch.fields["image"].to_pylist(), batch.fields["path"].to_pylist()
        for row, each in found.items():
            images[row] = b"" if isinstance(each, Failure) else os.fsencode(each)
        if self._fetcher.output:
            column = IMAGE_FILE, pa.array(images, pa.binary())
        else:
            column = IMAGE_DATA, pa.array(images, pa.large_binary())
        batch = replace(batch.with_fields({"image": column}), notes=batch.notes + notes)
        return batch.reject(
            {row: (f.reason, f"{as_text(paths[row])}: {f.message}") for row, f in failures.items()}
        )
