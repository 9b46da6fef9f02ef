"""A list of URLs, on a loopback server that waits before each answer."""

import asyncio
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from benchmarks import photos
from benchmarks.harness import CORES, Contender, Settings, convert, peer, race
from benchmarks.image_speed import TO_JPEG, folder_of
from benchmarks.report import Result

LATENCY = 0.05


def urls(settings: Settings) -> Result:
    """10,000 URLs with 50 ms of latency to 224×224, against img2dataset."""
    source, count = folder_of(settings, photos.WEB)
    title = f"{count:,} URLs with 50 ms of latency, against img2dataset"
    python = settings.cache / "img2dataset/bin/python"
    with _serving(sorted(source.rglob("*.jpg"))) as site, tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "urls.csv")
        table.write_text("url\n" + "".join(f"{site}/{n}.jpg\n" for n in range(count)))
        options = "--image-column", "url", "--download", "private", "--fit", "crop", *TO_JPEG
        ours = Contender("shardmill", convert(table, *options), count)
        if "img2dataset" not in settings.peers or not python.exists():
            if "img2dataset" in settings.peers:
                print("  img2dataset: not installed. Run `make img2dataset`.", file=sys.stderr)
            return Result(title, race(settings, [ours]))
        command = peer("img2dataset_urls.py", table, CORES)
        theirs = Contender(
            "img2dataset",
            lambda output: [python, *command(output)[1:]],
            count,
            lambda printed: int(printed.split()[-1]),
        )
        usages = race(settings, [ours, theirs])
    ratio = usages[theirs.name].wall_seconds / usages[ours.name].wall_seconds
    return Result(title, usages, f"{ratio:.2f}× as fast")


@contextmanager
def _serving(files: Sequence[Path]) -> Iterator[str]:
    """One thread and no parser, since the server shares the contenders' cores."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while request := await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(LATENCY)
                body = files[int(Path(request.split()[1].decode()).stem)].read_bytes()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    with asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()


CASES = [urls]
