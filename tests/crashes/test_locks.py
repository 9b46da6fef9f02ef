import os
import subprocess
import sys

from support import records

HOLDER = """
import os, sys
from shardmill.workers import helpers
from shardmill.output.destination import holding

with holding(sys.argv[1]), helpers.started(1, "json"):
    print(helpers.call(os.getpid), flush=True)
    sys.stdin.read()
"""


def test_a_live_run_holds_the_output_and_a_dead_one_does_not(cli, tmp_path):
    rows, out = tmp_path / "rows.csv", tmp_path / "out"
    rows.write_text("n\n1\n")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, out], **pipes) as holder:
        helper = int(holder.stdout.readline())
        assert helper != holder.pid
        refused = cli("convert", rows, out)
        assert (refused.code, f"process {holder.pid} on " in refused.err) == (3, True)

        # A helper can outlive its run while it is stuck in a decoder.
        if os.path.isdir(descriptors := f"/proc/{helper}/fd"):
            held = [os.path.realpath(entry.path) for entry in os.scandir(descriptors)]
            assert os.path.realpath(out / ".shardmill/lock") not in held
        holder.kill()
    assert (out / ".shardmill/lock").exists()
    assert cli("convert", rows, out).code == 0
    assert records(out) == [{"n": [1]}]
    assert not (out / ".shardmill/lock").exists()
