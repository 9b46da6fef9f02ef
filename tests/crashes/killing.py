"""Real kills at exact moments, each for the price of a fork.

Run as a script, this does the forking: pytest's own process has threads, which a fork can't take.
"""

import itertools
import json
import os
import pickle
import signal
import subprocess
import sys

from shardmill import storage
from shardmill.storage import remote


def die_at_step(number):
    """Have this process killed just before its nth change to a disk or a store."""
    steps = itertools.count()

    def counted(function):
        def step(*arguments, **keywords):
            if next(steps) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **keywords)

        return step

    for name in ("replace", "remove", "unlink", "rmdir"):
        setattr(os, name, counted(getattr(os, name)))
    from shardmill.storage.s3 import S3

    for name in ("put", "copy", "delete"):
        setattr(S3, name, counted(getattr(S3, name)))


def kill_at_every_step(template, top, *words):
    """Convert into copies of the folder `template`, killing each run one step later than the last.

    Gives the folders. The last run is not killed.
    """
    command = [sys.executable, __file__, *map(str, (template, top, *words))]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def _kill_each(template, top, source, *flags):
    """One run stages its work. Each fork then publishes that in a copy of the folder."""
    from shardmill.cli.command import run
    from shardmill.transforms import write

    publish, original = write.publish, storage.join(top, "---")

    def publish_in_forks(*arguments):
        files, call, folders = dict(_files(original)), pickle.dumps(arguments), []
        while True:
            folders.append(storage.join(top, f"{len(folders):03}"))
            _fill(folders[-1], files)
            if not (child := os.fork()):
                try:
                    die_at_step(len(folders) - 1)
                    publish(*pickle.loads(call.replace(original.encode(), folders[-1].encode())))
                    os._exit(0)
                finally:
                    os._exit(1)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if code != -signal.SIGKILL:
                print(json.dumps(folders), flush=True)
                os._exit(code)

    _fill(original, dict(_files(template)))
    write.publish = publish_in_forks
    return run(["convert", source, original, "--quiet", *flags])


def _files(top, below=""):
    folders, files = storage.list_folder(storage.join(top, below))
    for file in files:
        yield below + file.name, storage.read(storage.join(top, below + file.name))
    for name in folders:
        yield from _files(top, f"{below}{name}/")


def _fill(folder, files):
    for name, data in files.items():
        storage.write(storage.join(folder, name), [data])


if __name__ == "__main__":
    if storage.is_remote(sys.argv[2]):
        # A client is slow to make, so the forks share one. They need their own connections.
        shared = remote._store(sys.argv[2])
        remote._store = lambda url: shared
        os.register_at_fork(before=shared._client.close)
    sys.exit(_kill_each(*sys.argv[1:]))
