"""Runs a staged Dataflow graph on Beam's local engine, with no TensorFlow to import.

Arguments: the graph's file, and the folder that shardmill must come from.
"""

import sys
from pathlib import Path

from offline_google import keep_to_loopback

sys.modules["tensorflow"] = None
keep_to_loopback()


def run(graph_file, installed_in):
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.portability import python_urns
    from apache_beam.portability.api import beam_runner_api_pb2
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    graph = beam_runner_api_pb2.Pipeline.FromString(Path(graph_file).read_bytes())
    for environment in graph.components.environments.values():
        environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
        del environment.dependencies[:]
    FnApiRunner().run_via_runner_api(graph, PipelineOptions([])).wait_until_finish()
    for name, module in sys.modules.items():
        if name.startswith("shardmill"):
            assert Path(module.__file__).is_relative_to(installed_in), module


if __name__ == "__main__":
    run(*sys.argv[1:])
